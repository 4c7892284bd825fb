"""A session's entry. The stored JSON is authoritative; these types hold only the fields we read."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct, field

from _fastcore import flags, keys
from openclaw.sessions import jsontext

# The range in which JavaScript's integers are exact. Any other value counts as absent.
Number = Annotated[int, Meta(ge=-(2**53), le=2**53)] | Annotated[float, Meta(ge=-(2**53), le=2**53)]
RUN_FLAGS = flags.SYNTHETIC | flags.SPAWNED  # No person writes in such a session.
FINISHED_STATUSES = ("done", "failed", "killed")


class Origin(Struct, rename="camel", gc=False):
    chat_type: str | None = None


class Route(Struct, rename="camel", omit_defaults=True, frozen=True, gc=False):
    """Where replies go."""

    channel: str | None = None
    to: str | None = None
    account_id: str | None = None
    thread_id: str | int | None = None


class Delivery(Struct, gc=False):
    origin: Origin | None = None
    context: Route | None = None


class ActiveRun(Struct, frozen=True, gc=False):
    """Among several gateways, the one that runs a session's turn."""

    gateway_id: int = field(name="home")
    id: str


class Entry(Struct, rename="camel", omit_defaults=True, gc=False):
    session_id: str = ""
    session_file: str | None = None
    updated_at: Number | str | None = None  # Users' scripts write it in several formats.
    session_started_at: Number | None = None
    last_interaction_at: Number | None = None
    archived_at: Any = None  # Any value but null and false protects the row.
    pinned_at: Any = None
    label: str | None = None
    display_name: str | None = None
    category: str | None = None
    icon: str | None = None
    marked_unread_at: Number | None = None
    send_policy: str | None = None
    last_channel: str | None = None
    last_to: str | None = None
    last_account_id: str | None = None
    last_thread_id: str | int | None = None
    delivery_context: Route | None = None
    docked_route: Route | None = None
    awaited_route: Route | None = None  # of the running turn
    active_run: ActiveRun | None = None
    resumable_turn: Raw = Raw()  # What another gateway process needs to go on with the turn.
    incognito: bool | None = None
    compaction_count: int = 0
    memory_flush_compaction_count: int | None = None
    compact_after_tokens: int = 0  # A compaction has failed, and is not tried again below this.
    pending_notices: tuple[str, ...] = ()
    unseen_replies: tuple[str, ...] = ()  # Other sessions have sent these to this session's chat.
    status: str | None = None
    chat_type: str | None = None
    origin: Origin | None = None
    delivery: Delivery | None = None
    initialization_pending: bool | None = None
    model_selection_locked: bool | None = None
    model_provider: str | None = None
    model: str | None = None
    provider_override: str | None = None
    model_override: str | None = None
    model_override_source: str | None = None
    input_tokens: Number | None = None
    output_tokens: Number | None = None
    total_tokens: Number | None = None
    total_tokens_fresh: bool | None = None
    context_tokens: Number | None = None
    system_sent: bool | None = None
    aborted_last_run: bool | None = None
    thinking_level: str | None = None
    verbose_level: str | None = None
    trace_level: str | None = None
    reasoning_level: str | None = None
    elevated_level: str | None = None
    response_usage: str | None = None
    group_activation: str | None = None
    spawned_by: str | None = None
    spawned_workspace_dir: str | None = None
    spawned_cwd: str | None = None
    parent_session_key: str | None = None
    forked_from_parent: bool | None = None
    spawn_depth: Number | None = None
    subagent_role: str | None = None
    subagent_control_scope: str | None = None

    @property
    def has_fresh_total(self) -> bool:
        return self.total_tokens is not None and self.total_tokens_fresh is not False

    @property
    def has_chosen_model(self) -> bool:
        """Some of Node's releases stored a fallback as an override, which nobody has chosen."""
        return bool(self.model_override) and self.model_override_source != "auto"

    @property
    def parents(self) -> set[str]:
        return {key for key in (self.spawned_by, self.parent_session_key) if key}

    @property
    def last_chat(self) -> Route | None:
        """Where the latest message came from. Node's releases have kept that in three places."""
        if self.delivery and self.delivery.context:
            return self.delivery.context
        if self.delivery_context and self.delivery_context.to:
            return self.delivery_context
        if self.last_channel:
            return Route(self.last_channel, self.last_to, self.last_account_id, self.last_thread_id)
        return None

    @property
    def channel(self) -> str | None:
        route = self.last_chat
        return (route.channel if route else None) or self.last_channel


class Row(Struct, gc=False):
    id: int  # The key keeps this id for as long as the store or its packs hold the key.
    key: str
    updated_at: int
    flags: int
    entry: bytes  # without its bulky fields


class TranscriptRef(Struct, rename="camel"):
    session_id: str | None = None
    session_file: str | None = None


class Checkpoint(Struct, rename="camel"):
    pre_compaction: TranscriptRef | None = None
    post_compaction: TranscriptRef | None = None


class Lineage(Struct, rename="camel"):
    """The fields that name other transcripts. They can be bulky, so `Entry` leaves them out."""

    previous_session_id: str | None = None
    usage_family_session_ids: tuple[str, ...] = ()
    compaction_checkpoints: tuple[Checkpoint, ...] = ()

    def checkpoints(self) -> list[TranscriptRef]:
        checkpoints = self.compaction_checkpoints
        pairs = ((each.pre_compaction, each.post_compaction) for each in checkpoints)
        return [ref for pair in pairs for ref in pair if ref]

    def session_ids(self) -> list[str]:
        """Oldest first, as far as that is known."""
        named = [*self.usage_family_session_ids, *(ref.session_id for ref in self.checkpoints())]
        return list(dict.fromkeys(filter(None, [*named, self.previous_session_id])))


_ENTRY = msgspec.json.Decoder(Entry, strict=False)  # A script may have written "12" for 12.
_LINEAGE = msgspec.json.Decoder(Lineage)
LINEAGE_FIELDS = frozenset(Lineage.__struct_encode_fields__)


def parse_entry(data: bytes) -> Entry:
    return jsontext.decode_leniently(_ENTRY, data)


def parse_lineage(data: bytes) -> Lineage:
    return jsontext.decode_leniently(_LINEAGE, data)


def row_flags(key: str, entry: Entry) -> int:
    bits = keys.classify(key)
    origin = (entry.delivery and entry.delivery.origin) or entry.origin
    chat_type = entry.chat_type or (origin and origin.chat_type)
    if chat_type and chat_type.lower() in ("group", "channel", "thread"):
        bits |= flags.DURABLE
    if entry.chat_type in ("group", "channel"):
        bits |= flags.GROUP_KIND
    if entry.archived_at is not None and entry.archived_at is not False:
        bits |= flags.ARCHIVED
    if entry.pinned_at is not None and entry.pinned_at is not False:
        bits |= flags.PINNED
    if entry.model_selection_locked:
        bits |= flags.LOCKED
    if entry.status == "running":
        bits |= flags.RUNNING
    if entry.label:
        bits |= flags.LABELLED
    if entry.spawned_by:
        bits |= flags.SPAWNED
    if bits & RUN_FLAGS and entry.status in FINISHED_STATUSES:
        bits |= flags.FINISHED_RUN
    if bits & flags.AGENT_KEYED and (entry.initialization_pending or entry.session_id in ("", key)):
        bits |= flags.INITIALIZING
    return bits


def kind_of(bits: int) -> str:
    if bits & (flags.GLOBAL | flags.UNKNOWN):
        return "global" if bits & flags.GLOBAL else "unknown"
    if bits & flags.CRON:
        return "cron"
    if bits & flags.SPAWNED:
        return "spawn-child"
    return "group" if bits & flags.GROUP_KIND else "direct"

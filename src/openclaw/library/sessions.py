"""`openclaw.open`, and the `Sessions` object that it returns."""

import builtins
import os
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Literal, Self, TypeVar

import msgspec

from _fastcore import flags
from _fastcore.keys import classify, normalize, split
from openclaw import clock, limits
from openclaw.client.jobs import run_job
from openclaw.config import loading
from openclaw.config.loading import Config
from openclaw.config.paths import Paths
from openclaw.engine import commands, opening
from openclaw.engine.inbound import bridge
from openclaw.engine.inbound.senders import refuse_unless_paired, route_sender
from openclaw.engine.rules import Rules
from openclaw.engine.run_requests import CLIENT_CHANNEL
from openclaw.errors import InvalidInputError, NotFoundError
from openclaw.library.checking import check_count, check_text, check_unicode, encode_messages
from openclaw.library.connections import Connections, as_store_error, refuse_if_closed, warn
from openclaw.library.recent import newest_messages
from openclaw.library.types import Address, Message, SessionInfo
from openclaw.maintenance import cleanup, jobs
from openclaw.maintenance.restoring import Restored
from openclaw.sessions.events import LOCAL_SENDER
from openclaw.sessions.freshness import reset_type
from openclaw.sessions.keys import stored_key
from openclaw.sessions.queries import terms_of
from openclaw.store.matching import KeyPattern
from openclaw.store.opening import read_indexed
from openclaw.store.search import indexing, searching
from openclaw.store.types import Query, Session

T = TypeVar("T")


def open(state_dir: str | os.PathLike[str] | None = None) -> "Sessions":
    """The sessions of a state directory, under the settings of its `openclaw.json`.

    With no argument it is the directory that the command line uses. Nothing is created until the
    first write.
    """
    env = dict(os.environ)
    if state_dir is not None:
        path = os.fspath(state_dir) if isinstance(state_dir, os.PathLike) else state_dir
        if not isinstance(path, str) or not path.strip() or "\0" in path:
            raise InvalidInputError(f"state_dir must be the path of a directory, not {path!r}")
        # Ignore a config path from the environment, since that config could name another store.
        env |= {"OPENCLAW_STATE_DIR": path, "OPENCLAW_CONFIG_PATH": ""}
    paths = Paths.find(env)
    if os.path.exists(paths.state) and not os.path.isdir(paths.state):
        raise InvalidInputError(f"{paths.state} is a file: name a state directory")
    with as_store_error():
        return Sessions(loading.load(paths, env))


class Sessions:
    """Made by `openclaw.open`. Any number of threads may share it.

    A `session` is an `Address`, or a key: `"notes"` is short for `"agent:main:notes"`.
    An `agent` left out is the default agent.
    """

    def __init__(self, config: Config) -> None:
        self._config, self._rules = config, Rules(config).checked()
        self._stores = {
            name: Connections(config.location(name), self._rules) for name in config.settings.roster
        }
        self._address_of = lru_cache(4096)(self._find_address)
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._is_closed = True
        for store in self._stores.values():
            store.close()

    def route(
        self,
        channel: str,
        peer: str | int,
        *,
        kind: Literal["direct", "group", "channel"] = "direct",
        sender: str | int = "",
        thread: str | int = "",
        account: str | None = None,
        guild: str | int = "",
        team: str | int = "",
        roles: Sequence[str | int] = (),
    ) -> Address:
        """Where the gateway would put a message from a person, or from a `sender` in a group.

        Raises `NotAllowedError` if the channel's settings would not admit it.
        """
        fields = {
            "channel": channel,
            "peer": {"kind": kind, "id": peer},
            "senderId": sender,
            "threadId": thread,
            "accountId": account,
            "guildId": guild,
            "teamId": team,
            "memberRoleIds": roles,
            "text": "any",
        }
        for name, value in {"peer": peer, "sender": sender, "thread": thread}.items():
            check_unicode(name, value)
        try:
            message = msgspec.convert(fields, bridge.InboundMessage)
            found = route_sender(self._rules, message, message.sender_id)
        except ValueError as error:
            raise InvalidInputError(f"cannot route this: {error}") from None
        refuse_unless_paired(self._rules, found)
        return Address(
            found.key,
            found.agent_id,
            found.sender.channel,
            found.reset_type,
            found.author,
            found.is_owner and found.kind == "direct",
        )

    def address(self, session: Address | str) -> Address:
        """The full key and the agent that a key stands for."""
        if not isinstance(session, Address):
            check_text("a session key", session)
            return self._address_of(session)
        key = session.key
        if key != normalize(key) or split(key)[0] not in (None, session.agent_id):
            raise InvalidInputError("an Address must be one that route or address has given")
        return session

    def _find_address(self, typed: str) -> Address:
        check_unicode("a session key", typed)
        key = stored_key(self._config.settings, typed)
        if not 0 < len(key) <= limits.KEY_CHARS_MAX:
            raise InvalidInputError(
                f"a full session key has 1 to {limits.KEY_CHARS_MAX} characters"
            )
        agent = self._config.agent(split(key)[0] or split(normalize(typed))[0])
        # A bare key does not say who speaks in a chat.
        sender = "" if classify(key) & (flags.DURABLE | flags.PEER_DM) else LOCAL_SENDER
        return Address(key, agent, CLIENT_CHANNEL, reset_type(key), sender)

    def _store(self, agent: str | None) -> Connections:
        refuse_if_closed(self._is_closed)
        if agent is not None:
            check_text("agent", agent)
        return self._stores.get(agent or "") or self._stores[self._config.agent(agent)]

    def append(self, session: Address | str, *messages: Message) -> str:
        """Add messages, all or none, and give the session's id once they are on disk.

        The session is made, or brought back from its pack, as needed. With a `user` message among
        them, the reset policy applies first. Raises `BusyError` while a turn runs in the session.
        A message has the form of a transcript's, or that of OpenAI's chat API.
        """
        address, encoded = self.address(session), encode_messages(messages)
        if not messages:
            raise InvalidInputError("append needs at least one message")
        are_users = [message["role"] == "user" for message in messages]
        is_interaction = any(are_users)
        senders = [address.sender if is_user else "" for is_user in are_users]
        policy = (address.kind, address.channel) if is_interaction else None
        return self._store(address.agent_id).write(
            lambda batch: commands.append(
                batch,
                address.key,
                encoded,
                is_interaction=is_interaction,
                senders=senders,
                is_from_owner=address.is_owner,
                reset_policy=policy,
            )
        )

    def history(
        self, session: Address | str, limit: int | None = None, *, generation: int = 0
    ) -> builtins.list[Message]:
        """The newest messages, oldest first; none if there is no such session.

        Generation 1 is the conversation before the latest reset, and so on.
        """
        address = self.address(session)
        check_count("limit", 0 if limit is None else limit)
        check_count("generation", generation)
        store = self._store(address.agent_id)
        if not generation:
            return store.read(
                address.key, lambda head: newest_messages(head.events, limit) if head else []
            )

        def earlier(whole: Session | None) -> builtins.list[Message]:
            if whole is None or generation > len(whole.earlier):
                raise NotFoundError(f"{address.key} has no generation {generation}")
            return newest_messages(whole.earlier[-generation].events, limit)

        return store.read_with_generations(address.key, earlier)

    def get(self, session: Address | str) -> SessionInfo | None:
        """Describe a session, even one that age or the cap has moved into a pack."""
        address = self.address(session)
        return self._store(address.agent_id).read(
            address.key, lambda head: SessionInfo.of(head, address.agent_id) if head else None
        )

    def list(
        self, match: str = "*", *, limit: int | None = 100, agent: str | None = None
    ) -> builtins.list[SessionInfo]:
        """The live sessions whose full keys fit a glob, the newest first."""
        check_text("match", match)
        check_count("limit", 0 if limit is None else limit)
        location = self._store(agent).location
        with as_store_error(), opening.for_reading(location, warn) as opened:
            with opened.store.snapshot():
                ids = None if match == "*" else KeyPattern(match).live_ids(opened.store)
                rows = opened.store.rows(Query(ids=ids, without_flags=flags.HIDDEN), limit)
                return [SessionInfo.of(row, split(row.key)[0] or location.agent_id) for row in rows]

    def search(
        self,
        query: str,
        *,
        session: Address | str | None = None,
        limit: int = 10,
        agent: str | None = None,
        any_word: bool = False,
    ) -> builtins.list[searching.Hit]:
        """The best messages that have all the words, in one session or in all of an agent's.

        Words count in any form, and text in double quotes exactly. With `any_word`, one word is
        enough. All that was appended before the call is searched, in packs too.
        """
        check_text("query", query)
        check_count("limit", limit)
        if session is not None and agent is not None:
            raise InvalidInputError("give a session or an agent, not both")
        address = None if session is None else self.address(session)
        keys = [address.key] if address else None
        terms = terms_of(query, is_any_enough=bool(any_word))
        search = searching.SearchRequest(terms, limit, lambda r: not keys or r.key in keys, keys)
        connections = self._store(address.agent_id if address else agent)
        job = partial(searching.search, request=search)
        found = connections.read_store(job)
        if found is None or found.indexing:
            location = connections.location
            with as_store_error(), opening.with_transcripts(location, warn) as store:
                catch_up = partial(indexing.catch_up, store)
                found = read_indexed(
                    store, job, partial(self._run, jobs.IndexJob(location), type(None), catch_up)
                )
        return found.results

    def reset(self, session: Address | str) -> str:
        """Start a conversation anew, and give its new id. The old one stays as a generation."""
        address = self.address(session)
        reset = partial(commands.reset, key=address.key)
        return self._store(address.agent_id).write(reset).entry.session_id

    def delete(self, session: Address | str) -> bool:
        """Move a session into a pack, from which only `restore` brings it back.

        False if there is none. `openclaw sessions purge` erases for good.
        """
        address = self.address(session)
        job = jobs.DeleteJob(self._store(address.agent_id).location, address.key)
        return bool(self._run(job, list))

    def cleanup(
        self,
        *,
        dry_run: bool = False,
        enforce: bool = False,
        agent: str | None = None,
        preview_id: str | None = None,
    ) -> cleanup.Summary:
        """Move old and surplus sessions into a pack, as `session.maintenance` says.

        `enforce` does so although the configured mode is `warn`. With a dry run's `preview_id`, it
        raises if the settings have changed or more would be destroyed.
        """
        location = self._store(agent).location
        if preview_id is not None:
            check_text("preview_id", preview_id)
        options = cleanup.Options(clock.now_ms(), bool(enforce), preview_id=preview_id)
        if not dry_run:
            return self._run(jobs.CleanupJob(location, options), cleanup.Summary)
        with as_store_error(), cleanup.preview(location, self._config, options, warn) as preview:
            return preview.summary

    def restore(self, session: Address | str, *, session_id: str | None = None) -> Restored:
        """Bring a session back from its pack. If its key is live, it becomes a generation there.

        `session_id` chooses one of several sessions that were removed under the key.
        """
        address = self.address(session)
        if session_id is not None:
            check_text("session_id", session_id)
        named = self._store(address.agent_id).location, {address.key: [address.key]}
        job = jobs.RestoreJob([named], [], "*", False, session_id=session_id)
        restored = self._run(job, Restored)
        if restored.not_found:
            raise NotFoundError(f"no pack holds {address.key}")
        return restored

    def undo_cleanup(self, cleanup_id: str | None = None, *, agent: str | None = None) -> Restored:
        """Bring back all that one cleanup removed: by default, the latest that was asked for."""
        if cleanup_id is not None:
            check_text("cleanup_id", cleanup_id)
        location = self._store(agent).location
        job = jobs.RestoreJob([], [location], "*", cleanup_id is None, cleanup_id)
        return self._run(job, Restored)

    def _run(
        self, job: jobs.PublicJob, result: type[T], run_locally: Callable[[], T] | None = None
    ) -> T:
        with as_store_error():
            return run_job(
                job, jobs.JobContext(self._config, warn), result, run_locally=run_locally
            )

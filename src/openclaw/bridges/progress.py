"""What a bridge must remember over a restart, so that it repeats nothing and misses nothing."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from openclaw import clock, files, limits
from openclaw.bridges.network import Gap

_KEPT_MS = limits.CATCH_UP_DAYS * clock.DAY_MS


class _Saved(Struct):
    sent: dict[str, tuple[int, int]] = {}  # By outbox item: when, and how many parts have gone.
    seen: dict[str, float] = {}  # by chat, the time of its latest message
    all_seen: float = 0  # Up to this time, every chat's messages were seen.


class Progress:
    """It holds ids, and no text. If its file is lost, the bridge goes on without it."""

    def __init__(self, path: str, all_seen: float) -> None:
        self._path, self._saved, self.is_changed = path, _Saved(all_seen=all_seen), False
        with suppress(OSError, ValueError), open(path, "rb") as file:
            self._saved = msgspec.json.decode(file.read(), type=_Saved)

    def parts_sent(self, item: str) -> int:
        return self._saved.sent.get(item, (0, 0))[1]

    def note_sent(self, item: str, parts: int) -> None:
        self._saved.sent[item] = clock.now_ms(), parts
        self.save()

    def forget_sent(self, item: str) -> None:
        self.is_changed |= self._saved.sent.pop(item, None) is not None

    def gap(self) -> Gap:
        seen, oldest = self._saved.seen, (clock.now_ms() - _KEPT_MS) / 1000
        recent = {chat: at for chat, at in seen.items() if at > oldest}
        quiet = [chat for chat in seen if chat not in recent]
        return Gap(recent, quiet, max(oldest, self._saved.all_seen))

    def knows(self, chat: str) -> bool:
        return chat in self._saved.seen

    def note_seen(self, chat: str, at: float) -> None:
        seen = self._saved.seen
        seen[chat], self.is_changed = max(at, seen.pop(chat, 0)), True

    def note_all_seen(self, at: float) -> None:
        self._saved.all_seen, self.is_changed = max(at, self._saved.all_seen), True

    def save(self) -> None:
        saved, oldest, self.is_changed = self._saved, clock.now_ms() - _KEPT_MS, False
        saved.sent = {item: each for item, each in saved.sent.items() if each[0] > oldest}
        saved.seen = dict(list(saved.seen.items())[-limits.CATCH_UP_CHATS_MAX :])
        with suppress(OSError), files.publish(self._path) as file:  # The disk may be full.
            file.write(msgspec.json.encode(saved))

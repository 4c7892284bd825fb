"""What a bridge must remember over a restart, so that it repeats nothing and misses nothing."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from openclaw import clock, files, limits

_KEPT_MS = limits.CATCH_UP_DAYS * clock.DAY_MS


class _Saved(Struct):
    sent: dict[str, tuple[int, int]] = {}  # By outbox item: when, and how many parts have gone.
    seen: dict[str, tuple[int, str]] = {}  # By chat: when, and the latest message.


class Progress:
    """It holds ids, and no text. If its file is lost, the bridge goes on without it."""

    def __init__(self, path: str) -> None:
        self._path, self._saved, self.is_changed = path, _Saved(), False
        with suppress(OSError, ValueError), open(path, "rb") as file:
            self._saved = msgspec.json.decode(file.read(), type=_Saved)

    def parts_sent(self, item: str) -> int:
        return self._saved.sent.get(item, (0, 0))[1]

    def note_sent(self, item: str, parts: int) -> None:
        self._saved.sent[item] = clock.now_ms(), parts
        self.save()

    def forget_sent(self, item: str) -> None:
        self.is_changed |= self._saved.sent.pop(item, None) is not None

    def last_seen(self) -> dict[str, str]:
        oldest = clock.now_ms() - _KEPT_MS
        return {chat: message for chat, (at, message) in self._saved.seen.items() if at > oldest}

    def knows(self, chat: str) -> bool:
        return chat in self._saved.seen

    def note_seen(self, chat: str, message_id: str) -> None:
        self._saved.seen.pop(chat, None)
        self._saved.seen[chat], self.is_changed = (clock.now_ms(), message_id), True

    def save(self) -> None:
        saved, oldest, self.is_changed = self._saved, clock.now_ms() - _KEPT_MS, False
        saved.sent = {item: each for item, each in saved.sent.items() if each[0] > oldest}
        latest = list(saved.seen.items())[-limits.CATCH_UP_CHATS_MAX :]
        saved.seen = {chat: each for chat, each in latest if each[0] > oldest}
        with suppress(OSError), files.publish(self._path) as file:  # The disk may be full.
            file.write(msgspec.json.encode(saved))

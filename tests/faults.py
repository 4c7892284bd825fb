"""Makes the nth write, sync, rename or delete fail, in SQLite and in the file layer alike."""

import errno
import io
import os
from contextlib import ExitStack, contextmanager
from unittest import mock

import apsw

from openclaw import files


class Faults:
    """`lasting` faults go on, like a full disk. Otherwise only one operation fails."""

    def __init__(self, after, lasting):
        self.left, self.lasting, self.struck = after, lasting, False

    def fails(self):
        self.left -= 1
        now = self.left == -1 or (self.lasting and self.left < 0)
        self.struck |= now
        return now

    def in_sqlite(self):
        if self.fails():
            raise apsw.FullError("injected") if self.lasting else apsw.IOError("injected")

    def around(self, function):
        def faulty(*args, **kwargs):
            if self.fails():
                code = errno.ENOSPC if self.lasting else errno.EIO
                raise OSError(code, os.strerror(code))
            return function(*args, **kwargs)

        return faulty


@contextmanager
def injected(faults):
    class File(apsw.VFSFile):
        def xWrite(self, data, offset):  # noqa: N802
            faults.in_sqlite()
            super().xWrite(data, offset)

        def xSync(self, flags):  # noqa: N802
            faults.in_sqlite()
            super().xSync(flags)

        def xTruncate(self, size):  # noqa: N802
            faults.in_sqlite()
            super().xTruncate(size)

    class Vfs(apsw.VFS):
        def xOpen(self, name, flags):  # noqa: N802
            return File("unix", name, flags)

    class Raw(io.FileIO):
        write = faults.around(io.FileIO.write)

    def create(path):
        real_create(path).close()
        return io.BufferedWriter(Raw(path, "wb"))

    real_create, vfs = files.create, Vfs("faulty", "unix", makedefault=True)
    with ExitStack() as stack:
        stack.callback(apsw.set_default_vfs, "unix")
        stack.callback(vfs.unregister)
        stack.enter_context(mock.patch.object(files, "create", create))
        # SQLite reports a failure of its last checkpoint to nobody; the WAL just stays.
        stack.enter_context(mock.patch("sys.unraisablehook", lambda _: None))
        stack.enter_context(mock.patch("sys.excepthook", lambda *_: None))
        for name in ("fsync", "rename", "unlink", "mkdir"):
            stack.enter_context(mock.patch.object(os, name, faults.around(getattr(os, name))))
        yield

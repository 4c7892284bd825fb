"""A link to the tests' database that can be cut, or made to fall silent."""

import socket
import tempfile
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingUnixStreamServer

SOCKET = ".s.PGSQL.5432"


class Handler(BaseRequestHandler):
    is_grouped = is_cut = False

    def handle(self):
        with socket.socket(socket.AF_UNIX) as upstream, suppress(OSError):
            upstream.connect(self.server.target)
            threading.Thread(target=self.pass_back, args=(upstream,), daemon=True).start()
            while (data := self.request.recv(65536)) and self.server.flowing.wait():
                self.is_grouped |= b"INSERT INTO commits" in data
                if b"COMMIT" in data:
                    if self.is_grouped and self.server.cut_after:
                        self.is_cut = self.server.cut_after.pop(0)
                    self.is_grouped = False
                upstream.sendall(data)
            upstream.shutdown(socket.SHUT_RDWR)

    def pass_back(self, upstream):
        with suppress(OSError):
            while (data := upstream.recv(65536)) and not self.is_cut:
                self.request.sendall(data)
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)


class Proxy(ThreadingUnixStreamServer):
    daemon_threads = True


@contextmanager
def proxy(postgres, url):
    """`cut_after` says, for each of the next commits of a gateway, whether its answer is lost."""
    with tempfile.TemporaryDirectory() as folder, Proxy(f"{folder}/{SOCKET}", Handler) as server:
        server.target, server.url = (
            f"{postgres.folder}/{SOCKET}",
            url.replace(postgres.folder, folder),
        )
        server.cut_after, server.flowing = [], threading.Event()
        server.flowing.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()

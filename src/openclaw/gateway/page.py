"""The dashboard's files, and the security headers that restrict it."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path

from aiohttp import web
from msgspec import Struct

_DIRECTORY = Path(__file__).with_name("ui")
_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".mjs": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self' 'sha256-{import_map}'",
    "style-src 'self'",
    "img-src 'self' blob:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types dompurify",
)


class StaticFile(Struct, frozen=True):
    body: bytes
    headers: dict[str, str]

    async def serve(self, _request: web.BaseRequest, _peer: object) -> web.Response:
        return web.Response(body=self.body, headers=self.headers)


def find(path: str) -> StaticFile | None:
    """Look the path up among the known files, so that no request can name a path on disk."""
    return _files().get(path) if path == "/" or path.startswith("/ui/") else None


@cache
def _files() -> dict[str, StaticFile]:
    found = (path for path in _DIRECTORY.rglob("*") if path.suffix in _TYPES and path.is_file())
    assets = {path: path.read_bytes() for path in found}
    # The URL changes with the assets, so a browser can cache them and never mixes two releases.
    version = sha256(b"".join(assets[path] for path in sorted(assets))).hexdigest()[:12]
    index = (_DIRECTORY / "index.html").read_bytes().replace(b'"./', f'"./ui/{version}/'.encode())
    (import_map,) = re.findall(rb'<script type="importmap">(.*?)</script>', index, re.DOTALL)
    digest = b64encode(sha256(import_map).digest()).decode()
    security = {
        "Content-Security-Policy": "; ".join(_POLICY).format(import_map=digest),
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "X-DNS-Prefetch-Control": "off",
    }

    def file(body: bytes, kind: str, caching: str) -> StaticFile:
        return StaticFile(body, security | {"Content-Type": kind, "Cache-Control": caching})

    served = {"/": file(index, "text/html; charset=utf-8", "no-store")}
    for path, body in assets.items():
        url = f"/ui/{version}/{path.relative_to(_DIRECTORY)}"
        served[url] = file(body, _TYPES[path.suffix], "max-age=31536000, immutable")
    return served

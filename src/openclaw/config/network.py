"""The proxy and the certificate authorities that the usual variables name."""

import os
from functools import lru_cache
from ipaddress import ip_address
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from openclaw.config.variables import Variables
from openclaw.errors import ConfigError

if TYPE_CHECKING:  # `ssl` and `urllib.request` take 20 ms to import, so they are imported on use.
    import ssl

_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
)


def proxy_for(url: str, variables: Variables) -> str | None:
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    def get(name: str) -> str:
        return (variables.get(name.lower()) or variables.get(name) or "").strip()

    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    if is_loopback(url) or proxy_bypass_environment(host, {"no": get("NO_PROXY")}):
        return None
    for name in ("OPENCLAW_PROXY_URL", f"{parts.scheme.upper()}_PROXY", "ALL_PROXY"):
        if proxy := get(name):
            if "://" in proxy and not proxy.lower().startswith(("http://", "https://")):
                raise ConfigError(f"{name} must name an HTTP proxy, or NO_PROXY have {host}")
            return proxy if "://" in proxy else f"http://{proxy}"
    return None


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def authorities(variables: Variables) -> dict[str, str]:
    return {name: path for name in _CA_VARIABLES if (path := variables.get(name))}


def tls_context(named: dict[str, str]) -> "ssl.SSLContext | None":
    """The system's authorities and those that `authorities` has named. None if it named none."""
    return _context_with(tuple(named.items())) if named else None


@lru_cache(4)
def _context_with(named: tuple[tuple[str, str], ...]) -> "ssl.SSLContext":
    import ssl

    context = ssl.create_default_context()
    for name, path in named:
        try:
            if name == "SSL_CERT_DIR":
                for directory in filter(None, path.split(os.pathsep)):
                    context.load_verify_locations(capath=directory)
            else:
                context.load_verify_locations(path)
        except OSError:
            raise ConfigError(f"{name} must name a file of PEM certificates, not {path}") from None
    return context

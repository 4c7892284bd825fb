"""Checks a client's origin, its credential, and its device's signature."""

import base64
from collections.abc import Callable, Mapping
from functools import lru_cache
from hashlib import sha256
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from msgspec import Struct, field

from openclaw import clock
from openclaw.client.credentials import Secret
from openclaw.client.protocol import INCLUDED, VERSION, Failure, ProtocolError, with_included
from openclaw.config.gateway import GatewaySettings
from openclaw.errors import ConfigError, InvalidInputError
from openclaw.gateway.auth.credentials import Credentials
from openclaw.gateway.auth.lockout import Lockout

_SIGNATURE_SKEW_MS = 2 * clock.MINUTE_MS


class ClientInfo(Struct, rename="camel"):
    id: str
    mode: str
    version: str
    platform: str
    device_family: str = ""


class OfferedAuth(Struct, rename="camel"):
    token: str = ""
    password: str = ""
    device_token: str = ""
    link: str = ""  # the code of a sign-in link


class Device(Struct, rename="camel"):
    id: str
    public_key: str
    signature: str
    signed_at: int
    nonce: str = ""


class ConnectParams(Struct, rename="camel"):
    min_protocol: int
    max_protocol: int
    client: ClientInfo
    role: str = "operator"
    scopes: list[str] | None = None
    auth: OfferedAuth = field(default_factory=OfferedAuth)
    device: Device | None = None


class RemotePeer(Struct, frozen=True):
    address: str
    headers: Mapping[str, str]


@lru_cache(1024)
def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address is not None and address.is_loopback


class Authenticator:
    def __init__(
        self, settings: GatewaySettings, credentials: Credentials, lockout: Lockout
    ) -> None:
        self._settings, self._credentials, self._lockout = settings, credentials, lockout
        try:
            self._proxies = [ip_network(each.strip(), False) for each in settings.trusted_proxies]
        except ValueError as error:
            raise ConfigError(f"gateway.trustedProxies: {error}") from None

    @property
    def serves_page(self) -> bool:
        return self._settings.control_ui.enabled

    def check_origin(self, peer: RemotePeer) -> None:
        origin = peer.headers.get("Origin")
        if origin is not None and not self._allows(origin.strip().lower(), peer):
            raise InvalidInputError(
                "this page may not use the gateway: add it to gateway.controlUi.allowedOrigins",
                code="CONTROL_UI_ORIGIN_NOT_ALLOWED",
            )

    def _allows(self, origin: str, peer: RemotePeer) -> bool:
        allowed = self._settings.control_ui.allowed_origins
        listed = {each.strip().lower().rstrip("/") for each in allowed}
        if origin in listed or "*" in listed:
            return True
        try:
            url = urlsplit(origin)
        except ValueError:
            return False
        # Only IP addresses and localhost count, because anyone can point a DNS name at this host.
        address = _address(url.hostname or "")
        if address is None or url.scheme not in ("http", "https"):
            return False
        is_own = address.is_private and url.netloc == peer.headers.get("Host", "").lower()
        return is_own or (address.is_loopback and _is_loopback(peer.address))

    def authenticate(
        self,
        offered: Secret,
        peer: RemotePeer,
        scopes_of: Callable[[Secret], frozenset[str] | None] | None = None,
    ) -> frozenset[str]:
        """Return the scopes that a credential allows, including the implied ones, or raise."""
        name, now = self._lockout_key(peer), clock.now_ms()
        if name and (wait := self._lockout.wait_ms(name, now)):
            message, details = "too many failed logins", {"code": "AUTH_RATE_LIMITED"}
            raise ProtocolError(Failure("INVALID_REQUEST", message, details, True, wait))
        scopes = (scopes_of or self._credentials.scopes_of)(offered)
        if scopes is not None:
            return with_included(scopes)
        if name and offered:
            self._lockout.note_failure(name, now, self._settings.auth.rate_limit)
        mode = self._credentials.mode
        prefix = f"AUTH_{mode.upper()}"
        if getattr(offered, mode):
            raise InvalidInputError(f"the gateway {mode} is wrong", code=f"{prefix}_MISMATCH")
        raise InvalidInputError(f"the gateway {mode} is missing", code=f"{prefix}_MISSING")

    def still_allows(self, offered: Secret, scopes: frozenset[str]) -> bool:
        allowed = self._credentials.scopes_of(offered)
        return allowed is not None and scopes <= with_included(allowed)

    def _lockout_key(self, peer: RemotePeer) -> str | None:
        forwarded = peer.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
        address = _address(peer.address)
        if forwarded and address and any(address in each for each in self._proxies):
            return forwarded  # Otherwise one attacker would lock out everyone behind the proxy.
        if not (_is_loopback(peer.address) and self._settings.auth.rate_limit.exempt_loopback):
            return peer.address
        # A web page, or a client behind a local proxy, does not get the loopback exemption.
        return forwarded or peer.headers.get("Origin")

    def admit(self, connect: ConnectParams, nonce: str, peer: RemotePeer) -> list[str]:
        """Return a new connection's scopes: those it asks for, as far as its credential allows."""
        if not connect.min_protocol <= VERSION <= connect.max_protocol:
            message = f"this gateway speaks protocol {VERSION}"
            raise InvalidInputError(message, code="PROTOCOL_MISMATCH")
        if connect.role not in ("operator", "node"):
            raise InvalidInputError("role must be operator or node")
        self.check_origin(peer)
        if connect.device:
            _check_device(connect, connect.device, nonce)
        offered = Secret(connect.auth.token, connect.auth.password)
        if not offered:
            code = "PAIRING_REQUIRED" if connect.device else "DEVICE_IDENTITY_REQUIRED"
            message = f"give the gateway {self._credentials.mode}; there is no pairing"
            raise ProtocolError(Failure("NOT_PAIRED", message, {"code": code}))
        allowed = self.authenticate(offered, peer)
        if connect.role == "node":
            return []
        if connect.scopes is None:
            return sorted(allowed)
        granted: list[str] = []
        for scope in filter(INCLUDED.__contains__, connect.scopes):
            granted += [scope] if scope in allowed else sorted(INCLUDED[scope] & allowed)
        return list(dict.fromkeys(granted))


def _check_device(connect: ConnectParams, device: Device, nonce: str) -> None:
    if abs(clock.now_ms() - device.signed_at) > _SIGNATURE_SKEW_MS:
        problem = "the device's signature is not of now: check its clock"
        raise InvalidInputError(problem, code="DEVICE_AUTH_SIGNATURE_EXPIRED")
    if device.nonce != nonce:
        problem = "the device signed another challenge"
        raise InvalidInputError(problem, code="DEVICE_AUTH_NONCE_MISMATCH")
    client, token = connect.client, connect.auth.token or connect.auth.device_token
    scopes = ",".join(connect.scopes or ())
    who = f"{device.id}|{client.id}|{client.mode}|{connect.role}"
    common = f"{who}|{scopes}|{device.signed_at}|{token}|{nonce}".encode()
    machine = f"{client.platform.strip()}|{client.device_family.strip()}".encode().lower()
    payloads = b"v3|%b|%b" % (common, machine), b"v2|" + common
    if not any(_is_signed(device, payload) for payload in payloads):
        problem = "the device's signature is wrong"
        raise InvalidInputError(problem, code="DEVICE_AUTH_SIGNATURE_INVALID")


def _is_signed(device: Device, text: bytes) -> bool:
    # Few clients sign, so the others do not pay for the import.
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        key = base64.urlsafe_b64decode(device.public_key + "==")
        signature = base64.urlsafe_b64decode(device.signature + "==")
        Ed25519PublicKey.from_public_bytes(key).verify(signature, text)
    except (ValueError, InvalidSignature):
        return False
    return sha256(key).hexdigest() == device.id

"""Who may call: whoever has a key or, with none set, callers on this machine."""

import base64
import hashlib
import ipaddress
from functools import lru_cache

from demur.api.exchange import Exchange
from demur.errors import ForbiddenError, UnauthorizedError
from demur.schema.settings import Settings

_OPEN_PATHS = {
    "/",
    "/docs",
    "/healthz",
    "/readyz",
    "/metrics",
    "/v2/health/live",
    "/v2/health/ready",
}
_FORWARDED = frozenset({b"x-forwarded-for", b"forwarded", b"x-real-ip"})
# Bounds the number of keys that one request can guess.
_MAX_SCRAPER_KEYS = 8


class Access:
    def __init__(self, settings: Settings) -> None:
        # Looking up a hash takes no time that depends on how much of a key is right.
        self._hashes = {hashlib.sha256(key.encode()).digest() for key in settings.keys}
        self._is_open = settings.no_auth
        # Without keys, the schema holds each model's example.
        self._open_paths = _OPEN_PATHS | ({"/openapi.json"} if self._hashes else set())

    def require(self, exchange: Exchange) -> None:
        """Raise unless the caller may have what it asks for."""
        if exchange.path in self._open_paths or exchange.path.startswith("/static/"):
            return
        if self.is_authorized(exchange):
            return
        if self._hashes:
            raise UnauthorizedError(
                "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`, or as "
                "`X-API-Key: KEY`."
            )
        raise ForbiddenError(
            "This service has no API keys, so it answers only callers on its own machine that "
            "come without a proxy and name it as localhost or by address. Set DEMUR_API_KEYS, "
            "or pass --no-auth (DEMUR_NO_AUTH=true) if something else guards it."
        )

    def is_authorized(self, exchange: Exchange) -> bool:
        """Return whether the caller may use the protected routes, whatever `exchange.path` is."""
        headers = exchange.headers
        if self._hashes:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            bearer = token.strip() if scheme.lower() == b"bearer" else b""
            return self._is_valid_key(bearer) or self._is_valid_key(headers.get(b"x-api-key", b""))
        if self._is_open:
            return True
        client = exchange.scope.get("client")
        is_direct = _FORWARDED.isdisjoint(headers)
        return is_direct and _is_local(client[0] if client else "", headers.get(b"host", b""))

    def is_authorized_scraper(self, exchange: Exchange) -> bool:
        """Return whether `/metrics` may show column and target names to the caller.

        Prometheus sends a secret verbatim, so a whole DEMUR_API_KEYS value is accepted too. One
        valid key in it is enough: during key rotation, the scraper's list and a replica's differ.
        """
        keys = _parse_scraper_keys(exchange.headers.get(b"authorization", b""))
        return self.is_authorized(exchange) or any(map(self._is_valid_key, keys))

    def _is_valid_key(self, key: bytes) -> bool:
        return hashlib.sha256(key).digest() in self._hashes


def _parse_scraper_keys(authorization: bytes) -> list[bytes]:
    """Return the keys in a bearer token, or in the password of HTTP Basic authentication.

    Only Basic can carry a secret that contains a newline, as one created from a file does.
    """
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            credentials = base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return []
    elif scheme.lower() != b"bearer":
        return []
    return credentials.replace(b",", b" ").split()[:_MAX_SCRAPER_KEYS]


@lru_cache(256)
def _is_local(client: str, host: bytes) -> bool:
    # A web page can point its own domain at 127.0.0.1, and then read answers as their origin.
    name = host.decode("latin-1").lower().rsplit(":", 1)[0]
    is_public_name = "." in name and not name.endswith(".localhost") and name[0] != "["
    if is_public_name and not name.replace(".", "").isdigit():
        return False
    try:
        address = ipaddress.ip_address(client)
    except ValueError:  # A Unix socket, or a caller in this process.
        return True
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback

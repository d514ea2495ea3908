"""Who may talk to the service: the origin, the host name, and the key."""

import hashlib
import hmac
import ipaddress
from urllib.parse import urlsplit

from rispilot.app.http import page
from rispilot.app.http.problems import Answer, problem
from rispilot.app.settings import Settings

_OPEN_PATHS = {"/healthz", "/readyz", *page.PATHS}


def is_loopback(host: str) -> bool:
    """Whether a host name or address can only mean this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refusal(path: str, headers: dict[bytes, bytes], settings: Settings) -> Answer | None:
    """Return why a request may not go on, or None if it may."""
    host, origin = headers.get(b"host", b"").decode("latin-1").lower(), headers.get(b"origin")
    if origin is not None and origin.decode("latin-1").lower().partition("://")[2] != (
        host or None
    ):
        return problem(
            403, "Requests from other web origins are refused. Use a client, or /docs.", "Origin"
        )
    if settings.allowed_hosts and not _allowed(host, settings.allowed_hosts):
        return problem(
            403,
            "This Host name is not allowed. Use localhost, list it in RISPILOT_ALLOWED_HOSTS, "
            "or set RISPILOT_API_KEY.",
            "Host",
        )
    if settings.api_key and path not in _OPEN_PATHS:
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        # Digests have one length, so the time taken tells nothing of the key's either.
        sent, known = (hashlib.sha256(k).digest() for k in (key.strip(), settings.api_key.encode()))
        if not hmac.compare_digest(sent, known) or scheme.lower() != b"bearer":
            return problem(
                401, "Send the API key as `Authorization: Bearer <key>`.", "Authorization"
            )
    return None


def _allowed(host: str, allowed: tuple[str, ...]) -> bool:
    """Listing any host also admits this machine's own names."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return "@" not in host and (is_loopback(name) or name in map(str.lower, allowed))

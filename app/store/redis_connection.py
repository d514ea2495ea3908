"""Reach a Redis or a Redis Cluster, and say what is wrong when that fails."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from redis import Redis, RedisCluster, exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from rispilot.app.errors import (
    InputError,
    RecordError,
    StoreAwayError,
    StoreFullError,
    StoreSetupError,
)
from rispilot.core.locks import Lock

TIMEOUT_SECONDS = 2.0
# A call that moves much data gets a further time-out for each of these.
_BYTES_PER_TIMEOUT = 2**23
# After a time-out, queued requests fail at once instead of each waiting for its own.
_REST_SECONDS = 0.5
# How a refusal reads when it comes from inside a script.
_FORBIDDEN = "NOPERM|no permissions|ACL failure|user executing the script"


class Connection:
    """Clients for one address, made at first use. Nothing is retried here."""

    def __init__(self, url: str) -> None:
        if not url.startswith(("redis://", "rediss://", "unix://")):
            raise InputError("REDIS_URL must start with redis://, rediss:// or unix://.")
        self._url, self._lock = url, Lock()
        # redis-py fixes the time-out for each client, so there is one for each doubling of it.
        self._clients: dict[int, Any] = {}
        self._scripts: dict[str, Any] = {}
        self._resting_until = 0.0

    def close(self) -> None:
        """Let go of the connections."""
        clients, self._clients = self._clients, {}
        for client in clients.values():
            client.close()

    def run(self, script: str, keys: Sequence[str], *arguments: object, reading: int = 0) -> Any:
        """Run a Lua script, whose answer may hold `reading` bytes."""
        writing = sum(len(argument) for argument in arguments if isinstance(argument, bytes))
        with self.client(reading + writing) as client:
            if script not in self._scripts:
                self._scripts[script] = client.register_script(script)
            return self._scripts[script](keys, arguments, client)

    @contextmanager
    def client(self, size: int = 0) -> Iterator[Any]:
        """Yield a client with the patience to move `size` bytes, and translate its errors."""
        doublings = math.ceil(math.log2(max(size / _BYTES_PER_TIMEOUT, 1)))
        try:
            with self._lock.held():
                if time.monotonic() < self._resting_until:
                    raise _away("it timed out a moment ago")
                client = self._clients.get(doublings) or self._connect(2**doublings)
                self._clients[doublings] = client
            yield client
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
            if isinstance(error, exceptions.TimeoutError):
                self._resting_until = time.monotonic() + _REST_SECONDS
            translated = _translated(error)
            if isinstance(translated, StoreAwayError | StoreSetupError):
                self._clients = {}  # After a failover the address may lead elsewhere.
            raise translated from error

    def _connect(self, timeouts: int) -> Any:
        _require_well_formed(self._url)
        # A retry after a time-out could apply a script twice.
        options: dict[str, Any] = {
            "socket_timeout": TIMEOUT_SECONDS * timeouts,
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "retry": Retry(NoBackoff(), 0),
            "protocol": 2,
        }
        try:
            single: Any = Redis.from_url(self._url, socket_read_size=2**20, **options)
            single.connection_pool.release(single.connection_pool.get_connection())
        except TypeError, ValueError:
            raise StoreSetupError("REDIS_URL has an option that is unknown or invalid.") from None
        try:
            # Unlike INFO, every user of a Cluster may ask this.
            single.execute_command("CLUSTER SLOTS")
        except exceptions.ResponseError:
            return single
        single.close()
        return RedisCluster.from_url(self._url, **options)


def _require_well_formed(url: str) -> None:
    """Otherwise part of a password would be taken for the host, and quoted in errors."""
    try:
        parts = urlsplit(url)
        rest = parts.fragment + parts.query.partition("=")[0]
        cut_short = "@" in rest or (parts.scheme != "unix" and "@" in parts.path)
        well_formed = not cut_short and parts.port != 0
    except ValueError:
        well_formed = False
    if not well_formed:
        raise StoreSetupError(
            "REDIS_URL cannot be read: its port is no number, or its password holds a character "
            "that must be percent-encoded. Write / as %2F, # as %23, ? as %3F and [ as %5B."
        )


def _away(reason: str) -> StoreAwayError:
    return StoreAwayError(f"Redis is not available ({reason}). Try again shortly.")


def _translated(error: Exception) -> Exception:
    """Return our own error, which never quotes `error`, since that may hold the address."""
    text = f"{error} {error.__cause__}"
    if isinstance(error, exceptions.OutOfMemoryError) or "OOM " in text or "MISCONF" in text:
        return StoreFullError(
            "Redis is full, or cannot write to its disk, so nothing was stored and every link is "
            "as it was. Give it more room or delete links, then send the request again."
        )
    if "WRONGTYPE" in text:
        return RecordError("A stored key of this id is damaged. Delete it and make it anew.")
    if isinstance(error, exceptions.ReadOnlyError) or "read only replica" in text:
        return StoreSetupError("This Redis is a read-only replica. Point REDIS_URL at the primary.")
    if isinstance(error, exceptions.AuthenticationError):
        return StoreSetupError(
            "Redis refuses the user name or password in REDIS_URL, or needs one."
        )
    if isinstance(error, exceptions.NoPermissionError) or re.search(_FORBIDDEN, text):
        command = re.search(r"'([\w|]+)' command", text)
        what = f"run {command[1].upper()}" if command else "run a command or use a key that we need"
        return StoreSetupError(
            f"This Redis user may not {what}. Allow it `~rispilot:* +@all -@dangerous`."
        )
    if "DB index is out of range" in text or "SELECT is not allowed" in text:
        return StoreSetupError("The database number in REDIS_URL does not exist in this Redis.")
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return StoreSetupError(
            "Redis's TLS certificate is not trusted. Add ?ssl_ca_certs=FILE to REDIS_URL."
        )
    return _away(type(error).__name__)

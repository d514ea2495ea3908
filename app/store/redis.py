"""State in Redis or Redis Cluster, which any number of replicas may share."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from redis import Redis, RedisCluster, exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from app.errors import ConflictError, InputError, RecordError, StoreAwayError, StoreFullError
from app.store import redis_scripts as scripts
from app.store.base import DESIGN_SECONDS, FRAME_IDS_KEPT, Commit, Head, LinkDump, Snapshot, Store

_INDEX = "rispilot:links"
_DESIGNS = "rispilot:{designs}:"
_TIMEOUT_SECONDS = 2.0
# After a time-out, queued requests fail at once instead of each waiting for its own.
_REST_SECONDS = 0.5


class RedisStore(Store):
    """Each operation is one script on keys that share a hash tag. Nothing is retried here."""

    def __init__(self, url: str) -> None:
        if not url.startswith(("redis://", "rediss://", "unix://")):
            raise InputError("REDIS_URL must start with redis://, rediss:// or unix://.")
        self._url, self._lock = url, threading.Lock()
        self._client: Any = None
        self._resting_until = 0.0

    def ping(self) -> None:
        self.link_count()

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.close()

    def put_design(self, key: str, record: bytes, budget: int) -> None:
        self._on_design(scripts.PUT_DESIGN, key, record, budget)

    def get_design(self, key: str) -> bytes | None:
        record: bytes | None = self._on_design(scripts.USE_DESIGN, key, 1)
        return record

    def touch_design(self, key: str) -> bool:
        return bool(self._on_design(scripts.USE_DESIGN, key, 0))

    def create_link(self, link: str, dump: LinkDump) -> bool:
        head, settings, checkpoint, window = dump.snapshot
        counts = len(window), len(dump.frame_ids), len(dump.designs)
        # The index lies in another slot. It is written first, so it may list too much, never too
        # little; and again afterwards, in case a deletion passed in between.
        with self._connected() as client:
            _refuse_eviction(client)
            client.sadd(_INDEX, link)
        rest = chain(window, *dump.frame_ids, *dump.designs)
        created = self._on_link(
            scripts.CREATE, link, *head[:2], settings, checkpoint, *counts, *rest
        )
        self._reindex(link)
        return bool(created)

    def delete_link(self, link: str) -> bool:
        deleted = self._on_link(scripts.DELETE, link)
        with self._connected() as client:
            client.srem(_INDEX, link)
        self._reindex(link)
        return bool(deleted)

    def links(self) -> list[str]:
        with self._connected() as client:
            listed = sorted(link.decode() for link in client.smembers(_INDEX))
            pipeline = client.pipeline(transaction=False)
            for link in listed:
                pipeline.exists(_keys(link)[0])
            return [link for link, there in zip(listed, pipeline.execute(), strict=True) if there]

    def link_count(self) -> int:
        with self._connected() as client:
            return int(client.scard(_INDEX))

    def head(self, link: str) -> Head | None:
        found = self._on_link(scripts.HEAD, link)
        return None if found is None else _head(found, link)

    def settings(self, link: str) -> tuple[Head, bytes] | None:
        found = self._on_link(scripts.SETTINGS, link)
        return None if found is None else (_head(found[0], link), found[1])

    def snapshot(self, link: str, known: Head | None = None) -> Snapshot | None:
        found = self._on_link(scripts.SNAPSHOT, link, *(known or ("", 0))[:2])
        return None if found is None else Snapshot(_head(found[0], link), *found[1:])

    def dump_link(self, link: str) -> LinkDump | None:
        found = self._on_link(scripts.DUMP, link)
        if found is None:
            return None
        (head, *records), frame_ids, designs = found
        return LinkDump(
            Snapshot(_head(head, link), *records),
            [(key.decode(), digest.decode()) for key, digest in frame_ids],
            [(key.decode(), record) for key, record in designs],
        )

    def frame_digest(self, link: str, key: str) -> str | None:
        found = self._on_link(scripts.FRAME_DIGEST, link, key)
        return None if found is None else str(found.decode())

    def commit(self, link: str, head: Head, commit: Commit) -> bool:
        frame_id, design = commit.frame_id or ("", ""), commit.design or ("", "")
        arguments = *head, *commit[:3], *frame_id, FRAME_IDS_KEPT, *design
        return bool(self._on_link(scripts.COMMIT, link, *arguments))

    def claim(self, link: str, token: str, seconds: float) -> None:
        self._on_link(scripts.CLAIM, link, token, round(1000 * seconds))

    def put_link_design(self, link: str, head: Head, key: str, record: bytes, keep: int) -> bool:
        return bool(
            self._on_link(scripts.PUT_LINK_DESIGN, link, head.generation, key, record, keep)
        )

    def get_link_design(self, link: str, key: str) -> bytes | None:
        record: bytes | None = self._on_link(scripts.GET_LINK_DESIGN, link, key)
        return record

    def _reindex(self, link: str) -> None:
        with self._connected() as client:
            if client.exists(_keys(link)[0]) and not client.sismember(_INDEX, link):
                client.sadd(_INDEX, link)

    def _on_link(self, script: str, link: str, *arguments: object) -> Any:
        with self._connected() as client:
            return client.eval(script, len(scripts.LINK_KEYS), *_keys(link), *arguments)

    def _on_design(self, script: str, key: str, *arguments: object) -> Any:
        keys = f"{_DESIGNS}record:{key}", f"{_DESIGNS}order", f"{_DESIGNS}sizes"
        with self._connected() as client:
            return client.eval(script, len(keys), *keys, DESIGN_SECONDS, *arguments)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            with self._lock:
                if time.monotonic() < self._resting_until:
                    raise _away("it timed out a moment ago")
                client = self._client = self._client or self._connect()
            yield client
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
            if isinstance(error, exceptions.TimeoutError):
                self._resting_until = time.monotonic() + _REST_SECONDS
            translated = _translated(error)
            if isinstance(translated, StoreAwayError):
                self._client = None  # A cluster may come back in another shape.
            raise translated from error

    def _connect(self) -> Any:
        # A retry after a time-out could apply a script twice.
        options: dict[str, Any] = {
            "socket_timeout": _TIMEOUT_SECONDS,
            "socket_connect_timeout": _TIMEOUT_SECONDS,
            "retry": Retry(NoBackoff(), 0),
            "protocol": 2,
        }
        single: Any = Redis.from_url(self._url, socket_read_size=2**20, **options)
        if not single.info("cluster").get("cluster_enabled"):
            return single
        single.close()
        return RedisCluster.from_url(self._url, **options)


def _keys(link: str) -> list[str]:
    return [f"rispilot:link:{{{link}}}:{name}" for name in scripts.LINK_KEYS]


def _head(found: list[bytes], link: str) -> Head:
    try:
        return Head(found[0].decode(), int(found[1]), found[2].decode())
    except ValueError:
        raise RecordError(f"The stored head of link {link} is damaged. Delete the link.") from None


def _refuse_eviction(client: Any) -> None:
    memory = client.info("memory")
    if memory.get("maxmemory") and str(memory.get("maxmemory_policy")).startswith("allkeys"):
        raise ConflictError(
            "This Redis may evict any key when it is full, and would lose links. "
            "Set its maxmemory-policy to volatile-lru or noeviction."
        )


def _away(reason: str) -> StoreAwayError:
    return StoreAwayError(f"Redis is not available ({reason}). Try again shortly.")


def _translated(error: Exception) -> Exception:
    text = str(error)
    if isinstance(error, exceptions.OutOfMemoryError) or "OOM " in text or "MISCONF" in text:
        return StoreFullError(
            "Redis is full, or cannot write to its disk, so nothing was stored and every link is "
            "as it was. Give it more room or delete links, then send the request again."
        )
    if "WRONGTYPE" in text:
        return RecordError("A stored key of this id is damaged. Delete it and make it anew.")
    # Only the kind is named, since the text may hold the address.
    return _away(type(error).__name__)

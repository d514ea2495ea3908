"""State in Redis or Redis Cluster, which any number of replicas may share."""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from redis import exceptions

from rispilot.app.errors import ConflictError, RecordError, StoreAwayError, StoreFullError
from rispilot.app.store import redis_scripts as scripts
from rispilot.app.store.base import (
    DESIGN_SECONDS,
    FRAME_IDS_KEPT,
    HISTORY_KEPT,
    Commit,
    Head,
    History,
    LinkDump,
    Snapshot,
    Standing,
    Store,
)
from rispilot.app.store.redis_connection import Connection

_INDEX = "rispilot:links"
_DESIGNS = "rispilot:{designs}:"
# Redis does one thing at a time, so a link's frames and designs travel this much at once.
PAGE_BYTES = 2**22
_READ_ATTEMPTS = 5
_DRAFT_SECONDS = 3600


class RedisStore(Store):
    """Each change is one script on keys that share a hash tag."""

    def __init__(self, url: str) -> None:
        self._redis = Connection(url)

    def ping(self) -> None:
        self.link_count()
        with suppress(StoreFullError):  # A full store still serves, and lets links be deleted.
            self._redis.run(scripts.DELETE, [f"{_DESIGNS}nothing"])

    def caveats(self) -> list[str]:
        if self._memory() is not None:
            return []
        return [
            "This Redis user may not run INFO, so its maxmemory-policy is unchecked. It must be "
            "volatile-lru or noeviction, or a full Redis will lose links."
        ]

    def close(self) -> None:
        self._redis.close()

    def put_design(self, key: str, record: bytes, budget: int) -> None:
        self._redis.run(scripts.PUT_DESIGN, _design_keys(key), DESIGN_SECONDS, record, budget)

    def get_design(self, key: str) -> bytes | None:
        if (size := self._use_design(key)) is None:
            return None
        with self._redis.client(size) as client:
            record: bytes | None = client.get(_design_keys(key)[0])
        return record

    def touch_design(self, key: str) -> bool:
        return self._use_design(key) is not None

    def create_link(self, link: str, dump: LinkDump) -> bool:
        memory = self._memory() or {}
        if memory.get("maxmemory") and str(memory.get("maxmemory_policy")).startswith("allkeys"):
            raise ConflictError(
                "This Redis may evict any key when it is full, and would lose links. "
                "Set its maxmemory-policy to volatile-lru or noeviction."
            )
        # The index lies in another slot. It is written first, so it may list too much, never too
        # little; and again afterwards, in case a deletion passed in between.
        with self._redis.client() as client:
            client.sadd(_INDEX, link)
        head, settings, checkpoint, window = dump.snapshot
        drafts = self._draft(link, dump)
        created = self._redis.run(
            scripts.CREATE,
            _keys(link) + drafts,
            *(*head.revision, settings, checkpoint, len(window), len(dump.frame_ids)),
            *(len(dump.history.entries), dump.history.summary),
            *chain(*dump.frame_ids),
            *(key for key, _ in dump.designs),
        )
        if created < 0:
            raise StoreFullError(f"Redis has no room for link {link}, so it was not added.")
        self._reindex(link)
        return bool(created)

    def delete_link(self, link: str) -> bool:
        deleted = self._on_link(scripts.DELETE, link)
        with self._redis.client() as client:
            client.srem(_INDEX, link)
        self._reindex(link)
        return bool(deleted)

    def links(self) -> list[str]:
        with self._redis.client() as client:
            listed = sorted(link.decode() for link in client.smembers(_INDEX))
            pipeline = client.pipeline(transaction=False)
            for link in listed:
                pipeline.exists(_key(link, "head"))
            return [link for link, there in zip(listed, pipeline.execute(), strict=True) if there]

    def link_count(self) -> int:
        with self._redis.client() as client:
            return int(client.scard(_INDEX))

    def head(self, link: str) -> Head | None:
        found = self._on_link(scripts.HEAD, link)
        return None if found is None else _head(found, link)

    def settings(self, link: str) -> tuple[Head, bytes] | None:
        found = self._on_link(scripts.SETTINGS, link, reading=self._size(link))
        return None if found is None else (_head(found[0], link), found[1])

    def snapshot(self, link: str, known: Head | None = None) -> Snapshot | None:
        found = self._read(link, known or Head("", 0), whole=False)
        return found and found[0]

    def standings(self, link: str | None = None) -> list[Standing]:
        with self._redis.client() as client:
            listed = [link] if link else sorted(each.decode() for each in client.smembers(_INDEX))
            pipeline = client.pipeline(transaction=False)
            for each in listed:
                pipeline.hmget(_key(each, "head"), "generation", "frames", "lineage", "summary")
            found = zip(listed, pipeline.execute(), strict=True)
        standings = []
        for each, (generation, frames, lineage, summary) in found:
            if generation is not None:
                # One damaged head must not hide the other links.
                count = int(frames) if (frames or b"").isdigit() else 0
                head = Head(generation.decode(), count, (lineage or b"").decode())
                standings.append(Standing(each, head, summary or b""))
        return standings

    def history(self, link: str) -> History | None:
        found = self._on_link(scripts.HISTORY, link)
        return None if found is None else History(tuple(found[0]), found[1])

    def dump_link(self, link: str) -> LinkDump | None:
        if (found := self._read(link, Head("", 0), whole=True)) is None:
            return None
        snapshot, (frame_ids, sizes, (entries, summary)) = found
        designs = [(key.decode(), self._link_design(link, key, size)) for key, size in sizes]
        return LinkDump(
            snapshot,
            [(key.decode(), digest.decode()) for key, digest in frame_ids],
            # One that has gone since would have been the first to go from the copy too.
            [(key, record) for key, record in designs if record is not None],
            History(tuple(entries), summary),
        )

    def frame_digest(self, link: str, key: str) -> str | None:
        found = self._on_link(scripts.FRAME_DIGEST, link, key)
        return None if found is None else str(found.decode())

    def commit(self, link: str, head: Head, commit: Commit) -> bool:
        frame_id, design = commit.frame_id or ("", ""), commit.design or ("", "")
        arguments = (
            *head,
            *commit[:3],
            *frame_id,
            FRAME_IDS_KEPT,
            *design,
            *commit[5:],
            HISTORY_KEPT,
        )
        return bool(self._on_link(scripts.COMMIT, link, *arguments))

    def put_checkpoint(self, link: str, head: Head, record: bytes) -> None:
        self._on_link(scripts.PUT_CHECKPOINT, link, *head.revision, record)

    def claim(self, link: str, token: str, seconds: float) -> None:
        self._on_link(scripts.CLAIM, link, token, round(1000 * seconds))

    def release(self, link: str, token: str) -> None:
        self._on_link(scripts.RELEASE, link, token)

    def put_link_design(self, link: str, head: Head, key: str, record: bytes, keep: int) -> bool:
        return bool(
            self._on_link(scripts.PUT_LINK_DESIGN, link, head.generation, key, record, keep)
        )

    def get_link_design(self, link: str, key: str) -> bytes | None:
        return self._link_design(link, key, self._on_link(scripts.USE_LINK_DESIGN, link, key))

    def _link_design(self, link: str, key: str | bytes, size: int) -> bytes | None:
        with self._redis.client(size) as client:
            record: bytes | None = client.hget(_key(link, "designs"), key)
        return record

    def _read(self, link: str, known: Head, whole: bool) -> tuple[Snapshot, list[Any]] | None:
        """Read a link as it stands now, page by page, while others go on writing to it."""
        for _ in range(_READ_ATTEMPTS):
            size, have = self._size(link), (known.generation, known.frames)
            found = self._on_link(scripts.OPEN, link, *have, PAGE_BYTES, int(whole), reading=size)
            if found is None:
                return None
            standing, settings, checkpoint, wanted, window, *rest = found
            head = _head(standing, link)
            while len(window) < wanted:
                after, most = head.frames - wanted + len(window), wanted - len(window)
                now, page = self._on_link(scripts.PAGE, link, after, most, PAGE_BYTES, reading=size)
                if not page or not _head(now, link).descends_from(head):
                    break
                window += page
            else:
                return Snapshot(head, settings, checkpoint, window), rest
        raise StoreAwayError(f"Link {link} changes faster than it can be read. Try again shortly.")

    def _draft(self, link: str, dump: LinkDump) -> list[str]:
        """Send a link's many records ahead, to keys that expire unless they are taken up."""
        token = secrets.token_hex(8)
        drafts = [f"{_key(link, name)}:draft:{token}" for name in ("window", "designs", "history")]
        for draft, listed in zip(
            drafts[::2], (dump.snapshot.window, dump.history.entries), strict=True
        ):
            for page in _pages([(record,) for record in listed]):
                self._redis.run(scripts.DRAFT, [draft], "RPUSH", _DRAFT_SECONDS, *page)
        for page in _pages([(key.encode(), record) for key, record in dump.designs]):
            self._redis.run(scripts.DRAFT, [drafts[1]], "HSET", _DRAFT_SECONDS, *page)
        return drafts

    def _size(self, link: str) -> int:
        return int(self._on_link(scripts.SIZE, link)) + PAGE_BYTES

    def _memory(self) -> dict[str, Any] | None:
        with self._redis.client() as client, suppress(exceptions.ResponseError):
            return dict(client.info("memory"))
        return None

    def _reindex(self, link: str) -> None:
        with self._redis.client() as client:
            if client.exists(_key(link, "head")) and not client.sismember(_INDEX, link):
                client.sadd(_INDEX, link)

    def _use_design(self, key: str) -> int | None:
        size: int | None = self._redis.run(scripts.USE_DESIGN, _design_keys(key), DESIGN_SECONDS)
        return size

    def _on_link(self, script: str, link: str, *arguments: object, reading: int = 0) -> Any:
        return self._redis.run(script, _keys(link), *arguments, reading=reading)


def _key(link: str, name: str) -> str:
    return f"rispilot:link:{{{link}}}:{name}"


def _keys(link: str) -> list[str]:
    return [_key(link, name) for name in scripts.LINK_KEYS]


def _design_keys(key: str) -> list[str]:
    return [f"{_DESIGNS}record:{key}", f"{_DESIGNS}order", f"{_DESIGNS}sizes"]


def _head(found: list[bytes], link: str) -> Head:
    try:
        return Head(found[0].decode(), int(found[1]), found[2].decode(), found[3].decode())
    except ValueError:
        raise RecordError(f"The stored head of link {link} is damaged. Delete the link.") from None


def _pages(entries: list[tuple[bytes, ...]]) -> Iterator[list[bytes]]:
    """Yield the entries' parts in runs of about a page, and few enough for one call from Lua."""
    page: list[bytes] = []
    for entry in entries:
        page += entry
        if sum(map(len, page)) >= PAGE_BYTES or len(page) >= 256:
            yield page
            page = []
    if page:
        yield page

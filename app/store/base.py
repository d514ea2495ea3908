"""The one interface to stored state. It moves records as bytes and never looks inside."""

import secrets
from abc import ABC, abstractmethod
from typing import NamedTuple

DESIGN_SECONDS = 30 * 24 * 3600
FRAME_IDS_KEPT, HISTORY_KEPT = 10_000, 1000
_STAMP, _STAMPS_KEPT = 8, 32


class Head(NamedTuple):
    """Where a link stands.

    Attributes:
        generation: differs between links that had the same id.
        frames: accepted so far.
        lineage: a random stamp for each of the latest commits. A store that loses its last frames,
            as in a failover, comes to the same count again with other stamps.
        claim: the token of a writer who lost a race and goes next, or empty.
    """

    generation: str
    frames: int
    lineage: str = ""
    claim: str = ""

    @property
    def revision(self) -> tuple[str, int, str]:
        """What a commit must match."""
        return self.generation, self.frames, self.lineage

    def advanced(self) -> Head:
        """Return the head after one more frame."""
        lineage = self.lineage + secrets.token_hex(_STAMP // 2)
        return Head(self.generation, self.frames + 1, lineage[-_STAMP * _STAMPS_KEPT :])

    def descends_from(self, earlier: Head) -> bool:
        """Whether this is surely `earlier` with no or some frames added."""
        end = len(self.lineage) - _STAMP * (self.frames - earlier.frames)
        if self.generation != earlier.generation or not 0 <= end <= len(self.lineage):
            return False
        return self.lineage[:end][-_STAMP:] == earlier.lineage[-_STAMP:]


class Snapshot(NamedTuple):
    """A link at one instant; `window` holds the frames asked for, oldest first."""

    head: Head
    settings: bytes
    checkpoint: bytes
    window: list[bytes]


class History(NamedTuple):
    """A record for each of a link's latest frames, oldest first, and one that sums them up."""

    entries: tuple[bytes, ...] = ()
    summary: bytes = b""


class Standing(NamedTuple):
    """A link at a glance. Its summary is empty until a frame has one."""

    link: str
    head: Head
    summary: bytes


class Commit(NamedTuple):
    """One frame, and now and then the state after it.

    Attributes:
        frame: its record.
        checkpoint: the learner's, unless there is a `tail`.
        window: how many frames to keep, and half as many as designs.
        frame_id: a key for the caller's id and a digest of the frame's data, or None.
        design: the key and record of the next frame's design, or None.
        lineage: that of the head after it.
        tail: the frames, with this one, since the stored checkpoint. Its window is kept too.
        entry, summary: the frame's record for the `History`, and its new summary.
    """

    frame: bytes
    checkpoint: bytes
    window: int
    frame_id: tuple[str, str] | None = None
    design: tuple[str, bytes] | None = None
    lineage: str = ""
    tail: int = 0
    entry: bytes = b""
    summary: bytes = b""


class LinkDump(NamedTuple):
    """All of a link. Frame ids and designs are listed oldest first."""

    snapshot: Snapshot
    frame_ids: list[tuple[str, str]]
    designs: list[tuple[str, bytes]]
    history: History = History()


class Store(ABC):
    """Every method is atomic, and may raise any of the `Store...Error`s."""

    @abstractmethod
    def ping(self) -> None:
        """Return if the store answers, and would let us write."""

    def caveats(self) -> list[str]:
        """Return what an operator should check, because we cannot."""
        return []

    @abstractmethod
    def close(self) -> None:
        """Let go of connections."""

    @abstractmethod
    def put_design(self, key: str, record: bytes, budget: int) -> None:
        """Keep a design, evicting the least recently used ones past `budget` bytes."""

    @abstractmethod
    def get_design(self, key: str) -> bytes | None:
        """Return a design, which counts as a use."""

    @abstractmethod
    def touch_design(self, key: str) -> bool:
        """Count a use of a design; return whether it is still there."""

    @abstractmethod
    def create_link(self, link: str, dump: LinkDump) -> bool:
        """Store a new or restored link; return false, changing nothing, if the id is taken."""

    @abstractmethod
    def delete_link(self, link: str) -> bool:
        """Remove a link with all it has; return whether it was there."""

    @abstractmethod
    def links(self) -> list[str]:
        """Return every link's id, sorted."""

    @abstractmethod
    def link_count(self) -> int:
        """Return the number of links."""

    @abstractmethod
    def head(self, link: str) -> Head | None:
        """Return where a link stands."""

    @abstractmethod
    def settings(self, link: str) -> tuple[Head, bytes] | None:
        """Return a link's head and settings."""

    @abstractmethod
    def snapshot(self, link: str, known: Head | None = None) -> Snapshot | None:
        """Return a link, less the frames that a reader at `known` has already counted."""

    @abstractmethod
    def standings(self, link: str | None = None) -> list[Standing]:
        """Return that of every link, sorted by id; or of one, if it exists."""

    @abstractmethod
    def history(self, link: str) -> History | None:
        """Return a link's history."""

    @abstractmethod
    def dump_link(self, link: str) -> LinkDump | None:
        """Return all of a link."""

    @abstractmethod
    def frame_digest(self, link: str, key: str) -> str | None:
        """Return the digest stored with a frame id, if it is among the latest."""

    @abstractmethod
    def commit(self, link: str, head: Head, commit: Commit) -> bool:
        """Add a frame durably if the link still stands at `head`, ending that head's claim."""

    @abstractmethod
    def put_checkpoint(self, link: str, head: Head, record: bytes) -> None:
        """Replace a link's checkpoint with a rebuilt one, if it still stands at `head`."""

    @abstractmethod
    def claim(self, link: str, token: str, seconds: float) -> None:
        """Ask other writers to wait, unless one has asked already. Safety never depends on it."""

    @abstractmethod
    def release(self, link: str, token: str) -> None:
        """End the claim, if it is still that of `token`."""

    @abstractmethod
    def put_link_design(self, link: str, head: Head, key: str, record: bytes, keep: int) -> bool:
        """Keep a design among the link's `keep` latest; return false if that link is gone."""

    @abstractmethod
    def get_link_design(self, link: str, key: str) -> bytes | None:
        """Return a link's design, which counts as a use."""

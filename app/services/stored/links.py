"""A link in memory, kept in step with the store."""

import math
import secrets
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from rispilot.app.errors import NotFoundError, RecordError, ServiceError
from rispilot.app.services.stored.cache import SizedCache
from rispilot.app.services.stored.designs import no_design
from rispilot.app.services.stored.forms import (
    patterns_tree,
    stored_frame,
    stored_hardware,
    stored_kernel,
    stored_patterns,
)
from rispilot.app.settings import Limits
from rispilot.app.store import Store, records
from rispilot.app.store.base import Head, Snapshot
from rispilot.app.store.records import NewerFormatError, Tree
from rispilot.core.arrays import Complex
from rispilot.core.hardware import Hardware
from rispilot.core.learners import (
    Frame,
    FrameEstimate,
    Learner,
    LinkModel,
    blank_learner,
    suited,
)
from rispilot.core.learners.choice import BY_TAG
from rispilot.core.learners.cost import frame_cost, held_bytes
from rispilot.core.locks import Lock
from rispilot.core.patterns import Patterns

# A checkpoint is far larger than a frame. One is written when it would spare a reader this much.
_LONGEST_TAIL, _TAIL_SECONDS = 7, 1.0


def no_link(link: str) -> NotFoundError:
    """Return the error for an id that names no link."""
    return NotFoundError(
        f"There is no link {link}. Make it with create_link or PUT /links/{link}.", "link"
    )


def new_generation() -> str:
    """Return a name that tells a link from every other that had its id."""
    return secrets.token_hex(8)


class Tail(NamedTuple):
    """The frames since the stored checkpoint, and the time that they took to learn."""

    frames: int = 0
    seconds: float = 0.0

    def after(self, seconds: float) -> Tail:
        """Return it with one more frame; empty if that one is due a checkpoint."""
        longer = Tail(self.frames + 1, self.seconds + seconds)
        return Tail() if longer.frames > _LONGEST_TAIL or longer.seconds > _TAIL_SECONDS else longer


# A link that came from the store may well be going from replica to replica.
_FETCHED = Tail(seconds=math.inf)


class Learned(NamedTuple):
    """A link's learner, and its latest estimate, (M, columns), on `shown_subcarrier`."""

    learner: Learner
    estimate: Complex | None = None

    def after(self, frame: Frame) -> tuple[Learned, FrameEstimate]:
        """Return what is learned once `frame` has come, and that frame's whole estimate."""
        learner, estimate = suited(self.learner, frame).learn(frame)
        shown = shown_subcarrier(learner.model.hardware)
        return Learned(learner, estimate.channels[shown].copy()), estimate

    def replayed(self, frames: Sequence[Frame]) -> Learned:
        """Return what is learned once all these `frames` have come."""
        return reduce(lambda learned, frame: learned.after(frame)[0], frames, self)


def shown_subcarrier(hardware: Hardware) -> int:
    """Return the middle one of a band, or else a frame's first row."""
    frequencies = hardware.frequencies
    return 0 if frequencies is None else int(np.argsort(frequencies)[len(frequencies) // 2])


@dataclass(frozen=True, eq=False)
class Link:
    """A link as it stood at `head`."""

    id: str
    head: Head
    window: tuple[Frame, ...]
    learned: Learned
    tail: Tail = _FETCHED

    @property
    def learner(self) -> Learner:
        """Its statistics."""
        return self.learned.learner

    @property
    def model(self) -> LinkModel:
        """Its settings."""
        return self.learner.model

    def after(self, frame: Frame) -> tuple[Link, FrameEstimate]:
        """Return the link with one more frame, and that frame's estimate."""
        started = time.monotonic()
        learned, estimate = self.learned.after(frame)
        window = (*self.window, frame)[-self.model.window :]
        tail = self.tail.after(time.monotonic() - started)
        return Link(self.id, self.head.advanced(), window, learned, tail), estimate

    def checkpoint_record(self) -> bytes:
        """Return the record of what it has learned, under the learner's tag."""
        state = {"state": dict(self.learner.checkpoint()), "estimate": self.learned.estimate}
        return records.dump({"tag": self.learner.TAG, "frames": self.head.frames} | state)

    def design_entry(self, patterns: Patterns) -> tuple[str, bytes]:
        """Return the id and the record under which this link keeps `patterns`."""
        tree = patterns_tree(patterns)
        key = records.digest(tree | {"generation": self.head.generation})
        return f"{self.id}@{key}", records.dump(tree)


def owner_of(design_id: str) -> str | None:
    """Return the link that a design was made for, if any."""
    link, mark, _ = design_id.partition("@")
    return link if mark else None


class LinkCache:
    """Reads links, fetching only what has changed since this process last saw them."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self._store, self._limits = store, limits
        self._cache: SizedCache[Link] = SizedCache(limits.link_cache_bytes)
        self._writers = [Lock() for _ in range(64)]

    def writing(self, link: str) -> AbstractContextManager[None]:
        """Return the lock that spares this process's threads from racing for one link."""
        return self._writers[hash(link) % len(self._writers)].held()

    def current(self, link: str) -> Link:
        """Return the link as it stands now."""
        known = self._cache.get(link)
        if known and (head := self._store.head(link)) and head.revision == known.head.revision:
            return known
        snapshot = self._store.snapshot(link, known.head if known else None)
        if known is not None and (snapshot is None or not snapshot.head.descends_from(known.head)):
            # It was made anew, or the store went back in time: nothing in memory can be trusted.
            self._cache.drop(link)
            return self.current(link)
        if snapshot is None:
            raise no_link(link)
        blank, frames = _opened(link, snapshot, known)
        window = frames[-blank.model.window :]
        if (learned := _caught_up(blank, frames, snapshot, link, known)) is not None:
            return self.keep(Link(link, snapshot.head, window, learned))
        rebuilt = Link(link, snapshot.head, window, _rebuilt(blank, window, self._limits))
        with suppress(ServiceError):  # The next process would rebuild it too, and no more.
            self._store.put_checkpoint(link, snapshot.head, rebuilt.checkpoint_record())
        return self.keep(rebuilt)

    def keep(self, link: Link) -> Link:
        """Remember `link`, which the store now holds."""
        return self._cache.put(link.id, link, held_bytes(link.learner, link.window))

    def keep_design(self, link: Link, design_id: str, record: bytes) -> None:
        """Store a design among the link's latest."""
        keep = 2 * link.model.window
        if not self._store.put_link_design(link.id, link.head, design_id, record, keep):
            raise no_link(link.id)

    def patterns(self, link: Link, design_id: str) -> Patterns:
        """Return the patterns of one of the link's own designs."""
        record = self._store.get_link_design(link.id, design_id)
        if record is None:
            raise no_design(design_id)
        return stored_patterns(records.load(record, f"a design of link {link.id}"))


def _opened(link: str, snapshot: Snapshot, known: Link | None) -> tuple[Learner, tuple[Frame, ...]]:
    """Return a blank learner for `snapshot`, and its frames, which go on from those of `known`."""
    what = f"link {link}"
    settings = records.load(snapshot.settings, what)
    model = known.model if known else _model(settings)
    fresh = (stored_frame(records.load(record, what)) for record in snapshot.window)
    frames = (*(known.window if known else ()), *fresh)
    if len(frames) < min(snapshot.head.frames, model.window):
        raise RecordError(
            f"The stored window of {what} is damaged: frames are missing. Restore the link."
        )
    return blank_learner(model, settings["learner"]), frames


def _caught_up(
    blank: Learner, frames: Sequence[Frame], snapshot: Snapshot, link: str, known: Link | None
) -> Learned | None:
    """Go on from the checkpoint or from `known`; None if that is of another release, or damaged."""
    if not frames:
        return Learned(blank)
    try:
        checkpoint, count = records.load(snapshot.checkpoint, f"link {link}"), snapshot.head.frames
        start = checkpoint.get("frames", count)
        if known is not None and known.head.frames >= start:
            return known.learned.replayed(frames[len(known.window) :])
        end = len(frames) - (count - start)
        if start > count or end < min(start, blank.model.window):
            return None
        window = frames[:end][-blank.model.window :]
        learner = BY_TAG[checkpoint["tag"]](blank.model).resume(checkpoint["state"], window)
    except NewerFormatError:
        raise
    except RecordError, KeyError:
        return None  # The frames are the durable part, and a checkpoint can be made from them.
    return Learned(learner, checkpoint.get("estimate")).replayed(frames[end:])


def _rebuilt(blank: Learner, window: Sequence[Frame], limits: Limits) -> Learned:
    """Learn from the window again, or from as much of its end as fits well within the limit."""
    seconds = np.cumsum([frame_cost(blank.model, frame).seconds for frame in reversed(window)])
    return Learned(blank).replayed(window[-max(int((seconds <= limits.seconds / 4).sum()), 1) :])


def _model(settings: Tree) -> LinkModel:
    hardware = stored_hardware(settings["hardware"])
    kernel = stored_kernel(settings["kernel"], hardware) if "kernel" in settings else None
    return LinkModel(hardware, settings.get("noise_variance"), settings["window"], kernel)

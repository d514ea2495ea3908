"""What is kept of each frame for whoever watches its link."""

import time
from typing import NamedTuple

from rispilot.app.errors import RecordError
from rispilot.app.store import records

RECENT_FRAMES = 40


class Entry(NamedTuple):
    """A frame's figures; `frames` is the link's count after it."""

    frames: int
    predicted_nmse_db: float
    fit: float
    snr_db: float
    warnings: list[str]

    @classmethod
    def of(cls, record: bytes, link: str) -> Entry:
        """Undo `record`."""
        return cls(**records.load(record, f"the history of link {link}"))

    def record(self) -> bytes:
        """Return its stored form."""
        return records.dump(self._asdict())


class Summary(NamedTuple):
    """A link's history in brief.

    Attributes:
        latest: its latest frame.
        stored_at: when that came, in seconds since 1970.
        recent_nmse_db: the predictions for the latest few, oldest first.
        warned: the latest frame that had warnings, which may pass too soon to be seen.
    """

    latest: Entry
    stored_at: float
    recent_nmse_db: list[float]
    warned: Entry | None

    @classmethod
    def of(cls, record: bytes) -> Summary | None:
        """Undo `record`. A missing or damaged one is none, and the next frame makes another."""
        try:
            tree = records.load(record, "a summary")
        except RecordError:
            return None
        warned = Entry(**tree["warned"]) if "warned" in tree else None
        return cls(Entry(**tree["latest"]), tree["stored_at"], tree["recent_nmse_db"], warned)

    @classmethod
    def after(cls, before: Summary | None, entry: Entry) -> Summary:
        """Return the summary once the frame of `entry` has come."""
        recent = [*(before.recent_nmse_db if before else ()), round(entry.predicted_nmse_db, 2)]
        warned = entry if entry.warnings else before.warned if before else None
        return cls(entry, time.time(), recent[-RECENT_FRAMES:], warned)

    def record(self) -> bytes:
        """Return its stored form."""
        entries = {"latest": self.latest._asdict(), "warned": self.warned and self.warned._asdict()}
        return records.dump(self._asdict() | entries)

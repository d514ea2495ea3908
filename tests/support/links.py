"""Close a link's loop, as a radio would, and keep the score."""

import time
from contextlib import closing

import numpy as np

from rispilot.app.services.stored.links import new_generation
from rispilot.app.store.base import Head
from rispilot.app.store.sqlite import SqliteStore
from rispilot.core.learners import next_design
from rispilot.core.observation import Observation
from tests.support.cases import nmse_db, radio


class Score:
    """A link's estimates of `channels`, with what it claimed and how long it took."""

    def __init__(self, channels, estimates, claimed_db, warnings, seconds):
        self.channels, self.estimates = channels, np.reshape(estimates, channels.shape)
        self.claimed, self.warnings = 10 ** (np.array(claimed_db) / 10), warnings
        self.seconds = np.array(seconds)

    def nmse_db(self, frames):
        return nmse_db(self.estimates[frames], self.channels[frames])

    def hope_db(self, frames):
        """How far the prediction lies below the measured error."""
        powers = np.sum(
            np.abs(self.channels[frames]) ** 2, axis=tuple(range(1, self.channels.ndim))
        )
        return self.nmse_db(frames) - 10 * np.log10(
            np.average(self.claimed[frames], weights=powers)
        )

    def hope_range_db(self):
        """The least and most of that, over any 30 frames after the 30th, or over the last ten."""
        spans = [slice(start, start + 30) for start in range(30, len(self.channels) - 29)]
        hopes = [self.hope_db(span) for span in spans or [slice(-10, None)]]
        return min(hopes), max(hopes)

    @property
    def warned(self):
        """The share of the frames that had a warning."""
        return np.mean([bool(each) for each in self.warnings])


def through_client(link, channels, pilots, noise, rng, patterns=None, spoil=None):
    """`patterns(n)` replaces the link's own, and `spoil(n, received)` gives the fields."""
    design, updates, seconds = link.design(pilots, warn=False), [], []
    for number, channel in enumerate(channels):
        fields = {"design": design}
        if patterns is not None:
            design = patterns(number)
            fields = {"combiners": design.combiners[:, 0], "phase_shifts": design.phase_shifts}
        received = radio(design, channel, noise[number] if np.ndim(noise) else noise, rng)
        fields |= spoil(number, received) if spoil else {"received": received}
        start = time.perf_counter()
        updates.append(link.update(**fields, next_pilots=pilots))
        seconds.append(time.perf_counter() - start)
        design = updates[-1].next_design
    columns = [[getattr(each, name) for each in updates] for name in _REPLY]
    score = Score(channels, *columns, seconds)
    score.updates = updates
    return score


def in_process(learner, channels, pilots, noise, rng):
    """Return the score, with the last learner as `learner`."""
    found, seconds = [], []
    for channel in channels:
        start = time.perf_counter()
        patterns = next_design([learner], pilots).patterns
        received = radio(patterns, channel.reshape(-1, *channel.shape[-2:]), noise, rng)
        learner, estimate = learner.learn(Observation.of_frames(patterns, received).as_one_frame())
        seconds.append(time.perf_counter() - start)
        found.append((estimate.channels, estimate.nmse_db, estimate.doubts))
    score = Score(channels, *zip(*found, strict=True), seconds)
    score.learner = learner
    return score


_REPLY = "channel", "predicted_nmse_db", "warnings"


def copy_link(folder, link, names):
    """Give the store in `folder` more links like one, without the time that their frames took."""
    with closing(SqliteStore(folder / "rispilot.sqlite3")) as store:
        dump = store.dump_link(link)
        for name in names:
            head = Head(new_generation(), dump.snapshot.head.frames)
            store.create_link(
                name, dump._replace(snapshot=dump.snapshot._replace(head=head), designs=[])
            )

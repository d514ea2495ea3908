"""The frames that a link holds, and the blocks and batches that fits draw from them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median_low

import numpy as np

from rispilot.core.arrays import Integers, Real
from rispilot.core.learners.blocks import DOUBLE_RANGE, SINGLE_RANGE, Batch, Block
from rispilot.core.learners.doppler import Doppler
from rispilot.core.learners.evidence import SKETCH_ROWS, Evidence, Part
from rispilot.core.learners.frame_gains import Gain
from rispilot.core.learners.modes import Modes
from rispilot.core.learners.tuning import Tuning

# Channels made elsewhere are taken to be this clean.
CHANNEL_NOISE = 1e-5
# No frame counts as more than this many times stronger than a typical one.
STRONGEST = 30.0
_VOTERS = 7
# A step visits at least so many frames, however many rows they have.
_FEWEST_VISITED = 20
_FITTED_MODES, _BAND_TRACKING = 6, 2


def typical(history: Real) -> float:
    """Return the median of the latest few values."""
    return float(median_low(history[-_VOTERS:].tolist()))


@dataclass(frozen=True, eq=False)
class Kept:
    """A frame that was learned from.

    Attributes:
        number: its place among all the link's frames.
        time: as given, or as it followed from the frame before.
        drift: (S, 3), the terms of its phase drift, or none.
        noise: its own noise variance, if that was plainly above the link's; else zero.
    """

    number: int
    time: float
    evidence: Evidence
    drift: Real
    gain: Gain
    noise: float = 0.0


@dataclass(frozen=True, eq=False)
class Window:
    """`frames`, oldest first, under the present Doppler spectrum and noise variance.

    With `modes`, those of a band stand in for the frames' snapshots.
    """

    frames: Sequence[Kept]
    doppler: Doppler
    noise: float
    tuning: Tuning
    modes: Modes | None = None

    @property
    def tracking(self) -> bool:
        """Whether earlier frames are worth estimating from."""
        # Over a band, tracking gives up estimating the modes jointly, and must be worth more.
        needed = self.tuning.tracking_nats * (_BAND_TRACKING if self.modes else 1)
        return self.doppler.predictability > needed

    @property
    def latest_noise(self) -> float:
        """The latest frame's noise variance."""
        return max(self.noise, self.frames[-1].noise)

    def groups(self, frame: Kept) -> list[Integers]:
        """Return the snapshots of each of `frame`'s parts, or the modes that fits draw on."""
        if self.modes is None:
            return [part.snapshots for part in frame.evidence.parts]
        return [np.arange(min(_FITTED_MODES, frame.evidence.snapshots))]

    def part(self, frame: Kept, snapshots: Integers) -> Part | None:
        """Return the part of `frame` for these snapshots, if it has one."""
        if self.modes is None:
            return frame.evidence.covering(snapshots)
        return self.modes.part(frame.evidence.parts[0], snapshots)

    def in_bins(self, rows: int) -> Window:
        """Return it with a column for each delay bin, and steps that visit so many `rows`."""
        return replace(self, modes=None, tuning=replace(self.tuning, step_rows=rows))

    def track(self, snapshots: Integers, end: int | None = None) -> list[int]:
        """Return the frames before `end`, oldest first, that make a block for these `snapshots`.

        While frames are not tracked it is shorter, and only tests whether they should be.
        """
        end = len(self.frames) if end is None else end
        last, budget, rows = self.frames[end - 1], self.tuning.block_rows, 0
        usual, fewest = (budget, 3) if self.tracking else (budget // 2, 2)
        chosen: list[int] = []
        for index in range(end - 1, max(end - self.tuning.block_frames, 0) - 1, -1):
            frame = self.frames[index]
            near = abs(frame.time - last.time) <= self.doppler.horizon
            alike = frame.evidence.snapshots == last.evidence.snapshots
            part = frame.evidence.parts[0] if self.modes else frame.evidence.covering(snapshots)
            if near and alike and part:
                rows += len(part.rows)
                if chosen and rows > (usual if len(chosen) >= fewest else 2 * budget):
                    break
                chosen.append(index)
        return chosen[::-1]

    def block(self, indices: Sequence[int], snapshots: Integers, weight: float = 1.0) -> Block:
        """Return the block of these `snapshots` in the frames that `track` found."""
        frames = [self.frames[index] for index in indices]
        parts = [part for frame in frames if (part := self.part(frame, snapshots))]
        pairs = list(zip(frames, parts, strict=True))
        sizes, times = np.array([len(p.rows) for p in parts]), np.array([f.time for f in frames])
        alone = len(frames) == 1
        return Block(
            parts[0].rows if alone else np.concatenate([part.rows for part in parts]),
            np.concatenate([part.samples / frame.gain.value for frame, part in pairs]),
            np.repeat([self.relative_noise(frame, part) for frame, part in pairs], sizes),
            sizes,
            times,
            np.ones((1, 1)) if alone else self.doppler.correlation(times, times),
            np.full(len(snapshots), weight),
        )

    def relative_noise(self, frame: Kept, part: Part) -> float:
        """Return the noise variance of `part`'s samples, once the frame's gain is taken out."""
        if frame.evidence.whole:
            # A sketch is for speed, and so stays within single precision.
            sketched = len(part.rows) == SKETCH_ROWS < part.rows.shape[1]
            return max(CHANNEL_NOISE, 1.01 * sketched * part.rows.shape[1] / SINGLE_RANGE)
        gain = min(abs(frame.gain.value) ** 2, self._strongest_gain)
        noise = max(self.noise, frame.noise) * part.noise_gain / gain
        return max(noise, part.rows.shape[1] / DOUBLE_RANGE)

    @cached_property
    def _strongest_gain(self) -> float:
        """A stray frame may have had its noise raised too, and must not be fitted to the last."""
        return (
            STRONGEST * typical(np.abs([each.gain.value for each in self.frames[-_VOTERS:]])) ** 2
        )

    @property
    def sparse(self) -> bool:
        """Whether a step over all the frames is still cheap."""
        return not self.modes and self.stride == 1 and self._rows < 0.75 * self.tuning.step_rows

    @cached_property
    def _rows(self) -> int:
        parts = (part for frame in self.frames for part in frame.evidence.parts)
        return sum({part.key: len(part.rows) for part in parts}.values())

    @cached_property
    def lasting(self) -> Batch:
        """A share of the whole window, which moves on with it and stands for all of it."""
        if self.stride > 1:
            older = range(len(self.frames) - self.stride, 0, -self.stride)
            chosen = [older[self.frames[-1].number % len(older)]] if older else []
            return Batch([*self.recent.blocks, *self._blocks(chosen)])
        shares = math.ceil(self._rows / self.tuning.step_rows)
        shares = max(min(shares, len(self.frames) // _FEWEST_VISITED), 1)
        return self._merged(dict.fromkeys(range(len(self.frames), 0, -shares), shares))

    @cached_property
    def recent(self) -> Batch:
        """The latest block, or the latest frames at weights that fall with their age."""
        if self.stride > 1:
            return Batch(list(self._blocks([len(self.frames)])))
        ages = range(min(round(2 * self.tuning.memory), len(self.frames)))
        memory = self.tuning.memory
        return self._merged({len(self.frames) - age: math.exp(-age / memory) for age in ages})

    @cached_property
    def apart(self) -> Batch:
        """As many of the latest snapshots as a step can take one by one."""
        ends = range(len(self.frames), 0, -self.stride)
        blocks = self.lasting.blocks if self.stride > 1 else self._blocks(ends)
        kept: list[Block] = []
        room = max(self.tuning.step_rows, 6 * len(self.frames[-1].evidence.parts[0].rows))
        for block in blocks:
            count = min(room // len(block.rows), block.samples.shape[1], max(32 // len(ends), 2))
            if not count:
                break
            spread = np.linspace(0, block.samples.shape[1] - 1, count).astype(int)
            kept.append(replace(block, samples=block.samples[:, spread], weights=np.ones(count)))
            room -= count * len(block.rows)
        return Batch(kept)

    @cached_property
    def newest(self) -> list[Block]:
        """Each part of the latest frame, in full."""
        frame = self.frames[-1]
        whole = replace(frame, evidence=replace(frame.evidence, parts=frame.evidence.complete))
        alone = replace(self, frames=(*self.frames[-_VOTERS:-1], whole))
        return [alone.block([len(alone.frames) - 1], each) for each in self.groups(frame)]

    @cached_property
    def stride(self) -> int:
        """Frames that differ enough are fitted one by one, which visits far more of them."""
        if self.doppler.predictability <= self.tuning.fitting_nats:
            return 1
        return len(self.frames) - self.track(self.groups(self.frames[-1])[0])[0]

    def _blocks(self, ends: Sequence[int]) -> Iterator[Block]:
        for end in ends:
            for snapshots in self.groups(self.frames[end - 1]):
                indices = self.track(snapshots, end) if self.stride > 1 else [end - 1]
                yield self.block(indices, snapshots)

    def _merged(self, weights: dict[int, float]) -> Batch:
        """Frames with the same rows and like noise are the columns of one block."""
        groups = defaultdict(list)
        for end, weight in weights.items():
            frame = self.frames[end - 1]
            for part, snapshots in zip(frame.evidence.parts, self.groups(frame), strict=True):
                block = self.block([end - 1], snapshots, weight)
                groups[part.key, round(math.log2(block.noise[0]))].append(block)
        return Batch([_side_by_side(group) for group in groups.values()])


def _side_by_side(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    samples = np.hstack([block.samples for block in blocks])
    weights = np.concatenate([block.weights for block in blocks])
    return replace(blocks[0], samples=samples, weights=weights)

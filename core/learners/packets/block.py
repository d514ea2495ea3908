"""The latest packets of a link, as one observation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real, power
from rispilot.core.learners.doppler import Doppler
from rispilot.core.offsets import Layout
from rispilot.core.packets import Packets


@dataclass(frozen=True, eq=False)
class PacketBlock:
    """T frames whose samples are laid out alike, at these `times`."""

    frames: Sequence[Packets]
    times: Real

    @property
    def layout(self) -> Layout:
        """How the samples share their offsets."""
        return self.frames[-1].layout

    @cached_property
    def rows(self) -> Complex:
        """A, (n, D), which see the cascaded channel."""
        return np.concatenate([each.seen.rows() for each in self.frames])

    @cached_property
    def direct_rows(self) -> Complex:
        """B, (n, M), which see the direct path; (n, 0) if there is none."""
        combiners = np.concatenate([each.seen.combiners for each in self.frames])
        rows = combiners.conj().reshape(-1, combiners.shape[2])
        return rows if self.frames[0].hardware.direct_path else rows[:, :0]

    @cached_property
    def direct_gram(self) -> Complex:
        """B B^H."""
        return np.asarray(self.direct_rows @ self.direct_rows.conj().T)

    @cached_property
    def samples(self) -> Complex:
        """(k, n, S), as they were received."""
        return np.concatenate([each.samples for each in self.frames], axis=1)

    @cached_property
    def powers(self) -> Real:
        """(n,), each row's mean power."""
        return np.asarray(power(self.samples).mean(axis=(0, 2)))

    @cached_property
    def noise_gains(self) -> Real:
        """(n,), each row's noise over that of a received sample."""
        return np.concatenate([each.row_noise_gains for each in self.frames])

    @cached_property
    def frame_of(self) -> Integers:
        """(n,), each row's frame."""
        sizes = [each.samples.shape[1] for each in self.frames]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def rounding(self) -> float:
        """That of the finest steps that any frame's readings show."""
        return min(each.rounding for each in self.frames)

    def correlation(self, doppler: Doppler) -> Complex:
        """Return the correlation over time between the rows, (n, n)."""
        between = doppler.correlation(self.times, self.times)
        return between.take(self.frame_of, 0).take(self.frame_of, 1)

    def correlation_with(self, doppler: Doppler, time: float) -> Complex:
        """Return that between each row and `time`, (n, 1)."""
        near = abs(time - self.times[-1]) <= doppler.horizon
        return np.asarray(near * doppler.correlation(self.times, np.array([time]))[self.frame_of])

    def by_frames(self, matrix: Complex) -> Complex:
        """Return the sums, (T, T), of the blocks of a matrix, (n, n)."""
        starts = np.flatnonzero(np.diff(self.frame_of, prepend=-1))
        return np.asarray(np.add.reduceat(np.add.reduceat(matrix, starts, 1), starts))

    def varying(self, samples: Complex) -> Complex:
        """Return `samples` as (k n, S), less what a direct path could explain in each frame."""
        if samples.shape[2] > 1 and self.direct_rows.size:
            samples = samples.copy()
            for frame in range(len(self.times)):
                chosen = self.frame_of == frame
                basis = np.linalg.qr(self.direct_rows[chosen])[0]
                samples[:, chosen] -= basis @ (basis.conj().T @ samples[:, chosen])
        return samples.reshape(-1, samples.shape[2])

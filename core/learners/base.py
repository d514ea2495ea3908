"""What a learner is given, and what it offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from scipy.linalg import eigh

from rispilot.core.angular import angular_grid
from rispilot.core.arrays import Complex, decibels, power
from rispilot.core.designs import Beam, Problem
from rispilot.core.estimators import Estimate
from rispilot.core.hardware import Hardware, Unknowable
from rispilot.core.kernels import DenseKernel, JoinedKernel, Kernel, KroneckerKernel, WaveKernel
from rispilot.core.kernels.base import is_small
from rispilot.core.kernels.iterative import leading_eigenpairs
from rispilot.core.learners.doppler import Doppler
from rispilot.core.learners.tuning import Tuning
from rispilot.core.observation import Observation
from rispilot.core.patterns import Patterns

# What is assumed until the frames say otherwise.
ASSUMED_SNR = 10.0
ASSUMED_DIRECT_GAIN = 1e9
# A beam gathers a few directions at most, so these stand for a kernel.
_BEAM_MODES = 16
_SILENT_DB = -200.0


@dataclass(frozen=True, eq=False)
class LinkModel:
    """What is known of a link before its first frame; a kernel covers all the columns."""

    hardware: Hardware
    noise_variance: float | None = None
    window: int = 100
    kernel: Kernel | None = None
    tuning: Tuning = field(default_factory=Tuning)

    @property
    def large(self) -> bool:
        """Whether it is learned as plane waves alone, with no matrix over all its entries."""
        hardware = self.hardware
        plain = hardware.frequencies is None and self.kernel is None
        return plain and hardware.antennas * hardware.elements > self.tuning.dense_entries


@dataclass(frozen=True, eq=False)
class ChannelFrame:
    """One frame's channels, (S, M, columns), estimated elsewhere, and its time in seconds."""

    channels: Complex
    time: float | None = None


Frame = Observation | ChannelFrame
Checkpoint = Mapping[str, np.ndarray]

# What may be wrong with a frame, or with what the frames can tell.
Doubt = Literal["zeros", "transposed", "phases", "misfit", "changed", "noise", "unobserved"]


class FrameEstimate(NamedTuple):
    """A frame's channels, (S, M, columns), with the learner's account of them.

    Attributes:
        nmse_db: the expected error, over this frame's own channel power.
        fit: the mean squared innovation; near 1 when the frame was as the learner expected.
        unseen: the power per entry that the model takes the estimate to have missed.
    """

    channels: Complex
    nmse_db: float
    fit: float = 1.0
    doubts: tuple[Doubt, ...] = ()
    unseen: float = 0.0

    @classmethod
    def of(cls, estimate: Estimate, hardware: Hardware) -> FrameEstimate:
        """Return that of a frame that was estimated on its own."""
        unseen = estimate.error / (hardware.antennas * hardware.elements)
        return cls(estimate.channels, estimate.nmse_db, estimate.fit, (), unseen)

    def snr_db(self, elements: int, noise_variance: float) -> float:
        """Return the frame's mean power for each of so many `elements`, over the noise."""
        heard = float(power(self.channels[:, :, :elements]).mean())
        return max(
            decibels((heard + self.unseen) / noise_variance) if heard else -np.inf, _SILENT_DB
        )


class Expected(NamedTuple):
    """Channels, (k, M, columns), that give any beam the mean power that it would really have.

    The first `subcarriers` are the likeliest for each of those, up to a factor. The rest stand for
    what is not known.
    """

    channels: Complex
    subcarriers: int


class Probes(NamedTuple):
    """What a learner asks of a design.

    Attributes:
        repeat: if not zero, one pilot repeats the one so many before it.
        random: one pilot is drawn at random.
        turn: added to the seed, to keep the pilots moving while the kernel is too flat to steer.
    """

    repeat: int = 0
    random: bool = False
    turn: int = 0


class Learner(ABC):
    """A link's statistics after some frames. Learning returns a new learner and changes none."""

    # Names the checkpoint's layout and meaning; change it whenever either changes.
    TAG: ClassVar[str]

    def __init__(self, model: LinkModel) -> None:
        self.model = model

    @property
    @abstractmethod
    def informed(self) -> bool:
        """Whether any frame so far has told it anything."""

    @property
    def unknowable(self) -> list[Unknowable]:
        """What its frames cannot tell of the channel."""
        return []

    @property
    def doppler(self) -> Doppler | None:
        """How its channel changes with time, if it has learned that."""
        return None

    @abstractmethod
    def learn(self, frame: Frame) -> tuple[Self, FrameEstimate]:
        """Return the learner after `frame`, and the estimate of that frame."""

    @abstractmethod
    def checkpoint(self) -> Checkpoint:
        """Return all that was learned, apart from the window's frames."""

    @abstractmethod
    def resume(self, checkpoint: Checkpoint, window: Sequence[Frame]) -> Self:
        """Return the learner that made `checkpoint`, given its window, oldest frame first."""

    @abstractmethod
    def _learned(self) -> Problem:
        """Return `statistics`, once informed."""

    @cached_property
    def statistics(self) -> Problem:
        """The kernel and noise of the link's frames, whenever they come."""
        if self.informed:
            return self._learned()
        hardware, kernel, noise = self.model.hardware, self.model.kernel, self.model.noise_variance
        if kernel is None:
            kernel = white_kernel(hardware, 1.0 if noise is None else noise * ASSUMED_SNR)
        level = kernel.level(hardware.elements)
        return Problem(kernel, hardware, noise or level / ASSUMED_SNR)

    @property
    def problem(self) -> Problem:
        """The kernel and noise with which to estimate the next frame from its pilots alone."""
        return self.statistics

    def unknown(self, time: float | None = None) -> Problem:
        """Return what a frame at `time`, or the next, has left to find out. Designs aim at it."""
        return self.statistics

    def expected_channels(self, time: float | None = None) -> Expected:
        """Return what it expects of a frame at `time`, or of the next."""
        factor = leading_factor(self.statistics.kernel)
        return Expected(as_channels(factor, self.model.hardware), 1)

    def vouches(self, beam: Beam, time: float | None = None) -> bool:
        """Return whether a beam on the `expected_channels` should deliver the gain it claims."""
        return True

    def probes(self, pilots: int) -> Probes:
        """Return what it asks of the next frame's `pilots`."""
        return Probes()

    def anchored(self, patterns: Patterns, rng: np.random.Generator) -> Patterns:
        """Return designed `patterns` with whatever they need for their phases to be known."""
        return patterns

    def recall(self, frame: Frame) -> FrameEstimate:
        """Return the estimate of `frame` under the present kernel, learning nothing."""
        if isinstance(frame, Observation):
            estimate = self.problem.estimator(frame.patterns).mmse(frame)
            return FrameEstimate.of(estimate, self.model.hardware)
        # The error of a channel made elsewhere is unknown; quote that of one orthogonal sweep.
        return FrameEstimate(frame.channels, self.statistics.sweep_db())


def white_kernel(hardware: Hardware, level: float) -> Kernel:
    """Return the kernel that assumes nothing but each entry's power, and a strong direct path."""
    antennas = np.eye(hardware.antennas, dtype=complex)
    cascaded: Kernel
    if is_small(hardware.elements // 2):
        cascaded = KroneckerKernel(
            level * antennas[None], np.eye(hardware.elements, dtype=complex)[None]
        )
    else:
        grid = angular_grid(hardware.grid, (1, 1, 1))
        cascaded = WaveKernel.of(grid, np.full(grid.points, level / grid.atoms))
    if not hardware.direct_path:
        return cascaded
    direct = DenseKernel(level * ASSUMED_DIRECT_GAIN * antennas, hardware.antennas)
    return JoinedKernel(cascaded, direct)


def leading_factor(kernel: Kernel) -> Complex:
    """Return R, (D, k), where R R^H is `kernel` in its few strongest directions."""
    if not is_small(size := kernel.size):
        values, rows = leading_eigenpairs(kernel, _BEAM_MODES)
        return np.asarray(rows.T * np.sqrt(values))
    values, vectors = eigh(kernel.dense(), subset_by_index=[max(size - _BEAM_MODES, 0), size - 1])
    return np.asarray(vectors * np.sqrt(values.clip(0)))[:, ::-1]


def as_channels(factor: Complex, hardware: Hardware) -> Complex:
    """Return k channels, (k, M, columns), whose mean outer product is R R^H for R, (D, k)."""
    count = factor.shape[1]
    return np.asarray(count**0.5 * factor.T.reshape(count, hardware.antennas, -1))

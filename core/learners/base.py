"""What a learner is given, and what it offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from rispilot.core.arrays import Complex
from rispilot.core.designs import Problem
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import DenseKernel, JoinedKernel, Kernel, KroneckerKernel
from rispilot.core.observation import Observation

# What is assumed until the frames say otherwise.
ASSUMED_SNR = 10.0
ASSUMED_DIRECT_GAIN = 1e9


@dataclass(frozen=True, eq=False)
class LinkModel:
    """What is known of a link before its first frame; a kernel covers all the columns."""

    hardware: Hardware
    noise_variance: float | None = None
    window: int = 100
    kernel: Kernel | None = None


@dataclass(frozen=True, eq=False)
class ChannelFrame:
    """One frame's channels, (S, M, columns), estimated elsewhere."""

    channels: Complex


Frame = Observation | ChannelFrame
Checkpoint = Mapping[str, np.ndarray]


class FrameEstimate(NamedTuple):
    """A frame's channels, (S, M, columns), and their expected NMSE."""

    channels: Complex
    nmse_db: float


class Probes(NamedTuple):
    """What a learner asks of a design.

    Attributes:
        repeat: one pilot repeats its neighbour.
        random: one pilot is drawn at random.
        turn: added to the seed, to keep the pilots moving while the kernel is too flat to steer.
    """

    repeat: bool = False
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
        """Return the kernel and noise expected of the next frame, once informed."""

    @cached_property
    def problem(self) -> Problem:
        """The kernel and noise expected of the next frame."""
        if self.informed:
            return self._learned()
        hardware, kernel, noise = self.model.hardware, self.model.kernel, self.model.noise_variance
        if kernel is None:
            kernel = white_kernel(hardware, 1.0 if noise is None else noise * ASSUMED_SNR)
        level = kernel.level(hardware.elements)
        return Problem(kernel, hardware, noise or level / ASSUMED_SNR)

    @property
    def probes(self) -> Probes:
        """What it asks of the next frame's pilots."""
        return Probes()

    def recall(self, frame: Frame) -> FrameEstimate:
        """Return the estimate of `frame` under the present kernel, learning nothing."""
        if isinstance(frame, Observation):
            estimate = self.problem.estimator(frame.patterns).mmse(frame)
            return FrameEstimate(estimate.channels, estimate.nmse_db)
        return FrameEstimate(frame.channels, self._given_nmse_db())

    def _given_nmse_db(self) -> float:
        """The error of a channel made elsewhere is unknown; quote that of one orthogonal sweep."""
        problem, hardware = self.problem, self.model.hardware
        return problem.bound_db(-(-hardware.antennas * hardware.elements // hardware.rf_chains))


def white_kernel(hardware: Hardware, level: float) -> Kernel:
    """Return the kernel that assumes nothing but each entry's power, and a strong direct path."""
    antennas = np.eye(hardware.antennas, dtype=complex)
    cascaded = KroneckerKernel(
        level * antennas[None], np.eye(hardware.elements, dtype=complex)[None]
    )
    if not hardware.direct_path:
        return cascaded
    direct = DenseKernel(level * ASSUMED_DIRECT_GAIN * antennas, hardware.antennas)
    return JoinedKernel(cascaded, direct)

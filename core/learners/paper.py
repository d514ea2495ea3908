"""Equation 24 of the paper: the sample covariance of the latest estimates."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from rispilot.core.arrays import Complex, compressed, energy
from rispilot.core.designs import Problem
from rispilot.core.estimators import Estimator
from rispilot.core.kernels import DenseKernel, FactorKernel, Kernel
from rispilot.core.learners.base import (
    ASSUMED_SNR,
    ChannelFrame,
    Checkpoint,
    Frame,
    FrameEstimate,
    Learner,
    LinkModel,
    white_kernel,
)
from rispilot.core.learners.evidence import evidence


class PaperLearner(Learner):
    """Kept as the reference. An MMSE estimate lies in its kernel's range, so the rank never grows.

    `loading` adds that share of the mean diagonal to the diagonal, the usual remedy.
    """

    TAG = "paper-1"

    def __init__(
        self, model: LinkModel, estimates: tuple[Complex, ...] = (), loading: float = 0.0
    ) -> None:
        super().__init__(model)
        self._estimates, self._loading = estimates, loading

    @property
    def informed(self) -> bool:
        # In heavy noise each estimate is smaller than the last, until nothing is left of them.
        return self._level > max(1e-100, 1e-20 * (self.model.noise_variance or 0))

    @cached_property
    def _level(self) -> float:
        hardware = self.model.hardware
        total = sum(energy(channels[:, :, : hardware.elements]) for channels in self._estimates)
        return total / (hardware.antennas * hardware.elements * max(len(self._estimates), 1))

    def learn(self, frame: Frame) -> tuple[Self, FrameEstimate]:
        model = self.model
        level = 0.0 if self.informed else evidence(frame, model.hardware).white_level
        if isinstance(frame, ChannelFrame) or model.kernel is not None or not level:
            estimate = self.recall(frame)
        else:
            kernel, noise = white_kernel(model.hardware, level), level / ASSUMED_SNR
            first = Estimator(
                lambda: kernel, model.hardware, frame.patterns, model.noise_variance or noise
            )
            estimate = FrameEstimate.of(first.mmse(frame), model.hardware)
        estimates = (*self._estimates, _compressed(estimate.channels))[-model.window :]
        return type(self)(model, estimates, self._loading), estimate

    def checkpoint(self) -> Checkpoint:
        return {str(index): channels for index, channels in enumerate(self._estimates)}

    def resume(self, checkpoint: Checkpoint, window: Sequence[Frame]) -> Self:
        estimates = tuple(checkpoint[str(index)] for index in range(len(checkpoint)))
        return type(self)(self.model, estimates, self._loading)

    def _learned(self) -> Problem:
        hardware = self.model.hardware
        stacked = np.concatenate(self._estimates) / len(self._estimates) ** 0.5
        level = self._level
        kernel: Kernel = FactorKernel(stacked.reshape(len(stacked), -1).T, hardware.antennas)
        if self._loading:
            loaded = kernel.dense() + self._loading * level * np.eye(kernel.size)
            kernel = DenseKernel(loaded, hardware.antennas)
        return Problem(kernel, hardware, self.model.noise_variance or level / ASSUMED_SNR)


def _compressed(channels: Complex) -> Complex:
    """Return at most D channels whose outer products sum to the mean of those of `channels`."""
    flat = channels.reshape(len(channels), -1) / len(channels) ** 0.5
    return compressed(flat.T).T.reshape(-1, *channels.shape[1:])

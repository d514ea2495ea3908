"""Judge whether a kernel and a noise variance explain the pilots, however the rows are related.

`fit` is the mean of y^H C^-1 y / Q. It is near 1 over many independent rows y, but the subcarriers
of one frame fade together, and then it strays as far as one frame's does.
"""

import math
from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from rispilot.core.arrays import Complex, Integers, power
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Kernel
from rispilot.core.measurement import Measurement
from rispilot.core.patterns import Patterns

# The ways in which a valid kernel is commonly not the intended one.
Mistake = Literal["conjugated", "column-major", "elements by column", "both by column"]

# A sample this large settles the question, and bounds the cost of asking it.
_MOST_PILOTS, _MOST_CHAINS, _MOST_ROWS = 64, 8, 256
# Chance gives a likelihood ratio this high at most once in as many requests.
_ODDS = 1000.0


class Misfit(NamedTuple):
    """The pilots are not explained; `mistake` is one that would explain them, if any does."""

    mistake: Mistake | None


def strays(fit: float, rows: float, pilots: int) -> bool:
    """Whether `fit` is further from 1 than chance and fading take it over independent `rows`."""
    allowed = 0.05 + 5 / math.sqrt(rows * pilots) + 1 / math.sqrt(rows)
    # One exponential draw can be tiny, so the low side is wider when pilots are few.
    return not math.exp(-allowed - 8 / (rows * pilots)) <= fit <= math.exp(allowed)


class FitTest:
    """The covariance of some of the pilots: as stated, and as it would be after each mistake."""

    def __init__(
        self,
        kernel: Kernel,
        measurement: Measurement,
        noise_variance: float,
        mistakes: Collection[Mistake],
    ) -> None:
        hardware, self._chains = measurement.hardware, measurement.rows.chains
        chains = min(self._chains, _MOST_CHAINS)
        self._chosen = _spread(len(measurement.rows), _MOST_PILOTS // chains), slice(chains)
        narrow = measurement.narrowed(self._chosen[0], chains)
        patterns, reached = narrow.cascaded, narrow.direct_basis
        if hardware.direct_path:
            kernel = kernel.restrict(slice(hardware.elements))
        # The samples' directions that no direct path reaches.
        basis = np.linalg.qr(reached, mode="complete")[0][:, reached.shape[1] :]
        to_narrow = narrow.samples(np.eye(len(basis)).reshape(len(basis), -1, chains))
        self._hypotheses: list[Mistake | None] = [None, *mistakes]
        grams = np.array([_gram(kernel, hardware, patterns, each) for each in self._hypotheses])
        values, vectors = np.linalg.eigh(basis.conj().T @ grams @ basis)
        variances = values.clip(0) + noise_variance
        self._plain = to_narrow @ basis.conj()
        self._whiteners = to_narrow @ (basis @ vectors).conj() / np.sqrt(variances)[:, None, :]
        self._log_determinants = np.log(variances).sum(axis=1)

    def judge(self, values: Complex, fit: float) -> Misfit | None:
        """Return what is wrong with the samples `values`, (F, n), of this `fit`, if anything.

        A row y of q pilots has the log-likelihood -log det C - q log(y^H C^-1 y), whatever its
        scale. A mistake is named when the mean log ratio over the rows, times their independent
        number, passes `_ODDS`. By Jensen's inequality correlation cannot inflate that mean.
        """
        some = values[_spread(len(values), _MOST_ROWS)]
        some = some.reshape(len(some), -1, self._chains)[:, *self._chosen]
        white = some.reshape(len(some), -1) @ self._whiteners
        energies = power(white).sum(axis=2)
        if not energies[0].all():
            white, energies = white[:, energies[0] > 0], energies[:, energies[0] > 0]
        if count := energies.shape[1]:
            scores = -self._log_determinants - white.shape[2] / count * np.log(energies).sum(axis=1)
            # Scrambled samples favour whichever kernel is flattest, and white noise more still.
            plain = power(some.reshape(len(some), -1) @ self._plain).sum(axis=1)
            scrambled = -white.shape[2] * np.log(plain[plain > 0]).mean()
            best = int(scores.argmax()) if scores.max() > scrambled else 0
            needed = math.log(_ODDS) / float(scores[best] - scores[0]) if best else math.inf
            if needed < count and needed < independent_rows(white[best]):
                return Misfit(self._hypotheses[best])
        if not strays(fit, *values.shape):
            return None
        # Far-apart subcarriers look independent and still share some fading, hence the half.
        rows = max(independent_rows(white[0]) / 2, 1.0)
        return Misfit(None) if strays(fit, rows, values.shape[1]) else None


def independent_rows(white: Complex) -> float:
    """Return how many of the F rows of whitened pilots, (F, q), surely fade independently.

    Over n independent rows, two columns have a squared correlation of 1 / n. Rows that differ may
    still share their power, so the result is n^2 / F, which is n only when no rows are alike.
    """
    rows, columns = white.shape
    if rows < 2 or columns < 2:
        return 1.0
    unit = white / np.sqrt(power(white).sum(axis=0)).clip(1e-150)
    squared = (power(unit.conj().T @ unit).sum() - columns) / (columns * (columns - 1))
    return max(float(1 / max(squared, 1 / rows)) ** 2 / rows, 1.0)


def _spread(count: int, most: int) -> Integers | slice:
    return slice(None) if count <= most else np.arange(most) * count // most


def _gram(
    kernel: Kernel, hardware: Hardware, patterns: Patterns, mistake: Mistake | None
) -> Complex:
    """Return A K' A^H, where K' is what `kernel` was meant to be if `mistake` was made."""
    if mistake == "conjugated":
        mirrored = Patterns(patterns.combiners.conj(), patterns.phase_shifts.conj())
        return _gram(kernel, hardware, mirrored, None).conj()
    if mistake in ("elements by column", "both by column"):
        grids = patterns.phase_shifts.reshape(-1, *hardware.grid[1:])
        patterns = patterns.with_shifts(grids.swapaxes(1, 2).reshape(len(grids), -1))
    rows = patterns.rows()
    if mistake not in ("column-major", "both by column"):
        return np.asarray(kernel.cross(patterns) @ rows.conj().T)
    rows = rows.reshape(len(rows), hardware.antennas, -1).swapaxes(1, 2).reshape(rows.shape)
    return np.asarray(kernel.apply(rows) @ rows.conj().T)

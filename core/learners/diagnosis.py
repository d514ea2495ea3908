"""Recognise the ways in which a link's frames commonly come out wrong."""

from dataclasses import replace

import numpy as np

from rispilot.core.arrays import Complex, energy, power
from rispilot.core.learners.base import Frame
from rispilot.core.observation import Observation

# The fewest pilots from which moduli or neighbours say anything.
_FEWEST_PILOTS = 8


def without_zeros(frame: Frame) -> Frame:
    """Return `frame` with its exact zeros marked as not sent, or itself if it has none.

    Noise makes a true zero impossible, unless an ADC is so coarse that every value is a small
    multiple of one step.
    """
    if not isinstance(frame, Observation) or frame.values.all():
        return frame
    symbols = np.ones(frame.values.shape[:3]) if frame.symbols is None else frame.symbols
    zeros = ~frame.values.any(axis=3) & (symbols != 0)
    if not zeros.any():
        return frame
    parts = np.abs([frame.values.real, frame.values.imag])
    steps = parts / parts[parts > 0].min(initial=np.inf)
    if 0 < steps.max() < 1e6 and np.abs(steps - steps.round()).max() < 1e-3:
        return frame
    return replace(frame, symbols=np.where(zeros, 0j, symbols))


def misfits(fit: float, samples: int) -> bool:
    """Whether a frame of so many `samples` is too far from what the link expected."""
    return fit > 4 + 32 / samples


def has_scrambled_phases(frame: Observation, unexplained: float) -> bool:
    """Whether a direct path explains the moduli far better than the samples.

    Its power under a combiner w is w^H D w, which is linear in D. Whatever the signal, a circular
    term of the power `unexplained` gives the moduli a variance of at least 0.21 times that.
    """
    moduli = np.abs(frame.snapshots).reshape(len(frame.snapshots), -1)
    pilots = slice(None) if frame.indices is None else frame.indices
    combiners = frame.patterns.combiners[pilots].reshape(moduli.shape[1], -1)
    if not moduli.all() or not _FEWEST_PILOTS <= len(combiners) > combiners.shape[1] ** 2:
        return False
    forms = (combiners[:, :, None] * combiners.conj()[:, None, :]).reshape(len(combiners), -1)
    forms = forms.real + forms.imag
    weights, _, rank, _ = np.linalg.lstsq(forms, moduli.T**2)
    spare = len(forms) - int(rank)
    variance = power(moduli.T - np.sqrt((forms @ weights).clip(0))).sum(axis=0).mean() / spare
    # Chance brings a variance with so few degrees of freedom this low once in a thousand frames.
    return bool(variance < 0.21 * unexplained * 0.004 ** (2 / spare) / np.e)


def is_transposed(frame: Observation, whitener: Complex | None) -> bool:
    """Whether a square frame runs over subcarriers where it should run over pilots.

    Its samples then change slowly along the pilots alone. Or their power varies by row, and they
    fit the covariance that has this `whitener` far better the other way round.
    """
    snapshots, pilots, chains = frame.snapshots.shape
    if snapshots != pilots or pilots < _FEWEST_PILOTS // 2:
        return False
    given, turned = frame.snapshots, frame.snapshots.swapaxes(0, 1)
    if pilots >= _FEWEST_PILOTS and _coherence(turned) > 0.9 and _coherence(given) < 0.5:
        return True
    if whitener is None or len(whitener) != pilots * chains:
        return False
    as_given, as_turned = (
        energy(each.reshape(pilots, -1) @ whitener.T) for each in (given, turned)
    )
    powers = power(given).sum(axis=2)
    by_row, by_column = (np.log(powers.sum(axis=axis) + 1e-300).std() for axis in (1, 0))
    return bool(as_given > 4 * as_turned and by_row > by_column)


def _coherence(values: Complex) -> float:
    """The correlation of neighbours along the first axis."""
    earlier, later = values[:-1], values[1:]
    # By the larger side, as a design's first pilot can be far stronger than the rest.
    return float(abs(np.vdot(earlier, later)) / max(energy(earlier), energy(later), 1e-300))

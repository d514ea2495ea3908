"""Turn designed pilots into packets whose phases can be found."""

import numpy as np

from rispilot.core.arrays import Complex, power
from rispilot.core.designs import Beam
from rispilot.core.designs.anchors import held
from rispilot.core.hardware import Hardware
from rispilot.core.learners.packets.fit import Belief, Fit
from rispilot.core.learners.packets.prior import grid_of
from rispilot.core.patterns import Patterns

# The share of the pilots that is random, since a young prior aims at few of the waves.
_RANDOM = 0.4
# The shares of the surface that may be held, and the power of the reference over that of the rest.
_SHARES, _MARGIN = np.array([0, 0.25, 0.4, 0.5, 0.6, 0.7, 0.8]), 10.0
# Below this ratio to the noise, a random pattern hardly moves the reading.
_AUDIBLE = 4.0
_FEWEST_WITH_BEAM = 3


def as_packets(
    designed: Patterns, fit: Fit, belief: Belief, beam: Beam, rng: np.random.Generator
) -> Patterns:
    """Return the `designed` pilots, each with a phase reference, after one that tries the `beam`.

    The reference is the direct path and, if that is too weak, part of the surface held at the
    strongest of the latest packets. That one was measured, so it holds however wrong the fit is.
    """
    frames, count = fit.block.frames[-2:], len(designed)
    hardware = frames[0].hardware
    drawn = hardware.draw(count, rng).phase_shifts
    shifts = np.where(rng.random((count, 1)) < _RANDOM, drawn, designed.phase_shifts)
    swing = 1.0 if hardware.ris_states is None else float(np.var(hardware.ris_states))
    spread = fit.level * hardware.elements * swing
    if spread < _AUDIBLE * fit.noises.mean():
        shifts = _beams(designed, belief.covariance, hardware, rng)
    powers = [power(frame.values).mean(axis=(0, 1, 3)) for frame in frames]
    frame, heard = max(zip(frames, powers, strict=True), key=lambda pair: pair[1].max())
    direct = power(belief.direct).mean() ** 0.5 if belief.direct.size else 0.0
    references = direct + _SHARES * (heard.max() ** 0.5 - direct)
    # What the fit has put down to noise may be channel, which a stronger reference would show.
    enough = references**2 > _MARGIN * (spread * (1 - _SHARES**2) + _AUDIBLE * fit.noises.mean())
    share = _SHARES[enough.argmax() if enough.any() else -1]
    anchor = frame.patterns.select(heard.argmax(keepdims=True))
    patterns = held(designed.with_shifts(shifts), anchor, share, hardware, rng)
    if count < _FEWEST_WITH_BEAM:
        return patterns
    alone = hardware.combines and hardware.rf_chains == 1
    tried = Patterns(beam.combiners[None] if alone else anchor.combiners, beam.phase_shifts[None])
    return tried.followed_by(patterns.select(slice(count - 1)))


def _beams(
    designed: Patterns, covariance: Complex, hardware: Hardware, rng: np.random.Generator
) -> Complex:
    """Return phase shifts that each gather one plane wave, drawn by what is unknown of it."""
    grid = grid_of(hardware)
    weights = grid.spectrum(covariance).ravel().clip(1e-300)
    chosen = rng.choice(grid.atoms, len(designed), p=weights / weights.sum())
    waves = np.array([grid.atom(index)[: hardware.elements] for index in chosen])
    waves = waves.conj() * np.exp(2j * np.pi * rng.random((len(waves), 1)))
    return hardware.realise(designed.with_shifts(waves)).phase_shifts

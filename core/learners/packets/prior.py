"""What the packet learner takes a link's samples to be drawn from."""

from dataclasses import dataclass, replace

import numpy as np

from rispilot.core.angular import AngularGrid
from rispilot.core.arrays import Complex, Real, power
from rispilot.core.hardware import Hardware
from rispilot.core.learners.base import LinkModel
from rispilot.core.learners.components import spectra
from rispilot.core.learners.doppler import Doppler
from rispilot.core.learners.packets.block import PacketBlock
from rispilot.core.learners.tuning import Tuning
from rispilot.core.offsets import MOST_GROUPS

# Frames may be a few packets each, and a direct path far steadier than any cascaded channel.
TUNING = Tuning(block_frames=64, doppler_floor=1e-8)
# At first: the share of the channel that moves, that is no plane waves, and that is noise.
_MOVING, _WHITE, _NOISE = 0.01, 0.1, 0.03
# Two states cannot tell a wave from its mirror image, so one side starts a little ahead.
_TILT = 0.9


@dataclass(frozen=True, eq=False)
class Prior:
    """Each mode of a block's samples, without their offsets, has the covariance

        G = cascaded r(t - t') A K A^H + direct r'(t - t') B B^H + noise + jitter |y|^2

    Attributes:
        spectrum, white: K's plane waves, and the share of it that is the identity instead.
        cascaded, direct: for each group of modes, the power in one entry of those paths.
        doppler, direct_doppler: behind r and r'.
        noise: that of a received sample.
        jitter: the share of a sample's own power that is noise too, as with steps in dB.
    """

    spectrum: Real
    white: float
    cascaded: Real
    direct: Real
    doppler: Doppler
    direct_doppler: Doppler
    noise: float
    jitter: float

    @classmethod
    def blank(cls, model: LinkModel) -> Prior:
        """Return one of unit powers. A starting kernel gives it its plane waves."""
        grid = grid_of(model.hardware)
        spectrum, ones = spectra.flat(grid), np.ones(MOST_GROUPS)
        spectrum[..., spectrum.shape[2] // 2 :] *= _TILT
        if model.kernel is not None:
            hardware = model.hardware
            given = model.kernel.restrict(slice(hardware.elements))
            antennas = np.eye(hardware.antennas, dtype=complex)
            matrix = given.surface_form(antennas) if hardware.digital else given.dense()
            spectrum *= spectra.hedged(grid.spectrum(matrix).clip(0) / matrix.trace().real, TUNING)
        return cls(spectrum / spectrum.sum(), _WHITE, ones, ones, still(1.0), still(1.0), 1.0, 0.0)

    def scaled_to(self, block: PacketBlock, aligned: Complex, noise: float | None) -> Prior:
        """Return it at the powers that a first frame shows, given its samples roughly `aligned`."""
        total = varying = float(power(aligned).mean())
        if block.direct_rows.size and aligned.shape[1] > 1:
            varying = float(np.var(aligned, axis=1).mean())
        varying = max(varying, block.rounding * total, 1e-9 * total)
        # Aligning the packets has hidden half of what varies.
        level = 2 * varying / power(block.rows).sum(axis=1).mean()
        return replace(
            self,
            cascaded=np.full(MOST_GROUPS, level),
            direct=np.full(MOST_GROUPS, total),
            noise=noise or _NOISE * varying / block.noise_gains.mean(),
            jitter=max(_NOISE / 3 * varying / total, block.rounding),
        )

    def for_times(self, times: Real) -> Prior:
        """Return it, or with nothing known of time if the latest `times` come at another pace."""
        paced = self.doppler.for_times(times, TUNING)
        if paced is self.doppler:
            return self
        return replace(self, doppler=still(paced.interval), direct_doppler=still(paced.interval))

    def kernel(self, grid: AngularGrid) -> Complex:
        """Return K, (D, D), whose mean diagonal is one."""
        kernel = grid.covariance((1 - self.white) * self.spectrum)
        kernel[np.diag_indices(grid.size)] += self.white
        return kernel


def still(interval: float) -> Doppler:
    """Return the spectrum of a channel that most likely stays put, as on most testbeds."""
    spectrum = _MOVING * Doppler.blank(TUNING).spectrum
    spectrum[0] += 1 - _MOVING
    return Doppler(spectrum, interval)


def grid_of(hardware: Hardware) -> AngularGrid:
    """Return the plane waves that the rows see. A digital receiver's antennas are columns."""
    return spectra.channel_grid(hardware.one_antenna if hardware.digital else hardware, 2)

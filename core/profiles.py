"""Where a channel's power comes from: angle, delay and Doppler shift."""

from typing import NamedTuple

import numpy as np

from rispilot.core.angular import angular_grid
from rispilot.core.arrays import Complex, Real, power
from rispilot.core.band import Band, Piece
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Kernel

_MOST_OVERSAMPLING, _FINE_POINTS = 8, 64


class Profile(NamedTuple):
    """Powers, in any unit, at rising `places` along each of their axes."""

    places: tuple[Real, ...]
    powers: Real

    def relative_db(self, floor_db: float) -> Real:
        """Return the powers over their peak, and no lower than `floor_db`."""
        shares = self.powers / (self.powers.max() or 1.0)
        return np.asarray(10 * np.log10(shares.clip(10 ** (floor_db / 10))))


def angular_profiles(kernel: Kernel, hardware: Hardware) -> tuple[Profile, Profile]:
    """Return the power of each plane wave over the antennas, and over the rows and columns.

    Places are in cycles from one element to the next: its spacing times a direction's cosine.
    """
    a, b, c = (min(max(_FINE_POINTS // count, 2), _MOST_OVERSAMPLING) for count in hardware.grid)
    grid = angular_grid(hardware.grid, (a, b, c))
    powers = np.fft.fftshift(kernel.restrict(slice(hardware.elements)).spectrum(grid))
    along, down, across = (np.fft.fftshift(np.fft.fftfreq(points)) for points in grid.points)
    return Profile((along,), powers.sum(axis=(1, 2))), Profile((down, across), powers.sum(axis=0))


def delay_profile(channels: Complex, frequencies: Real) -> Profile:
    """Return the power of `channels`, (S, ...), at each delay that their band resolves."""
    piece = Piece(np.arange(len(channels)), channels.reshape(len(channels), -1))
    band = Band.covering(frequencies, piece)
    return Profile((band.bin_delays,), power(band.binned([piece])[0]).sum(axis=1))

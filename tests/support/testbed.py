"""A simulated testbed: a one-bit tile at a ray-traced site, and the radios that testbeds have."""

import time
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tests.support.cases import normal, site_with_direct

OPPOSITE = np.array([1, -1], complex)
LOSSY = np.array([0.9, 0.7 * np.exp(1j * np.radians(150))])
WIFI = 312.5e3 * np.array([index for index in range(-26, 27) if index])
NOISE = 0.1


class Radio(NamedTuple):
    """What a receiver does to its packets.

    Attributes:
        carrier_deg: the offset's turn from one pilot to the next.
        packets: each has a random phase and, over subcarriers, up to 100 ns of timing either way.
        step_db: if not None, only power is reported, in steps of this size.
        dropped: the share of the packets that are lost.
    """

    antennas: int = 1
    frequencies: np.ndarray | None = None
    carrier_deg: float = 0.0
    packets: bool = False
    step_db: float | None = None
    dropped: float = 0.0

    def settings(self, states, shape=(16, 16)):
        """Return the hardware's fields."""
        fields = {"antennas": self.antennas, "rf_chains": self.antennas, "elements": shape}
        fields |= {"ris_states": states, "direct_path": True, "frequencies": self.frequencies}
        return fields | {"packet_offsets": self.packets or None}

    def channels(self, site, user, direct_db, distances=(0.0,), shape=(16, 16)):
        """Return (F, S, M, N + 1), with elements of unit power and a direct path so far above."""
        both = site_with_direct(site, user, distances, self.antennas, shape, self.frequencies)
        cascaded, direct = (
            each / np.mean(np.abs(each) ** 2) ** 0.5 for each in np.split(both, [-1], axis=3)
        )
        return np.concatenate([cascaded, direct * 10 ** (direct_db / 20)], axis=3)

    def samples(self, channel, shifts, rng):
        """Return (S, Q, M), with every offset and NaN for what was lost."""
        count = len(shifts)
        values = (channel[..., :-1] @ shifts.T + channel[..., -1:]).swapaxes(1, 2)
        phases = 2 * np.pi * rng.random(count if self.packets else 1)
        phases = phases + np.radians(self.carrier_deg) * np.arange(count)
        if self.packets and self.frequencies is not None:
            phases = phases + 2 * np.pi * np.outer(
                self.frequencies, rng.uniform(-1e-7, 1e-7, count)
            )
        values = values * np.exp(1j * phases)[..., None] + NOISE**0.5 * normal(rng, *values.shape)
        values[:, rng.random(count) < self.dropped] = np.nan
        return values

    def hear(self, channel, shifts, rng):
        """Return the fields of a frame."""
        values = self.samples(channel, shifts, rng)
        values = values[0] if self.frequencies is None else values
        values = values[..., 0] if self.antennas == 1 else values
        if self.step_db is None:
            return {"received": values}
        return {"power_db": self.step_db * np.round(20 * np.log10(np.abs(values)) / self.step_db)}

    def correlator(self, channel, states, packets, rng):
        """The usual method: set each element by the sign of its correlation with the power."""
        signs = rng.choice([1, -1], (packets, channel.shape[2] - 1))
        heard = self.hear(channel, states[(signs < 0) * 1], rng)
        values = heard.get("received", 10 ** (heard.get("power_db", 0) / 20))
        powers = np.sum(np.abs(values.reshape(len(channel), packets, -1)) ** 2, axis=(0, 2))
        return states[(np.nan_to_num(powers - np.nanmean(powers)) @ signs < 0) * 1]


def gain_db(channel, shifts):
    """Return the power that the antennas gather, as a mean over the subcarriers."""
    heard = channel[..., :-1] @ shifts + channel[..., -1]
    return 10 * np.log10(np.mean(np.sum(np.abs(heard) ** 2, axis=1)))


def best_gain_db(channel, states):
    """Return the gain of the best two-state beam, by alternation from a start at every phase."""
    flat = channel.reshape(-1, channel.shape[2])
    cascaded, direct = flat[:, :-1], flat[:, -1:]
    leading = np.linalg.svd(cascaded, full_matrices=False)[0][:, :1]
    heard = np.hstack([direct, leading * np.exp(2j * np.pi * np.arange(32) / 32)])
    for _ in range(10):
        pulls = (cascaded.T @ heard.conj() * (states[1] - states[0])).real
        shifts = states[(pulls > 0) * 1]
        heard = cascaded @ shifts + direct
    return max(gain_db(channel, each) for each in shifts.T)


class Trial(NamedTuple):
    """For each beam: the dB that it lost to the best, that it claimed too much, and any warning."""

    lost: np.ndarray
    overclaimed: np.ndarray
    warned: np.ndarray
    updates: list
    seconds: np.ndarray


def run_link(link, radio, channels, states, packets, rng):
    """Send a frame for each of `channels` but the last, and try the link's beam on the next."""
    design, rows, updates, seconds = link.design(packets, warn=False), [], [], []
    for channel, following in pairwise(channels):
        heard = radio.hear(channel, design.phase_shifts, rng)
        start = time.perf_counter()
        updates.append(link.update(design, **heard, next_pilots=packets))
        seconds.append(time.perf_counter() - start)
        design, beam = updates[-1].next_design, link.beamform()
        delivered = gain_db(following, beam.phase_shifts)
        lost = best_gain_db(following, states) - delivered
        rows.append((lost, beam.gain_db - delivered, bool(beam.warnings)))
    lost, overclaimed, warned = np.transpose(rows)
    return Trial(lost, overclaimed, warned > 0, updates, np.array(seconds))

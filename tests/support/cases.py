"""Kernels and channels, and plain reference formulas that share no code with the product."""

import importlib
import sys
from functools import cache
from pathlib import Path

import numpy as np
from scipy.linalg import block_diag

from rispilot.core.channel import Hop, PlanarArray, Scenario

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
# Reference material that may lie beside the checkout; nothing depends on it.
SHARED = ROOT.parent / "shared"


def plain_scenario(
    antennas=4, shape=(8, 8), model="CDL-A", spacing=0.25, turn=0.0, frequencies=None
):
    """Isotropic, uncoupled elements. The defaults are the standard case."""
    hop = Hop(model, azimuth_deg=turn)
    bs = PlanarArray("dipole", (1, antennas), spacing, False, False)
    return Scenario(
        bs, PlanarArray("patch", shape, spacing, False, False), hop, hop, None, frequencies
    )


def band(subcarriers=32, width=20e6):
    """Return evenly spaced frequencies about the carrier."""
    return (np.arange(subcarriers) - (subcarriers - 1) / 2) * width / subcarriers


@cache
def cdl_kernel(*arguments, **options):
    return plain_scenario(*arguments, **options).kernel.dense()


def site(name, frames=160):
    """Return a site's cascaded channels (F, 4, 64) and direct paths (F, 4), at physical scale."""
    with np.load(DATA / f"site_{name}.npz") as data:
        hop, users, direct = (data[key].astype(complex) for key in ("ris_bs", "user_ris", "direct"))
    return hop * users[:frames, None, :], direct[:frames]


def site_path(name, user, distances, antennas=4, shape=(8, 8), frequencies=None):
    """Return (F, [S,] M, N) at unit power, for a ray-traced user at `distances` along a line."""
    channels = _site_channels(name, user, distances, antennas, shape, frequencies)
    return channels / np.mean(np.abs(channels) ** 2) ** 0.5


def site_users(name, users, antennas=4, shape=(8, 8), frequencies=None):
    """Return a frame for each of `users`, at a mean power of one."""
    each = [_site_channels(name, user, [0.0], antennas, shape, frequencies) for user in users]
    return np.concatenate(each) / np.mean(np.abs(each) ** 2) ** 0.5


def _site_channels(name, user, distances, antennas, shape, frequencies):
    channels = _with_direct(name, user, distances, antennas, shape, 0.25, frequencies)[..., :-1]
    return channels[:, 0] if frequencies is None else channels


def site_with_direct(name, user, distances, antennas, shape, frequencies=None):
    """Return (F, S, M, N + 1) at half a wavelength. Delays count from the very first arrival."""
    return _with_direct(name, user, distances, antennas, shape, 0.5, frequencies, together=True)


def _with_direct(name, user, distances, antennas, shape, spacing, frequencies, together=False):
    def first(path, who):
        return rays[f"{path}_delay"][who][rays[f"{path}_gain"][who] != 0].astype(float).min()

    def delayed(path, who, origin):
        late = rays[f"{path}_delay"][who].astype(float) - origin
        tones = np.exp(-2j * np.pi * np.outer([0.0] if frequencies is None else frequencies, late))
        return rays[f"{path}_gain"][who] * tones

    def response(angles, places):
        azimuth, zenith = angles.T.astype(float)
        axes = [np.sin(zenith) * np.cos(azimuth), np.sin(zenith) * np.sin(azimuth), np.cos(zenith)]
        return np.exp(2j * np.pi * places @ np.array(axes))

    def array(rows, cols):
        return spacing * np.array([(0, col, -row) for row in range(rows) for col in range(cols)])

    def from_user(path, end, places, origin):
        gains = response(rays[f"{path}_at_user"][user], np.outer(distances, [0.6, 0.8, 0]))
        gains = gains[:, None] * delayed(path, user, origin)
        return gains @ response(rays[f"{path}_at_{end}"][user], places).T

    rays, base, surface = _rays(name), array(1, antennas), array(*shape)
    crossing = first("ris_bs", ...)
    start = crossing + first("user_ris", user)
    start = min(start, first("direct", user)) if together else start
    hop = response(rays["ris_bs_at_bs"], base) * delayed("ris_bs", ..., crossing)[:, None]
    hop = hop @ response(rays["ris_bs_at_ris"], surface).T
    cascaded = hop * from_user("user_ris", "ris", surface, start - crossing)[:, :, None]
    return np.concatenate([cascaded, from_user("direct", "bs", base, start)[..., None]], axis=3)


@cache
def _rays(name):
    with np.load(DATA / f"rays_{name}.npz") as rays:
        return dict(rays)


def radio_gains(rng, frames, deviation_db=2.0):
    """Return (F, 1, 1): a phase of its own for each frame, and a few dB."""
    logs = np.log(10) / 20 * deviation_db * rng.standard_normal(frames)
    return np.exp(logs + 2j * np.pi * rng.random(frames))[:, None, None]


def outside(name):
    """Return an independent implementation that lies beside the checkout, or None."""
    if not (SHARED / f"{name}.py").exists():
        return None
    if str(SHARED) not in sys.path:
        sys.path.append(str(SHARED))
    return importlib.import_module(name)


def normal(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def covariance(rng, size, rank=None):
    """Return a random covariance with a mean diagonal of one and falling eigenvalues."""
    factor = normal(rng, size, rank or size) * 0.8 ** np.arange(rank or size)
    matrix = factor @ factor.conj().T
    return matrix * size / matrix.trace().real


def gaussian_channels(rng, kernel, antennas, frames):
    values, vectors = np.linalg.eigh(kernel)
    flat = normal(rng, frames, len(kernel)) @ (vectors * np.sqrt(values.clip(0))).T
    return flat.reshape(frames, antennas, -1)


def combiners_of(design):
    """Return (Q, R, M), for a client's design or the numerics' patterns."""
    pilots = len(design.phase_shifts)
    if design.combiners is None:
        return np.tile(np.eye(design.rf_chains), (pilots, 1, 1))
    return design.combiners.reshape(pilots, -1, design.combiners.shape[-1])


def sensing(design, direct=False):
    shifts = np.pad(design.phase_shifts, ((0, 0), (0, int(direct))), constant_values=1)
    pairs = zip(combiners_of(design), shifts, strict=True)
    return np.vstack([np.kron(w.conj(), v) for w, v in pairs])


def noise_covariance(design):
    """Return that of a frame's samples, for unit noise at each antenna."""
    return block_diag(*(w.conj() @ w.T for w in combiners_of(design)))


def radio(design, channels, noise=0.0, rng=None):
    """Return the pilots that hardware would see; one antenna has no combiner to set."""
    antennas, elements = channels.shape[-2], design.phase_shifts.shape[1]
    at_antennas = channels[..., :elements] @ design.phase_shifts.T
    at_antennas = at_antennas + channels[..., elements:].sum(axis=-1, keepdims=True)
    if noise:
        at_antennas = at_antennas + noise**0.5 * normal(rng, *at_antennas.shape)
    if antennas == 1:
        return at_antennas[..., 0, :]
    received = np.einsum("qrm,...mq->...qr", combiners_of(design).conj(), at_antennas)
    return received if received.shape[-1] > 1 else received[..., 0]


def textbook_gain(kernel, rows, noise):
    """`noise` is a variance or a covariance."""
    gram = rows @ kernel @ rows.conj().T + np.dot(noise, np.eye(len(rows)))
    return kernel @ rows.conj().T @ np.linalg.inv(gram)


def textbook_nmse_db(kernel, design, noise):
    rows = sensing(design)
    remaining = kernel - textbook_gain(kernel, rows, noise) @ rows @ kernel
    return 10 * np.log10(remaining.trace().real / kernel.trace().real)


def nmse_db(estimates, channels):
    """Total squared error over total power."""
    return 10 * np.log10(np.sum(np.abs(estimates - channels) ** 2) / np.sum(np.abs(channels) ** 2))


def drift(degrees, pilots):
    """Return a phase that moves by `degrees` across a frame, and is zero at its middle."""
    return np.exp(1j * np.radians(degrees) * np.linspace(-0.5, 0.5, pilots))


def random_taps(rng, size, delays, rank=2):
    """Return taps as a request has them, with a mean diagonal of one in all."""
    powers = rng.dirichlet(np.ones(len(delays)))
    pairs = zip(delays, powers, strict=True)
    return [
        {"delay": delay, "kernel": share * covariance(rng, size, rank)} for delay, share in pairs
    ]


def tap_channels(rng, taps, frequencies, antennas, frames):
    """Draw (F, S, M, N)."""
    return sum(
        np.exp(-2j * np.pi * frequencies * tap["delay"])[:, None, None]
        * gaussian_channels(rng, tap["kernel"], antennas, frames)[:, None]
        for tap in taps
    )


def band_covariance(taps, frequencies):
    """Return that of all a frame's channels, flattened."""
    lags = np.subtract.outer(frequencies, frequencies)
    return sum(np.kron(np.exp(-2j * np.pi * lags * tap["delay"]), tap["kernel"]) for tap in taps)

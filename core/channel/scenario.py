"""The cascaded channel h[m, n] = H[m, n] g[n]: its kernel, and draws of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rispilot.core.arrays import Complex, Real, power
from rispilot.core.channel.antennas import PlanarArray
from rispilot.core.channel.pairs import ClusterPairs, distinct_terms, fewest_terms, summed
from rispilot.core.channel.rays import Hop
from rispilot.core.cost import Cost
from rispilot.core.delays import tones
from rispilot.core.errors import InputError
from rispilot.core.kernels import DenseKernel, FactorKernel, Kernel, Listed, WideKernel
from rispilot.core.kernels.base import is_small
from rispilot.core.kernels.terms import HopTerm
from rispilot.core.kernels.wide import nodes_for
from rispilot.core.roots import hermitian_root

_CHUNK_ENTRIES = 2**21
# A kernel with more entries than this in all its terms is held in single precision.
_DOUBLE_ENTRIES = 2**22
# The azimuth in which a user moves, in the horizontal plane.
_HEADING = np.arctan2(4, 3)


@dataclass(frozen=True, eq=False)
class Scenario:
    """Two arrays and two hops. The BS takes the departure angles, the RIS the arrival ones.

    With a `fixed_seed` the RIS-BS hop is one draw, the same in every frame. With `frequencies`
    each cluster has its delay, and the two hops' delays add.
    """

    bs: PlanarArray
    ris: PlanarArray
    user_ris: Hop
    ris_bs: Hop
    fixed_seed: int | None = None
    frequencies: Real | None = None

    @cached_property
    def kernel(self) -> Kernel:
        """The channels' covariance K, (D, D), scaled to a trace of D = M N.

        K = sum_c p_c kron(B_c, R_c * U), over the RIS-BS clusters of power p_c, with covariances
        B_c, (M, M), at the BS and R_c, (N, N), at the RIS. U = E[g g^H], and * is entrywise.
        With a fixed hop, K[m N + n, m' N + n'] = H[m, n] conj(H[m', n']) U[n, n'].
        """
        if self.frequencies is not None:
            return self._wide_kernel(self.frequencies)
        antennas, elements = self.bs.size, self.ris.size
        if self._fixed_hop is not None:
            user = self._gain * np.hstack(self._roots[self.user_ris])
            factor = self._fixed_hop[0, :, :, None] * hermitian_root(user @ user.conj().T)
            return FactorKernel(factor.reshape(antennas * elements, -1), antennas)
        shares = fewest_terms(bs := self._at_bs())
        dtype = self._precision(shares.shape[1])
        if dtype is np.complex64 and 2 * shares.shape[1] > len(bs):
            shares = distinct_terms(bs)  # Few more, and each has a low rank at the BS.
        user = np.hstack(self._roots[self.user_ris], dtype=dtype)
        user *= self._gain
        ris = _terms(self._roots[self.ris_bs], user, shares, dtype)
        return summed(np.tensordot(shares.T, bs, 1), ris)

    def _precision(self, terms: int) -> type:
        large = (
            not is_small(self.bs.size * self.ris.size)
            and terms * self.ris.size**2 > _DOUBLE_ENTRIES
        )
        return np.complex64 if large else np.complex128

    def _wide_kernel(self, frequencies: Real) -> WideKernel:
        first, second = self.ris_bs.clusters(), self.user_ris.clusters()
        delays = np.array([one.delay + other.delay for one in first for other in second])
        user = self._gain**2 * self._at_surface(self.user_ris)
        if self._fixed_hop is None:
            pairs = ClusterPairs(self._at_bs(), self._at_surface(self.ris_bs), user)
            return WideKernel.of_taps(frequencies, delays, pairs)
        powers = np.array([one.power * other.power for one in first for other in second])
        nodes, basis = nodes_for(frequencies, delays, powers)
        responses = tones(frequencies[nodes], np.array([cluster.delay for cluster in second]))
        users = Listed([DenseKernel(each, 1) for each in user])
        term = HopTerm(responses, np.eye(len(user)), users, self._fixed_hop[nodes])
        return WideKernel(basis, [term])

    def _at_bs(self) -> Complex:
        return np.array([self.bs.covariance(each.departure) for each in self.ris_bs.clusters()])

    def _at_surface(self, hop: Hop) -> Complex:
        return np.array([root @ root.conj().T for root in self._roots[hop]])

    @property
    def kernel_cost(self) -> Cost:
        """The cost of `kernel`."""
        antennas, elements = self.bs.size, self.ris.size
        terms = min(2 * antennas - 1, 24) if self.fixed_seed is None else antennas
        whole = (antennas * elements) ** 2 if is_small(antennas * elements) else 0
        single = self.fixed_seed is None and self._precision(terms) is np.complex64
        # The coupling's inverse, the terms, and the root of each cluster's 400 rays.
        products = 0.4 * elements**3 + 4000 * elements**2 + 2.5e4 * elements * min(elements, 400)
        products += (self.fixed_seed is not None) * (2 + antennas) * elements**3
        held = (terms / (1 + single) + 1) * elements**2 + 6000 * elements + 2 * whole
        cost = Cost.of(products, held + 3 * min(_CHUNK_ENTRIES, 25 * elements**2))
        if self.frequencies is None:
            return cost
        return cost + Cost.of(
            3e5 * len(self.frequencies), 100 * elements**2 + 2000 * len(self._band)
        )

    def channels_cost(self, frames: int) -> Cost:
        """Return the cost of `channels`."""
        elements, size = self.ris.size, self.bs.size * self.ris.size
        products = frames * (500 * size + 8000 * elements + 3e5) + 40_000 * elements**2
        entries = frames * len(self._band) * size
        return Cost.of(products + 50 * entries + elements**3, 2 * entries + 5 * elements**2 + 2**22)

    def channels(
        self, frames: int, rng: np.random.Generator, travel: float | None = None
    ) -> Complex:
        """Draw channels H[m, n] g[n] with the covariance `kernel`: (F, M, N), or (F, S, M, N).

        H = sum sqrt(p / rays) exp(j phi) a_bs a_ris^T, over the rays of each cluster of power p,
        with uniform phi. g is the same sum without a_bs, scaled so that the mean power is one.
        With `travel` the rays are drawn once, and the user moves that many wavelengths a frame.
        """
        band = self._band
        if travel is None:
            user = _draw(self.user_ris, None, self.ris, band, frames, rng)
        else:
            user = _walk(self.user_ris, self.ris, band, travel * np.arange(frames), rng)
        hop = self._fixed_hop
        if hop is None:
            hop = _draw(self.ris_bs, self.bs, self.ris, band, frames if travel is None else 1, rng)
        channels = np.asarray(hop * (self._gain * user))
        return channels[:, 0] if self.frequencies is None else channels

    @property
    def _band(self) -> Real:
        return np.zeros(1) if self.frequencies is None else self.frequencies

    @cached_property
    def _fixed_hop(self) -> Complex | None:
        """(S, M, N)."""
        if self.fixed_seed is None:
            return None
        rng = np.random.default_rng([self.fixed_seed, 1])
        return np.asarray(_draw(self.ris_bs, self.bs, self.ris, self._band, 1, rng)[0])

    @cached_property
    def _roots(self) -> dict[Hop, list[Complex]]:
        """For each hop, a root of each cluster's covariance at the surface, with its power."""
        return {
            hop: [cluster.power**0.5 * self.ris.root(cluster.arrival) for cluster in hop.clusters()]
            for hop in {self.user_ris, self.ris_bs}
        }

    @cached_property
    def _gain(self) -> float:
        user = sum(power(root).sum(axis=1) for root in self._roots[self.user_ris])
        if self._fixed_hop is None:
            hop = sum(
                np.outer(
                    power(self.bs.root(cluster.departure)).sum(axis=1), power(root).sum(axis=1)
                )
                for cluster, root in zip(
                    self.ris_bs.clusters(), self._roots[self.ris_bs], strict=True
                )
            )
        else:
            hop = power(self._fixed_hop)
        level = float(np.mean(hop * user))
        if not level > 1e-100:
            raise InputError(
                "The scenario passes no power: its coupling is zero or every ray falls in a null. "
                "Check the coupling and the orientation.",
                "scenario",
            )
        return float(level**-0.5)


def _terms(roots: list[Complex], user: Complex, shares: Real, dtype: type) -> Complex:
    """Return (sum_c shares[c, t] R_c) * U, (T, N, N), from the roots of each R_c and of U."""
    size = len(user)
    roots = [np.asarray(root, dtype) for root in (*roots, user)]
    terms: Complex = np.empty((shares.shape[1], size, size), dtype)
    step = max(_CHUNK_ENTRIES // (len(roots) * size), 64)
    for start in range(0, size, step):
        # The columns up to the diagonal are worked out, and mirrored.
        rows, end = slice(start, start + step), min(start + step, size)
        each = np.array([(root[rows].conj() @ root[:end].T).conj() for root in roots])
        real = each.real.dtype
        clusters = each[:-1].reshape(len(shares), -1).view(real)
        mixed = (shares.T.astype(real) @ clusters).view(dtype)
        slab = mixed.reshape(-1, *each.shape[1:]) * each[-1]
        terms[:, rows, :end] = slab
        terms[:, :start, rows] = slab[:, :, :start].conj().swapaxes(1, 2)
    return terms


def _draw(
    hop: Hop,
    bs: PlanarArray | None,
    ris: PlanarArray,
    frequencies: Real,
    frames: int,
    rng: np.random.Generator,
) -> Complex:
    """Return (F, S, M, N), with M = 1 without a BS; phases and pairings are new in each frame."""
    total = np.zeros((frames, len(frequencies), 1 if bs is None else bs.size, ris.size), complex)
    for cluster in hop.clusters():
        rays = len(cluster.arrival.azimuths)
        gains = (cluster.power / rays) ** 0.5 * np.exp(2j * np.pi * rng.random((frames, rays)))
        pairings = rng.permuted(np.tile(np.arange(rays), (3, frames, 1)), axis=2)
        arriving = ris.responses(cluster.arrival)
        leaving = np.ones((rays, rays, 1)) if bs is None else bs.responses(cluster.departure)
        tone = tones(frequencies, np.array([cluster.delay]))[:, :, None]
        step = max(_CHUNK_ENTRIES // (max(rays, len(tone)) * total[0, 0].size), 1)
        for start in range(0, frames, step):
            part = slice(start, start + step)
            left = leaving[pairings[0, part], pairings[1, part]] * gains[part, :, None]
            tap = left.transpose(0, 2, 1) @ arriving[np.arange(rays), pairings[2, part]]
            total[part] += tone * tap[:, None]
    return total


def _walk(
    hop: Hop, ris: PlanarArray, frequencies: Real, distances: Real, rng: np.random.Generator
) -> Complex:
    """Return (F, S, 1, N) along a straight line: a ray turns by its cosine to the heading."""
    total = np.zeros((len(distances), len(frequencies), ris.size), complex)
    for cluster in hop.clusters():
        rays = len(cluster.arrival.azimuths)
        gains = (cluster.power / rays) ** 0.5 * np.exp(2j * np.pi * rng.random(rays))
        azimuth, zenith, arriving = rng.permuted(np.tile(np.arange(rays), (3, 1)), axis=1)
        azimuths, zeniths = cluster.departure
        cosines = np.sin(zeniths[zenith]) * np.cos(azimuths[azimuth] - _HEADING)
        turned = gains * np.exp(2j * np.pi * np.outer(distances, cosines))
        tap = turned @ ris.responses(cluster.arrival)[np.arange(rays), arriving]
        total += tones(frequencies, np.array([cluster.delay])) * tap[:, None]
    return total[:, :, None, :]

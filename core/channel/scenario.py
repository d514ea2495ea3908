"""The cascaded channel h[m, n] = H[m, n] g[n]: its kernel, and draws of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.blas import zaxpy

from rispilot.core.arrays import Complex, Real, power
from rispilot.core.channel.antennas import PlanarArray
from rispilot.core.channel.rays import Hop
from rispilot.core.cost import Cost
from rispilot.core.errors import InputError
from rispilot.core.kernels import DenseKernel, FactorKernel, Kernel, KroneckerKernel
from rispilot.core.kernels.base import hermitian_root, is_small

_CHUNK_ENTRIES = 2**21
# The azimuth in which a user moves, in the horizontal plane.
_HEADING = np.arctan2(4, 3)


@dataclass(frozen=True, eq=False)
class Scenario:
    """Two arrays and two hops. The BS takes the departure angles, the RIS the arrival ones.

    With a `fixed_seed` the RIS-BS hop is one draw, the same in every frame.
    """

    bs: PlanarArray
    ris: PlanarArray
    user_ris: Hop
    ris_bs: Hop
    fixed_seed: int | None = None

    @cached_property
    def kernel(self) -> Kernel:
        """The channels' covariance K, (D, D), scaled to a trace of D = M N.

        K = sum_c p_c kron(B_c, R_c * U), over the RIS-BS clusters of power p_c, with covariances
        B_c, (M, M), at the BS and R_c, (N, N), at the RIS. U = E[g g^H], and * is entrywise.
        With a fixed hop, K[m N + n, m' N + n'] = H[m, n] conj(H[m', n']) U[n, n'].
        """
        antennas = self.bs.size
        user = np.hstack(self._roots[self.user_ris])
        user = self._gain**2 * (user @ user.conj().T)
        if self._fixed_hop is not None:
            factor = self._fixed_hop[:, :, None] * hermitian_root(user)
            return FactorKernel(factor.reshape(antennas * self.ris.size, -1), antennas)
        clusters = self.ris_bs.clusters()
        bs = np.array([self.bs.covariance(cluster.departure) for cluster in clusters])
        # The BS covariances span few dimensions, at most 2 M - 1, so as many terms are enough.
        shares, sizes, _ = np.linalg.svd(
            (bs.real + bs.imag).reshape(len(bs), -1), full_matrices=False
        )
        shares = shares[:, sizes > 1e-13 * sizes[0]]
        shares[:, 0] *= np.sign(shares[:, 0].sum())
        ris = np.zeros((shares.shape[1], *user.shape), complex)
        for root, row in zip(self._roots[self.ris_bs], shares, strict=True):
            covariance = (root @ root.conj().T).ravel()
            for term, share in zip(ris, row, strict=True):
                zaxpy(covariance, term.ravel(), a=share)
        ris *= user
        kernel = KroneckerKernel(np.tensordot(shares.T, bs, 1), ris)
        return DenseKernel(kernel.dense(), antennas) if is_small(kernel.size) else kernel

    @property
    def kernel_cost(self) -> Cost:
        """The cost of `kernel`."""
        antennas, elements = self.bs.size, self.ris.size
        terms = min(2 * antennas - 1, 24) if self.fixed_seed is None else antennas
        whole = (antennas * elements) ** 2 if is_small(antennas * elements) else 0
        products = (60_000 + 600 * terms) * elements**2 + 3 * elements**3
        return Cost.of(products, (terms + 6) * elements**2 + 2 * whole)

    def channels_cost(self, frames: int) -> Cost:
        """Return the cost of `channels`."""
        elements, size = self.ris.size, self.bs.size * self.ris.size
        products = frames * (500 * size + 8000 * elements + 3e5) + 40_000 * elements**2
        return Cost.of(products + elements**3, 3 * frames * size + 5 * elements**2 + 2**22)

    def channels(
        self, frames: int, rng: np.random.Generator, travel: float | None = None
    ) -> Complex:
        """Draw (F, M, N) channels H[m, n] g[n], whose covariance is `kernel`.

        H = sum sqrt(p / rays) exp(j phi) a_bs a_ris^T, over the rays of each cluster of power p,
        with uniform phi. g is the same sum without a_bs, scaled so that the mean power is one.
        With `travel` the rays are drawn once, and the user moves that many wavelengths a frame.
        """
        if travel is None:
            user = _draw(self.user_ris, None, self.ris, frames, rng)
        else:
            user = _walk(self.user_ris, self.ris, travel * np.arange(frames), rng)
        hop = self._fixed_hop
        if hop is None:
            hop = _draw(self.ris_bs, self.bs, self.ris, frames if travel is None else 1, rng)
        return np.asarray(hop * (self._gain * user))

    @cached_property
    def _fixed_hop(self) -> Complex | None:
        if self.fixed_seed is None:
            return None
        rng = np.random.default_rng([self.fixed_seed, 1])
        return np.asarray(_draw(self.ris_bs, self.bs, self.ris, 1, rng)[0])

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


def _draw(
    hop: Hop, bs: PlanarArray | None, ris: PlanarArray, frames: int, rng: np.random.Generator
) -> Complex:
    """Return (F, M, N), or (F, 1, N) without a BS; phases and pairings are new in each frame."""
    total = np.zeros((frames, 1 if bs is None else bs.size, ris.size), complex)
    for cluster in hop.clusters():
        rays = len(cluster.arrival.azimuths)
        gains = (cluster.power / rays) ** 0.5 * np.exp(2j * np.pi * rng.random((frames, rays)))
        pairings = rng.permuted(np.tile(np.arange(rays), (3, frames, 1)), axis=2)
        arriving = ris.responses(cluster.arrival)
        leaving = np.ones((rays, rays, 1)) if bs is None else bs.responses(cluster.departure)
        step = max(_CHUNK_ENTRIES // (rays * total[0].size), 1)
        for start in range(0, frames, step):
            part = slice(start, start + step)
            left = leaving[pairings[0, part], pairings[1, part]] * gains[part, :, None]
            total[part] += left.transpose(0, 2, 1) @ arriving[np.arange(rays), pairings[2, part]]
    return total


def _walk(hop: Hop, ris: PlanarArray, distances: Real, rng: np.random.Generator) -> Complex:
    """Return (F, 1, N) along a straight line: a ray turns by its cosine to the heading."""
    total = np.zeros((len(distances), ris.size), complex)
    for cluster in hop.clusters():
        rays = len(cluster.arrival.azimuths)
        gains = (cluster.power / rays) ** 0.5 * np.exp(2j * np.pi * rng.random(rays))
        azimuth, zenith, arriving = rng.permuted(np.tile(np.arange(rays), (3, 1)), axis=1)
        azimuths, zeniths = cluster.departure
        cosines = np.sin(zeniths[zenith]) * np.cos(azimuths[azimuth] - _HEADING)
        turned = gains * np.exp(2j * np.pi * np.outer(distances, cosines))
        total += turned @ ris.responses(cluster.arrival)[np.arange(rays), arriving]
    return total[:, None, :]

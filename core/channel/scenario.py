"""The cascaded channel h[m, n] = H[m, n] g[n]: its kernel, and draws of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.arrays import Complex, power
from core.channel.antennas import PlanarArray
from core.channel.rays import Fan, Hop
from core.errors import InputError
from core.kernels import DenseKernel, FactorKernel, Kernel, KroneckerKernel
from core.kernels.base import SMALL_SIZE, hermitian_root

_CHUNK_ENTRIES = 2**21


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
        """The channels' covariance, with a trace of MN."""
        antennas = self.bs.size
        user = self._gain**2 * sum(
            cluster.power * self.ris.covariance(cluster.arrival)
            for cluster in self.user_ris.clusters()
        )
        assert isinstance(user, np.ndarray)
        if self._fixed_hop is not None:
            factor = self._fixed_hop[:, :, None] * hermitian_root(user)
            return FactorKernel(factor.reshape(antennas * self.ris.size, -1), antennas)
        clusters = self.ris_bs.clusters()
        bs = np.array(
            [cluster.power * self.bs.covariance(cluster.departure) for cluster in clusters]
        )
        # The BS covariances span few dimensions, at most 2 M - 1, so as many terms are enough.
        shares, sizes, _ = np.linalg.svd(
            (bs.real + bs.imag).reshape(len(bs), -1), full_matrices=False
        )
        shares = shares[:, sizes > 1e-13 * sizes[0]]
        shares[:, 0] *= np.sign(shares[:, 0].sum())
        ris = np.zeros((shares.shape[1], *user.shape), complex)
        for cluster, row in zip(clusters, shares, strict=True):
            covariance = self.ris.covariance(cluster.arrival) * user
            for term, share in zip(ris, row, strict=True):
                term += share * covariance
        kernel = KroneckerKernel(np.tensordot(shares.T, bs, 1), ris)
        return DenseKernel(kernel.dense(), antennas) if kernel.size <= SMALL_SIZE else kernel

    def channels(self, frames: int, rng: np.random.Generator) -> Complex:
        """Draw (F, M, N) channels: each hop from its rays, and then their product."""
        user = _draw(self.user_ris, None, self.ris, frames, rng)
        hop = self._fixed_hop
        if hop is None:
            hop = _draw(self.ris_bs, self.bs, self.ris, frames, rng)
        return np.asarray(hop * (self._gain * user))

    @cached_property
    def _fixed_hop(self) -> Complex | None:
        if self.fixed_seed is None:
            return None
        rng = np.random.default_rng([self.fixed_seed, 1])
        return np.asarray(_draw(self.ris_bs, self.bs, self.ris, 1, rng)[0])

    @cached_property
    def _gain(self) -> float:
        def variances(array: PlanarArray, fan: Fan) -> np.ndarray:
            return np.asarray(power(array.responses(fan)).mean(axis=(0, 1)))

        user = sum(c.power * variances(self.ris, c.arrival) for c in self.user_ris.clusters())
        if self._fixed_hop is None:
            hop = sum(
                c.power * np.outer(variances(self.bs, c.departure), variances(self.ris, c.arrival))
                for c in self.ris_bs.clusters()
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

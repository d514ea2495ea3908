"""What some frames say of a fixed hop over a band, with each node taken on its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rispilot.core.arrays import Complex, Real, complex_normal, power
from rispilot.core.band import Band
from rispilot.core.kernels.terms import user_rows
from rispilot.core.learners.blocks import Block, precision

# More rows in a frame are mixed down to so many, and the curvature is taken from about so many.
_MOST_ROWS, _CURVATURE_ROWS = 48, 1200


class HopFit:
    """B blocks of T frames of q rows A, padded with zeros to one size, under a hop H and a user.

    At node l a block's samples y have the covariance C = r * (R U R^H) + noise, where R holds the
    rows that see the user g. With a = C^-1 y, each frame's g is estimated from all its block, and
    J is the rows A times that estimate: the samples' slope by H.

    Attributes:
        users: (B T, L, N), those estimates.
        noise_halves: |a|^2 and tr(C^-1), summed.
        spare: the share of the samples that the user cannot account for, and that so test H.
    """

    def __init__(
        self, blocks: Sequence[Block], band: Band, hop: Complex, user: Complex, misfit: float
    ) -> None:
        rows, samples, noise, self._correlation = _padded(blocks, band)
        count, frames, each, size = rows.shape
        noise = noise * power(band.to_nodes).sum(axis=1)[:, None, None] + misfit
        dtype = precision(size, frames, float(noise.min()))
        self._rows: Complex = rows.reshape(-1, each, size).astype(dtype)
        self._hop: Complex = hop.astype(dtype)
        seen = np.ascontiguousarray(user_rows(self._rows, self._hop))
        self._seen = seen = seen.reshape(len(hop), count, frames * each, -1)
        cross = (seen.reshape(-1, len(user)) @ user.astype(dtype)).reshape(seen.shape).conj()
        self._by_row: Complex = self._correlation.repeat(each, 1).repeat(each, 2).astype(dtype)
        covariance = seen @ cross.swapaxes(2, 3) * self._by_row
        np.einsum("lbii->lbi", covariance)[:] += noise
        self._inverse = np.linalg.inv(covariance)
        pulls = self._solved(samples)
        diagonal = self._inverse.diagonal(0, 2, 3).real * rows.any(axis=3).reshape(count, -1)
        signal = ((samples.conj() * pulls).real - noise * power(pulls)).sum(axis=2)
        expected = ((diagonal > 0) - noise * diagonal).sum(axis=2)
        # As in `Batch.whiten`, each block counts as if it had the power that suits it best.
        gains = (expected.sum(axis=0).clip(0) + 1) / (signal.sum(axis=0).clip(0) + 1)
        self._pulls = pulls = (pulls * np.sqrt(gains)[:, None]).astype(dtype)
        self._unexplained, self._excess = noise * pulls, (signal * gains - expected).sum(axis=1)
        self.noise_halves = float(power(pulls).sum()), float(diagonal.sum())
        self.spare = float((noise * diagonal).sum() / np.count_nonzero(diagonal))
        users: Complex = self._correlation.astype(dtype) @ self._by_frame(pulls, cross)
        self.users: Complex = np.ascontiguousarray(
            users.reshape(len(hop), count * frames, -1).swapaxes(0, 1)
        )

    def slope(self) -> Complex:
        """Return the Gauss-Newton step's right-hand side, (L, D), by variable projection.

        It is J^H C^-1 (y - R g), which leaves each node's scale free; the likelihood sets that.
        """
        flat = self._hop.reshape(len(self._hop), -1)
        along = flat * (self._excess / power(flat).sum(axis=1).clip(1e-30))[:, None]
        return np.asarray(self._back(self._solved(self._unexplained)) + along)

    def curved(self, change: Complex) -> Complex:
        """Return J^H C^-1 J change, for a `change` of the hop, (L, D)."""
        moved = change.astype(self._hop.dtype).reshape(self._hop.shape) * self.users[:, :, None]
        samples = moved.reshape(*self.users.shape[:2], -1) @ self._rows.swapaxes(1, 2)
        return self._back(self._solved(samples.swapaxes(0, 1).reshape(self._pulls.shape)))

    def mean_curvature(self, rng: np.random.Generator) -> tuple[Complex, Complex]:
        """Return the nodes' mean of J^H C^-1 J, and their sum of R^H (C^-1 * conj(r)) R.

        Both come from a few nodes of each block, drawn at random.
        """
        nodes, count, each = self._pulls.shape
        draws = min(max(_CURVATURE_ROWS // (count * each), 1), nodes)
        node, block = rng.integers(nodes, size=count * draws), np.tile(np.arange(count), draws)
        users = self.users.reshape(count, -1, nodes, 1, 1, self._hop.shape[2])[block, :, node]
        rows = self._rows.reshape(count, -1, self._rows.shape[1], *self._hop.shape[1:])[block]
        slopes, inverse = (rows * users).reshape(len(block), each, -1), self._inverse[node, block]
        by_user = _form(self._seen[node, block], inverse * self._by_row[block].conj())
        return _form(slopes, inverse).astype(complex) / draws, by_user * (nodes / draws)

    def user_scatter(self, outputs: Complex) -> Complex:
        """Return R^H (a a^H * conj(r)) R, summed over the blocks and the nodes' `outputs`."""
        pulled = self._by_frame(self._pulls.conj(), self._seen)
        pulled = np.tensordot(outputs.conj().astype(pulled.dtype), pulled, 1)
        return _form(pulled, self._correlation.conj().astype(pulled.dtype))

    def _solved(self, values: Complex) -> Complex:
        return np.asarray(self._inverse @ values[..., None].astype(self._inverse.dtype))[..., 0]

    def _by_frame(self, pulls: Complex, rows: Complex) -> Complex:
        """Return each frame's pulls @ rows, (L, B, T, N)."""
        shape = *pulls.shape[:2], self._correlation.shape[1]
        return np.asarray(pulls.reshape(*shape, 1, -1) @ rows.reshape(*shape, -1, rows.shape[3]))[
            ..., 0, :
        ]

    def _back(self, pulls: Complex) -> Complex:
        """Return J^H pulls, (L, D)."""
        by_frame = pulls.conj().reshape(len(pulls), len(self._rows), -1).swapaxes(0, 1)
        spread = (np.ascontiguousarray(by_frame) @ self._rows).reshape(-1, *self._hop.shape)
        spread *= self.users[:, :, None]
        return np.asarray(spread.sum(axis=0).conj().reshape(len(pulls), -1), complex)


def _form(rows: Complex, middle: Complex) -> Complex:
    """Return the sum of rows^H middle rows over the leading axes."""
    size = rows.shape[-1]
    return np.asarray(rows.reshape(-1, size).conj().T @ (middle @ rows).reshape(-1, size))


def _padded(blocks: Sequence[Block], band: Band) -> tuple[Complex, Complex, Real, Complex]:
    """Return the rows, (B, T, q, D); samples at the nodes, (L, B, T q); noise, and correlation."""
    frames, each = (max(len(b.sizes) for b in blocks), max(int(b.sizes.max()) for b in blocks))
    rows = np.zeros((len(blocks), frames * each, blocks[0].rows.shape[1]), np.complex64)
    samples = np.zeros((len(band.nodes), *rows.shape[:2]), complex)
    noise, correlation = np.ones(rows.shape[:2]), np.zeros((len(blocks), frames, frames), complex)
    for index, block in enumerate(blocks):
        places = np.flatnonzero(np.arange(each) < block.sizes[:, None])
        rows[index, places], noise[index, places] = block.rows, block.noise
        samples[:, index, places] = band.to_nodes @ block.samples.T
        correlation[index, : len(block.sizes), : len(block.sizes)] = block.correlation
    return rows.reshape(len(blocks), frames, each, -1), samples, noise, correlation


def apart(blocks: Sequence[Block], nodes: int, room: int, rng: np.random.Generator) -> list[Block]:
    """Return blocks of one channel each, with about `room` rows in all."""
    singles = [
        replace(block, samples=block.samples[:, start : start + nodes])
        for block in blocks
        for start in range(0, block.samples.shape[1], nodes)
    ]
    largest = max(len(block.sizes) * min(int(block.sizes.max()), _MOST_ROWS) for block in blocks)
    chosen = np.sort(rng.permutation(len(singles))[: max(room // largest, 2)])
    return [_thinned(singles[index], rng) for index in chosen]


def _thinned(block: Block, rng: np.random.Generator) -> Block:
    if block.sizes.max() <= _MOST_ROWS:
        return block
    sizes, rows, samples = block.sizes.clip(max=_MOST_ROWS), [], []
    for frame, size in enumerate(block.sizes):
        mixing = np.linalg.qr(complex_normal(rng, size, sizes[frame]))[0].T
        rows.append(mixing.astype(np.complex64) @ block.rows[block.frame_of == frame])
        samples.append(mixing @ block.samples[block.frame_of == frame])
    noise = block.noise[np.cumsum(block.sizes) - 1].repeat(sizes)
    return replace(
        block, rows=np.vstack(rows), samples=np.vstack(samples), noise=noise, sizes=sizes
    )

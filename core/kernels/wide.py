"""A kernel over the subcarriers too."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real
from rispilot.core.band import Band, Piece
from rispilot.core.delays import interpolation, tones
from rispilot.core.kernels.base import Footprint, Form, Kernel
from rispilot.core.kernels.sets import KernelSet, weighted_sum
from rispilot.core.kernels.terms import Term
from rispilot.core.patterns import Patterns
from rispilot.core.roots import hermitian_root

# A weak tap may be one of the surface, beside a far stronger direct path.
_WEAKEST_TAP, _EXACT = 1e-4, 1e-12
_FAINTEST = 1e-7
MOST_TAPS = 48


class WideKernel(Kernel):
    """The channels of S subcarriers are basis @ h, where h, (L, D), is a sum of independent terms.

    A channel spans only about bandwidth x longest delay dimensions across frequency, so L stops
    growing with S. As a plain `Kernel` this is the subcarriers' mean. A `rough` one is learned,
    and not worth double precision.
    """

    def __init__(self, basis: Complex, terms: Sequence[Term], rough: bool = False) -> None:
        self.basis, self.terms, self.rough = basis, terms, rough
        self.antennas, self.columns = terms[0].shape

    @classmethod
    def of_taps(cls, frequencies: Real, delays: Real, kernels: KernelSet) -> WideKernel:
        """Return the kernel of sum_j tap_j exp(-2 pi j f delays[j]), for independent taps."""
        nodes, basis = nodes_for(frequencies, delays, kernels.diagonals.sum(axis=(1, 2)))
        return cls(basis, [Term(tones(frequencies[nodes], delays), np.eye(len(delays)), kernels)])

    @property
    def band(self) -> WideKernel:
        return self

    @property
    def narrowband(self) -> Kernel:
        return self.mean

    def across(self, columns: int) -> Complex:
        """Return the nodes' covariance, (L, L), summed over the entries of the first `columns`."""
        return np.asarray(sum(term.across(columns) for term in self.terms))

    def factor(self, columns: int) -> Complex:
        """Return F, (k, S), such that those entries' covariance over the band is F^T conj(F)."""
        return np.asarray((self.basis @ hermitian_root(self.across(columns))).T)

    def along(self, outputs: Complex) -> Kernel:
        """Return the sum of the kernels of the channels outputs @ h, for outputs (k, L)."""
        return self._sum([term.along(outputs) for term in self.unit_terms])

    def by_delay(self, frequencies: Real, elements: int, most: int) -> list[tuple[Kernel, float]]:
        """Return up to `most` narrowband kernels whose errors stand for the band's, with weights.

        They are those of the strongest delay bins, and one for all the rest.
        """
        bins, _, powers = self.delay_bins(frequencies, elements)
        order = np.argsort(-powers)[: np.count_nonzero(powers > _FAINTEST * powers.max())]
        groups = np.split(order, range(1, min(most, len(order))))
        kernels = zip(*(term.in_bins(bins, groups) for term in self.unit_terms), strict=True)
        shares = (powers[group].sum() / powers.sum() for group in groups)
        return list(zip(map(self._sum, kernels), shares, strict=True))

    def delay_bins(self, frequencies: Real, elements: int) -> tuple[Complex, Real, Real]:
        """Return the bins as outputs of the nodes, their delays, and their mean powers."""
        band = Band.covering(
            frequencies, Piece(np.arange(len(frequencies)), self.basis @ self._root)
        )
        bins = band.bins.conj().T @ self.basis
        powers = (bins @ self.across(elements) * bins.conj()).real.sum(axis=1) / len(frequencies)
        return bins, band.bin_delays, powers

    def taps(self, frequencies: Real) -> list[tuple[float, Kernel]]:
        """Return the delay and kernel of each strong bin. What ties the bins together is lost."""
        bins, delays, powers = self.delay_bins(frequencies, self.columns)
        strong = np.argsort(-powers)[
            : min(np.count_nonzero(powers > 1e-5 * powers.max()), MOST_TAPS)
        ]
        return [
            (delays[b], self.along(bins[[b]] / len(frequencies) ** 0.5)) for b in np.sort(strong)
        ]

    def on(self, subcarriers: Integers, tolerance: float) -> WideKernel:
        """Return it for some subcarriers, on nodes that leave each a variance below `tolerance`."""
        basis = self.basis[subcarriers]
        nodes, finer = interpolation(basis @ self._root, tolerance)
        return WideKernel(finer, [term.mapped(basis[nodes]) for term in self.terms], self.rough)

    @cached_property
    def unit(self) -> float:
        """The strongest node's variance, summed over its entries."""
        return float(np.abs(self.across(self.columns)).max()) or 1.0

    @cached_property
    def unit_terms(self) -> list[Term]:
        """The terms over `unit`, since single precision has no room for physical scales."""
        return [term.scaled(1 / self.unit) for term in self.terms]

    def _sum(self, kernels: Sequence[Kernel]) -> Kernel:
        total = kernels[0] if len(kernels) == 1 else weighted_sum(kernels, np.ones(len(kernels)))
        return total.scaled(self.unit)

    @cached_property
    def _root(self) -> Complex:
        return hermitian_root(self.across(self.columns))

    @cached_property
    def mean(self) -> Kernel:
        """The mean of the subcarriers' own kernels."""
        return self.along(np.linalg.qr(self.basis, mode="r") / len(self.basis) ** 0.5)

    @property
    def nbytes(self) -> int:
        own = sum(term.kernels.nbytes + term.profiles.nbytes for term in self.terms)
        return own + self.basis.nbytes

    @property
    def footprint(self) -> Footprint:
        sets, nodes = [term.kernels for term in self.terms], self.basis.shape[1]
        taps = sum(min(len(term.profiles), 2 * nodes) for term in self.terms)
        mean = (
            sets[0].footprint if sets[0].diagonals[0].size == self.size else Footprint(self.size**2)
        )
        return mean._replace(nodes=nodes, taps=taps, products=sum(each.products for each in sets))

    def power(self, elements: int) -> float:
        summed = np.vdot(self.basis, self.basis @ self.across(elements))
        return float(summed.real) / len(self.basis)

    def form(self) -> Form:
        if not self.rough:
            return {}  # Taps are stored as they were given.
        return {"band": {"basis": self.basis, "terms": [term.form() for term in self.terms]}}

    def diagonal(self) -> Real:
        return self.mean.diagonal()

    def dense(self) -> Complex:
        return self.mean.dense()

    def apply(self, rows: Complex) -> Complex:
        return self.mean.apply(rows)

    def restrict(self, columns: slice) -> Kernel:
        return self.mean.restrict(columns)

    def scaled(self, gain: float, dtype: type = np.complex128) -> Kernel:
        return WideKernel(self.basis, [term.scaled(gain) for term in self.terms], self.rough)

    def surface_form(self, combiners: Complex) -> Complex:
        return self.mean.surface_form(combiners)

    def antenna_form(self, shifts: Complex) -> Complex:
        return self.mean.antenna_form(shifts)

    def eigenvalues(self, count: int) -> Real:
        return self.mean.eigenvalues(count)

    def directions(self, count: int) -> Patterns:
        return self.mean.directions(count)


def nodes_for(frequencies: Real, delays: Real, powers: Real) -> tuple[Integers, Complex]:
    """Return the nodes and the basis that hold taps of these `powers` exactly."""
    shares = (powers / (powers.max() or 1.0)).clip(_WEAKEST_TAP)
    return interpolation(tones(frequencies, delays) * np.sqrt(shares), _EXACT)

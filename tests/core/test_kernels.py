import numpy as np
import pytest

from rispilot.core.angular import angular_grid
from rispilot.core.errors import InputError
from rispilot.core.estimators.mmse import posterior
from rispilot.core.kernels import (
    DenseKernel,
    FactorKernel,
    JoinedKernel,
    KroneckerKernel,
    base,
    checked_dense,
    hops_kernel,
)
from rispilot.core.kernels.iterative import leading_eigenpairs
from rispilot.core.kernels.waves import WaveKernel, along_waves
from rispilot.core.patterns import Patterns
from tests.support.cases import cdl_kernel, covariance, normal, sensing

M, N = 3, 5


@pytest.fixture(params=["factor", "wide factor", "kronecker", "sum", "joined"])
def pair(request, rng):
    """A structured kernel, and its matrix built independently."""
    if "factor" in request.param:
        factor = normal(rng, M * N, 40 if "wide" in request.param else 6)
        return FactorKernel(factor, M), factor @ factor.conj().T
    if request.param == "joined":
        left, right = covariance(rng, M * (N - 1)), covariance(rng, M)
        matrix, last = np.zeros((M * N,) * 2, complex), np.arange(M * N) % N == N - 1
        matrix[np.ix_(~last, ~last)], matrix[np.ix_(last, last)] = left, right
        return JoinedKernel(DenseKernel(left, M), DenseKernel(right, M)), matrix
    terms = 3 if request.param == "sum" else 1
    bs, ris = (np.array([covariance(rng, size) for _ in range(terms)]) for size in (M, N))
    return KroneckerKernel(bs, ris), sum(map(np.kron, bs, ris, strict=True))


@pytest.mark.parametrize("small_size", [1000, 0], ids=["small", "large"])
@pytest.mark.parametrize("chains", [1, 2])
def test_every_form_agrees_with_dense(pair, rng, monkeypatch, small_size, chains):
    monkeypatch.setattr(base, "SMALL_SIZE", small_size)
    kernel, matrix = pair
    dense, patterns = DenseKernel(matrix, M), Patterns(normal(rng, 4, chains, M), normal(rng, 4, N))
    rows, w, v = sensing(patterns), patterns.combiners[0, 0], patterns.phase_shifts[0]
    assert np.allclose(kernel.dense(), matrix)
    assert np.allclose(kernel.cross(patterns), rows @ matrix)
    assert np.allclose(kernel.scaled(3.0).apply(rows), 3 * rows @ matrix)
    assert np.allclose(kernel.diagonal().ravel(), matrix.diagonal())
    assert np.allclose(kernel.restrict(slice(1, N)).dense(), dense.restrict(slice(1, N)).dense())
    assert np.allclose(kernel.eigenvalues(4)[:4], np.linalg.eigvalsh(matrix)[::-1][:4], rtol=1e-4)
    variance = rows[0] @ matrix @ rows[0].conj()
    for form in (kernel, dense):
        assert np.allclose(v @ form.surface_form(w[None]) @ v.conj(), variance)
        assert np.allclose(w.conj() @ form.antenna_form(v) @ w, variance)
    ours, theirs = (form.explained(patterns, np.eye(4 * chains)) for form in (kernel, dense))
    assert np.allclose(ours.variance, theirs.variance)
    assert np.allclose(ours.gradient.combiners, theirs.gradient.combiners)
    assert np.allclose(ours.gradient.phase_shifts, theirs.gradient.phase_shifts)
    for noise in (0.1, 1e-13):
        ours, theirs = (posterior(form, patterns, noise, N) for form in (kernel, dense))
        assert np.allclose(ours.gain, theirs.gain)
        assert ours.nmse_db == pytest.approx(theirs.nmse_db)


def test_hops_give_the_covariance_of_the_product(rng):
    hop, user = normal(rng, 6, 2), normal(rng, 3, 2)
    channels = (normal(rng, 200_000, 2) @ hop.T) * np.tile(normal(rng, 200_000, 2) @ user.T, 2)
    kernel = hops_kernel(hop @ hop.conj().T, user @ user.conj().T).dense()
    sampled = channels.T @ channels.conj() / len(channels)
    assert np.linalg.norm(sampled - kernel) < 0.02 * np.linalg.norm(kernel)


def test_a_kernel_saved_with_five_digits_is_repaired(rng):
    exact = covariance(rng, 12, 3)
    repaired = checked_dense((exact + 1e-6 * normal(rng, 12, 12)).round(5), 2, "kernel").dense()
    assert np.linalg.eigvalsh(repaired)[0] > -1e-13
    assert np.allclose(repaired, exact, atol=1e-4)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.zeros((2, 2)), "all zero"),
        (np.diag([1.0, -0.25]), "indefinite.*-0.25"),
        (np.array([[1.0, 0.2], [-0.2, 1.0]]), "not Hermitian.*0.2"),
    ],
)
def test_a_matrix_that_is_no_covariance_is_refused(matrix, message):
    with pytest.raises(InputError, match=message):
        checked_dense(matrix.astype(complex), 1, "kernel")


def test_a_strong_direct_path_hides_no_fault():
    with pytest.raises(InputError, match="indefinite"):
        checked_dense(np.diag([1, -0.5, 1e9]).astype(complex), 1, "kernel", direct=True)


@pytest.mark.parametrize("shape", [(1, 1, 5), (3, 2, 4)])
def test_a_wave_kernel_is_its_matrix(shape, rng):
    grid = angular_grid(shape, (3, 3, 3))
    spectrum, atoms = rng.random(grid.points), np.array([grid.atom(k) for k in range(grid.atoms)])
    known = 0.1 * normal(rng, 2, grid.size).astype(np.complex64)
    matrix = (atoms.T * spectrum.ravel()) @ atoms.conj() - known.conj().T @ known
    kernel, dense = WaveKernel.of(grid, spectrum).plus(known, -1), DenseKernel(matrix, shape[0])
    rows, combiners = normal(rng, 3, grid.size), normal(rng, 2, shape[0])
    shifts = normal(rng, kernel.columns)
    assert np.allclose(kernel.dense(), matrix) and np.allclose(rows @ kernel, rows @ matrix)
    assert np.allclose(kernel.diagonal(), dense.diagonal())
    assert np.allclose(kernel.surface_form(combiners), dense.surface_form(combiners))
    assert np.allclose(kernel.antenna_form(shifts), dense.antenna_form(shifts))
    assert np.allclose(kernel.eigenvalues(3), dense.eigenvalues(3)[:3], rtol=1e-3)
    seen = np.sum(np.abs(rows @ atoms.T) ** 2, axis=0)
    assert np.allclose(along_waves(rows, grid).ravel(), seen)


@pytest.mark.parametrize("rank", [1, 3, 240])
@pytest.mark.parametrize("depth", [2, 3])
def test_lanczos_invents_no_eigenvalue_where_its_blocks_run_dry(rng, rank, depth):
    basis = np.linalg.qr(normal(rng, 240, rank))[0]
    values = leading_eigenpairs(DenseKernel(basis @ basis.conj().T, 3), 8, depth)[0]
    assert values == pytest.approx(1.0 * (np.arange(8) < rank), abs=1e-4)


@pytest.mark.parametrize("model", ["CDL-A", "CDL-D"])
def test_a_rough_kernels_few_largest_eigenvalues_hold_nearly_their_power(model):
    matrix = cdl_kernel(4, (6, 6), model)
    exact = np.linalg.eigvalsh(matrix)[::-1][:8]
    found = DenseKernel(matrix, 4, rough=True).scaled(3).eigenvalues(8) / 3
    assert np.all(found < exact * (1 + 1e-4)) and found.sum() > 0.99 * exact.sum()

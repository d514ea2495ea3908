"""Kernels and noise from a request, and a kernel's stored form."""

from typing import NamedTuple

import numpy as np

from app.errors import InputError
from app.schemas.kernels import KernelSpec, ScenarioSpec
from app.schemas.requests import PriorSpec, ProblemSpec
from app.services import budget
from app.services.budget import Footprint
from app.services.cache import SizedCache
from app.services.hardware import HARDWARE_FIELDS
from app.services.scenarios import build_scenario
from app.services.shapes import real, shaped, square
from app.settings import MIB, Limits
from app.store.records import Tree, digest
from core.hardware import Hardware
from core.kernels import (
    DenseKernel,
    FactorKernel,
    JoinedKernel,
    Kernel,
    KroneckerKernel,
    checked_covariance,
    checked_dense,
    hops_kernel,
)
from core.kernels.base import SMALL_SIZE
from core.learners import AutoLearner, ChannelFrame, Frame, Learner, LinkModel, learn_batch
from core.learners.evidence import evidence

# What a design or a link supplies, and a request beside one must leave out.
MODEL_FIELDS = (*HARDWARE_FIELDS, "kernel", "direct_kernel", "snr_db")
_POWER_RANGE = 1e-60, 1e60
_SNR_RANGE_DB, _CHANGE_RANGE_DB = 200, 250
_DIRECT_RANGE_DB = 160

_scenarios: SizedCache[Kernel] = SizedCache(64 * MIB)


class Prior(NamedTuple):
    """A checked kernel, and the tree from which `restore_kernel` makes it again."""

    kernel: Kernel
    tree: Tree


def read_kernel(request: PriorSpec, hardware: Hardware, limits: Limits) -> Prior | None:
    """Return the request's kernel over all the channel's columns, or None if it has none."""
    spec, direct = request.kernel, request.direct_kernel
    if direct is not None and (spec is None or not hardware.direct_path):
        raise InputError("direct_kernel needs direct_path and a kernel beside it.", "direct_kernel")
    if spec is None:
        return None
    covers_direct = hardware.direct_path and direct is None
    if covers_direct and spec.scenario is not None:
        raise InputError("A scenario has no direct path: add direct_kernel.", "direct_kernel")
    try:
        kernel, tree = _read_form(spec, hardware, covers_direct, limits)
    except InputError as error:
        if covers_direct and "has shape" in str(error):
            hint = (
                "With direct_path a kernel covers N + 1 columns, or N with direct_kernel beside it."
            )
            raise InputError(f"{error} {hint}", error.field) from None
        raise
    tree = tree | {"form": spec.form}
    if direct is not None:
        tree = tree | {"direct": _direct_covariance(direct, hardware.antennas)}
        kernel = JoinedKernel(kernel, DenseKernel(tree["direct"], hardware.antennas))
    _require_sane_power(kernel, hardware)
    return Prior(kernel, tree)


def restore_kernel(tree: Tree, hardware: Hardware) -> Kernel:
    """Return a stored kernel, which was checked when it came in."""
    kernel: Kernel
    if "dense" in tree:
        kernel = DenseKernel(tree["dense"], hardware.antennas)
    elif "factor" in tree:
        kernel = FactorKernel(tree["factor"], hardware.antennas)
    elif "kronecker" in tree:
        kernel = KroneckerKernel(tree["kronecker"]["bs"][None], tree["kronecker"]["ris"][None])
    else:
        kernel = _scenario(ScenarioSpec.model_validate(tree["scenario"]), hardware)
    if "direct" in tree:
        return JoinedKernel(kernel, DenseKernel(tree["direct"], hardware.antennas))
    return kernel


def origin(tree: Tree) -> str:
    """Return the form in which a stored kernel came. Where that was not kept, it is its own."""
    return str(tree.get("form", next(iter(tree))))


def read_noise(request: ProblemSpec, kernel: Kernel, hardware: Hardware) -> float:
    """Return the noise variance, given directly or as an SNR."""
    if (request.noise_variance is None) == (request.snr_db is None):
        raise InputError("Give exactly one of noise_variance and snr_db.", "noise_variance")
    if request.noise_variance is not None:
        return checked_noise(request.noise_variance, kernel, hardware)
    assert request.snr_db is not None
    return float(kernel.level(hardware.elements) * 10 ** (-request.snr_db / 10))


def checked_noise(noise_variance: float, kernel: Kernel, hardware: Hardware) -> float:
    """Return `noise_variance`, unless it and the kernel cannot be in the same units."""
    snr_db = 10 * (np.log10(kernel.level(hardware.elements)) - np.log10(noise_variance))
    if abs(snr_db) > _SNR_RANGE_DB:
        raise InputError(
            f"noise_variance makes an SNR of {snr_db:.0f} dB, beyond +-{_SNR_RANGE_DB}. "
            "State it in the kernel's units, as a linear power.",
            "noise_variance",
        )
    return noise_variance


def footprint(kernel: Kernel) -> Footprint:
    """Return what the budget needs to know of `kernel`."""
    main = kernel.left if isinstance(kernel, JoinedKernel) else kernel
    return Footprint(kernel.nbytes // 16, isinstance(main, KroneckerKernel) and len(main.bs) > 1)


def require_learnable(hardware: Hardware, limits: Limits, field: str) -> None:
    """Refuse a geometry too large for the learner, which works on whole matrices."""
    what = "antennas x elements of a learned kernel"
    limits.require("link_entries", hardware.antennas * hardware.elements, what, field)


def require_learnable_scale(frame: Frame, learner: Learner, field: str) -> None:
    """Refuse a frame whose channel power double precision cannot hold beside what is known."""
    hardware = learner.model.hardware
    values = frame.channels if isinstance(frame, ChannelFrame) else frame.received.values
    level = evidence(frame, hardware).white_level()
    if level == 0 and not 0 < np.abs(values).max() < _POWER_RANGE[0]:
        return  # There is no path, which is no fault.
    if not _POWER_RANGE[0] <= level <= _POWER_RANGE[1]:
        raise InputError(
            f"{field} means a power of {level:.3g} for each channel entry, and only one between "
            f"{_POWER_RANGE[0]:g} and {_POWER_RANGE[1]:g} can be learned from. Check its units.",
            field,
        )
    if learner.informed or learner.model.kernel is not None:
        change_db = 10 * np.log10(level / learner.problem.kernel.level(hardware.elements))
        if abs(change_db) > _CHANGE_RANGE_DB:
            raise InputError(
                f"{field} is {change_db:+.0f} dB from the link's power, beyond "
                f"+-{_CHANGE_RANGE_DB}. Check its units, or make the link anew.",
                field,
            )


def _read_form(spec: KernelSpec, hardware: Hardware, direct: bool, limits: Limits) -> Prior:
    antennas, columns = hardware.antennas, hardware.elements + direct
    size, names = antennas * columns, ("M(N+1)", "N+1") if direct else ("MN", "N")
    kernel: Kernel
    if spec.factor is not None:
        factor = shaped(spec.factor, "kernel.factor", **{names[0]: size, "r": None})
        budget.factor(*factor.shape).require(limits, "kernel.factor")
        kernel = FactorKernel(factor.astype(complex, copy=False), antennas)
        return Prior(kernel, {"factor": kernel.factor})
    if spec.kronecker is not None:
        bs = square(spec.kronecker.bs, "kernel.kronecker.bs", "M", antennas)
        ris = square(spec.kronecker.ris, "kernel.kronecker.ris", names[1], columns)
        budget.decomposition(columns).require(limits, "kernel.kronecker.ris")
        bs = checked_covariance(bs, "kernel.kronecker.bs").matrix
        ris, values, vectors = checked_covariance(
            ris, "kernel.kronecker.ris", direct_every=direct * columns, vectors=True
        )
        spectrum = None if values is None or vectors is None else (values, vectors)
        return Prior(
            KroneckerKernel(bs[None], ris[None], spectrum), {"kronecker": {"bs": bs, "ris": ris}}
        )
    if spec.scenario is not None:
        budget.scenario_kernel(hardware, spec.scenario.ris_bs.fixed)[0].require(limits, "elements")
        kernel = _scenario(spec.scenario, hardware)
        if size > SMALL_SIZE:
            return Prior(kernel, {"scenario": spec.scenario.model_dump()})
    elif spec.samples is not None:
        kernel = _from_samples(spec.samples, hardware, direct, limits)
    elif spec.hops is not None:
        ris_bs = square(spec.hops.ris_bs, "kernel.hops.ris_bs", names[0], size)
        user_ris = square(spec.hops.user_ris, "kernel.hops.user_ris", names[1], columns)
        budget.decomposition(size).require(limits, "kernel.hops")
        kernel = hops_kernel(
            checked_covariance(ris_bs, "kernel.hops.ris_bs", direct_every=direct * columns).matrix,
            checked_covariance(
                user_ris, "kernel.hops.user_ris", direct_every=direct * columns
            ).matrix,
        )
    else:
        assert spec.dense is not None
        matrix = square(spec.dense, "kernel", names[0], size)
        budget.decomposition(size).require(limits, "kernel")
        kernel = checked_dense(matrix, antennas, "kernel", direct)
    return Prior(kernel, {"dense": kernel.dense()})


def _scenario(spec: ScenarioSpec, hardware: Hardware) -> Kernel:
    key = digest({"scenario": spec.model_dump(), "grid": hardware.grid, "shaped": hardware.shape})
    kernel = _scenarios.get(key) or build_scenario(spec, hardware).kernel
    return _scenarios.put(key, kernel, kernel.nbytes)


def _from_samples(samples: np.ndarray, hardware: Hardware, direct: bool, limits: Limits) -> Kernel:
    field = "kernel.samples"
    seen = Hardware(hardware.antennas, hardware.elements, hardware.shape, direct_path=direct)
    axes = {"S": None, "M": seen.antennas, "N+1" if direct else "N": seen.columns}
    channels = shaped(samples, field, **axes).astype(complex, copy=False)
    require_learnable(seen, limits, field)
    limits.require("frames", len(channels), "samples", field)
    budget.batch_learning(seen, seen.antennas * seen.elements, len(channels)).require(limits, field)
    require_learnable_scale(ChannelFrame(channels), AutoLearner(LinkModel(seen)), field)
    problem = learn_batch(LinkModel(seen), ChannelFrame(channels))
    if problem is None:
        raise InputError(f"{field} is all zero; send channels that have some power.", field)
    return problem.kernel


def _direct_covariance(given: np.ndarray, antennas: int) -> np.ndarray:
    if given.size > 1:
        matrix = square(given, "direct_kernel", "M", antennas)
        return checked_covariance(matrix, "direct_kernel").matrix if matrix.any() else matrix
    power = real(given, "direct_kernel").item()
    if power < 0:
        raise InputError(
            "direct_kernel is a linear power, and cannot be negative.", "direct_kernel"
        )
    return np.asarray(power * np.eye(antennas, dtype=complex))


def _require_sane_power(kernel: Kernel, hardware: Hardware) -> None:
    level = kernel.level(hardware.elements)
    if not _POWER_RANGE[0] <= level <= _POWER_RANGE[1]:
        found = "is all zero" if level == 0 else f"has a mean diagonal of {level:.3g}"
        raise InputError(
            f"kernel {found} over the surface's elements; its mean diagonal must lie between "
            f"{_POWER_RANGE[0]:g} and {_POWER_RANGE[1]:g}.",
            "kernel",
        )
    if hardware.direct_path and kernel.diagonal()[:, -1].max() > level * 10 ** (
        _DIRECT_RANGE_DB / 10
    ):
        raise InputError(
            f"The direct path is more than {_DIRECT_RANGE_DB} dB above an element, which double "
            "precision cannot hold apart. Check its units.",
            "direct_kernel",
        )

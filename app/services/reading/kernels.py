"""Kernels and noise from a request."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rispilot.app.errors import InputError
from rispilot.app.schemas.hardware import HARDWARE_FIELDS
from rispilot.app.schemas.kernels import KernelSpec, PlainKernelSpec, TapSpec
from rispilot.app.schemas.requests import PriorSpec, ProblemSpec
from rispilot.app.schemas.shapes import real, shaped, square
from rispilot.app.services.reading.learnable import POWER_RANGE, learned_at_once
from rispilot.app.services.reading.pilots import read_channels
from rispilot.app.services.stored.scenarios import build_scenario, require_seconds, scenario_kernel
from rispilot.app.settings import MIB, Limits
from rispilot.app.store.records import Tree
from rispilot.core.cost import Cost
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import (
    FactorKernel,
    Kernel,
    KroneckerKernel,
    Listed,
    WideKernel,
    check_cost,
    checked_covariance,
    checked_dense,
    from_form,
    hops_kernel,
)
from rispilot.core.learners import ChannelFrame, LinkModel

# What a design or a link supplies, and a request beside one must leave out.
MODEL_FIELDS = (*HARDWARE_FIELDS, "kernel", "direct_kernel", "snr_db")
# A larger scenario is stored as its few parameters.
_LARGEST_STORED = 32 * MIB
_SNR_RANGE_DB = 200
_DIRECT_RANGE_DB = 160


class Prior(NamedTuple):
    """A checked kernel, and the tree in which it is stored."""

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
    try:
        cascaded, tree = _read_prior(spec, hardware, covers_direct, limits)
    except InputError as error:
        if covers_direct and "has shape" in str(error):
            hint = (
                "With direct_path a kernel covers N + 1 columns, or N with direct_kernel beside it."
            )
            raise InputError(f"{error} {hint}", error.field) from None
        raise
    beside = {} if direct is None else {"direct": _direct_covariance(direct, hardware.antennas)}
    kernel = from_form(beside, hardware.antennas, cascaded)
    _require_sane_power(kernel, hardware)
    return Prior(kernel, tree | {"form": spec.form} | beside)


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


def _read_prior(spec: PlainKernelSpec, hardware: Hardware, direct: bool, limits: Limits) -> Prior:
    if direct and spec.scenario is not None:
        raise InputError("A scenario has no direct path: add direct_kernel.", "direct_kernel")
    if isinstance(spec, KernelSpec) and spec.taps is not None:
        return _read_taps(spec.taps, hardware, direct, limits)
    kernel = _read_form(spec, hardware, direct, limits)
    form = kernel.form()
    if spec.scenario is not None and (not form or kernel.nbytes > _LARGEST_STORED):
        form = spec.model_dump(include={"scenario"})
    return Prior(kernel, form)


def _read_taps(taps: list[TapSpec], hardware: Hardware, direct: bool, limits: Limits) -> Prior:
    if hardware.frequencies is None:
        raise InputError("kernel.taps needs frequencies, the subcarriers in hertz.", "frequencies")
    require_seconds(float(np.abs([tap.delay for tap in taps]).max()), hardware, "kernel.taps")
    delays, priors, started = [], [], time.monotonic()
    for index, tap in enumerate(taps):
        if tap.kernel.dense is not None and not tap.kernel.dense.any():
            continue
        try:
            priors.append(_read_prior(tap.kernel, hardware.narrowband, direct, limits))
        except InputError as error:
            raise InputError(f"For tap {index}, counted from 0: {error}", error.field) from None
        delays.append(tap.delay)
        # Each tap may be within the limits, and all of them far beyond.
        held = sum(prior.kernel.nbytes for prior in priors)
        limits.afford(Cost(time.monotonic() - started, 2 * held), "kernel.taps")
    if not priors:
        raise InputError("kernel.taps are all zero; send taps that have some power.", "kernel")
    kernel = WideKernel.of_taps(
        hardware.frequencies, np.array(delays), Listed([p.kernel for p in priors])
    )
    pairs = zip(delays, priors, strict=True)
    return Prior(
        kernel, {"taps": [{"delay": delay, "kernel": prior.tree} for delay, prior in pairs]}
    )


def _read_form(spec: PlainKernelSpec, hardware: Hardware, direct: bool, limits: Limits) -> Kernel:
    antennas, columns = hardware.antennas, hardware.elements + direct
    size, names = antennas * columns, ("M(N+1)", "N+1") if direct else ("MN", "N")
    if spec.factor is not None:
        factor = shaped(spec.factor, "kernel.factor", **{names[0]: size, "r": None})
        limits.afford(FactorKernel.cost(*factor.shape), "kernel.factor")
        return FactorKernel(factor.astype(complex, copy=False), antennas)
    if spec.kronecker is not None:
        bs = square(spec.kronecker.bs, "kernel.kronecker.bs", "M", antennas)
        ris = square(spec.kronecker.ris, "kernel.kronecker.ris", names[1], columns)
        limits.afford(check_cost(columns), "kernel.kronecker.ris")
        bs = checked_covariance(bs, "kernel.kronecker.bs").matrix
        ris, values, vectors = checked_covariance(
            ris, "kernel.kronecker.ris", direct_every=direct * columns, vectors=True
        )
        spectrum = None if values is None or vectors is None else (values, vectors)
        return KroneckerKernel(bs[None], ris[None], spectrum)
    if spec.scenario is not None:
        limits.afford(build_scenario(spec.scenario, hardware).kernel_cost, "elements")
        return scenario_kernel(spec.scenario, hardware)
    if spec.samples is not None:
        return _from_samples(spec.samples, hardware, direct, limits)
    if spec.hops is not None:
        ris_bs = square(spec.hops.ris_bs, "kernel.hops.ris_bs", names[0], size)
        user_ris = square(spec.hops.user_ris, "kernel.hops.user_ris", names[1], columns)
        limits.afford(check_cost(size), "kernel.hops")
        return hops_kernel(
            checked_covariance(ris_bs, "kernel.hops.ris_bs", direct_every=direct * columns).matrix,
            checked_covariance(
                user_ris, "kernel.hops.user_ris", direct_every=direct * columns
            ).matrix,
        )
    assert spec.dense is not None
    matrix = square(spec.dense, "kernel", names[0], size)
    limits.afford(check_cost(size), "kernel")
    return checked_dense(matrix, antennas, "kernel", direct)


def _from_samples(samples: np.ndarray, hardware: Hardware, direct: bool, limits: Limits) -> Kernel:
    field = "kernel.samples"
    seen = Hardware(hardware.antennas, hardware.elements, hardware.shape, direct_path=direct)
    seen = replace(seen, frequencies=hardware.frequencies)
    frame = ChannelFrame(read_channels(samples, field, seen, limits))
    problem = learned_at_once(LinkModel(seen), frame, limits, field)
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
    if not POWER_RANGE[0] <= level <= POWER_RANGE[1]:
        found = "is all zero" if level == 0 else f"has a mean diagonal of {level:.3g}"
        raise InputError(
            f"kernel {found} over the surface's elements; its mean diagonal must lie between "
            f"{POWER_RANGE[0]:g} and {POWER_RANGE[1]:g}.",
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

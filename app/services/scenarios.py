"""The channel model, as requests state it."""

from typing import Literal

import numpy as np

from app.errors import InputError
from app.schemas.kernels import Couplings, CouplingSpec, HopSpec, ScenarioSpec
from app.schemas.replies import ChannelsReply, KernelReply
from app.schemas.requests import ChannelsRequest, ScenarioRequest
from app.services import budget
from app.services.hardware import build_hardware, describe_hardware
from app.services.shapes import square
from app.settings import Limits
from core.channel import Hop, PlanarArray, Scenario, scattering_coupling
from core.hardware import Hardware
from core.kernels import FactorKernel, Kernel


def build_scenario(spec: ScenarioSpec, hardware: Hardware) -> Scenario:
    """Return the model for this geometry."""
    if hardware.shape is None and hardware.elements > 1:
        raise InputError(
            "A scenario needs the surface's shape: give elements as [rows, cols].", "elements"
        )
    both = spec.coupling
    couplings = both if isinstance(both, Couplings) else Couplings(bs=both, ris=both)

    def array(
        element: Literal["dipole", "patch"], side: str, shape: tuple[int, int]
    ) -> PlanarArray:
        spacing = getattr(spec, f"{side}_spacing") or spec.spacing
        coupling = _coupling(
            getattr(couplings, side), f"scenario.coupling.{side}", shape[0] * shape[1]
        )
        return PlanarArray(element, shape, spacing, spec.element_patterns, coupling)

    def hop(own: HopSpec) -> Hop:
        return Hop(own.model or spec.model, own.azimuth_deg, own.zenith_deg, own.angular_scale)

    return Scenario(
        array("dipole", "bs", (1, hardware.antennas)),
        array("patch", "ris", hardware.shape or (1, 1)),
        hop(spec.user_ris),
        hop(spec.ris_bs),
        spec.ris_bs.seed if spec.ris_bs.fixed else None,
    )


def scenario_kernel(request: ScenarioRequest, limits: Limits) -> KernelReply:
    """Return the model's kernel in full."""
    hardware = build_hardware(describe_hardware(request, limits))
    size, fixed = hardware.antennas * hardware.elements, request.scenario.ris_bs.fixed
    sending = budget.reply(size * (hardware.elements if fixed else size), request.encoding)
    (budget.scenario_kernel(hardware, fixed)[0] + sending).require(limits, "elements")
    return kernel_reply(build_scenario(request.scenario, hardware).kernel)


def scenario_channels(request: ChannelsRequest, limits: Limits) -> ChannelsReply:
    """Return channels drawn from the model."""
    hardware = build_hardware(describe_hardware(request, limits))
    limits.require("frames", request.frames, "frames", "frames")
    sending = budget.reply(request.frames * hardware.antennas * hardware.elements, request.encoding)
    (budget.scenario_channels(hardware, request.frames) + sending).require(limits, "frames")
    scenario = build_scenario(request.scenario, hardware)
    return ChannelsReply(
        channels=scenario.channels(request.frames, np.random.default_rng(request.seed))
    )


def kernel_reply(kernel: Kernel, noise_variance: float | None = None) -> KernelReply:
    """Return `kernel` in a form that `/design` accepts."""
    form = (
        {"factor": kernel.factor} if isinstance(kernel, FactorKernel) else {"dense": kernel.dense()}
    )
    return KernelReply(kernel=form, noise_variance=noise_variance)


def _coupling(spec: bool | CouplingSpec, field: str, size: int) -> np.ndarray | bool:
    if isinstance(spec, bool):
        return spec
    if spec.matrix is not None:
        return square(spec.matrix, f"{field}.matrix", "ports", size)
    assert spec.s_parameters is not None
    return scattering_coupling(square(spec.s_parameters, f"{field}.s_parameters", "ports", size))

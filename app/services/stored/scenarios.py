"""The channel model that a scenario states, and the kernels of the latest ones."""

from typing import Literal

import numpy as np

from rispilot.app.errors import InputError
from rispilot.app.schemas.kernels import Couplings, CouplingSpec, HopSpec, ScenarioSpec
from rispilot.app.schemas.shapes import square
from rispilot.app.services.stored.cache import SizedCache
from rispilot.app.settings import MIB
from rispilot.app.store.records import digest
from rispilot.core.channel import Hop, PlanarArray, Scenario, scattering_coupling
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Kernel

_MOST_TURNS = 1e5
_kernels: SizedCache[Kernel] = SizedCache(64 * MIB)


def scenario_kernel(spec: ScenarioSpec, hardware: Hardware) -> Kernel:
    """Return the model's kernel for this geometry."""
    geometry = {"grid": hardware.grid, "shaped": hardware.shape, "band": hardware.frequencies}
    key = digest({"scenario": spec.model_dump()} | geometry)
    kernel = _kernels.get(key) or build_scenario(spec, hardware).kernel
    return _kernels.put(key, kernel, kernel.nbytes)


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
        spreads = own.delay_spread, spec.delay_spread, Hop.delay_spread
        spread = next(each for each in spreads if each is not None)
        require_seconds(spread, hardware, "scenario.delay_spread")
        angles = own.azimuth_deg, own.zenith_deg, own.angular_scale
        return Hop(own.model or spec.model, *angles, spread)

    return Scenario(
        array("dipole", "bs", (1, hardware.antennas)),
        array("patch", "ris", hardware.shape or (1, 1)),
        hop(spec.user_ris),
        hop(spec.ris_bs),
        spec.ris_bs.seed if spec.ris_bs.fixed else None,
        hardware.frequencies,
    )


def require_seconds(delay: float, hardware: Hardware, field: str) -> None:
    """Refuse a delay that turns the band more often than any channel does."""
    width = 0.0 if hardware.frequencies is None else float(np.ptp(hardware.frequencies))
    if delay * width > _MOST_TURNS:
        raise InputError(
            f"{field} has {delay:g} s, which turns {delay * width:.3g} times across the band. "
            "Delays are in seconds, such as 100e-9, and frequencies in hertz.",
            field,
        )


def _coupling(spec: bool | CouplingSpec, field: str, size: int) -> np.ndarray | bool:
    if isinstance(spec, bool):
        return spec
    if spec.matrix is not None:
        return square(spec.matrix, f"{field}.matrix", "ports", size)
    assert spec.s_parameters is not None
    return scattering_coupling(square(spec.s_parameters, f"{field}.s_parameters", "ports", size))

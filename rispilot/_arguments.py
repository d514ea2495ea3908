"""The keyword arguments that several calls share. A test holds them to the schemas."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from numpy.typing import ArrayLike

Kernel = ArrayLike | Mapping[str, Any]


class Named:
    """A handle that stands for its `id` in any field."""

    id: str


class Hardware(TypedDict, total=False):
    """Geometry, and what the hardware can be set to."""

    antennas: int
    elements: int | tuple[int, int] | list[int]
    rf_chains: int
    frequencies: ArrayLike
    phase_bits: int
    ris_states: ArrayLike
    combiner_bits: int
    groups: ArrayLike
    direct_path: bool
    phase_drift: bool
    packet_offsets: bool


class Prior(Hardware, total=False):
    """What may stand beside a kernel."""

    direct_kernel: ArrayLike
    noise_variance: float


class Patterns(TypedDict, total=False):
    """The caller's own patterns."""

    combiners: ArrayLike
    phase_shifts: ArrayLike
    state_indices: ArrayLike


class Pilots(Patterns, total=False):
    """What may stand beside received pilots, or in their place."""

    power_db: ArrayLike
    missing: ArrayLike
    pilot_indices: ArrayLike
    pilot_symbols: ArrayLike


class DesignFields(Hardware, Patterns, total=False):
    """The fields of `POST /design`."""

    kernels: Sequence[Kernel] | ArrayLike
    direct_kernel: ArrayLike
    direct_kernels: Sequence[ArrayLike]
    noise_variance: ArrayLike
    snr_db: ArrayLike
    links: Sequence[str | Named]
    link: str | Named
    pilots: int
    target_nmse_db: float
    method: str
    seed: int
    store: bool


class EstimateFields(Prior, Pilots, total=False):
    """The fields of `POST /estimate`."""

    kernel: Kernel
    snr_db: float
    link: str | Named
    design_id: str
    estimator: str

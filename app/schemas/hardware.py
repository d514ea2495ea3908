"""The one list of hardware fields. Links, stored records and the commands' options follow it."""

from typing import Annotated, get_args

from pydantic import Field

from rispilot.app.schemas.fields import Array, Bits, Count, Model

Shape = Annotated[list[Count], Field(min_length=2, max_length=2)]


class HardwareSpec(Model):
    """Geometry, and what the hardware can be set to."""

    antennas: Count | None = Field(default=None, description="M, the base station's antennas.")
    elements: Count | Shape | None = Field(
        default=None, description="The surface's [rows, cols], or N."
    )
    rf_chains: Count | None = Field(
        default=None,
        description="R, the outputs of each pilot: 1 by default, and M for a digital receiver.",
    )
    frequencies: Array | None = Field(
        default=None, description="The S subcarriers' offsets from the carrier, in hertz."
    )
    phase_bits: Bits | None = Field(
        default=None, description="b: the surface's states are exp(2 pi j k / 2^b)."
    )
    ris_states: Array | None = Field(
        default=None, description="Instead, each state's reflection coefficient."
    )
    combiner_bits: Bits | None = Field(default=None, description="As phase_bits, for the combiner.")
    groups: Array | None = Field(
        default=None, description="N integers; equal ones share a control line."
    )
    direct_path: bool | None = Field(
        default=None, description="The channel is M x (N + 1), with the direct path last."
    )
    phase_drift: bool | None = Field(
        default=None,
        description="The carrier's phase may drift across a frame; the default with direct_path.",
    )
    packet_offsets: bool | None = Field(
        default=None, description="Each pilot is a packet, with a phase and a timing of its own."
    )


HARDWARE_FIELDS = tuple(HardwareSpec.model_fields)
_HOLDS = {name: get_args(field.annotation) for name, field in HardwareSpec.model_fields.items()}
ARRAY_FIELDS = tuple(name for name, kinds in _HOLDS.items() if Array in kinds)
FLAG_FIELDS = tuple(name for name, kinds in _HOLDS.items() if bool in kinds)

"""The body of each reply. A field that does not apply is left out, never null."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from app.schemas.fields import ARRAY_SCHEMA

Array = Annotated[np.ndarray, WithJsonSchema(ARRAY_SCHEMA)]
Indices = Annotated[np.ndarray, WithJsonSchema({"type": "array", "items": {}})]


class Reply(BaseModel):
    """Holds NumPy arrays until it is rendered."""

    model_config = ConfigDict(arbitrary_types_allowed=True, frozen=True)


class DesignReply(Reply):
    """Patterns, and what to expect of them."""

    design_id: str
    method: str
    pilots: int
    combiners: Array = Field(description="Q x M.")
    phase_shifts: Array = Field(description="Q x N.")
    state_indices: Indices | None = Field(default=None, description="Q x N, with discrete states.")
    noise_variance: float
    predicted_nmse_db: float
    bound_nmse_db: float
    mutual_information_bits: float
    warnings: list[str]


class EstimateReply(Reply):
    """Channels; `mmse` adds its account of them."""

    channel: Array = Field(description="M x N, or F x M x N.")
    predicted_nmse_db: float | None = None
    fit: float | None = Field(
        default=None, description="Near 1 when kernel and noise explain the pilots."
    )
    noise_variance: float | None = None
    warnings: list[str]


class StreamReply(Reply):
    """The estimate from the frame's pilots so far."""

    channel: Array
    predicted_nmse_db: float
    pilots_received: int
    frame_complete: bool
    warnings: list[str]


class LinkReply(Reply):
    """A link's settings and progress."""

    link: str
    antennas: int
    elements: int | list[int]
    phase_bits: int | None = None
    ris_states: Array | None = None
    combiner_bits: int | None = None
    groups: Indices | None = None
    direct_path: bool
    phase_drift: bool
    noise_variance: float | None = None
    window: int
    learner: str
    has_starting_kernel: bool
    frames: int
    frames_in_window: int
    warnings: list[str]


class LinksReply(Reply):
    """Every link's id."""

    links: list[str]


class KernelReply(Reply):
    """A kernel as `/design` accepts it."""

    kernel: dict[str, Array]
    noise_variance: float | None = None


class UpdateReply(Reply):
    """A frame's estimate, and the link after it."""

    channel: Array
    frames: int
    frames_in_window: int
    noise_variance: float
    predicted_nmse_db: float
    duplicate: bool
    next_design: DesignReply | None = None
    warnings: list[str]


class BeamReply(Reply):
    """One combiner and one set of phase shifts."""

    combiner: Array
    phase_shifts: Array
    state_indices: Indices | None = None
    gain_db: float
    direct_gain_db: float | None = None


class ChannelsReply(Reply):
    """Drawn channels."""

    channels: Array = Field(description="F x M x N.")


class Status(Reply):
    """A health check's answer."""

    status: str


class Problem(Reply):
    """An RFC 9457 problem document."""

    status: int
    title: str
    detail: str
    field: str = Field(description="The field at fault; empty when none is.")

"""The body of each request."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from app.schemas.fields import (
    Array,
    Bits,
    Count,
    Decibels,
    DesignId,
    LinkId,
    Model,
    Seed,
    Variance,
    whole,
)
from app.schemas.kernels import Kernel, ScenarioSpec
from core.designs import Method
from core.estimators import EstimatorName
from rispilot.codec import Encoding

Shape = Annotated[list[Count], Field(min_length=2, max_length=2)]
FrameId = Annotated[
    Annotated[str, Field(min_length=1, max_length=256)] | int, BeforeValidator(whole)
]


class HardwareSpec(Model):
    """Geometry, and what the hardware can be set to."""

    antennas: Count | None = Field(default=None, description="M.")
    elements: Count | Shape | None = Field(default=None, description="[rows, cols], or N.")
    phase_bits: Bits | None = Field(default=None, description="The states are exp(2 pi j k / 2^b).")
    ris_states: Array | None = Field(
        default=None, description="Each state's reflection coefficient."
    )
    combiner_bits: Bits | None = None
    groups: Array | None = Field(
        default=None, description="N integers; equal ones share a control line."
    )
    direct_path: bool | None = Field(default=None, description="The channel is M x (N + 1).")
    phase_drift: bool | None = Field(default=None, description="By default, as `direct_path`.")


class PriorSpec(HardwareSpec):
    """Hardware with a kernel."""

    kernel: Kernel | None = None
    direct_kernel: Array | None = Field(default=None, description="M x M, or a power.")
    noise_variance: Variance | None = Field(default=None, description="In the units of `received`.")


class ProblemSpec(PriorSpec):
    """Hardware with a kernel and noise, or a link that supplies them."""

    snr_db: Decibels | None = Field(
        default=None, description="The kernel's mean diagonal over the noise."
    )
    link: LinkId | None = None


class PatternSpec(Model):
    """A caller's own patterns, used as given."""

    combiners: Array | None = Field(default=None, description="Q x M; optional for M = 1.")
    phase_shifts: Array | None = Field(default=None, description="Q x N.")
    state_indices: Array | None = Field(
        default=None, description="Q x N, instead of `phase_shifts`."
    )


class ReceivedSpec(Model):
    """Received pilots."""

    received: Array | None = Field(default=None, description="Q, or F x Q.")
    pilot_indices: Array | None = Field(default=None, description="Which pilots it holds, from 0.")
    pilot_symbols: Array | None = Field(default=None, description="Q, or shaped as `received`.")


class Encoded(Model):
    """A request whose reply holds arrays."""

    encoding: Encoding = "lists"


class DesignRequest(Encoded, PatternSpec, ProblemSpec):
    """Design pilots, or score and store the caller's own."""

    pilots: Count | None = None
    target_nmse_db: Decibels | None = Field(
        default=None, description="Use the fewest pilots that reach it."
    )
    method: Method | Literal["given"] | None = Field(
        default=None, description="`armo-joint` by default."
    )
    seed: Seed = 0


class EstimateRequest(Encoded, ReceivedSpec, PatternSpec, ProblemSpec):
    """Estimate channels from received pilots."""

    design_id: DesignId | None = None
    estimator: EstimatorName = "mmse"


class LinkRequest(PriorSpec):
    """A link's settings; `kernel` is a starting guess, and absent noise is learned."""

    window: Count = 100
    learner: Literal["auto", "paper"] = "auto"


class UpdateRequest(Encoded, ReceivedSpec, PatternSpec):
    """One frame of a link."""

    link: LinkId
    design_id: DesignId | None = None
    channel: Array | None = Field(default=None, description="An estimate made elsewhere.")
    frame: FrameId | None = Field(default=None, description="Makes a retry safe.")
    next_pilots: Count | None = Field(default=None, description="Also design the next frame.")


class BeamRequest(Encoded, HardwareSpec):
    """Maximise the received power on a channel, or over several."""

    channel: Array
    design_id: DesignId | None = None
    link: LinkId | None = None


class ScenarioRequest(Encoded, HardwareSpec):
    """The channel model's kernel, which covers the N elements whatever the hardware."""

    scenario: ScenarioSpec = ScenarioSpec()


class ChannelsRequest(ScenarioRequest):
    """Draws from the channel model."""

    frames: Count = 1
    seed: Seed = 0


class LinkQuery(Encoded):
    """A link named in a path."""

    link: LinkId


class StreamOpening(Encoded):
    """A stream's first message."""

    design_id: DesignId


class StreamMessage(ReceivedSpec):
    """The next pilots of a frame."""

    end_frame: bool = False

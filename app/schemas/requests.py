"""The body of each request."""

from typing import Annotated, Literal, TypeVar

from pydantic import BeforeValidator, Field

from rispilot.app.schemas.fields import (
    Array,
    Count,
    Decibels,
    DesignId,
    LinkId,
    Model,
    Seconds,
    Seed,
    Variance,
    whole,
)
from rispilot.app.schemas.hardware import HardwareSpec
from rispilot.app.schemas.kernels import Kernel, ScenarioSpec
from rispilot.codec import Encoding
from rispilot.core.designs import Method
from rispilot.core.estimators import EstimatorName

FrameId = Annotated[
    Annotated[str, Field(min_length=1, max_length=256)] | int, BeforeValidator(whole)
]
_USERS = Field(min_length=1, max_length=64)
_Value = TypeVar("_Value")
EachUser = Annotated[
    list[_Value],
    _USERS,
    BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
]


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

    combiners: Array | None = Field(
        default=None, description="Q x M, or Q x R x M; optional for M = 1, absent if digital."
    )
    phase_shifts: Array | None = Field(default=None, description="Q x N.")
    state_indices: Array | None = Field(
        default=None, description="Q x N, instead of `phase_shifts`."
    )


class ReceivedSpec(Model):
    """Received pilots."""

    received: Array | None = Field(
        default=None,
        description="F x S x Q x R: F with several frames, S with `frequencies`, R with chains.",
    )
    power_db: Array | None = Field(
        default=None, description="In its place, each sample's power in dB over any reference."
    )
    missing: Array | None = Field(
        default=None, description="Shaped as `received`: 1 where a sample was lost."
    )
    pilot_indices: Array | None = Field(default=None, description="Which pilots it holds, from 0.")
    pilot_symbols: Array | None = Field(
        default=None, description="Q, or shaped as `received` without R."
    )

    @property
    def samples_field(self) -> str:
        """The field in which the samples come."""
        return "received" if self.power_db is None else "power_db"

    @property
    def samples(self) -> Array | None:
        """Whichever of `received` and `power_db` was given."""
        return self.received if self.power_db is None else self.power_db


class Encoded(Model):
    """A request whose reply holds arrays."""

    encoding: Encoding = "lists"


class DesignRequest(Encoded, PatternSpec, ProblemSpec):
    """Design pilots, or score and store the caller's own."""

    kernels: Annotated[list[Kernel], _USERS] | None = Field(
        default=None, description="In place of `kernel`, one for each user of one schedule."
    )
    direct_kernels: Annotated[list[Array], _USERS] | None = Field(
        default=None, description="In place of `direct_kernel`, one for each user."
    )
    links: Annotated[list[LinkId], _USERS] | None = Field(
        default=None, description="In place of `link`, the users of one schedule."
    )
    noise_variance: EachUser[Variance] | None = Field(
        default=None, description="In the units of `received`; one, or one for each user."
    )  # type: ignore[assignment]
    snr_db: EachUser[Decibels] | None = Field(
        default=None,
        description="The kernel's mean diagonal over the noise; one, or one for each user.",
    )  # type: ignore[assignment]
    pilots: Count | None = None
    target_nmse_db: Decibels | None = Field(
        default=None, description="Use the fewest pilots with which every user reaches it."
    )
    method: Method | Literal["given"] | None = Field(
        default=None, description="`armo-joint` by default."
    )
    seed: Seed = 0
    store: bool = Field(default=True, description="False keeps nothing, and gives no `design_id`.")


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
    time: Seconds | None = Field(
        default=None, description="In seconds on any clock. Without it frames are evenly spaced."
    )
    next_time: Seconds | None = Field(default=None, description="When `next_pilots` will be sent.")


class BeamRequest(Encoded, HardwareSpec):
    """Maximise the received power on a channel, over several, or on what a link expects."""

    channel: Array | None = Field(default=None, description="Optional with `link`.")
    time: Seconds | None = Field(
        default=None, description="In place of `channel`; the link's next frame by default."
    )
    design_id: DesignId | None = None
    link: LinkId | None = None


class ScenarioRequest(Encoded, HardwareSpec):
    """The channel model's kernel, which covers the N elements whatever the hardware."""

    scenario: ScenarioSpec = ScenarioSpec()


class ChannelsRequest(ScenarioRequest):
    """Draws from the channel model."""

    frames: Count = 1
    travel: float | None = Field(
        default=None,
        ge=0,
        le=1e6,
        description="The wavelengths that one user moves each frame; the RIS-BS hop stays still.",
    )
    seed: Seed = 0


class InPath(Model):
    """A request about the link that its path names."""

    link: LinkId


class PutLinkRequest(InPath, LinkRequest):
    """Make a link, or confirm one that is alike."""


class GetLinkRequest(InPath):
    """Describe a link."""


class DeleteLinkRequest(InPath):
    """Remove a link with its frames and designs."""


class LinkKernelRequest(Encoded, InPath):
    """Fetch the kernel that a link has learned."""


class HistoryRequest(InPath):
    """Fetch the figures of a link's latest frames."""


class ProfileRequest(Encoded, InPath):
    """Fetch where a link's power comes from, and its latest estimate."""


class OverviewRequest(Model):
    """Show every link at a glance, or one."""

    link: LinkId | None = None


class LinksRequest(Model):
    """List every link."""


class StreamOpening(Encoded):
    """A stream's first message."""

    design_id: DesignId


class StreamMessage(ReceivedSpec):
    """The next pilots of a frame."""

    end_frame: bool = False

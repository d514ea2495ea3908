"""The body of each reply. A field that does not apply is left out, never null."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from rispilot.app.schemas.fields import ARRAY_SCHEMA
from rispilot.app.schemas.hardware import HardwareSpec
from rispilot.core.hardware import Unknowable

Array = Annotated[np.ndarray, WithJsonSchema(ARRAY_SCHEMA)]
Indices = Annotated[np.ndarray, WithJsonSchema({"type": "array", "items": {}})]


class Reply(BaseModel):
    """Holds NumPy arrays until it is rendered."""

    model_config = ConfigDict(arbitrary_types_allowed=True, frozen=True)


def _about(description: str) -> Any:
    return Field(description=description)


Warnings = Annotated[list[str], _about("Reasons to doubt the result, each a sentence or two.")]
NoiseVariance = Annotated[float, _about("The noise variance assumed, in the units of `received`.")]
KnownUpTo = Annotated[
    list[Unknowable] | None, _about("With packet offsets or power alone, what cannot be known.")
]
PredictedNmse = Annotated[
    float, _about("The expected squared error over the channel's power, in dB.")
]


class UserReply(Reply):
    """What one user of a schedule is to expect."""

    design_id: Annotated[str | None, _about("Names this user's design in later requests.")] = None
    noise_variance: NoiseVariance
    predicted_nmse_db: PredictedNmse
    bound_nmse_db: float = _about("An NMSE that no Q pilots can pass, were they this user's alone.")
    mutual_information_bits: float = _about("Between one frame's pilots and the channel.")


class DesignReply(Reply):
    """Patterns, and what to expect: of several users, their mean NMSE and summed information."""

    design_id: Annotated[
        str | None, _about("Names the design in later requests; or see `users`.")
    ] = None
    method: str = _about("How the patterns were chosen; `given` for your own.")
    pilots: int = _about("Q.")
    rf_chains: int = _about("R.")
    subcarriers: Annotated[int | None, _about("S, with `frequencies`.")] = None
    combiners: Annotated[
        Array | None, _about("Q x M, or Q x R x M; all 1 for one antenna, absent if digital.")
    ] = None
    phase_shifts: Array = _about("Q x N reflection coefficients.")
    state_indices: Annotated[Indices | None, _about("Q x N, with discrete states.")] = None
    noise_variance: Annotated[
        float | None, _about("The one assumed, unless the users' differ.")
    ] = None
    predicted_nmse_db: PredictedNmse
    bound_nmse_db: float = _about("An NMSE that no Q pilots can pass.")
    mutual_information_bits: float = _about("Between one frame's pilots and the channel.")
    users: Annotated[list[UserReply] | None, _about("With `kernels` or `links`, in order.")] = None
    warnings: Warnings


class EstimateReply(Reply):
    """Channels; `mmse` adds its account of them."""

    channel: Array = _about("M x N, after F with several frames and S with `frequencies`.")
    predicted_nmse_db: Annotated[float | None, _about("With `mmse`, the expected NMSE in dB.")] = (
        None
    )
    fit: Annotated[float | None, _about("Near 1 when kernel and noise explain the pilots.")] = None
    noise_variance: Annotated[float | None, _about("With `mmse`, the one given or learned.")] = None
    known_up_to: KnownUpTo = None
    warnings: Warnings


class StreamReply(Reply):
    """The estimate from the frame's pilots so far."""

    channel: Array = _about("M x N, or S x M x N with `frequencies`.")
    predicted_nmse_db: PredictedNmse
    pilots_received: int = _about("How many of this frame's pilots have come.")
    frame_complete: bool = _about("Whether the next message begins a new frame.")
    known_up_to: KnownUpTo = None
    warnings: Warnings


class LinkReply(Reply, HardwareSpec):
    """A link's settings and progress."""

    model_config = ConfigDict(extra="ignore")

    link: str = _about("Its id.")
    rf_chains: int = Field(default=1, description="R.")
    noise_variance: Annotated[float | None, _about("As given; absent if it is learned.")] = None
    window: int = _about("How many of the latest frames it learns from.")
    learner: str = _about("`auto` or `paper`.")
    has_starting_kernel: bool = _about("Whether it was given a kernel to start from.")
    frames: int = _about("Frames accepted so far.")
    frames_in_window: int = _about("How many of those it still holds.")
    warnings: Warnings


class NewLinkReply(LinkReply):
    """The settings of a link that this request made."""


class LinksReply(Reply):
    """Every link's id."""

    links: list[str] = _about("The ids, sorted.")


class HistoryReply(Reply):
    """A link's last 1,000 frames, oldest first, in lists of one length."""

    frames: list[int] = _about("The link's count after each.")
    predicted_nmse_db: list[float] = _about("As in each frame's reply.")
    fit: list[float] = _about("As in each frame's reply.")
    snr_db: list[float] = _about("Each one's mean power for an element, over the noise.")
    warnings: list[list[str]] = _about("Those of each frame's reply.")


class StandingReply(Reply):
    """One link at a glance. The figures are those of its latest frame."""

    link: str = _about("Its id.")
    hardware: dict[str, Any] = _about(
        "Its hardware's fields, but for arrays: `subcarriers`, `states` and `lines` count those."
    )
    frames: int = _about("Frames accepted so far.")
    idle_seconds: Annotated[float | None, _about("Since the latest was stored.")] = None
    predicted_nmse_db: Annotated[float | None, _about("As in its reply.")] = None
    recent_nmse_db: list[float] = _about("The same for the last 40 frames, oldest first.")
    fit: Annotated[float | None, _about("As in its reply.")] = None
    snr_db: Annotated[float | None, _about("As in the history.")] = None
    warnings: list[str] = _about("The latest that any frame of the history had.")
    warned_frame: Annotated[int | None, _about("The frame that had those.")] = None


class OverviewReply(Reply):
    """Links at a glance."""

    links: list[StandingReply] = _about("Sorted by id.")


class SpectrumReply(Reply):
    """Power along one axis or two."""

    axes: list[list[float]] = _about("The rising places along each.")
    unit: str = _about("That of the places.")
    power_db: list[Any] = _about("At each place, over the peak, down to -60.")


class ProfileReply(Reply):
    """Where a link's power comes from, and its latest estimate. What it cannot tell is absent."""

    frames: int = _about("Frames accepted so far.")
    surface: Annotated[
        SpectrumReply | None, _about("By plane wave: down rows, across columns.")
    ] = None
    antennas: Annotated[SpectrumReply | None, _about("By plane wave over the antennas.")] = None
    delay: Annotated[SpectrumReply | None, _about("By delay, with `frequencies`.")] = None
    doppler: Annotated[SpectrumReply | None, _about("By Doppler shift.")] = None
    channel: Annotated[Array | None, _about("The latest estimate, M x N, on `subcarrier`.")] = None
    subcarrier: Annotated[int | None, _about("The middle one, with `frequencies`.")] = None
    known_up_to: KnownUpTo = None


class KernelReply(Reply):
    """A kernel as `/design` accepts it."""

    kernel: dict[str, Any] = _about(
        "Its `dense` matrix, or a `factor` of it. With `frequencies`, `taps` or the `scenario`."
    )
    direct_kernel: Annotated[Array | None, _about("M x M, for a direct path beside taps.")] = None
    noise_variance: Annotated[float | None, _about("A link's, as given or learned.")] = None


class UpdateReply(Reply):
    """A frame's estimate, and the link after it."""

    channel: Array = _about("This frame's: M x N, or S x M x N for S subcarriers.")
    frames: int = _about("Frames accepted so far, with this one.")
    frames_in_window: int = _about("How many of those the link still holds.")
    noise_variance: NoiseVariance
    predicted_nmse_db: float = _about("The expected error over this frame's channel power, in dB.")
    fit: float = _about("Near 1 when the frame was as the link expected.")
    duplicate: bool = _about("Whether this frame id had been counted before.")
    known_up_to: KnownUpTo = None
    next_design: Annotated[DesignReply | None, _about("With `next_pilots`, the next frame's.")] = (
        None
    )
    warnings: Warnings


class BeamReply(Reply):
    """One combiner and one set of phase shifts."""

    combiner: Array = _about(
        "M weights; the output is conj(combiner) @ channel @ phase_shifts. "
        "With several chains, S x M for S channels."
    )
    phase_shifts: Array = _about("N reflection coefficients.")
    state_indices: Annotated[Indices | None, _about("N, with discrete states.")] = None
    gain_db: float = _about("The output's mean noise-free power, in dB.")
    direct_gain_db: Annotated[float | None, _about("The best from the direct path alone.")] = None
    warnings: Warnings


class ChannelsReply(Reply):
    """Drawn channels."""

    channels: Array = _about("F x M x N, or F x S x M x N with `frequencies`.")


class Status(Reply):
    """A health check's answer."""

    status: str = _about("`alive` or `ready`.")


class ProblemDocument(Reply):
    """An error, as in RFC 9457."""

    status: int = _about("The HTTP status.")
    title: str = _about("That status in words.")
    detail: str = _about("The cause, and what to do about it.")
    field: str = _about("The field at fault; empty when none is.")

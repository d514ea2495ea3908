"""Replies, with the API's field names as attributes. A field that does not apply is None."""

import sys
import warnings
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rispilot._arguments import Hardware
from rispilot._errors import InputError, RispilotWarning

Complex = NDArray[np.complex128]
Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Design:
    """Q pilots, whose `phase_shifts` and `state_indices` are (Q, N).

    `combiners` is (Q, M) for one chain, (Q, R, M) for several, and None for a digital receiver.
    A shared design has no `design_id`; each of its `users` is a `Design` with one.
    """

    method: str
    pilots: int
    phase_shifts: Complex = field(repr=False)
    predicted_nmse_db: float
    bound_nmse_db: float
    mutual_information_bits: float
    warnings: list[str]
    design_id: str | None = None
    noise_variance: float | None = None
    rf_chains: int = 1
    subcarriers: int | None = None
    combiners: Complex | None = field(default=None, repr=False)
    state_indices: Integers | None = field(default=None, repr=False)
    users: list[Design] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        # `design_id` goes on naming the patterns as designed, so an edit would mislead `estimate`.
        for patterns in (self.combiners, self.phase_shifts, self.state_indices):
            if isinstance(patterns, np.ndarray):
                patterns.flags.writeable = False

    def observe(self, channel: ArrayLike) -> Complex:
        """Return the noise-free pilots, (..., Q [, R]), of a channel (..., M, N [+ 1])."""
        channel = np.asarray(channel)
        antennas = self.rf_chains if self.combiners is None else self.combiners.shape[-1]
        elements = self.phase_shifts.shape[1]
        if channel.shape[-2:] not in ((antennas, elements), (antennas, elements + 1)):
            raise InputError(
                f"channel is {channel.shape}, but must end in {antennas} x {elements}, "
                "or in one more column for the direct path.",
                422,
                "channel",
            )
        reflected = channel[..., :elements] @ self.phase_shifts.T
        reflected = reflected + channel[..., elements:].sum(axis=-1, keepdims=True)
        if self.combiners is None:
            return np.ascontiguousarray(reflected.swapaxes(-1, -2))
        axes = "qm,...mq->...q" if self.rf_chains == 1 else "qrm,...mq->...qr"
        return np.asarray(np.einsum(axes, self.combiners.conj(), reflected))


@dataclass(frozen=True, eq=False)
class Estimate:
    """`channel` is (M, N), after the axes F and S if `received` had them."""

    channel: Complex = field(repr=False)
    warnings: list[str]
    predicted_nmse_db: float | None = None
    fit: float | None = None
    noise_variance: float | None = None
    known_up_to: list[str] | None = None


@dataclass(frozen=True, eq=False)
class StreamEstimate:
    """The channel, ([S,] M, N), from a frame's pilots so far."""

    channel: Complex = field(repr=False)
    predicted_nmse_db: float
    pilots_received: int
    frame_complete: bool
    warnings: list[str] = field(default_factory=list)
    known_up_to: list[str] | None = None


@dataclass(frozen=True, eq=False)
class Update:
    """One frame's estimate, and the link after it."""

    channel: Complex = field(repr=False)
    frames: int
    frames_in_window: int
    noise_variance: float
    predicted_nmse_db: float
    fit: float
    duplicate: bool
    warnings: list[str]
    next_design: Design | None = None
    known_up_to: list[str] | None = None


@dataclass(frozen=True, eq=False)
class Beam:
    """`combiner` is (M,), or (S, M) with several chains. The surface's arrays are (N,)."""

    combiner: Complex = field(repr=False)
    phase_shifts: Complex = field(repr=False)
    gain_db: float
    state_indices: Integers | None = field(default=None, repr=False)
    direct_gain_db: float | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class LinkInfo:
    """A link's settings and progress. Each field of `hardware` is an attribute too."""

    link: str
    hardware: Hardware
    window: int
    learner: str
    has_starting_kernel: bool
    frames: int
    frames_in_window: int
    warnings: list[str]
    noise_variance: float | None = None

    def __getattr__(self, name: str) -> Any:
        if name not in Hardware.__optional_keys__:
            raise AttributeError(name)
        return self.hardware.get(name)


@dataclass(frozen=True, eq=False)
class History:
    """A link's last 1,000 frames, oldest first. `frames` is its count after each."""

    frames: Integers
    predicted_nmse_db: NDArray[np.float64]
    fit: NDArray[np.float64]
    snr_db: NDArray[np.float64]
    warnings: list[list[str]] = field(repr=False)

    @classmethod
    def of(cls, reply: dict[str, Any]) -> History:
        """Return a reply's lists as arrays. Old warnings are not issued again."""
        figures = (np.array(reply[name], float) for name in ("predicted_nmse_db", "fit", "snr_db"))
        nmse_db, fit, snr_db = figures
        return cls(np.array(reply["frames"], np.int64), nmse_db, fit, snr_db, reply["warnings"])


def result[Result: (Design, Estimate, StreamEstimate, Update, Beam, LinkInfo)](
    kind: type[Result], reply: dict[str, Any], *, warn: bool = True
) -> Result:
    """Return `reply` as a `kind`, less any field that a later service has added."""
    fields = {name: _typed(name, value) for name, value in reply.items()}
    if "users" in fields:
        shared = {name: value for name, value in reply.items() if name != "users"}
        fields["users"] = [result(Design, shared | user, warn=False) for user in reply["users"]]
    if kind is LinkInfo:
        fields["hardware"] = {
            name: fields[name] for name in fields if name in Hardware.__optional_keys__
        }
    values = {name: fields[name] for name in kind.__dataclass_fields__ if name in fields}
    for sentence in reply.get("warnings", ()) if warn else ():
        warn_caller(sentence)
    return kind(**values)


def _typed(name: str, value: Any) -> Any:
    if name == "next_design":
        return result(Design, value, warn=False)
    if name == "frequencies":
        return np.array(value, float)
    return np.array(value, np.int64, order="C") if name in ("state_indices", "groups") else value


def warn_caller(sentence: str) -> None:
    """Issue a warning at the first line outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(sentence, RispilotWarning, stacklevel=level)


def kernel_of(reply: dict[str, Any]) -> Any:
    """Return a reply's kernel as a matrix or, with delays, as a mapping for `design`."""
    kernel = reply["kernel"]
    if "factor" in kernel:
        return kernel["factor"] @ kernel["factor"].conj().T
    return kernel.get("dense", kernel)

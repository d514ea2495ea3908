"""Replies, with the API's field names as attributes. A field that does not apply is None."""

import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rispilot._errors import RispilotWarning
from rispilot.codec import unpack_array

Complex = NDArray[np.complex128]
Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Design:
    """Q pilots: `combiners` is (Q, M), and `phase_shifts` and `state_indices` are (Q, N)."""

    design_id: str
    method: str
    pilots: int
    combiners: Complex = field(repr=False)
    phase_shifts: Complex = field(repr=False)
    noise_variance: float
    predicted_nmse_db: float
    bound_nmse_db: float
    mutual_information_bits: float
    warnings: list[str]
    state_indices: Integers | None = field(default=None, repr=False)

    def observe(self, channel: Complex) -> Complex:
        """Return the noise-free pilots, (..., Q), of a channel (..., M, N) or (..., M, N + 1)."""
        elements = self.phase_shifts.shape[1]
        reflected = channel[..., :elements] @ self.phase_shifts.T
        reflected = reflected + channel[..., elements:].sum(axis=-1, keepdims=True)
        return np.asarray((self.combiners.conj().T * reflected).sum(axis=-2))


@dataclass(frozen=True, eq=False)
class Estimate:
    """`channel` is (M, N), or (F, M, N) when `received` was (F, Q)."""

    channel: Complex = field(repr=False)
    warnings: list[str]
    predicted_nmse_db: float | None = None
    fit: float | None = None
    noise_variance: float | None = None


@dataclass(frozen=True, eq=False)
class StreamEstimate:
    """The channel, (M, N), from a frame's pilots so far."""

    channel: Complex = field(repr=False)
    predicted_nmse_db: float
    pilots_received: int
    frame_complete: bool
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Update:
    """One frame's estimate, and the link after it."""

    channel: Complex = field(repr=False)
    frames: int
    frames_in_window: int
    noise_variance: float
    predicted_nmse_db: float
    duplicate: bool
    warnings: list[str]
    next_design: Design | None = None


@dataclass(frozen=True, eq=False)
class Beam:
    """`combiner` is (M,), and `phase_shifts` and `state_indices` are (N,)."""

    combiner: Complex = field(repr=False)
    phase_shifts: Complex = field(repr=False)
    gain_db: float
    state_indices: Integers | None = field(default=None, repr=False)
    direct_gain_db: float | None = None


@dataclass(frozen=True, eq=False)
class LinkInfo:
    """A link's settings and progress."""

    link: str
    antennas: int
    elements: int | list[int]
    direct_path: bool
    phase_drift: bool
    window: int
    learner: str
    has_starting_kernel: bool
    frames: int
    frames_in_window: int
    warnings: list[str]
    noise_variance: float | None = None
    phase_bits: int | None = None
    combiner_bits: int | None = None
    ris_states: Complex | None = None
    groups: Integers | None = None


Result = TypeVar("Result", Design, Estimate, StreamEstimate, Update, Beam, LinkInfo)


def result(kind: type[Result], reply: dict[str, Any], *, warn: bool = True) -> Result:
    """Return `reply` as a `kind`, less any field that a later service has added."""
    values = {name: reply[name] for name in kind.__dataclass_fields__ if name in reply}
    for name, value in values.items():
        if name == "next_design":
            values[name] = result(Design, value, warn=False)
        elif name in ("state_indices", "groups"):
            values[name] = np.array(value, np.int64)
        elif isinstance(value, dict):
            values[name] = unpack_array(value)
    for sentence in reply.get("warnings", ()) if warn else ():
        warn_caller(sentence)
    return kind(**values)


def warn_caller(sentence: str) -> None:
    """Issue a warning at the first line outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        frame, level = frame.f_back, level + 1
    warnings.warn(sentence, RispilotWarning, stacklevel=level)


def dense_kernel(reply: dict[str, Any]) -> Complex:
    """Return the matrix of a reply's kernel, which may have come as a factor."""
    if "dense" in reply["kernel"]:
        return unpack_array(reply["kernel"]["dense"])
    factor = unpack_array(reply["kernel"]["factor"])
    return np.asarray(factor @ factor.conj().T)

"""Read a link's settings, and its frames."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rispilot.app.errors import InputError
from rispilot.app.schemas.requests import (
    LinkKernelRequest,
    PutLinkRequest,
    ReceivedSpec,
    UpdateRequest,
)
from rispilot.app.schemas.shapes import refuse_beside
from rispilot.app.services.reading.hardware import read_hardware
from rispilot.app.services.reading.kernels import checked_noise, read_kernel
from rispilot.app.services.reading.learnable import require_learnable, require_learnable_scale
from rispilot.app.services.reading.pilots import (
    PATTERN_FIELDS,
    read_channels,
    read_link_patterns,
    read_received,
)
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.app.services.stored.links import Link
from rispilot.app.store import records
from rispilot.app.store.records import Tree
from rispilot.core.designs import Problem, design_cost
from rispilot.core.kernels.wide import MOST_TAPS
from rispilot.core.learners import ChannelFrame, Frame, LinkModel, PaperLearner
from rispilot.core.learners.cost import frame_cost, link_cost, link_footprint, window_cost


class LinkSettings(NamedTuple):
    """A link's id, and its settings as they are stored."""

    link: str
    tree: Tree


class UpdateJob(NamedTuple):
    """A frame for `link`, the caller's id for it, and the next one's pilot count and time."""

    link: Link
    frame: Frame
    frame_id: str | None
    next_pilots: int | None
    next_time: float | None


def read_settings(request: PutLinkRequest, stored: Catalogue) -> LinkSettings:
    """Return the settings of a link that is to be made."""
    limits = stored.limits
    hardware, described = read_hardware(request, limits)
    require_learnable(hardware, limits, "elements")
    if request.learner == "paper":
        limits.afford(window_cost(hardware, request.window), "elements")
    if hardware.packet_offsets and request.learner == "paper":
        raise InputError("The paper learner knows no packet_offsets. Use auto.", "learner")
    limits.require("window", request.window, "frames in a window", "window")
    tree: Tree = {
        "hardware": described,
        "noise_variance": request.noise_variance,
        "window": request.window,
        "learner": request.learner,
    }
    prior = read_kernel(request, hardware, limits)
    model = LinkModel(hardware, window=request.window, kernel=prior and prior.kernel)
    limits.afford(link_cost(replace(model, window=1)), "elements")
    limits.afford(link_cost(model), "window")
    if prior is not None and request.kernel is not None:
        if request.noise_variance is not None:
            checked_noise(request.noise_variance, prior.kernel, hardware)
        # A repeated request is known by what was sent, since repairs may round differently.
        sent = _as_complex({"kernel": request.kernel.model_dump(), "direct": request.direct_kernel})
        tree |= {"kernel": prior.tree, "kernel_digest": records.digest(sent)}
    return LinkSettings(request.link, tree)


def read_update(request: UpdateRequest, stored: Catalogue) -> UpdateJob:
    """Return the frame that is to be learned from."""
    link, limits = stored.links.current(request.link), stored.limits
    hardware = link.model.hardware
    frame: Frame
    if request.channel is not None:
        pilot_fields = "design_id", *PATTERN_FIELDS, *ReceivedSpec.model_fields
        refuse_beside(request, pilot_fields, "a frame is a channel or received pilots, not both")
        frame = ChannelFrame(read_channels(request.channel, "channel", hardware, limits))
        field, rows = "channel", len(frame.channels)
    elif request.samples is None:
        raise InputError("The frame is missing: give received, power_db or channel.", "received")
    else:
        patterns = read_link_patterns(request, link, stored)
        frame = read_received(request, patterns, hardware, limits).as_one_frame()
        field, rows = request.samples_field, len(frame.snapshots)
    _require_kind(link, field)
    if hardware.frequencies is not None and rows != hardware.subcarriers:
        frames = rows // hardware.subcarriers
        raise InputError(f"{field} holds {frames} frames. Send each as its own update.", field)
    sending = limits.reply_cost(rows * hardware.size, request.encoding)
    limits.afford(frame_cost(link.model, frame) + sending, field)
    frame = replace(frame, time=request.time)
    require_learnable_scale(frame, link.learner, field)
    if (pilots := request.next_pilots) is not None:
        limits.require("pilots", pilots, "pilots", "next_pilots")
        limits.afford(
            design_cost(hardware, link_footprint(link.model), pilots, "armo-joint"), "next_pilots"
        )
    else:
        refuse_beside(request, ["next_time"], "it is the time of next_pilots, which is not given")
    if request.next_time is not None and (
        request.time is None or request.next_time <= request.time
    ):
        raise InputError("next_time needs this frame's time, and must come after it.", "next_time")
    frame_id = None if request.frame is None else str(request.frame)
    return UpdateJob(link, frame, frame_id, pilots, request.next_time)


def _require_kind(link: Link, field: str) -> None:
    """Refuse a frame that the link could take only by giving up what it has learned."""
    learner = link.learner
    if field == "channel" and learner.unknowable:
        raise InputError(
            f"Link {link.id} learns from packets, so send it received or power_db.", field
        )
    coherent = not learner.unknowable and (link.head.frames or isinstance(learner, PaperLearner))
    if field == "power_db" and coherent:
        raise InputError(
            f"Link {link.id} learns from samples that keep their phase. Send power_db to a new "
            "link with the auto learner.",
            field,
        )


def require_clock(link: Link, time: float | None, field: str) -> None:
    """Refuse a time that the link has nothing to compare with."""
    if time is not None and link.window and all(frame.time is None for frame in link.window):
        raise InputError(
            f"{field} needs frames that came with a time, and those of link {link.id} did not. "
            f"Give each update its time, or leave {field} out.",
            field,
        )


def read_link_kernel(request: LinkKernelRequest, stored: Catalogue) -> Problem:
    """Return the kernel and noise that a link has learned."""
    problem = stored.links.current(request.link).learner.statistics
    taps = min(problem.kernel.footprint.nodes, MOST_TAPS) or 1
    sending = stored.limits.reply_cost(taps * problem.kernel.size**2, request.encoding)
    stored.limits.afford(sending, "link")
    return problem


def _as_complex(tree: Tree) -> Tree:
    def converted(value: object) -> object:
        if isinstance(value, dict):
            return _as_complex(value)
        if isinstance(value, list):
            return [converted(item) for item in value]
        return np.asarray(value + 0j) if isinstance(value, np.ndarray) else value

    return {name: converted(value) for name, value in tree.items()}

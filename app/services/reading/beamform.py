"""Read a request for a beam."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rispilot.app.errors import InputError
from rispilot.app.schemas.hardware import HARDWARE_FIELDS
from rispilot.app.schemas.requests import BeamRequest
from rispilot.app.schemas.shapes import refuse_beside
from rispilot.app.services.reading.hardware import read_hardware
from rispilot.app.services.reading.links import require_clock
from rispilot.app.services.reading.pilots import read_channels
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.core.arrays import Complex
from rispilot.core.designs import Beam, beam_cost
from rispilot.core.hardware import Hardware


class BeamJob(NamedTuple):
    """Channels, (S, M, columns), that share a beam, and how many of them are subcarriers.

    `vouched` says whether a beam's gain can be relied on, as it can on channels that were given.
    """

    channels: Complex
    hardware: Hardware
    subcarriers: int
    vouched: Callable[[Beam], bool] = lambda _: True


def read_beam(request: BeamRequest, stored: Catalogue) -> BeamJob:
    """Return the channels, and the hardware of the link, the design or the request."""
    if request.channel is None:
        return _expected(request, stored)
    refuse_beside(request, ["time"], "it asks a link for the channel, and channel is given")
    if request.link is not None:
        refuse_beside(request, HARDWARE_FIELDS, "the link supplies it")
        hardware = stored.links.current(request.link).model.hardware
    elif request.design_id is not None:
        refuse_beside(request, HARDWARE_FIELDS, "the design supplies it")
        _, hardware = stored.design(request.design_id)
    else:
        hardware, _ = read_hardware(request, stored.limits)
    channels = read_channels(request.channel, "channel", hardware, stored.limits)
    stored.limits.afford(beam_cost(hardware, len(channels)), "channel")
    return BeamJob(channels, hardware, len(channels))


def _expected(request: BeamRequest, stored: Catalogue) -> BeamJob:
    if request.link is None:
        raise InputError("channel is required, or a link that expects one.", "channel")
    refuse_beside(request, HARDWARE_FIELDS, "the link supplies it")
    link = stored.links.current(request.link)
    if not link.learner.informed and link.model.kernel is None:
        raise InputError(
            f"Link {link.id} has learned from no frames yet, so it expects no channel. Send a "
            "frame first, or give channel.",
            "channel",
        )
    require_clock(link, request.time, "time")
    channels, subcarriers = link.learner.expected_channels(request.time)
    hardware = link.model.hardware
    stored.limits.afford(beam_cost(hardware, len(channels)), "link")
    return BeamJob(
        channels, hardware, subcarriers, partial(link.learner.vouches, time=request.time)
    )

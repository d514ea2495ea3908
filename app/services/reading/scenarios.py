"""Read requests to the channel model."""

from typing import NamedTuple

from rispilot.app.schemas.kernels import ScenarioSpec
from rispilot.app.schemas.requests import ChannelsRequest, ScenarioRequest
from rispilot.app.services.reading.hardware import read_hardware
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.app.services.stored.scenarios import build_scenario
from rispilot.core.channel import Scenario


class DrawJob(NamedTuple):
    """Channels to draw."""

    scenario: Scenario
    frames: int
    seed: int
    travel: float | None


def read_scenario(request: ScenarioRequest, stored: Catalogue) -> Scenario | ScenarioSpec:
    """Return the model whose kernel is wanted; over a band, that is the scenario as it came."""
    limits = stored.limits
    hardware, _ = read_hardware(request, limits)
    scenario, size = (
        build_scenario(request.scenario, hardware),
        hardware.antennas * hardware.elements,
    )
    if hardware.frequencies is not None:
        return request.scenario
    entries = size * (hardware.elements if request.scenario.ris_bs.fixed else size)
    limits.afford(scenario.kernel_cost + limits.reply_cost(entries, request.encoding), "elements")
    return scenario


def read_draw(request: ChannelsRequest, stored: Catalogue) -> DrawJob:
    """Return the model, and what is to be drawn from it."""
    limits, frames = stored.limits, request.frames
    hardware, _ = read_hardware(request, limits)
    limits.require("frames", frames, "frames", "frames")
    scenario = build_scenario(request.scenario, hardware)
    entries = frames * hardware.subcarriers * hardware.antennas * hardware.elements
    sending = limits.reply_cost(entries, request.encoding)
    limits.afford(scenario.channels_cost(frames) + sending, "frames")
    return DrawJob(scenario, frames, request.seed, request.travel)

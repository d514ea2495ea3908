"""`core` values, and the trees in which they are stored."""

import math

from rispilot.app.schemas.kernels import ScenarioSpec
from rispilot.app.services.stored.scenarios import scenario_kernel
from rispilot.app.store.records import Tree
from rispilot.core.estimators import Received
from rispilot.core.hardware import Hardware, uniform_states
from rispilot.core.kernels import Kernel, from_form
from rispilot.core.learners import ChannelFrame, Frame, PilotFrame
from rispilot.core.patterns import Patterns


def stored_hardware(tree: Tree) -> Hardware:
    """Return the hardware with these checked fields of `HardwareSpec`."""
    fields = {name: value for name, value in tree.items() if value is not None}
    if isinstance(fields["elements"], list):
        fields |= {"shape": tuple(fields["elements"]), "elements": math.prod(fields["elements"])}
    for bits, states in (("phase_bits", "ris_states"), ("combiner_bits", "combiner_states")):
        if bits in fields:
            fields[states] = uniform_states(fields.pop(bits))
    return Hardware(**fields)


def stored_kernel(tree: Tree, hardware: Hardware) -> Kernel:
    """Return a kernel from its form, or from its scenario. It was checked when it came in."""
    cascaded = None
    if "scenario" in tree:
        cascaded = scenario_kernel(ScenarioSpec.model_validate(tree["scenario"]), hardware)
    return from_form(tree, hardware.antennas, cascaded)


def kernel_origin(tree: Tree) -> str:
    """Return the form in which a stored kernel came. Where that was not kept, it is its own."""
    return str(tree.get("form", next(iter(tree))))


def patterns_tree(patterns: Patterns) -> Tree:
    """Return the stored form of `patterns`."""
    return {"combiners": patterns.combiners, "phase_shifts": patterns.phase_shifts}


def stored_patterns(tree: Tree) -> Patterns:
    """Undo `patterns_tree`."""
    return Patterns(tree["combiners"], tree["phase_shifts"])


def frame_tree(frame: Frame) -> Tree:
    """Return the stored form of `frame`, which needs no design to be read."""
    if isinstance(frame, ChannelFrame):
        return {"channel": frame.channels}
    received = frame.received
    return patterns_tree(frame.patterns) | {
        "received": received.values,
        "pilot_indices": received.indices,
        "pilot_symbols": received.symbols,
    }


def stored_frame(tree: Tree) -> Frame:
    """Undo `frame_tree`."""
    if "channel" in tree:
        return ChannelFrame(tree["channel"])
    received = Received(tree["received"], tree.get("pilot_indices"), tree.get("pilot_symbols"))
    return PilotFrame(stored_patterns(tree), received)

"""`core` values, and the trees in which they are stored."""

import math
from dataclasses import replace

import numpy as np

from rispilot.app.schemas.kernels import ScenarioSpec
from rispilot.app.services.stored.scenarios import scenario_kernel
from rispilot.app.store.records import Tree
from rispilot.core.arrays import Complex
from rispilot.core.hardware import Hardware, uniform_states
from rispilot.core.kernels import Kernel, Listed, WideKernel, from_form
from rispilot.core.learners import ChannelFrame, Frame
from rispilot.core.observation import Observation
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
    """Return a kernel from its form, its scenario or its taps. It was checked when it came in."""
    cascaded = None
    if "scenario" in tree:
        cascaded = scenario_kernel(ScenarioSpec.model_validate(tree["scenario"]), hardware)
    elif "taps" in tree:
        assert hardware.frequencies is not None
        delays = np.array([tap["delay"] for tap in tree["taps"]], float)
        kernels = [stored_kernel(tap["kernel"], hardware.narrowband) for tap in tree["taps"]]
        cascaded = WideKernel.of_taps(hardware.frequencies, delays, Listed(kernels))
    return from_form(tree, hardware.antennas, cascaded)


def kernel_origin(tree: Tree) -> str:
    """Return the form in which a stored kernel came. Where that was not kept, it is its own."""
    return str(tree.get("form", next(iter(tree))))


def plain_combiners(patterns: Patterns) -> Complex | None:
    """Return the combiners as they are sent and stored: (Q, M), (Q, R, M), or none if digital."""
    if patterns.digital:
        return None
    return patterns.combiners[:, 0] if patterns.chains == 1 else patterns.combiners


def patterns_tree(patterns: Patterns) -> Tree:
    """Return the stored form of `patterns`."""
    combiners = plain_combiners(patterns)
    receiver: Tree = (
        {"antennas": patterns.chains} if combiners is None else {"combiners": combiners}
    )
    return receiver | {"phase_shifts": patterns.phase_shifts}


def stored_patterns(tree: Tree) -> Patterns:
    """Undo `patterns_tree`."""
    shifts, combiners = tree["phase_shifts"], tree.get("combiners")
    if combiners is None:
        return Patterns.at_antennas(shifts, tree["antennas"])
    return Patterns(combiners.reshape(len(shifts), -1, combiners.shape[-1]), shifts)


def frame_tree(frame: Frame) -> Tree:
    """Return the stored form of `frame`, which needs no design to be read."""
    if isinstance(frame, ChannelFrame):
        return {"channel": frame.channels, "time": frame.time}
    return (
        patterns_tree(frame.patterns)
        | {
            "received": frame.snapshots.reshape(len(frame.snapshots), -1),
            "pilot_indices": frame.indices,
            "pilot_symbols": None if frame.symbols is None else frame.snapshot_symbols,
            "time": frame.time,
        }
        | ({"power_only": True} if frame.power_only else {})
    )


def stored_frame(tree: Tree) -> Frame:
    """Undo `frame_tree`."""
    if "channel" in tree:
        return ChannelFrame(tree["channel"], tree.get("time"))
    indices, symbols = tree.get("pilot_indices"), tree.get("pilot_symbols")
    frames = Observation.of_frames(stored_patterns(tree), tree["received"], indices, symbols)
    return replace(frames.as_one_frame(), time=tree.get("time"), power_only="power_only" in tree)

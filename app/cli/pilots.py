"""Patterns and received pilots from files: for one estimate, or a log of many frames."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rispilot.app.cli.inputs import Fields, Inputs
from rispilot.app.cli.layout import by_band
from rispilot.app.cli.pilot_rows import PilotRows, packet_starts, read_pilot_rows
from rispilot.app.errors import InputError
from rispilot.app.files import ArrayFile
from rispilot.app.files.reading import AmbiguityError, Fit, fits
from rispilot.app.files.tables import HEX
from rispilot.app.schemas.shapes import real, shaped
from rispilot.app.services.reading.pilots import band_axis, chain_axis
from rispilot.core.hardware import Hardware

_SURFACE = "phase_shifts", "state_indices"
# Packets that no column puts into frames are learned from so many at a time.
_PACKETS_A_FRAME = 32


def geometry_of(file: ArrayFile) -> Fields:
    """Return the geometry that the shapes of a file's patterns suggest."""
    combiners = file.find("combiners")
    antennas = 1 if combiners is None else np.atleast_2d(file.arrays[combiners]).shape[-1]
    try:
        shape = np.atleast_2d(file.arrays[_surface_array(file, np.asarray)]).shape
    except InputError:
        return {"antennas": antennas}
    grid = len(shape) == 3 and min(shape) > 1
    return {"antennas": antennas, "elements": list(shape[1:]) if grid else shape[-1]}


def read_patterns(inputs: Inputs, file: ArrayFile) -> dict[str, np.ndarray]:
    """Return `phase_shifts` or `state_indices`, and any `combiners`, for one frame or each."""
    numbering, hardware = inputs.numbering.of(file), inputs.hardware
    chains = chain_axis(hardware.rf_chains)

    def by_pilot(array: np.ndarray, role: str) -> np.ndarray:
        def fit(given: np.ndarray) -> np.ndarray:
            if role == "combiners":
                if file.is_table and given.shape[-1] == hardware.rf_chains * hardware.antennas:
                    given = given.reshape(-1, *chains.values(), hardware.antennas)
                frames = {"F": len(given)} if given.ndim == 3 + len(chains) else {}
                return shaped(given, role, **frames, Q=None, **chains, M=hardware.antennas)
            grid = given.shape[-1:] != (hardware.elements,)
            frames = {"F": len(given)} if given.ndim == 3 + grid else {}
            return numbering.flattened(given, role, **frames, Q=None)

        moved = np.moveaxis(array, -1, 0) if array.ndim else array
        return fit(moved if file.is_matlab and not fits(fit, array) and fits(fit, moved) else array)

    if HEX in file.arrays:
        states = file.take(HEX, "state_indices", partial(_of_hex, hardware))
        patterns = {"state_indices": states[packet_starts(file)]}
    else:
        name = _surface_array(file, partial(by_pilot, role="phase_shifts"))
        role = _surface_role(file, name, hardware.ris_states)
        patterns = {role: file.take(name, role, partial(by_pilot, role=role))}
    combiners = partial(by_pilot, role="combiners")
    if (source := getattr(inputs.options, "combiners", None)) is not None:
        patterns["combiners"] = inputs.files.open(source).pick("combiners", combiners)
    elif (found := file.find("combiners")) is not None:
        patterns["combiners"] = file.take(found, "combiners", combiners)
    return patterns


def read_received(
    inputs: Inputs, file: ArrayFile, pilots: int, band: dict[str, int]
) -> dict[str, np.ndarray]:
    """Return `received`, (F, [S,] q [, R]), with the options' or its file's indices and symbols.

    `band` holds the axis S, if there is one.
    """

    def beside(role: str, fit: Fit) -> dict[str, np.ndarray]:
        if (source := getattr(inputs.options, role, None)) is not None:
            return {role: inputs.files.open(source).pick(role, fit)}
        name = file.find(role)
        return {} if name is None else {role: file.take(name, role, fit)}

    chains = inputs.hardware.rf_chains
    listed = getattr(inputs.options, "pilot_indices", None) is not None
    if not listed and (rows := read_pilot_rows(inputs, file, pilots)) is not None:
        if HEX in file.arrays and inputs.in_packets(file):
            rows = rows._replace(frames={0: np.arange(pilots)})
        fields, count = _scattered(rows, pilots, band), pilots
    else:
        fields = beside("pilot_indices", partial(shaped, field="pilot_indices", Q=None))
        count = len(fields["pilot_indices"]) if fields else pilots
        axes = band | {"Q": count} | chain_axis(chains)

        def fit(array: np.ndarray) -> np.ndarray:
            return inputs.by_frame(array, "received", file, **axes)

        def received(array: np.ndarray) -> np.ndarray:
            if file.is_table and array.shape[-1] == count and chains == 1:
                return fit(by_band(array, band, "received"))
            # The MATLAB client has the pilots and chains first, and subcarriers before frames.
            own = min(len(axes) - 1, array.ndim)
            turned = array.transpose(*range(array.ndim - 1, own - 1, -1), *range(own))
            as_client = band and file.is_matlab and not fits(fit, array) and fits(fit, turned)
            return fit(turned if as_client else array)

        fields["received"] = inputs.samples(file, received)
    frames = len(fields["received"])

    def symbols(array: np.ndarray) -> np.ndarray:
        if array.size > max(array.shape, default=1):
            array = by_band(array, band, "pilot_symbols") if array.shape[-1] == count else array
            return inputs.by_frame(array, "pilot_symbols", file, **band, Q=count)
        if band:
            return array.reshape(-1, 1) if array.size == band["S"] != count else array
        if array.shape == (frames, 1) and frames in (count, pilots) and frames > 1:
            raise AmbiguityError(
                "pilot_symbols could be one for each pilot, or one for each frame. Save them as "
                "one row, or shaped as received."
            )
        if array.size == frames and frames not in (count, pilots):
            return np.repeat(array.reshape(-1, 1), count, axis=1)
        if array.size == pilots != count:
            return array.ravel()
        return shaped(
            np.resize(array, count) if array.size == 1 else array, "pilot_symbols", Q=count
        )

    stated = getattr(inputs.options, "pilot_symbols", None) is not None
    return (
        fields
        if "pilot_symbols" in fields and not stated
        else fields | beside("pilot_symbols", symbols)
    )


def read_log(
    inputs: Inputs, log: ArrayFile, patterns: dict[str, np.ndarray], time: str | None = None
) -> list[Fields]:
    """Return each frame of a log, which has a row for each pilot or for each frame.

    `time` names an array with a value for each row. A frame's time is the mean of its rows'.
    """
    pilots = next(iter(patterns.values())).shape[-2]
    if (rows := read_pilot_rows(inputs, log, pilots)) is None:
        frames = _one_for_each_row(inputs, log, patterns, pilots)
        own_rows = list(np.arange(len(frames))[:, None])
    else:
        placed = HEX in log.arrays or rows.pilots is not None
        if placed and len(rows.frames) == 1 and inputs.in_packets(log):
            (packets,) = rows.frames.values()
            parts = np.array_split(packets, max(len(packets) // _PACKETS_A_FRAME, 1))
            rows = rows._replace(frames=dict(enumerate(parts)))
        frames, own_rows = list(_frames_of(rows, patterns, pilots)), list(rows.frames.values())
    if time is None:
        return frames
    if (name := log.find(time) or log.find(time.lower())) is None:
        raise InputError(f"{log.path} has no {time}. It holds {log.listing()}.")
    times = real(
        log.take(name, "time", partial(shaped, field=name, rows=sum(map(len, own_rows)))), name
    )
    return [
        frame | {"time": times[own].mean()} for frame, own in zip(frames, own_rows, strict=True)
    ]


def _one_for_each_row(
    inputs: Inputs, log: ArrayFile, patterns: dict[str, np.ndarray], pilots: int
) -> list[Fields]:
    band, name = band_axis(inputs.hardware), inputs.samples_name(log)
    if not band and name and log.arrays[name].squeeze().ndim == 3 + (inputs.hardware.rf_chains > 1):
        # With no frequencies a frame's subcarriers are unrelated, but still one frame.
        shape = log.arrays[name].squeeze().shape
        band = {"S": shape[0] if shape[1] == pilots != shape[2] and log.is_matlab else shape[1]}
    fields = read_received(inputs, log, pilots, band)
    frames = len(fields["received"])
    axes = {"combiners": 3 + (inputs.hardware.rf_chains > 1)}
    stacked = {name: array for name, array in patterns.items() if array.ndim == axes.get(name, 3)}
    for name, array in stacked.items():
        if len(array) not in (1, frames):
            raise InputError(f"{name} has {len(array)} frames, but received has {frames}.")
    stacked |= {name: array for name, array in fields.items() if array.ndim > 1}
    return [
        patterns | fields | {name: array[index % len(array)] for name, array in stacked.items()}
        for index in range(frames)
    ]


def _frames_of(rows: PilotRows, patterns: dict[str, np.ndarray], pilots: int) -> Iterator[Fields]:
    own_patterns = pilots == len(rows.samples["received"]) and len(rows.frames) > 1
    indices = {} if own_patterns else rows.indices(pilots)
    for number, own in rows.frames.items():
        frame = {name: column[own].swapaxes(0, 1) for name, column in rows.samples.items()}
        if own_patterns:
            yield frame | {name: column[own] for name, column in patterns.items()}
        else:
            yield frame | patterns | {"pilot_indices": indices[number]}


def _scattered(rows: PilotRows, pilots: int, band: dict[str, int]) -> dict[str, np.ndarray]:
    """Return the samples as (F, [S,] Q [, R]), with NaN for the pilots that are missing."""
    fields, indices = {}, rows.indices(pilots)
    for name, column in rows.samples.items():
        chains = column.shape[2:]
        grid = np.full((len(rows.frames), column.shape[1], pilots, *chains), np.nan, complex)
        for block, (number, own) in zip(grid, rows.frames.items(), strict=True):
            block[:, indices[number]] = column[own].swapaxes(0, 1)
        fields[name] = grid if band else grid.reshape(-1, pilots, *chains)
    if "pilot_symbols" in fields:
        fields["pilot_symbols"] = np.nan_to_num(fields["pilot_symbols"])
    return fields


def _of_hex(hardware: Hardware, bits: np.ndarray) -> np.ndarray:
    """Hex runs row by row from the top left, whatever the order of other arrays."""
    elements, digits = hardware.elements, -(-hardware.elements // 4)
    if hardware.ris_states is None or len(hardware.ris_states) != 2:
        raise InputError("hex patterns need two states: give --phase-bits 1 or --ris-states.")
    if bits.shape[1] != 4 * digits or bits[:, elements:].any():
        raise InputError(
            f"{elements} elements take {digits} hex digits, with element 0 in the highest bit "
            f"and any spare bits zero. These patterns have {bits.shape[1] // 4}."
        )
    return bits[:, :elements]


def _surface_array(file: ArrayFile, fit: Fit) -> str:
    called = (name for name in map(file.find, _SURFACE) if name and not file.named)
    return next(called, None) or file.choose("phase_shifts", fit)


def _surface_role(file: ArrayFile, name: str, states: np.ndarray | None) -> str:
    """Say whether an array holds coefficients or the numbers of states."""
    if (called := name.rpartition(".")[2].lower()) in _SURFACE:
        return called
    values = np.unique(file.arrays[name])
    count = 2 if states is None else len(states)
    if len(values) == 1 or not np.isin(values, np.arange(count)).all():
        return "phase_shifts"
    if states is None:
        raise InputError(
            f"{file.path} holds only 0 and 1. If those number the states, give --phase-bits 1 or "
            "--ris-states; if elements are off and on, name the array phase_shifts."
        )
    if np.isin(values, states).all() and (states[values.real.astype(int)] != values).any():
        raise InputError(
            f"{file.path} could hold the states or their numbers. Name the array phase_shifts or "
            "state_indices."
        )
    return "state_indices"


def as_sent(fields: Fields, inputs: Inputs, file: ArrayFile) -> Fields:
    """Return `fields` with the samples of `file` under the name that says what they are."""
    rest = {name: value for name, value in fields.items() if name != "received"}
    if inputs.samples_field(file) == "received":
        return fields
    lost = np.isnan(fields["received"])
    levels = real(np.where(lost, 0, fields["received"]), "power_db")
    return rest | {"power_db": np.where(lost, np.nan, levels)}

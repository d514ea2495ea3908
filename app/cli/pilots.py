"""Patterns and received pilots from files: for one estimate, or a log of many frames."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from app.cli.inputs import Fields, Inputs
from app.errors import InputError
from app.files import ArrayFile
from app.files.reading import AmbiguityError, Fit, fits
from app.services.shapes import shaped

_SURFACE = "phase_shifts", "state_indices"
# Frames this long that come back under one number are more likely a counter that wrapped.
_WHOLE_FRAME = 4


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

    def by_pilot(array: np.ndarray, role: str) -> np.ndarray:
        def fit(given: np.ndarray) -> np.ndarray:
            grid = role != "combiners" and given.shape[-1:] != (hardware.elements,)
            frames = {"F": len(given)} if given.ndim == 3 + grid else {}
            if role == "combiners":
                return shaped(given, role, **frames, Q=None, M=hardware.antennas)
            return numbering.flattened(given, role, **frames, Q=None)

        moved = np.moveaxis(array, -1, 0) if array.ndim else array
        return fit(moved if file.is_matlab and not fits(fit, array) and fits(fit, moved) else array)

    name = _surface_array(file, partial(by_pilot, role="phase_shifts"))
    role = _surface_role(file, name, hardware.ris_states)
    patterns = {role: file.take(name, role, partial(by_pilot, role=role))}
    combiners = partial(by_pilot, role="combiners")
    if (source := getattr(inputs.options, "combiners", None)) is not None:
        patterns["combiners"] = inputs.files.open(source).pick("combiners", combiners)
    elif (found := file.find("combiners")) is not None:
        patterns["combiners"] = file.take(found, "combiners", combiners)
    return patterns


def read_received(inputs: Inputs, file: ArrayFile, pilots: int) -> dict[str, np.ndarray]:
    """Return `received`, (F, q), with the indices and symbols that the options or its file give."""

    def beside(role: str, fit: Fit) -> dict[str, np.ndarray]:
        if (source := getattr(inputs.options, role, None)) is not None:
            return {role: inputs.files.open(source).pick(role, fit)}
        name = file.find(role)
        return {} if name is None else {role: file.take(name, role, fit)}

    fields = beside("pilot_indices", partial(shaped, field="pilot_indices", Q=None))
    count = len(fields["pilot_indices"]) if fields else pilots
    received = file.pick("received", partial(inputs.by_frame, role="received", file=file, Q=count))
    frames = len(received)

    def symbols(array: np.ndarray) -> np.ndarray:
        if array.size > max(array.shape, default=1):
            return inputs.by_frame(array, "pilot_symbols", file, Q=count)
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

    return fields | {"received": received} | beside("pilot_symbols", symbols)


def read_log(inputs: Inputs, log: ArrayFile, patterns: dict[str, np.ndarray]) -> list[Fields]:
    """Return each frame of a log, which has a row for each pilot or for each frame."""
    pilots = next(iter(patterns.values())).shape[-2]
    numbers, received = log.get("frame"), log.find("received")
    if numbers is not None:
        one_pilot_each = received and numbers.size == pilots == log.arrays[received].size
        if one_pilot_each or len(np.unique(numbers)) < numbers.size:
            return list(_from_pilot_rows(log, numbers.real.ravel(), patterns))
    fields = read_received(inputs, log, pilots)
    frames = len(fields["received"])
    for name, array in patterns.items():
        if array.ndim == 3 and len(array) not in (1, frames):
            raise InputError(f"{name} has {len(array)} frames, but received has {frames}.")
    stacked = {name: array for name, array in patterns.items() if array.ndim == 3}
    stacked |= {name: array for name, array in fields.items() if array.ndim == 2}
    return [
        patterns | fields | {name: array[index % len(array)] for name, array in stacked.items()}
        for index in range(frames)
    ]


def _from_pilot_rows(
    log: ArrayFile, numbers: np.ndarray, patterns: dict[str, np.ndarray]
) -> Iterator[Fields]:
    def by_row(role: str) -> Fit:
        return partial(shaped, field=role, rows=len(numbers), subcarriers=None)

    samples = {"received": log.pick("received", by_row("received"))}
    if (name := log.find("pilot_symbols")) is not None:
        symbols = log.take(name, "pilot_symbols", by_row("pilot_symbols"))
        samples["pilot_symbols"] = symbols.repeat(
            samples["received"].shape[1] // symbols.shape[1], 1
        )
    own_patterns = len(next(iter(patterns.values()))) == len(numbers)
    columns, shared = (patterns, {}) if own_patterns else ({}, patterns)
    if not own_patterns and (name := log.find("pilot_indices")) is not None:
        columns = {"pilot_indices": log.take(name, "pilot_indices", by_row("pilot_indices"))}
    places = np.arange(len(numbers))
    if (name := log.find("pilot")) is not None:
        places = log.take(name, "pilot", by_row("pilot")).real[:, 0]
    for unsorted in _frame_rows(numbers, log):
        rows = unsorted[np.argsort(places[unsorted], kind="stable")]
        frame = {name: column[rows].T for name, column in samples.items()}
        yield frame | shared | {name: column[rows] for name, column in columns.items()}


def _frame_rows(numbers: np.ndarray, log: ArrayFile) -> list[np.ndarray]:
    """Return the rows of each frame: in the log's order, or by number if they are mixed."""
    runs = np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(numbers)) + 1)
    frames, counts = np.unique(numbers, return_counts=True)
    if len(runs) == len(frames):
        return runs
    if np.median([len(run) for run in runs]) >= _WHOLE_FRAME:
        raise InputError(
            f"In {log.path} a frame's number comes back after other frames. If the counter wraps "
            "or restarts, number the frames anew; if those rows are one frame, sort by frame."
        )
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(counts)[:-1])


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

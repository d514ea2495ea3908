"""Files with a row for each pilot, which columns such as `frame` and `pilot` place."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rispilot.app.cli.inputs import Inputs
from rispilot.app.errors import InputError
from rispilot.app.files import ArrayFile
from rispilot.app.files.tables import HEX, PILOT_NUMBERS
from rispilot.app.schemas.shapes import integers, shaped
from rispilot.app.services.reading.pilots import chain_axis

# Frames this long that come back under one number are more likely a counter that wrapped.
_WHOLE_FRAME = 4


class PilotRows(NamedTuple):
    """The rows of such a file.

    Attributes:
        file: where they are from.
        samples: `received`, and any `pilot_symbols`, each (rows, subcarriers). With several
            chains, `received` has a last axis over them.
        frames: each frame's number, and its rows in the order of their pilots.
        pilots: each row's number of a pilot, if the file gives it.
    """

    file: ArrayFile
    samples: dict[str, np.ndarray]
    frames: dict[float, np.ndarray]
    pilots: np.ndarray | None

    def indices(self, count: int) -> dict[float, np.ndarray]:
        """Return which of `count` shared patterns each frame's rows belong to, from 0."""
        path, found = self.file.path, {}
        counted_from_0 = self.file.find("pilot_indices") is not None
        first = 0 if counted_from_0 or self.pilots is None else int(self.pilots.min())
        if self.pilots is not None and first != 0 and (first < 0 or self.pilots.max() != count):
            raise InputError(
                f"In {path} the pilots run from {first} to {self.pilots.max()}, so it is unclear "
                f"how they number the {count} patterns. Count them from 0, in a column named "
                "pilot_indices."
            )
        for number, rows in self.frames.items():
            own = np.arange(len(rows)) if self.pilots is None else self.pilots[rows] - min(first, 1)
            if self.pilots is None and len(rows) != count:
                raise InputError(
                    f"In {path} frame {number:g} has {len(rows)} rows for {count} patterns. Say "
                    "which pilot each row is in a column named pilot."
                )
            if own.max() >= count or (np.diff(own) == 0).any():
                raise InputError(
                    f"In {path} frame {number:g} has a pilot twice, or more than {count}."
                )
            found[number] = own
        return found


def read_pilot_rows(inputs: Inputs, file: ArrayFile, pilots: int) -> PilotRows | None:
    """Return the rows of `file`, unless it has a row for each frame of `pilots` instead."""
    hardware, received = inputs.hardware, inputs.samples_name(file)
    numbers, column, chains = file.get("frame"), None, hardware.rf_chains
    if HEX in file.arrays:
        # Each row has its pattern, so that it needs no number.
        numbers = np.zeros(len(file.arrays[HEX])) if numbers is None else numbers
    elif numbers is not None or file.is_table:
        column = next(filter(None, map(file.find, PILOT_NUMBERS)), None)
    if numbers is None and column is not None:
        numbers = _laps(file.arrays[column].real.ravel(), inputs, file)
    if numbers is None:
        return None
    one_pilot_each = received and numbers.size == pilots == file.arrays[received].size / chains
    if len(np.unique(numbers)) == numbers.size and not one_pilot_each:
        return None
    by_row = partial(shaped, rows=numbers.size, subcarriers=None)
    samples = {
        "received": inputs.samples(file, partial(by_row, field="received", **chain_axis(chains)))
    }
    if (name := file.find("pilot_symbols")) is not None:
        symbols = file.take(name, "pilot_symbols", partial(by_row, field=name))
        samples["pilot_symbols"] = symbols.repeat(
            samples["received"].shape[1] // symbols.shape[1], 1
        )
    places, numbers = None, numbers.real.ravel()
    if column is not None:
        places = integers(file.take(column, column, partial(by_row, field=column))[:, 0], column)
    elif HEX in file.arrays and file.find("subcarrier"):
        places = np.cumsum(packet_starts(file)) - 1
    if places is not None and (subcarriers := file.get("subcarrier")) is not None:
        subcarriers = _in_order(subcarriers.real.ravel(), hardware.frequencies)
        samples, numbers, places = _across(samples, numbers, places, subcarriers, file)
    frames = {
        numbers[rows[0]]: rows if places is None else rows[np.argsort(places[rows], kind="stable")]
        for rows in _frame_rows(numbers, file)
    }
    return PilotRows(file, samples, frames, places)


def packet_starts(file: ArrayFile) -> np.ndarray:
    """Return which rows of a log with hex patterns begin a packet. It may have one a subcarrier."""
    patterns, name = file.arrays[HEX], file.find("subcarrier")
    if name is None:
        return np.ones(len(patterns), bool)
    subcarriers = file.arrays[name].ravel()
    return np.asarray(
        np.diff(patterns, axis=0, prepend=-1).any(axis=1) | (subcarriers == subcarriers[0])
    )


def _laps(places: np.ndarray, inputs: Inputs, file: ArrayFile) -> np.ndarray:
    """Number the frames of a log that does not. Packets may go through the patterns many times."""
    repeats = len(np.unique(places)) < len(places) and file.find("subcarrier") is None
    return np.cumsum(np.diff(places, prepend=-1) <= 0) * (repeats and inputs.in_packets(file))


def _in_order(subcarriers: np.ndarray, frequencies: np.ndarray | None) -> np.ndarray:
    """Return each row's place among `frequencies`. Signed numbers rise with the frequency."""
    values, ranks = np.unique(subcarriers, return_inverse=True)
    if frequencies is None or len(values) != len(frequencies):
        return subcarriers
    by_frequency = values[0] < 0 or np.allclose(values, np.sort(frequencies))
    return np.argsort(frequencies)[ranks] if by_frequency else ranks


def _across(
    samples: dict[str, np.ndarray],
    numbers: np.ndarray,
    places: np.ndarray,
    subcarriers: np.ndarray,
    file: ArrayFile,
) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """Turn a row for each sample into one for each pilot, with the subcarriers in rising order."""
    pilots, rows = np.unique([numbers, places], axis=1, return_inverse=True)
    across, columns = np.unique(subcarriers, return_inverse=True)
    if len(np.unique(rows.ravel() * len(across) + columns)) < len(columns):
        raise InputError(f"In {file.path} a frame has one pilot twice on one subcarrier.")
    gathered = {}
    for name, column in samples.items():
        shape, lost = (
            (pilots.shape[1], len(across), *column.shape[2:]),
            np.nan if name == "received" else 0,
        )
        gathered[name] = np.full(shape, lost, complex)
        gathered[name][rows.ravel(), columns] = column[:, 0]
    return gathered, pilots[0], pilots[1].astype(int)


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

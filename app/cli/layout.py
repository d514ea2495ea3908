"""How a user's arrays are laid out: the numbering of elements and entries, and the frames' axis."""

from dataclasses import dataclass, replace

import numpy as np

from rispilot.app.errors import InputError
from rispilot.app.files import ArrayFile
from rispilot.app.files.reading import AmbiguityError, fits
from rispilot.app.schemas.shapes import shaped

# Saved in our own files, which then need no option to be read in the right order.
BY_COLUMN = "elements_by_column"


@dataclass(frozen=True)
class Numbering:
    """The user's orders. `inward` turns an array into ours, and `outward` turns it back.

    Attributes:
        antennas: M.
        shape: the surface's rows and columns.
        by_column: elements are numbered down each column.
        antenna_fastest: a kernel's index is n * M + m, as for MATLAB's H(:).
    """

    antennas: int
    shape: tuple[int, int]
    by_column: bool = False
    antenna_fastest: bool = False

    def of(self, file: ArrayFile) -> Numbering:
        """Return the orders in `file`, which are these unless we wrote it."""
        if BY_COLUMN not in file.arrays:
            # A design of release 0.1.0 has no such mark, and its kernel's index is m * N + n.
            return replace(self, antenna_fastest=False) if "bound_nmse_db" in file.arrays else self
        return Numbering(
            self.antennas, self.shape, file.is_marked(BY_COLUMN, "elements as numbered by column")
        )

    def columns(self, count: int) -> np.ndarray:
        """Return the user's index of each of `count` columns; a direct path stays last."""
        elements = self.shape[0] * self.shape[1]
        order = np.arange(elements).reshape(self.shape, order="F" if self.by_column else "C")
        return np.concatenate([order.ravel(), np.arange(elements, count)])

    def entries(self, count: int) -> np.ndarray:
        """Return the user's index of each of a kernel's `count` rows."""
        places = np.arange(count).reshape(
            self.antennas, -1, order="F" if self.antenna_fastest else "C"
        )
        return places[:, self.columns(places.shape[1])].ravel()

    def saved_entries(self, count: int) -> np.ndarray:
        """Return our index of each row of a kernel that we save: m * N + n, with the user's n."""
        return self.outward(np.arange(count).reshape(self.antennas, -1)).ravel()

    def inward(self, array: np.ndarray) -> np.ndarray:
        """Renumber the last axis, which runs over the elements."""
        return array[..., self.columns(array.shape[-1])] if self.by_column else array

    def outward(self, array: np.ndarray) -> np.ndarray:
        """Undo `inward`."""
        return array[..., np.argsort(self.columns(array.shape[-1]))] if self.by_column else array

    def flattened(self, array: np.ndarray, role: str, **leading: int | None) -> np.ndarray:
        """Return `array` with these axes and one over the elements, which may come as a grid."""
        rows, cols = self.shape
        if min(rows, cols) > 1 and array.shape[-2:] == self.shape:
            array = array.reshape(*array.shape[:-2], -1)
            return shaped(array, role, **leading, N=rows * cols)
        return self.inward(shaped(array, role, **leading, N=rows * cols))


def reordered(matrix: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return a square matrix with both its rows and its columns in `order`."""
    return np.asarray(matrix[np.ix_(order, order)])


def by_band(table: np.ndarray, band: dict[str, int], role: str) -> np.ndarray:
    """Return a table with a row for each subcarrier, frame after frame, as (F, S, columns)."""
    if not band or table.ndim != 2:
        return table
    if len(table) % band["S"]:
        raise InputError(
            f"{role} has {len(table)} rows, which are not frames of {band['S']} subcarriers."
        )
    return table.reshape(-1, band["S"], table.shape[1])


def frames_first(
    array: np.ndarray, role: str, file: ArrayFile, stated: str | None, **axes: int | None
) -> np.ndarray:
    """Return `array` with `axes`, of which the first counts frames; MATLAB puts that one last."""

    def fit(given: np.ndarray) -> np.ndarray:
        return shaped(given, role, **axes)

    moved = np.moveaxis(array, -1, 0) if array.ndim > 1 else array
    readings = {"first": array, "last": moved}
    readings = {end: fit(given) for end, given in readings.items() if fits(fit, given)}
    if "first" in readings and len(readings["first"]) == 1:
        return readings["first"]
    if stated is not None or not readings:
        return fit(moved if stated == "last" else array)
    if "last" not in readings:
        return readings["first"]
    if "first" in readings:
        # Axes of length one may settle it.
        exact = [
            end
            for end, given in (("first", array), ("last", moved))
            if given.shape == readings[end].shape
        ]
        if not file.is_matlab or BY_COLUMN in file.arrays or len(exact) == 1:
            return readings[exact[0] if len(exact) == 1 else "first"]
        raise AmbiguityError(
            f"{role} fits with its frames first, and with them last as is usual in MATLAB. "
            "Say which with --frame-axis first or --frame-axis last."
        )
    if array.shape[1:] == (2,) and not array.imag.any():
        raise AmbiguityError(
            f"{role} has two real columns. If they are real and imaginary parts, name them re "
            "and im, or save complex numbers."
        )
    if not file.is_matlab:
        raise AmbiguityError(
            f"{role} has shape {list(array.shape)}, which fits {' x '.join(axes)} only with its "
            "last axis moved to the front. Permute it so, or pass --frame-axis last."
        )
    return readings["last"]

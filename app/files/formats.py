"""Read arrays from NumPy, MATLAB or text files, and S-parameters from Touchstone."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rispilot.app.errors import InputError, ServiceError
from rispilot.app.files.contents import UNNAMED, Contents, Guard
from rispilot.app.files.matlab import read_mat
from rispilot.app.files.tables import read_table
from rispilot.app.settings import Limits

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")


def read_arrays(path: Path, limits: Limits) -> Contents:
    """Return a file's numeric arrays."""
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path} must end in one of {', '.join(READERS)}.")

    def guard(size: float) -> None:
        limits.require("memory_bytes", 4 * size, f"bytes of memory for {path}")

    with _explained(path):
        guard(path.stat().st_size)
        contents = reader(path, guard)
    for name, array in list(contents.arrays.items()):
        if array.dtype.kind not in "biufc" or not array.size:
            del contents.arrays[name]
            contents.skipped.append(name)
    contents.join_parts()
    return contents


def read_s_parameters(path: Path, frequency: float | None) -> np.ndarray:
    """Return a Touchstone file's S matrix at `frequency`, in hertz, by interpolation."""
    # The parser alone: `skrf.Network` would first try to unpickle the file.
    from skrf.io.touchstone import Touchstone

    with _explained(path):
        file = Touchstone(path)
        if file.parameter not in ("s", "z") and file.version.startswith("1"):
            # scikit-rf undoes this version's normalisation as if they were impedances.
            kind = str(file.parameter).upper()
            raise InputError(f"{path} holds {kind}-parameters. Save S- or Z-parameters instead.")
        frequencies, matrices = file.get_sparameter_arrays()
        if not len(frequencies):
            raise InputError(f"{path} holds no S-parameters.")
        span = f"{frequencies[0]:g} to {frequencies[-1]:g} Hz"
    if frequency is None and len(frequencies) > 1:
        raise InputError(f"{path} covers {span}. Choose a point with --frequency.")
    wanted = frequencies[0] if frequency is None else frequency
    if not frequencies[0] * (1 - 1e-9) <= wanted <= frequencies[-1] * (1 + 1e-9):
        raise InputError(f"{path} covers {span}, and --frequency {wanted:g} is outside that.")
    return np.apply_along_axis(lambda entry: np.interp(wanted, frequencies, entry), 0, matrices)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Each format's library fails in its own ways on a damaged file."""
    try:
        yield
    except InputError, ServiceError:
        raise
    except Exception as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            reason = "it holds pickled objects, or is no NumPy file. Save plain numeric arrays"
        else:
            reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        hint = " In Octave, save with -v7." * (path.suffix == ".mat" and path.exists())
        raise InputError(f"{path} cannot be read: {reason}.{hint}") from None


def _read_npy(path: Path, guard: Guard) -> Contents:
    array = np.array(np.lib.format.open_memmap(path, "r"))
    return Contents({name: array[name] for name in array.dtype.names or ()} or {UNNAMED: array})


def _read_npz(path: Path, guard: Guard) -> Contents:
    with zipfile.ZipFile(path) as archive:
        guard(sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as archive:
        return Contents({name: np.asarray(archive[name]) for name in archive.files})


READERS: dict[str, Callable[[Path, Guard], Contents]] = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".mat": read_mat,
    **dict.fromkeys(TABLE_SUFFIXES, lambda path, _: read_table(path)),
}

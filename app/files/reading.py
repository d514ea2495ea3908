"""Read named arrays from `.npy`, `.npz`, `.mat` and `.csv`, and S-parameters from Touchstone."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from app.errors import InputError, ServiceError
from app.files.tables import UNNAMED, read_table
from app.settings import Limits
from rispilot.codec import CodecError, checked

Arrays = dict[str, np.ndarray]
_Guard = Callable[[float], None]
_NUMERIC_CLASSES = (b"double", b"single", b"int", b"uint", b"logical")


class ArrayFile:
    """The numeric arrays in `FILE`, or the one that `FILE:name` picks."""

    def __init__(self, source: str, limits: Limits) -> None:
        stem, _, name = source.rpartition(":")
        picked = Path(stem).suffix.lower() in _READERS and not Path(source).exists()
        self.path = Path(stem if picked else source)
        self.is_table = self.path.suffix.lower() == ".csv"
        reader = _READERS.get(self.path.suffix.lower())
        if reader is None:
            raise InputError(f"{self.path} must end in one of {', '.join(_READERS)}.")

        def guard(size: float) -> None:
            limits.require("memory_bytes", 4 * size, f"bytes of memory for {self.path}")

        with _explained(self.path):
            guard(self.path.stat().st_size)
            found = reader(self.path, guard)
        self.arrays = {key: a for key, a in found.items() if a.dtype.kind in "biufc" and a.size}
        if picked and name not in self.arrays:
            raise InputError(f"{self.path} has no array {name!r}. It holds {self._listing()}.")
        self._picked = name if picked else None

    def get(self, name: str) -> np.ndarray | None:
        """Return the array called `name`, if there is one."""
        if name not in self.arrays:
            return None
        try:
            return checked(self.arrays[name])
        except CodecError as error:
            raise InputError(
                f"{self.path}{'' if name == UNNAMED else ':' + name} {error}."
            ) from None

    def pick(self, role: str, fit: Callable[[np.ndarray], object] = np.asarray) -> np.ndarray:
        """Return the array picked by name, or else the only one on which `fit` raises nothing."""
        names = [self._picked] if self._picked else list(self.arrays)
        if len(names) > 1:
            names = [name for name in names if _fits(fit, self.arrays[name])]
        if len(names) > 1 and role in names:
            names = [role]
        if len(names) != 1:
            raise InputError(
                f"{self.path} has {len(names) or 'no'} arrays that fit as {role}. It holds "
                f"{self._listing()}. Pick one as {self.path}:name."
            )
        array = self.get(names[0])
        assert array is not None
        return array

    def _listing(self) -> str:
        shapes = (
            f"{name!r} ({' x '.join(map(str, a.shape)) or 1})" for name, a in self.arrays.items()
        )
        return ", ".join(shapes) or "no numeric array"


def read_s_parameters(path: Path, frequency: float | None) -> np.ndarray:
    """Return a Touchstone file's S matrix at `frequency`, in hertz, by interpolation."""
    # The parser alone: `skrf.Network` would first try to unpickle the file.
    from skrf.io.touchstone import Touchstone

    with _explained(path):
        frequencies, matrices = Touchstone(path, encoding="utf-8-sig").get_sparameter_arrays()
        if not len(frequencies):
            raise InputError(f"{path} holds no S-parameters.")
        span = f"{frequencies[0]:g} to {frequencies[-1]:g} Hz"
    if frequency is None and len(frequencies) > 1:
        raise InputError(f"{path} covers {span}. Choose a point with --frequency.")
    wanted = frequencies[0] if frequency is None else frequency
    if not frequencies[0] * (1 - 1e-9) <= wanted <= frequencies[-1] * (1 + 1e-9):
        raise InputError(f"{path} covers {span}, and --frequency {wanted:g} is outside that.")
    return np.apply_along_axis(lambda entry: np.interp(wanted, frequencies, entry), 0, matrices)


def _fits(fit: Callable[[np.ndarray], object], array: np.ndarray) -> bool:
    try:
        fit(array)
    except InputError:
        return False
    return True


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Each format's library fails in its own ways on a damaged file."""
    try:
        yield
    except (InputError, ServiceError):
        raise
    except Exception as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            reason = "it holds pickled objects, or is no NumPy file. Save plain numeric arrays"
        else:
            reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        hint = " In Octave, save with -v7." * (path.suffix == ".mat" and path.exists())
        raise InputError(f"{path} cannot be read: {reason}.{hint}") from None


def _read_npy(path: Path, guard: _Guard) -> Arrays:
    array = np.array(np.lib.format.open_memmap(path, "r"))
    return (
        {name: array[name] for name in array.dtype.names} if array.dtype.names else {"array": array}
    )


def _read_npz(path: Path, guard: _Guard) -> Arrays:
    with zipfile.ZipFile(path) as archive:
        guard(sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as archive:
        return {name: np.asarray(archive[name]) for name in archive.files}


def _read_mat(path: Path, guard: _Guard) -> Arrays:
    from scipy import io, sparse

    if io.matlab.matfile_version(str(path))[0] == 2:
        return _read_hdf5_mat(path, guard)
    listed = [
        entry
        for entry in io.whosmat(path)
        if entry[2].encode().startswith((*_NUMERIC_CLASSES, b"sparse"))
    ]
    guard(sum(16 * math.prod(shape) for _, shape, _ in listed))
    names = [name for name, _, _ in listed]
    found = io.loadmat(path, variable_names=names)
    return {
        name: found[name].toarray() if sparse.issparse(found[name]) else found[name]
        for name in names
    }


def _read_hdf5_mat(path: Path, guard: _Guard) -> Arrays:
    """Version 7.3 is HDF5 with the axes reversed, and complex numbers as pairs."""
    import h5py

    with h5py.File(path) as file:
        sets = {
            name: file[name]
            for name in file
            if isinstance(file.get(name, getlink=True), h5py.HardLink)
            and isinstance(file[name], h5py.Dataset)
            and not (
                file[name].external or file[name].is_virtual or "MATLAB_empty" in file[name].attrs
            )
            and np.bytes_(file[name].attrs.get("MATLAB_class", b"double")).startswith(
                _NUMERIC_CLASSES
            )
        }
        guard(sum(16 * data.size for data in sets.values()))
        raw = {name: np.asarray(data[()]).T for name, data in sets.items()}
    return {name: a["real"] + 1j * a["imag"] if a.dtype.names else a for name, a in raw.items()}


_READERS: dict[str, Callable[[Path, _Guard], Arrays]] = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".mat": _read_mat,
    ".csv": lambda path, _: read_table(path),
}

"""Choose arrays from users' files, and keep an account of what was chosen."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from rispilot.app.errors import InputError
from rispilot.app.files.contents import UNNAMED, Contents
from rispilot.app.files.formats import READERS, TABLE_SUFFIXES, read_arrays
from rispilot.app.files.tables import AXES, HEX, POWERS
from rispilot.app.settings import Limits
from rispilot.codec import CodecError, checked

# Gives an array the shape that its role calls for, or raises `InputError`.
Fit = Callable[[np.ndarray], np.ndarray]

# An array with one of these names is never taken for something else unasked.
_ROLES = AXES | {
    *(HEX, *POWERS),
    *("received", "pilot_indices", "pilot_symbols", "combiners", "phase_shifts", "state_indices"),
    *("kernel", "direct_kernel", "noise_variance", "antennas", "elements", "ris_states", "groups"),
}
_MOST_LISTED = 12
# In these, a value that is missing is a packet that was lost.
_SAMPLES = "received", "power_db"


class AmbiguityError(InputError):
    """An array that may well be the right one, but cannot be read without a guess."""


class Files:
    """The files of one command, each read once."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._read: dict[Path, tuple[Contents, dict[str, str]]] = {}

    def open(self, source: str) -> ArrayFile:
        """Open `FILE`, or `FILE:name` for one of its arrays."""
        stem, _, name = source.rpartition(":")
        named = Path(stem).suffix.lower() in READERS and not Path(source).exists()
        path = Path(stem if named else source)
        if path not in self._read:
            self._read[path] = read_arrays(path, self.limits), {}
        return ArrayFile(path, *self._read[path], name.split(",") if named else [])

    def account(self) -> Iterator[str]:
        """Yield a line for each file: what was taken from it, and what was not."""
        for path, (contents, taken) in self._read.items():
            unused = [name for name in contents.arrays if name not in taken]
            unused = [name for name in unused if name not in contents.parts] + contents.skipped
            rest = f"; not used: {_some(list(dict.fromkeys(unused)))}" if unused else ""
            yield f"{path}: took {', '.join(taken.values()) or 'nothing'}{rest}"


class ArrayFile:
    """A file's arrays; `named` are those that the user chose."""

    def __init__(
        self, path: Path, contents: Contents, taken: dict[str, str], named: list[str]
    ) -> None:
        self.path, self._contents, self._taken = path, contents, taken
        self.arrays = contents.arrays
        self.is_table = path.suffix.lower() in TABLE_SUFFIXES
        self.is_matlab = path.suffix.lower() == ".mat"
        self.named = [self._existing(name) for name in named]

    def find(self, role: str) -> str | None:
        """Return the name of the array called `role`, in any case and in any struct."""
        if role in self.arrays:
            return role
        found = [name for name in self.arrays if name.rpartition(".")[2].lower() == role]
        if len(found) > 1:
            raise self._undecided(role, len(found))
        return found[0] if found else None

    @property
    def powers(self) -> str | None:
        """The name of its readings of power, unless it has complex samples or others were named."""
        if self.named:
            return self.named[0] if self.named[0].rpartition(".")[2].lower() in POWERS else None
        complex_samples = self.find("received") or any(
            np.nan_to_num(self.arrays[name]).imag.any() and name.rpartition(".")[2] not in _ROLES
            for name in self._contents.candidates
        )
        return None if complex_samples else next(filter(None, map(self.find, POWERS)), None)

    def get(self, role: str) -> np.ndarray | None:
        """Return the array called `role`, if there is one."""
        name = self.find(role)
        return None if name is None else self.take(name, role)

    def pick(self, role: str, fit: Fit = np.asarray) -> np.ndarray:
        """Return the array for `role`, in the shape that `fit` gives it."""
        return self.take(self.choose(role, fit), role, fit)

    def choose(self, role: str, fit: Fit) -> str:
        """Name the array that the user named, or the one called `role`, or the only one to fit."""
        if len(self.named) > 1:
            raise InputError(
                f"{role} is one array, but {len(self.named)} of {self.path} are named."
            )
        if name := self.named[0] if self.named else self.find(role):
            return name
        if role in self._contents.skipped:
            raise InputError(f"In {self.path}, {role} is no numeric array. Save it as a matrix.")
        names = self._contents.candidates
        if len(names) > 1 or self._contents.skipped:
            names = [name for name in names if name.rpartition(".")[2] not in _ROLES]
        if len(names) > 1:
            names = [name for name in names if fits(fit, self.arrays[name])]
        if len(names) > 1 and role == "received":
            # Pilots are complex, where times and powers are not.
            names = [name for name in names if np.nan_to_num(self.arrays[name]).imag.any()] or names
        if len(names) != 1:
            raise self._undecided(role, len(names))
        return names[0]

    def take(self, name: str, role: str, fit: Fit = np.asarray) -> np.ndarray:
        """Return the array called `name`, and note that it serves as `role`."""
        source = f"{self.path}{'' if name == UNNAMED else ':' + name}"
        faults, lossy = self._contents.faults, role in _SAMPLES
        if name in faults and not (lossy and name in self._contents.gapped):
            raise InputError(f"{self.path}, {faults[name]}.")
        lost = np.isnan(self.arrays[name]) & lossy
        lost &= not lost.all()
        try:
            array = checked(
                np.where(lost, 0, self.arrays[name]) if lost.any() else self.arrays[name]
            )
            fitted = fit(np.where(lost, np.nan, array) if lost.any() else array)
        except CodecError as error:
            raise InputError(f"{source} {error}.") from None
        except InputError as error:
            others = f" It holds {self.listing()}." if len(self.arrays) > 1 else ""
            raise InputError(f"{source}: {error}{others}") from None
        note = f"{'the array' if name == UNNAMED else name} ({_shape(array)})"
        if name != role or _shape(fitted.squeeze()) != _shape(array.squeeze()):
            note += f" as {role} ({_shape(fitted)})"
        self._taken[name] = note + f", with {lost.sum()} values lost" * bool(lost.any())
        return fitted

    def is_marked(self, name: str, meaning: str) -> bool:
        """Whether the flag called `name` is set; if so, it is noted in these words."""
        if marked := bool(self.arrays[name].any()):
            self._taken[name] = meaning
        self._contents.parts.add(name)
        return marked

    def _existing(self, name: str) -> str:
        # A table's names are read in lower case.
        found = name if name in self.arrays else self.find(name.lower())
        if found is None:
            raise InputError(f"{self.path} has no array {name!r}. It holds {self.listing()}.")
        return found

    def _undecided(self, role: str, count: int) -> InputError:
        faults = list(self._contents.faults.values())
        fault = f" It has a fault at {faults[0]}." if faults and not count else ""
        return InputError(
            f"{self.path} has {count or 'no'} arrays that fit as {role}. It holds "
            f"{self.listing()}. Name one {role}, or pick one as {self.path}:name.{fault}"
        )

    def listing(self) -> str:
        """Return what the file holds, in words."""
        names = [
            name
            for name in self.arrays
            if name not in self._contents.parts or name in self._contents.columns
        ]
        shapes = [f"{name!r} ({_shape(self.arrays[name])})" for name in names]
        unread = f", and what is no numeric array: {_some(self._contents.skipped)}"
        return (_some(shapes) or "no numeric array") + (unread if self._contents.skipped else "")


def fits(fit: Fit, array: np.ndarray) -> bool:
    """Whether `fit` accepts `array`, or would once a doubt is settled."""
    try:
        fit(array)
    except InputError as error:
        return isinstance(error, AmbiguityError)
    return True


def _shape(array: np.ndarray) -> str:
    return " x ".join(map(str, array.shape)) or "1"


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_LISTED} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more

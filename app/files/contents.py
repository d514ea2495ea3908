"""What a file holds: named arrays, with real and imaginary parts put together."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

UNNAMED = "array"
# Told the bytes that reading would take, it refuses too many.
Guard = Callable[[float], None]

_IMAGINARY = "im", "imag", "imaginary"
_PARTS = {"re": _IMAGINARY, "real": _IMAGINARY, "r": ("i",), "i": ("q",)}


@dataclass
class Contents:
    """A file's numeric arrays.

    Attributes:
        arrays: by name.
        faults: for an array that cannot be used, why. It matters only if that one is wanted.
        gapped: those whose only fault is values that are missing, as those of lost packets are.
        parts: the arrays from which others were made.
        columns: those of them that are plain columns of a table, and may be wanted alone.
        notes: a table's columns of text.
        skipped: what else the file holds, in words.
    """

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    gapped: set[str] = field(default_factory=set)
    parts: set[str] = field(default_factory=set)
    columns: list[str] = field(default_factory=list)
    notes: set[str] = field(default_factory=set)
    skipped: list[str] = field(default_factory=list)

    @property
    def candidates(self) -> list[str]:
        """The arrays that may be taken unasked."""
        return [name for name in self.arrays if name not in self.parts and name not in self.notes]

    def combine(self, name: str, array: np.ndarray, parts: list[str]) -> None:
        """Add an array that is made of `parts`, and has their faults."""
        if faults := [self.faults[part] for part in parts if part in self.faults]:
            self.faults[name] = faults[0]
            only_gaps = self.gapped >= self.faults.keys() & set(parts)
            self.gapped = self.gapped | {name} if only_gaps else self.gapped - {name}
        self.parts = (self.parts | set(parts)) - {name}
        self.arrays[name] = array

    def join_parts(self) -> None:
        """Make a complex array of each pair such as `y_re, y_im`, `I, Q` or `y, y_imag`."""
        for real in self.candidates:
            if real in self.parts or (pair := self._partner(real)) is None:
                continue
            name, imag, certain = pair
            first, second = self.arrays[real], self.arrays[imag]
            if first.shape == second.shape and not np.nan_to_num([first, second]).imag.any():
                self.combine(name, first.real + 1j * second.real, [real, imag])
            elif certain and not first.imag.any():
                self.combine(name, first, [real, imag])
                self.faults[name] = f"{real} and {imag} are not two real arrays of one shape"

    def _partner(self, real: str) -> tuple[str, str, bool] | None:
        """Return the pair's name, its imaginary part, and whether the names can mean only that."""
        others = {name.lower(): name for name in self.arrays if name not in self.parts}

        def find(before: str, marks: tuple[str, ...], after: str = "") -> str | None:
            names = (f"{before}{mark}{after}".lower() for mark in marks)
            return next((others[name] for name in names if name in others), None)

        for mark, imaginary in _PARTS.items():
            # The mark may stand anywhere, as in `y_re`, `yReal`, `re_y` or `run.I`.
            for found in re.finditer(f"(?=({mark}))", real, re.I):
                before, after = real[: found.start()], real[found.end(1) :]
                if len(mark) == 1 and (before[-1:].isalpha() or after[:1].isalpha()):
                    continue  # A letter inside a word is no mark.
                if imag := find(before, imaginary, after):
                    name = re.sub(r"[_.]{2}", "_", before + after).strip("_.") or UNNAMED
                    if name not in self.arrays:
                        return name, imag, len(mark) > 1
        imag = find(f"{real}_", _IMAGINARY) or find(real, _IMAGINARY)
        return None if imag is None else (real, imag, True)

"""Write results so that a failure never leaves half a file in place of a whole one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rispilot.app.errors import InputError
from rispilot.app.files.tables import write_table

SUFFIXES = (".npz", ".mat", ".npy", ".csv")


def require_writable(path: Path, suffixes: tuple[str, ...] = SUFFIXES) -> None:
    """Refuse an output path before the work, and not after it."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in one of {', '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write, which takes the place of `path` once it is complete."""
    draft = path.with_name(f".{path.stem}.partial{path.suffix.lower()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_arrays(path: Path, main: dict[str, np.ndarray], extra: dict[str, np.ndarray]) -> None:
    """Write `main`, whose arrays share their first axis; `.npz` and `.mat` also take `extra`."""
    require_writable(path)
    with replacing(path) as draft:
        if draft.suffix == ".npz":
            np.savez(draft, allow_pickle=False, **main, **extra)
        elif draft.suffix == ".mat":
            from scipy.io import savemat

            savemat(draft, main | extra)
        elif draft.suffix == ".csv":
            write_table(draft, main)
        else:
            np.save(draft, _one_array(main))


def write_integers(path: Path, states: np.ndarray) -> None:
    """Write state indices, one pattern a row."""
    write_arrays(path, {"state_indices": states}, {})


def write_hex(path: Path, states: np.ndarray) -> None:
    """Write each 1-bit pattern as `!0x` and hex digits, with element 0 in the highest bit."""
    digits = -(-states.shape[1] // 4)
    lines = (f"!0x{row.tobytes().hex().upper()[:digits]}\n" for row in np.packbits(states, axis=1))
    with replacing(path) as draft:
        draft.write_text("".join(lines), newline="\n")


def _one_array(arrays: dict[str, np.ndarray]) -> np.ndarray:
    """Several arrays become the fields of one."""
    first = next(iter(arrays.values()))
    if len(arrays) == 1:
        return first
    joined = np.empty(len(first), [(name, a.dtype, a.shape[1:]) for name, a in arrays.items()])
    for name, array in arrays.items():
        joined[name] = array
    return joined

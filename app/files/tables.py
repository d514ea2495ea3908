"""Tables of complex numbers, as MATLAB, NumPy, pandas and spreadsheets write them."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from app.errors import InputError

_COLUMN_NAME = re.compile(r"(\w+?)(?:\[(\d+)\])?")
_PART_NAMES = (["re", "im"], ["real", "imag"], ["real", "imaginary"], ["i", "q"])
_NUMBER_START = re.compile(r"\(?[-+\N{MINUS SIGN}]?[.,]?\d")
_SPELLINGS = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": "", " ": "", "*": "", ",": "."}
)
UNNAMED = "table"

_Row = tuple[int, list[str]]


def read_table(path: Path) -> dict[str, np.ndarray]:
    """Return the table whole, or as named arrays if its header reads `name[0], name[1], ...`."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    rows = _rows(text)
    start = next((i for i, (_, cells) in enumerate(rows) if not _is_heading(cells)), len(rows))
    if start + 1 < len(rows) and _counts_columns(rows[start][1], rows[start + 1][1]):
        start += 1
    if start == len(rows):
        raise InputError(f"{path} holds no numbers.")
    body = rows[start:]
    width = len(body[0][1])
    for line, cells in body:
        if len(cells) != width:
            raise InputError(
                f"{path}, line {line}: {len(cells)} values where the first row has {width}."
            )
    # A title may stand above the names, and units below them.
    headings = [[cell.lower().replace(" ", "_") for cell in cells] for _, cells in rows[:start]]
    header = next((names for names in headings if len(names) == width), None)
    header = next((names for names in headings if len(names) == width and _is_known(names)), header)
    if header is None:
        return {UNNAMED: np.array([_numbers(path, row, range(width)) for row in body])}
    # Under a header, a column with no number in it is a note.
    kept = [k for k in range(width) if any(_is_number(cells[k]) for _, cells in body)]
    names, values = [header[k] for k in kept], np.array([_numbers(path, row, kept) for row in body])
    if not names[0] and (values[:, 0] == values[0, 0] + np.arange(len(values))).all():
        names, values = names[1:], values[:, 1:]  # The row labels that pandas adds.
    for parts in _PART_NAMES:
        if sorted(names) == sorted(parts):
            real, imag = (values[:, names.index(part)] for part in parts)
            return {UNNAMED: real + 1j * imag}
    return _by_name(names, values)


def _is_known(names: list[str]) -> bool:
    return any(name.endswith("[0]") for name in names) or any(
        set(p) <= set(names) for p in _PART_NAMES
    )


def _is_number(cell: str) -> bool:
    return bool(_NUMBER_START.match(cell)) or cell.lower() in ("nan", "inf", "-inf")


def _rows(text: str) -> list[_Row]:
    lines = [(n, line.strip(" ")) for n, line in enumerate(text.splitlines(), 1)]
    lines = [
        (n, line) for n, line in lines if line.strip() and not line.startswith(("# ", "%", "sep="))
    ]
    # Commas may be decimal marks, so a rarer separator goes first.
    sample = "".join(line for _, line in lines if _NUMBER_START.match(line.lstrip("\"'\t")))
    separator = next((mark for mark in ";\t|," if mark in sample), ",")
    if separator not in sample and not re.search(r"[-+] ", sample):
        separator = " "
    reader = csv.reader((line for _, line in lines), delimiter=separator, skipinitialspace=True)
    rows = [
        (n, [cell.strip() for cell in cells]) for (n, _), cells in zip(lines, reader, strict=False)
    ]
    for _, cells in rows:
        while cells and not cells[-1]:
            cells.pop()
    return [row for row in rows if row[1]]


def _is_heading(cells: list[str]) -> bool:
    if not cells[0] and cells[1:] == [str(n) for n in range(len(cells) - 1)]:
        return True
    return not any(map(_is_number, cells))


def _counts_columns(first: list[str], second: list[str]) -> bool:
    """Whether `first` is the 0, 1, 2, ... that pandas puts over columns of other numbers."""
    return first == [str(n) for n in range(len(first))] and not all(map(str.isdecimal, second))


def _numbers(path: Path, row: _Row, columns: Iterable[int]) -> list[complex]:
    line, cells = row
    numbers = []
    for column in columns:
        spelled = re.sub(r"[iI](\)?)$", r"j\1", cells[column].translate(_SPELLINGS)).replace(
            "+-", "-"
        )
        try:
            # NumPy brackets only complex numbers, and a spreadsheet's (1.5) may mean -1.5.
            numbers.append(complex(spelled) if "j" in spelled.lower() else float(spelled))
        except ValueError:
            raise InputError(
                f"{path}, line {line}, column {column + 1}: {cells[column][:40]!r} "
                "is not a number. Write each as -1.5, 1+2i or (1+2j)."
            ) from None
    return numbers


def _by_name(header: list[str], values: np.ndarray) -> dict[str, np.ndarray]:
    matches = [found for name in header if (found := _COLUMN_NAME.fullmatch(name))]
    if len(matches) < len(header) or not any(found[2] for found in matches):
        return {UNNAMED: values}
    columns = defaultdict(list)
    for place, found in enumerate(matches):
        columns[found[1]].append((int(found[2] or 0), place))
    return {name: values[:, [place for _, place in sorted(own)]] for name, own in columns.items()}


def write_table(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """Write arrays that share their first axis side by side, named if there are several."""
    blocks = [array.reshape(len(array), -1) for array in arrays.values()]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        if len(blocks) > 1:
            widths = zip(arrays, (block.shape[1] for block in blocks), strict=True)
            writer.writerow(f"{name}[{k}]" for name, width in widths for k in range(width))
        for row in np.hstack(blocks).tolist():
            writer.writerow(f"{v.real!r}{v.imag:+}j" if isinstance(v, complex) else v for v in row)

"""Tables of complex numbers, as MATLAB, NumPy, pandas, instruments and spreadsheets write them."""

import csv
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rispilot.app.errors import InputError
from rispilot.app.files import cells
from rispilot.app.files.contents import UNNAMED, Contents

PILOT_NUMBERS = (
    "pilot_indices",
    "pilot",
    "pilot_index",
    "pilot_idx",
    "pilot_number",
    "pattern",
    "packet",
)
# Names of what data are listed against or annotated with, and never of the data.
AXES = {*PILOT_NUMBERS, "frame", "subcarrier", "sample", "index", "idx", "note", "comment"}
AXES |= {"t", "time", "timestamp", "date", "f", "freq", "frequency"}

POWERS = "power_db", "power_dbm", "rssi", "rssi_db", "rssi_dbm"
# The bits of a column of hex patterns, whatever its heading.
HEX = "hex_patterns"

_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])|%|!(?!0[xX])|//|sep=|BEGIN\b|END\b")
_INDEXED = re.compile(r"(.*?)[_. ]?[\[(]?(\d+)[\])]?")
_TELLING = re.compile(r"(\w*_)?(re|real|i)|[a-z_]+[\[(]?[01][\])]?|received|" + "|".join(POWERS))
_UNIT = re.compile(r" *[\[(](?!\d+[\])])[^\[\]()]*[\])]$")


class _Row(NamedTuple):
    line: int
    text: str
    cells: list[str]
    comment: bool


def read_table(path: Path) -> Contents:
    """Return the table whole, or as the arrays that its header names."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    headings, body = _split(_rows(cells.without_pairs(text)))
    if not body:
        raise InputError(f"{path} holds no numbers.")
    header = _header(headings, max(len(row.cells) for row in body))
    contents = _unnamed(path, body) if header is None else _named(header, body)
    if (place := _hex_place(body)) is not None:
        _add_hex(contents, body, place)
    contents.skipped += [
        f"line {row.line} ({_shortened(row.text)})"
        for row in headings
        if not row.comment and (row is not header or len(row.cells) == 1)
    ]
    return contents


def _rows(text: str) -> list[_Row]:
    lines = [(n, line.strip(" ")) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    # Commas may be decimal marks, so a rarer separator goes first.
    sample = "".join(
        line for _, line in lines[-50:] if cells.starts_as_number(line.lstrip("\"'\t"))
    )
    sample = sample or "".join(line for _, line in lines[-50:])
    separator = next((mark for mark in ";\t|," if mark in sample), ",")
    if separator not in sample and not re.search(r"[-+] ", sample):
        separator = " "
    comments = [bool(_COMMENT.match(line)) for _, line in lines]
    bare = (
        line.lstrip("#%!/ ").replace('"', "") if comment else line
        for (_, line), comment in zip(lines, comments, strict=True)
    )
    reader, rows, done = csv.reader(bare, delimiter=separator, skipinitialspace=True), [], 0
    for found in reader:
        found = [cell.strip() for cell in found]
        while found and not found[-1]:
            found.pop()
        if found:
            rows.append(_Row(*lines[done], found, comments[done]))
        done = reader.line_num
    return rows


def _split(rows: list[_Row]) -> tuple[list[_Row], list[_Row]]:
    """Return the titles, comments and headers at the top, and the rows of data under them."""
    start = next((k for k, row in enumerate(rows) if _is_data(row)), len(rows))
    # A title such as `Run,3` holds a number too, but a header follows it.
    for place in range(start, len(rows) - 1):
        if _is_data(rows[place]) and cells.number(rows[place].cells[0]) is not None:
            break
        row, below = rows[place : place + 2]
        if not _is_data(row) and _is_data(below) and len(row.cells) >= len(below.cells):
            start = place + 1
            break
    body = [row for row in rows[start:] if not row.comment]
    named = body and _header([row for row in rows[:start] if not row.comment], len(body[0].cells))
    if (
        len(body) > 1
        and not (named and _is_known(named))
        and _numbers_the_columns(body[0].cells, body[1:])
    ):
        return [*rows[:start], body[0]], body[1:]
    return rows[:start], body


def _is_data(row: _Row) -> bool:
    if row.comment:
        return False
    # A bare i or -j is a number, unless it stands among names.
    return any(map(cells.starts_as_number, row.cells)) or all(
        cell.islower() and cells.number(cell) is not None for cell in row.cells
    )


def _numbers_the_columns(first: list[str], rest: list[_Row]) -> bool:
    """Whether `first` is a 0, 1, 2, ... or 1, 2, 3, ... that cannot be a row like the `rest`."""
    count = first if first[0] else first[1:]
    if not any(count == [str(k + start) for k in range(len(count))] for start in (0, 1)):
        return False
    below = [cell for row in rest for cell in row.cells]
    whole = [abs(int(cell)) for cell in below if cell.removeprefix("-").isdecimal()]
    if not first[0]:
        return True  # pandas leaves the corner over its row labels empty.
    if len(count) == 1:
        return (
            count == ["0"] and all(cell.endswith(("j", "j)")) for cell in below) and "(" in below[0]
        )
    if len(whole) == len(below):
        return int(count[-1]) > max(whole) + 1
    return len(count) > 2 or not whole


def _header(headings: list[_Row], width: int) -> _Row | None:
    """A title may stand above the names, and units below them."""
    wide = [row for row in headings if len(row.cells) >= width]
    wide = [row for row in wide if not row.comment] or [row for row in wide if row is headings[-1]]
    exact = [row for row in wide if len(row.cells) == width] or wide
    return max(exact, key=lambda row: (_is_known(row), len(set(row.cells))), default=None)


def _name(cell: str) -> str:
    """Return a column's name without its unit; `S21(REAL)` and `re:S21` name parts."""
    name = re.sub(r" *[\[(](re|im|real|imag)[\])]", r"_\1", cell.lower())
    return re.sub(r"[ :]", "_", _UNIT.sub("", name))


def _is_known(row: _Row) -> bool:
    """Whether a row holds a name that only a header would."""
    names = [_name(cell) for cell in row.cells]
    return len(names) > 1 and any(name in AXES or _TELLING.fullmatch(name) for name in names)


def _unnamed(path: Path, body: list[_Row]) -> Contents:
    width, patterns = len(body[0].cells), _hex_place(body)
    columns = [_column(body, place) for place in range(width) if place != patterns]
    for row in body:
        if len(row.cells) != width:
            raise InputError(
                f"{path}, line {row.line}: {len(row.cells)} values where the first row has "
                f"{width}, in {_shortened(row.text)}. {cells.FORMS}."
            )
    if fault := next((fault for _, fault in columns if fault), None):
        raise InputError(f"{path}, {fault}.")
    return Contents({UNNAMED: np.hstack([values for values, _ in columns])} if columns else {})


def _hex_place(body: list[_Row]) -> int | None:
    """Return the column of hex patterns. Flags and addresses in hex are shorter."""
    lengths = [len(cell) * cells.is_hex(cell) for cell in body[0].cells]
    return lengths.index(max(lengths)) if any(lengths) else None


def _add_hex(contents: Contents, body: list[_Row], place: int) -> None:
    found = [row.cells[place] if place < len(row.cells) else "" for row in body]
    bits = [cells.hex_bits(cell) for cell in found]
    contents.arrays[HEX] = np.zeros((len(body), len(bits[0])))
    for index, (row, own) in enumerate(zip(body, bits, strict=True)):
        if len(own) != len(bits[0]):
            contents.faults[HEX] = (
                f"line {row.line}, column {place + 1}: {found[index][:80]!r} is not 0x and "
                f"{len(bits[0]) // 4} hex digits, as the first pattern is"
            )
            return
        contents.arrays[HEX][index] = own


def _named(header: _Row, body: list[_Row]) -> Contents:
    names = [_name(cell) for cell in header.cells]
    names[0] = names[0] or "index"  # The row labels that pandas adds.
    repeats, seen, contents = Counter(names), Counter[str](), Contents()
    for place, name in enumerate(names):
        if place == _hex_place(body):
            continue
        seen[name] += 1
        name = f"{name}[{seen[name]}]" if repeats[name] > 1 or not name else name
        contents.arrays[name], fault = _column(body, place)
        if fault:
            contents.faults[name] = fault
            if _only_gaps(body, place, contents.arrays[name]):
                contents.gapped.add(name)
    columns = list(contents.arrays)
    contents.join_parts()
    _group(contents)
    contents.join_parts()
    # A column with no number in it is a note.
    contents.notes = {name for name in columns if _is_text(contents, name)}
    data = [name for name in contents.candidates if name not in AXES]
    if len(data) > 1 and not contents.parts and not {"received", *POWERS} & set(data):
        contents.combine(UNNAMED, np.hstack([contents.arrays[name] for name in data]), data)
        contents.columns = data
    return contents


def _only_gaps(body: list[_Row], place: int, column: np.ndarray) -> bool:
    """Whether a column has numbers, and all else in it marks a value that is missing."""
    lost = [row for row, gap in zip(body, np.isnan(column[:, 0]), strict=True) if gap]
    marks = {cell.lower() for row in lost for cell in row.cells[place : place + 1]}
    return len(lost) < len(body) and marks <= cells.GAPS


def _is_text(contents: Contents, name: str) -> bool:
    return name in contents.faults and bool(np.isnan(contents.arrays[name]).all())


def _group(contents: Contents) -> None:
    """Make one array of columns such as `y[0], y[1]` or `y_1, y_2`."""
    groups = defaultdict(list)
    for name in contents.candidates:
        if found := _INDEXED.fullmatch(name):
            groups[found[1] or UNNAMED].append((int(found[2]), name))
    for name, members in groups.items():
        parts = [part for _, part in sorted(members)]
        if name not in contents.arrays and (len(parts) > 1 or parts[0].endswith(("]", "_1"))):
            contents.combine(name, np.hstack([contents.arrays[part] for part in parts]), parts)


def _column(body: list[_Row], place: int) -> tuple[np.ndarray, str | None]:
    """Return a column, (rows, 1), with NaN for what is no number, and the first such fault."""
    found = [row.cells[place] if place < len(row.cells) else "" for row in body]
    values = list(map(cells.number, found))
    column = np.array([np.nan if value is None else value for value in values], complex)[:, None]
    if None not in values:
        return column, None
    row, cell = body[values.index(None)], found[values.index(None)]
    where = f"line {row.line}, column {place + 1}"
    if not cell:
        return column, f"{where} is empty"
    within = f", in {_shortened(row.text)}" if len(row.cells) > 1 else ""
    return column, f"{where}: {cell[:80]!r} is not a number{within}. {cells.FORMS}"


def _shortened(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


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

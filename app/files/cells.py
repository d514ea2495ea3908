"""Numbers as MATLAB, NumPy, Julia, C++ and spreadsheets write them in text."""

import re

FORMS = "Write each as -1.5, 1+2i or (1+2j), with a decimal comma only where ; separates values"
# What logs and spreadsheets write for a value that is missing, in lower case.
GAPS = {"", "nan", "na", "n/a", "#n/a", "none", "null"}

_REAL = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf)"
_COMPLEX = re.compile(
    rf"(?:(?P<real>[-+]? ?(?:{_REAL})) *(?=[-+]))?"
    rf"(?P<signs>(?:[-+] *){{0,2}})(?P<imag>{_REAL})? ?\*?(?:[ijIJ]|im)"
)
_CPP_PAIR = re.compile(rf"\(([-+]?(?:{_REAL})), ?([-+]?(?:{_REAL}))\)")
_HEX = re.compile(r"!?0[xX]([0-9a-fA-F]+)")
_NUMBER_START = re.compile(r"!0[xX]|\(?[-+\N{MINUS SIGN}]?[.,]?\d|[-+]?(?i:nan|inf)$")
_SPELLINGS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", ",": ".", "_": "?"})


def number(cell: str) -> complex | None:
    """Return the number in `cell`, if it is one."""
    text = cell.translate(_SPELLINGS).strip()
    # NumPy brackets only complex numbers, and a spreadsheet's (1.5) may mean -1.5.
    if not text.endswith(("i", "j", "I", "J", "m", ")")):
        try:
            return float(text)
        except ValueError:
            return None
    found = _COMPLEX.fullmatch(text[1:-1] if text.startswith("(") else text)
    if found is None:
        return None
    sign = -1 if found["signs"].count("-") % 2 else 1
    real = (found["real"] or "0").replace(" ", "")
    return complex(float(real), sign * float(found["imag"] or 1))


def is_hex(cell: str) -> bool:
    """Whether `cell` is hex digits after `0x`, or after `!0x` as a controller takes them."""
    return bool(_HEX.fullmatch(cell))


def hex_bits(cell: str) -> list[int]:
    """Return the bits of such a cell, the highest first; none if it is no such cell."""
    digits = found[1] if (found := _HEX.fullmatch(cell)) else ""
    return [int(bit) for digit in digits for bit in f"{int(digit, 16):04b}"]


def starts_as_number(cell: str) -> bool:
    """Whether `cell` was surely meant as a number, a date or the like, and is no name."""
    return bool(_NUMBER_START.match(cell))


def without_pairs(text: str) -> str:
    """Rewrite each `(re,im)` of C++ as one cell, so that its comma separates nothing."""
    return text if ";" in text else _CPP_PAIR.sub(r"(\1+\2j)", text)

"""Users' files of arrays."""

from app.files.reading import ArrayFile, read_s_parameters
from app.files.writing import require_writable, write_arrays, write_hex, write_integers

__all__ = [
    "ArrayFile",
    "read_s_parameters",
    "require_writable",
    "write_arrays",
    "write_hex",
    "write_integers",
]

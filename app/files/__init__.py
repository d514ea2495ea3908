"""Users' files of arrays."""

from rispilot.app.files.formats import read_s_parameters
from rispilot.app.files.reading import ArrayFile, Files
from rispilot.app.files.writing import require_writable, write_arrays, write_hex, write_integers

__all__ = [
    "ArrayFile",
    "Files",
    "read_s_parameters",
    "require_writable",
    "write_arrays",
    "write_hex",
    "write_integers",
]

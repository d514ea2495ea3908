"""MATLAB's files, of versions 4 to 7.3. A struct's fields become arrays with dotted names."""

import math
import struct
import zlib
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from rispilot.app.files.contents import Contents, Guard

_HEADER_BYTES, _COMPRESSED = 128, 15
_NUMERIC_CLASSES = (b"double", b"single", b"int", b"uint", b"logical")


def read_mat(path: Path, guard: Guard) -> Contents:
    """Return the numeric arrays, and note the names of all else."""
    from scipy import io

    contents, version = Contents(), io.matlab.matfile_version(str(path))[0]
    if version == 2:
        import h5py

        with h5py.File(path) as file:
            _add_hdf5(contents, "", file, guard)
        return contents
    variables: list[Any] = [path]
    if version == 1:
        # One at a time, since SciPy can neither list nor tell apart strings, tables and objects.
        with path.open("rb") as source:
            variables = [stream for _, stream in io.matlab.varmats_from_mat(source)]
        guard(sum(map(_unpacked_bytes, variables)))
    for variable in variables:
        for name, value in io.loadmat(variable, spmatrix=False).items():
            if not name.startswith("__"):
                _add(contents, name, value, guard)
    return contents


def _unpacked_bytes(variable: BytesIO) -> int:
    """SciPy tells the size of no struct, but each variable begins with its own."""
    head = variable.getvalue()[: _HEADER_BYTES + 1024]
    tag = struct.Struct("<II" if head[126:128] == b"IM" else ">II")
    kind, size = tag.unpack_from(head, _HEADER_BYTES)
    if kind == _COMPRESSED:
        _, size = tag.unpack(zlib.decompressobj().decompress(head[_HEADER_BYTES + 8 :], 8))
    return int(size)


def _add(contents: Contents, name: str, value: Any, guard: Guard) -> None:
    from scipy import sparse

    if sparse.issparse(value):
        guard(16 * math.prod(value.shape))
        contents.arrays[name] = value.toarray()
    elif type(value) is not np.ndarray:
        contents.skipped.append("a string, table, function or object")
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            _add(contents, f"{name}.{field}", value.flat[0][field], guard)
    else:
        guard(16 * value.size)
        contents.arrays[name] = value


def _add_hdf5(contents: Contents, prefix: str, group: Any, guard: Guard) -> None:
    """Version 7.3 is HDF5 with the axes reversed, and complex numbers as pairs."""
    import h5py

    for key in group:
        # Links and external storage could lead to any file on this machine.
        if key.startswith("#") or not isinstance(group.get(key, getlink=True), h5py.HardLink):
            continue
        name, node = prefix + key, group[key]
        kind = np.bytes_(node.attrs.get("MATLAB_class", b"double"))
        if isinstance(node, h5py.Group) and kind == b"struct":
            _add_hdf5(contents, f"{name}.", node, guard)
        elif isinstance(node, h5py.Group) and "MATLAB_sparse" in node.attrs:
            _add(contents, name, _sparse(node, guard), guard)
        elif (
            isinstance(node, h5py.Dataset)
            and kind.startswith(_NUMERIC_CLASSES)
            and not (node.external or node.is_virtual or "MATLAB_empty" in node.attrs)
        ):
            guard(16 * (node.size + sum(array.size for array in contents.arrays.values())))
            array = np.asarray(node[()]).T
            contents.arrays[name] = (
                array["real"] + 1j * array["imag"] if array.dtype.names else array
            )
        else:
            contents.skipped.append(name)


def _sparse(group: Any, guard: Guard) -> Any:
    """MATLAB keeps compressed columns, and leaves out the values and rows if all are zero."""
    from scipy import sparse

    _add_hdf5(parts := Contents(), "", group, guard)
    values, rows, starts = (np.ravel(parts.arrays.get(key, ())) for key in ("data", "ir", "jc"))
    shape = int(group.attrs["MATLAB_sparse"]), len(starts) - 1
    matrix = sparse.csc_array((values, rows.astype(int), starts.astype(int)), shape)
    matrix.check_format()
    return matrix

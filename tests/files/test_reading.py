import zipfile

import h5py
import numpy as np
import pytest
from scipy import io, sparse

from app.errors import InputError, TooLargeError
from app.files import ArrayFile, read_s_parameters, write_arrays, write_hex
from app.settings import Limits
from tests.support.cases import SHARED, normal

MATRIX = np.array([[1 + 2j, -0.5], [3e-15j, 4 - 1j]])


def read(source, limits=None):
    return ArrayFile(str(source), limits or Limits()).pick("kernel")


@pytest.mark.parametrize(
    "text",
    [
        "1+2i,-0.5\n0+3e-15i,4-1i\n",
        " (1+2j), (-0.5+0j)\n (3e-15j), (4-1j)\n",
        " (1+2j)  (-0.5+0j)\n (3e-15j)  (4+-1j)\n",
        "\ufeff1 + 2i,-0.5\r\n3E-15i,4 - 1i\r\n\r\n",
        'Measured on Monday\n\na,b\n"1+2j",-0.5,\n3e-15j,4-1j,\n,,\n',
        "# a comment\n1+2i;-0,5\n3e-15i;4-1i\n",
        "1+2i\t-0.5\n3e-15i\t4\N{MINUS SIGN}1i",
        ",0,1\n0,(1+2j),(-0.5+0j)\n1,3e-15j,(4-1j)\n",
        "0,1\n(1+2j),(-0.5+0j)\n3e-15j,(4-1j)\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (path := tmp_path / "k.CSV").write_bytes(text.encode())
    assert np.array_equal(read(path), MATRIX)


def test_columns_of_real_and_imaginary_parts(tmp_path):
    (path := tmp_path / "y.csv").write_text("Q,I,Note\nV,V,text\n2,1,first\n-4,3,last\n")
    assert read(path).tolist() == [1 + 2j, 3 - 4j]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("k.csv", b"1,2\n3\n", "line 2: 1 values"),
        ("k.csv", b"1,2\n3,n/a\n", "line 2, column 2: 'n/a'"),
        ("k.csv", b"1,2\n3,NaN\n", r"NaN or infinity at \[1, 1\]"),
        ("k.csv", "1,2".encode("utf-16"), "not UTF-8"),
        ("k.csv", b"1,(2.5)", "column 2"),
        ("k.csv", b"", "no numbers"),
        ("k.npy", b"rubbish", "cannot be read"),
        ("k.npz", b"rubbish", "cannot be read"),
        ("k.mat", b"# Created by Octave" + b" " * 200, "save with -v7"),
        ("k.txt", b"1", "must end in"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".csv"])
def test_what_is_written_reads_back_exactly(tmp_path, rng, suffix):
    arrays, path = (
        {"combiners": normal(rng, 3, 1), "phase_shifts": 1e-20 * normal(rng, 3, 12)},
        tmp_path / f"d{suffix}",
    )
    write_arrays(path, arrays, {})
    np.testing.assert_equal(ArrayFile(str(path), Limits()).arrays, arrays)
    write_arrays(path, {"kernel": MATRIX}, {})
    assert np.array_equal(read(path), MATRIX)
    assert list(tmp_path.iterdir()) == [path]


def test_mat_7_3_gives_the_same_array_as_version_5(tmp_path, rng):
    array = normal(rng, 2, 3, 4)
    io.savemat(
        tmp_path / "old.mat", {"h": array, "note": "text", "cells": np.array([1, "a"], object)}
    )
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["h"] = np.ascontiguousarray(array.T).view([("real", float), ("imag", float)])
        file["note"] = np.array([116], np.uint16)
        file["note"].attrs["MATLAB_class"] = np.bytes_("char")
    with (tmp_path / "new.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert np.array_equal(read(tmp_path / "old.mat"), array)
    assert np.array_equal(read(tmp_path / "new.mat"), array)


def test_several_arrays_are_listed_and_one_can_be_picked(tmp_path):
    io.savemat(path := tmp_path / "a:b.mat", {"K": MATRIX, "I": sparse.eye(2)})
    with pytest.raises(InputError, match=r"'K' \(2 x 2\), 'I' \(2 x 2\).*:name"):
        read(path)
    assert np.array_equal(read(f"{path}:I"), np.eye(2))
    with pytest.raises(InputError, match="no array 'X'"):
        read(f"{path}:X")


def test_pickles_and_bombs_are_refused(tmp_path):
    np.save(tmp_path / "p.npy", np.array([{}], object))
    np.savez(tmp_path / "p.npz", a=np.array([{}], object))
    for name in ("p.npy", "p.npz"):
        with pytest.raises(InputError, match="pickled"):
            read(tmp_path / name)
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.npy", bytes(10**7))
    with pytest.raises(TooLargeError):
        read(tmp_path / "bomb.npz", Limits(memory_bytes=10**6))


def test_touchstone_is_read_at_a_frequency(tmp_path):
    (path := tmp_path / "pair.s2p").write_text(
        "! two ports\n# GHz S RI R 50\n1 .1 0 .2 0 .3 0 .4 0\n3 .1 .2 .2 0 .3 0 .6 0\n"
    )
    assert np.allclose(read_s_parameters(path, 2e9), [[0.1 + 0.1j, 0.3], [0.2, 0.5]])
    for frequency, message in ((None, "--frequency"), (2.0, "outside")):
        with pytest.raises(InputError, match=message):
            read_s_parameters(path, frequency)


def test_hex_lines_put_the_top_left_element_in_the_highest_bit(tmp_path):
    states = np.zeros((2, 256), np.int64)
    states[0, 0] = states[1, 17] = states[1, 255] = 1
    write_hex(tmp_path / "lines", states)
    assert (tmp_path / "lines").read_text().split() == [
        "!0x8" + "0" * 63,
        "!0x00004" + "0" * 58 + "1",
    ]


@pytest.mark.skipif(not SHARED.exists(), reason="the sample files are not beside this checkout")
def test_files_that_other_programs_wrote():
    folder = SHARED / "data" / "formats"
    assert read(folder / "small_csv_complex_comma_nh.csv")[0, 0] == pytest.approx(
        -1.6843293 + 1.7056156j
    )
    assert read(folder / "v5_multiDimComplexMatrix.mat").ndim > 2
    assert read(folder / "v73_complex.mat").tolist() == [
        [1, -1, 1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j, 1j]
    ]
    reflection = read_s_parameters(folder / "Agilent_E5071B.s4p", 5e8)[0, 0]
    assert 20 * np.log10(abs(reflection)) == pytest.approx(-0.2290151)

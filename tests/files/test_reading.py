import struct
import subprocess
import zipfile
from contextlib import contextmanager

import h5py
import numpy as np
import pytest
from scipy import io, sparse

from rispilot.app.errors import InputError, TooLargeError
from rispilot.app.files import Files, read_s_parameters, write_arrays, write_hex
from rispilot.app.settings import Limits
from tests.support.cases import SHARED, normal

MATRIX = np.array([[1 + 2j, -0.5], [3e-15j, 4 - 1j]])


def read(source, limits=None):
    return Files(limits or Limits()).open(str(source)).pick("kernel")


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
        "1,2\n1+2i,-0.5\n3e-15i,4-1i\n",
        "Var1,Var2\n1+2i,-0.5\n3e-15i,4-1i\n",
        "Run,7\nk_1,k_2\n1+2i,-0.5\n3e-15i,4-i\n",
        "(1,2),(-0.5,0)\n(0,3e-15),(4,-1)\n",
        "1 + 2im\t-0.5 + 0.0im\n0.0 + 3.0e-15im\t4 - 1im\n",
        "re,im,re,im\n1,2,-0.5,0\n0,3e-15,4,-1\n",
        "time,k0_re,k0_im,k1_re,k1_im\n10:00,1,2,-0.5,0\n10:01,0,3e-15,4,-1\n",
        "0,1\n(1+2j),(-0.5+0j)\n3e-15j,(4-1j)\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (path := tmp_path / "k.CSV").write_bytes(text.encode())
    assert np.array_equal(read(path), MATRIX)


@pytest.mark.parametrize(
    "text",
    [
        "Q,I,Note\nV,V,text\n2,1,first\n-4,3,\n",
        "# re,im\n1,2\n3,-4\n",
        "% Real Imag\n1 2\n3 -4\n",
        "t (s),y_re (V),y_im (V)\n0,1,2\n0.1,3,-4\n",
        "rx,rx_imag,comment\n1,2,7\n3,-4,door open\n",
        "!Instrument, serial 12\nBEGIN CH1\nFreq(Hz),Re(S21),Im(S21)\n1e9,1,2\n2e9,3,-4\nEND\n",
        "0\n(1+2j)\n(3-4j)\n",
        "Time(s),S21(REAL),S21(IMAG)\n0,1,2\n1,3,-4\n",
    ],
)
def test_columns_of_real_and_imaginary_parts(tmp_path, text):
    (path := tmp_path / "y.txt").write_text(text)
    assert read(path).ravel().tolist() == [1 + 2j, 3 - 4j]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("0\n0.5\n-0.5\n", [[0], [0.5], [-0.5]]),
        ("j\n-1\n-j\n", [[1j], [-1], [-1j]]),
        ("0,1,2,3\n0,1,2,3\n", [[0, 1, 2, 3]] * 2),
        ("0,1,2,3\n1,0,0,1\n", [[1, 0, 0, 1]]),
        ("1,2\n2,5.5\n", [[1, 2], [2, 5.5]]),
    ],
)
def test_a_first_row_is_a_header_only_if_it_cannot_be_data(tmp_path, text, rows):
    (path := tmp_path / "s.csv").write_text(text)
    assert read(path).tolist() == rows


@pytest.mark.parametrize("names", [("y_real", "y_imag"), ("yRe", "yIm"), ("I", "Q"), ("y", "y_im")])
def test_arrays_of_real_and_imaginary_parts_are_joined(tmp_path, names):
    np.savez(
        path := tmp_path / "y.npz", **dict(zip(names, (MATRIX.real, MATRIX.imag), strict=True))
    )
    assert np.array_equal(read(path), MATRIX)
    np.savez(path, y_re=MATRIX.real, y_im=MATRIX.imag[0])
    with pytest.raises(InputError, match="one shape"):
        read(path)


def test_the_account_says_what_was_taken_and_what_was_not(tmp_path):
    io.savemat(path := tmp_path / "k.mat", {"lab": {"K": MATRIX, "who": "me"}, "t": [1, 2]})
    files = Files(Limits())
    assert np.array_equal(files.open(str(path)).pick("kernel"), MATRIX)
    assert list(files.account()) == [
        f"{path}: took lab.K (2 x 2) as kernel (2 x 2); not used: t, lab.who"
    ]


def test_matlab_objects_beside_an_array_are_passed_over(tmp_path):
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data.ljust(-(-len(data) // 8) * 8, b"\0")

    def string(name):
        inner = element(6, struct.pack("<II", 13, 0)) + element(5, struct.pack("<ii", 1, 1))
        inner += element(1, b"") + element(6, bytes(4))
        texts = b"".join(element(1, text) for text in (name, b"MCOS", b"string"))
        return element(14, element(6, struct.pack("<II", 17, 0)) + texts + element(14, inner))

    io.savemat(path := tmp_path / "k.mat", {"K": MATRIX})
    path.write_bytes(path.read_bytes() + string(b"site") + string(b"user"))
    assert np.array_equal(read(path), MATRIX)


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
        ("k.xlsx", b"1", "must end in"),
        ("k.csv", b"re,im\n1,\n2,\n", "line 2, column 2 is empty"),
        ("k.csv", b"1,5+2,5i\n", r"in '1,5\+2,5i'. Write each as"),
        ("k.csv", b"1;2 3\n", "'2 3' is not a number"),
        ("k.csv", b"1,2\n#N/A,4\n", "'#N/A' is not a number"),
        ("k.csv", b"frame,received[0]\n1,2\n", "no arrays that fit"),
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
    np.testing.assert_equal(
        {name: Files(Limits()).open(str(path)).get(name) for name in arrays}, arrays
    )
    write_arrays(path, {"kernel": MATRIX}, {})
    assert np.array_equal(read(path), MATRIX)
    assert list(tmp_path.iterdir()) == [path]


@contextmanager
def mat_7_3(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        yield file
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def test_mat_7_3_gives_the_same_array_as_version_5(tmp_path, rng):
    array = normal(rng, 2, 3, 4)
    io.savemat(
        tmp_path / "old.mat", {"h": array, "note": "text", "cells": np.array([1, "a"], object)}
    )
    with mat_7_3(tmp_path / "new.mat") as file:
        file["run/h"] = np.ascontiguousarray(array.T).view([("real", float), ("imag", float)])
        file["run"].attrs["MATLAB_class"] = np.bytes_("struct")
        file["note"] = np.array([116], np.uint16)
        file["note"].attrs["MATLAB_class"] = np.bytes_("char")
    assert np.array_equal(read(tmp_path / "old.mat"), array)
    assert np.array_equal(read(tmp_path / "new.mat"), array)
    assert np.array_equal(read(tmp_path / "new.mat:run.h"), array)


@pytest.mark.parametrize("fault", [None, "zeros", "row"])
def test_a_sparse_matrix_in_mat_7_3(tmp_path, fault):
    with mat_7_3(path := tmp_path / "k.mat") as file:
        file["K/jc"] = np.array([0, 0, 0] if fault == "zeros" else [0, 1, 2], np.uint64)
        if fault != "zeros":
            file["K/data"] = np.array([2j, 3]).view([("real", float), ("imag", float)])
            file["K/ir"] = np.array([7 if fault else 2, 0], np.uint64)
        file["K"].attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(3))
    if fault == "row":
        with pytest.raises(InputError, match="cannot be read"):
            read(path)
    else:
        assert np.array_equal(read(path), np.array([[0, 3], [0, 0], [2j, 0]]) * (not fault))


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
    io.savemat(tmp_path / "bomb.mat", {"s": {"text": "x" * 10**7}}, do_compression=True)
    for name in ("bomb.npz", "bomb.mat"):
        with pytest.raises(TooLargeError):
            read(tmp_path / name, Limits(memory_bytes=10**6))


def test_touchstone_is_read_at_a_frequency(tmp_path):
    (path := tmp_path / "pair.s2p").write_text(
        "! two ports\n# GHz S RI R 50\n1 .1 0 .2 0 .3 0 .4 0\n3 .1 .2 .2 0 .3 0 .6 0\n"
    )
    assert np.allclose(read_s_parameters(path, 2e9), [[0.1 + 0.1j, 0.3], [0.2, 0.5]])
    for frequency, message in ((None, "--frequency"), (2.0, "outside")):
        with pytest.raises(InputError, match=message):
            read_s_parameters(path, frequency)


def test_touchstone_in_latin_1_and_in_other_parameters(tmp_path):
    # One port of 150 ohms, written relative to 50, reflects a half.
    (path := tmp_path / "port.s1p").write_bytes(
        "! 20 \N{DEGREE SIGN}C\n# GHz Z RI R 50\n1 3 0\n".encode("latin-1")
    )
    assert read_s_parameters(path, None).item() == pytest.approx(0.5)
    path.write_text("# GHz Y RI R 50\n1 0.33333 0\n")
    with pytest.raises(InputError, match="Y-parameters"):
        read_s_parameters(path, None)


def test_hex_lines_put_the_top_left_element_in_the_highest_bit(tmp_path):
    """The expected lines are the examples in OpenSourceRIS's manual, seen from the front."""
    states = np.zeros((4, 16, 16), np.int64)
    states[0, 0, 0] = states[1, -1, -1] = states[2, :, :8] = states[3, :8] = 1
    write_hex(tmp_path / "lines", states.reshape(4, -1))
    digits = "8" + "0" * 63, "0" * 63 + "1", "FF00" * 16, "F" * 32 + "0" * 32
    assert (tmp_path / "lines").read_text().split() == [f"!0x{line}" for line in digits]


def test_files_that_octave_wrote(tmp_path, program):
    script = (
        "K = [1+2i, -0.5; 3e-15i, 4-1i]; run.K = K; H = reshape(1:24, 2, 3, 4) * 1i; f = 'text';"
        "dlmwrite('k.csv', K); save -v7 k.mat run f; save -v6 h.mat H; save -v4 old.mat K"
    )
    subprocess.run([program("octave-cli"), "--no-init-file", "--eval", script], cwd=tmp_path)
    for name in ("k.csv", "k.mat", "old.mat"):
        assert np.array_equal(read(tmp_path / name), MATRIX)
    assert np.array_equal(
        read(tmp_path / "h.mat"), 1j * np.arange(1, 25).reshape(2, 3, 4, order="F")
    )


def test_touchstone_with_three_ports_in_decibels(tmp_path):
    (path := tmp_path / "a.s3p").write_text(
        "# Hz S dB R 75\n5e8 -20 0 -40 90 0 0\n 0 0 -20 180 0 0\n 0 0 0 0 0 -90\n"
    )
    assert np.allclose(read_s_parameters(path, None), [[0.1, 0.01j, 1], [1, -0.1, 1], [1, 1, -1j]])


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

import csv
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.io import savemat

from rispilot.app.cli import main
from rispilot.app.files import Files, write_arrays
from rispilot.app.settings import Limits
from rispilot.core.channel import Hop, PlanarArray, Scenario
from rispilot.core.simulation import SCHEMES
from tests.support.cases import (
    cdl_kernel,
    gaussian_channels,
    noise_covariance,
    normal,
    sensing,
    textbook_gain,
    textbook_nmse_db,
)

ARRAYS = PlanarArray("dipole", (1, 2)), PlanarArray("patch", (4, 4))
KERNEL, GEOMETRY = cdl_kernel(2, (3, 4)), "--antennas 2 --elements 3x4"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("k.npy", KERNEL)


def run(line):
    assert main(line.split()) == 0


def load(path):
    return SimpleNamespace(**Files(Limits()).open(path).arrays)


@pytest.mark.parametrize("suffix", ["npz", "mat", "npy", "csv"])
def test_design_then_estimate(suffix, rng):
    run(f"design --kernel k.npy {GEOMETRY} --pilots 8 --snr-db 10 --out d.{suffix}")
    np.savetxt("y.csv", received := 4 * normal(rng, 3, 8), delimiter=",")
    again = "" if suffix in ("npz", "mat") else "--kernel k.npy --snr-db 10"
    run(f"estimate --design d.{suffix} --received y.csv {again} --out h.npz")
    expected = received @ textbook_gain(KERNEL, sensing(load(f"d.{suffix}")), 0.1).T
    assert np.allclose(load("h.npz").channel, expected.reshape(3, 2, 12))


@pytest.mark.parametrize("suffix", ["npz", "mat", "npy", "csv"])
@pytest.mark.parametrize("chains", [2, 3])
def test_a_schedule_for_several_chains_and_users(suffix, chains, rng):
    kernels = [cdl_kernel(3, (2, 2), model) for model in ("CDL-A", "CDL-D")]
    for name, kernel in zip("ab", kernels, strict=True):
        np.save(name, kernel)
    hardware = f"--antennas 3 --elements 2x2 --rf-chains {chains}"
    users = "--kernels a.npy b.npy --noise-variance 1 0.2"
    for out in {"npz", suffix}:
        run(f"design {hardware} {users} --pilots 5 --out d.{out}")
    design = SimpleNamespace(**{"combiners": None} | dict(np.load("d.npz")))
    received = normal(rng, 5, chains)
    write_arrays(Path(f"y.{suffix}"), {"received": received}, {})
    again = f"{hardware} --kernel b.npy --noise-variance 0.2" * (suffix in ("npy", "csv"))
    run(f"estimate --design d_user1.{suffix} --received y.{suffix} {again} --out h.npz")
    assert main(f"estimate --design d.npz --received y.{suffix} --out h.npz".split()) != 0
    gain = textbook_gain(kernels[1], sensing(design), 0.2 * noise_covariance(design))
    assert np.allclose(load("h.npz").channel.ravel(), gain @ received.ravel())


def test_a_log_of_several_chains_teaches_the_same_in_both_layouts(rng):
    w, v, received = normal(rng, 6, 4, 2, 3), normal(rng, 6, 4, 4), normal(rng, 6, 4, 2)
    np.savez("log.npz", combiners=w, phase_shifts=v, received=received)
    rows = {"combiners": w, "phase_shifts": v, "received": received}
    rows = {name: array.reshape(24, -1) for name, array in rows.items()}
    write_arrays(Path("log.csv"), {"frame": np.arange(24) // 4} | rows, {})
    for kind in ("npz", "csv"):
        run(f"learn --log log.{kind} --antennas 3 --elements 2x2 --rf-chains 2 --out {kind}.npz")
    assert np.allclose(load("npz.npz").kernel, load("csv.npz").kernel)


def test_simulate_puts_users_of_a_digital_receiver_on_one_schedule(tmp_path):
    sweeps = "--pilot-sweep 6 --snr-sweep 10 --pilots 6 --curve-pilots 6 --training-frames 8"
    run(f"simulate {GEOMETRY} --rf-chains 2 --scenarios CDL-A CDL-C {sweeps} --quick --out r")
    with (tmp_path / "r" / "nmse_vs_pilots.csv").open() as file:
        found = {row["scheme"]: float(row["total_nmse_db"]) for row in csv.DictReader(file)}
    assert set(SCHEMES) - found.keys() == {"ice-filling"}
    assert found["bound"] < found["armo-joint"] < found["armo-trained"] < found["ls"]


def test_a_matlab_kernel_is_found_and_reordered():
    order = np.arange(24).reshape(2, 12).T.ravel()
    savemat("k.mat", {"snr": 10, "R": KERNEL[np.ix_(order, order)], "other": np.eye(3)})
    run(
        f"design --kernel k.mat --kernel-order column {GEOMETRY} --pilots 8 --snr-db 10 --out d.npz"
    )
    assert textbook_nmse_db(KERNEL, load("d.npz"), 0.1) == pytest.approx(
        load("d.npz").predicted_nmse_db.item()
    )


def test_a_one_bit_design_with_coupling_and_a_direct_path_is_exported(tmp_path):
    (tmp_path / "bs.s2p").write_text("# GHz S RI R 50\n3.5 .1 0 .2 0 .2 0 .1 0\n")
    hardware = f"{GEOMETRY} --phase-bits 1 --direct-path --direct-kernel 1e4 --bs-coupling bs.s2p"
    run(f"design {hardware} --pilots 9 --snr-db 10 --out d.mat --states-out s.csv --hex-out s.hex")
    states = np.loadtxt("s.csv", int, delimiter=",")
    assert np.array_equal(1 - 2 * states, load("d.mat").phase_shifts)
    assert [int(line[3:], 16) for line in (tmp_path / "s.hex").read_text().split()] == list(
        states @ 2 ** np.arange(12)[::-1]
    )
    np.save("y.npy", np.ones(9))
    run("estimate --design d.mat --received y.npy --out h.mat")
    assert load("h.mat").channel.shape == (2, 13)
    for what, file in (("patterns", "d.mat"), ("kernel", "d.mat"), ("estimate", "h.mat")):
        run(f"plot {what} {file} --out {what}.png")
        assert imread(f"{what}.png").std() > 0.05


def test_a_log_teaches_the_same_kernel_as_arrays_or_as_a_table(rng, tmp_path):
    w, v = (
        np.exp(2j * np.pi * rng.random((60, 16, 2))),
        np.exp(2j * np.pi * rng.random((60, 16, 12))),
    )
    received = np.einsum(
        "fqm,fmn,fqn->fq", w.conj(), gaussian_channels(rng, KERNEL, 2, 60), v
    ) + 0.3 * normal(rng, 60, 16)
    np.savez("log.npz", combiners=w, phase_shifts=v, received=received)
    columns = {
        "frame": np.repeat(np.arange(60), 16),
        "combiners": w,
        "phase_shifts": v,
        "received": received,
    }
    write_arrays(
        tmp_path / "log.csv", {name: a.reshape(960, -1) for name, a in columns.items()}, {}
    )
    for kind in ("npz", "csv"):
        run(f"learn --log log.{kind} {GEOMETRY} --out {kind}.npz")
    assert np.allclose(load("npz.npz").kernel, load("csv.npz").kernel)
    assert np.linalg.norm(load("npz.npz").kernel - KERNEL) < 0.4 * np.linalg.norm(KERNEL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--kernel none.npy --out d.npz", "none.npy cannot be read"),
        ("--kernel k.npy --out d.xlsx", "must end in"),
        ("--kernel k.npy --out d.npz --hex-out d.hex", "two states"),
        ("--kernel k.npy --out d.npz --antennas 3", "MN = 36"),
        ("--scenario CDL-Z --out d.npz", "CDL-A"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(options, message, capsys, tmp_path):
    assert main(f"design {GEOMETRY} --pilots 4 --snr-db 10 {options}".split()) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["k.npy"]


def test_help_loads_nothing_heavy():
    code = "import sys, atexit, rispilot.app.cli; atexit.register(lambda: print(*sys.modules))\n"
    code += "rispilot.app.cli.main(['--help'])"
    words = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "simulate" in words and not {"numba", "matplotlib", "numpy"} & set(words)


def sweep(path):
    with path.open() as file:
        return {
            (row.pop("scheme"), int(row["pilots"])): {k: float(v) for k, v in row.items()}
            for row in csv.DictReader(file)
        }


def test_simulate_ranks_the_schemes(tmp_path, capsys, rng):
    run(
        "simulate --out out --quick --antennas 2 --elements 4x4 --pilots 12 "
        "--pilot-sweep 12 32 --snr-sweep 0 --trials 200 --curve-pilots 12"
    )
    rows = sweep(tmp_path / "out" / "nmse_vs_pilots.csv")
    nmse = {scheme: rows[scheme, 12]["total_nmse_db"] for scheme in SCHEMES}
    assert nmse["bound"] - 0.5 < nmse["armo-joint"] < nmse["mmse"] < nmse["ls"] < nmse["omp"]
    assert nmse["armo"] < nmse["ice-filling"] - 3
    assert nmse["armo-trained"] < nmse["armo-trained-paper"] - 4
    # A full DFT makes least squares white: noise / N on each entry.
    assert rows["ls", 32]["total_nmse_db"] == pytest.approx(10 * np.log10(0.1 / 16), abs=0.8)
    # The interval covers the ratio's true mean, which many more channels give for that case.
    powers = np.abs(Scenario(*ARRAYS, Hop("CDL-A"), Hop("CDL-A")).channels(20_000, rng)) ** 2
    ratios = 0.1 / 16 * rng.gamma(32, 1 / 32, len(powers)) / powers.mean(axis=(1, 2))
    low, high = (10 ** (rows["ls", 32][f"ci_{end}_db"] / 10) for end in ("low", "high"))
    assert low < ratios.mean() < high
    assert high - low == pytest.approx(2 * 1.96 * ratios.std() / 200**0.5, rel=0.5)
    few, many = (rows["ls", pilots]["nmse_db"] for pilots in (12, 32))
    needed = 12 + 20 * (few + 10) / (few - many)
    assert re.search(rf"^ls +{needed:.0f} +225$", capsys.readouterr().out, re.MULTILINE)
    for name in ("nmse_vs_snr", "nmse_vs_pilots", "learning_curve"):
        assert imread(tmp_path / "out" / f"{name}.png").std() > 0.05


def test_simulate_replays_a_file_and_is_seeded(tmp_path, rng):
    np.save("h.npy", 1e-7 * gaussian_channels(rng, KERNEL, 2, 200))
    for out in "ab":
        run(
            f"simulate --out {out} --channels h.npy {GEOMETRY} "
            "--schemes armo --pilot-sweep 8 --snr-sweep 0 --jobs 1"
        )
    first, second = (sweep(tmp_path / out / "nmse_vs_pilots.csv") for out in "ab")
    assert first == second and first["armo", 8]["total_nmse_db"] < -8

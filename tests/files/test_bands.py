"""The commands, with `--frequencies`."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.io import savemat

from tests.files.test_commands import load, run
from tests.support.cases import (
    band,
    band_covariance,
    nmse_db,
    plain_scenario,
    radio,
    random_taps,
    sensing,
    tap_channels,
    textbook_gain,
)

FREQUENCIES, GEOMETRY = band(5, 5e6), "--antennas 2 --elements 2x3 --frequencies 5x1e6"
TAPS = random_taps(np.random.default_rng(1), 12, [0.0, 2e-7])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    taps = np.array([tap["kernel"] for tap in TAPS])
    savemat("taps.mat", {"delays": [0.0, 2e-7], "taps": np.moveaxis(taps, 0, -1)})


def long_table(path, received):
    """A row for each sample, in no order, with subcarriers by their numbers in the standard."""
    places = np.random.default_rng(0).permutation(list(np.ndindex(received.shape)))
    lines = [
        f"{f},{s - 2},{q},{received[f, s, q].real},{received[f, s, q].imag}" for f, s, q in places
    ]
    path.write_text("\n".join(["frame,subcarrier,pilot,received_re,received_im", *lines]))


@pytest.mark.parametrize("source", ["y.npy", "y.mat", "client.mat", "stacked.csv", "long.csv"])
def test_design_by_taps_and_estimate(source, tmp_path, rng):
    run(f"design --kernel taps.mat {GEOMETRY} --pilots 4 --snr-db 10 --out d.npz")
    received = radio(load("d.npz"), tap_channels(rng, TAPS, FREQUENCIES, 2, 3), 0.1, rng)
    np.save("y.npy", received)
    savemat("y.mat", {"received": np.moveaxis(received, 0, -1)})
    savemat("client.mat", {"received": received.T})
    np.savetxt("stacked.csv", received.reshape(15, 4), delimiter=",")
    long_table(tmp_path / "long.csv", received)
    run(f"estimate --design d.npz --received {source} --out h.npz")
    rows = np.kron(np.eye(5), sensing(load("d.npz")))
    gain = textbook_gain(band_covariance(TAPS, FREQUENCIES), rows, 0.1)
    assert np.allclose(
        load("h.npz").channel, (received.reshape(3, -1) @ gain.T).reshape(3, 5, 2, 6)
    )


def test_signed_subcarriers_follow_frequencies_in_the_order_of_an_fft(tmp_path, rng):
    np.save("f.npy", np.fft.ifftshift(FREQUENCIES))
    hardware = "--antennas 2 --elements 2x3 --frequencies f.npy"
    run(f"design --kernel taps.mat {hardware} --pilots 8 --snr-db 30 --out d.npz")
    channels = tap_channels(rng, TAPS, FREQUENCIES, 2, 3)
    long_table(tmp_path / "long.csv", radio(load("d.npz"), channels, 1e-3, rng))
    run("estimate --design d.npz --received long.csv --out h.npz")
    assert nmse_db(load("h.npz").channel, np.fft.ifftshift(channels, axes=1)) < -25


def test_a_design_file_keeps_its_scenario_and_both_are_plotted(rng):
    plain = '{"coupling":false,"element_patterns":false}'
    run(f"design --scenario {plain} {GEOMETRY} --pilots 4 --snr-db 10 --out d.mat")
    channels = plain_scenario(2, (2, 3), frequencies=FREQUENCIES).channels(1000, rng)
    np.save("y.npy", radio(load("d.mat"), channels, 0.1, rng))
    run("estimate --design d.mat --received y.npy --out h.npz")
    predicted = load("d.mat").predicted_nmse_db.item()
    assert nmse_db(load("h.npz").channel, channels) == pytest.approx(predicted, abs=0.4)
    for line in ("estimate h.npz", "kernel d.mat", "kernel taps.mat --antennas 2 --elements 2x3"):
        run(f"plot {line} --out p.png")
        assert imread("p.png").std() > 0.05


@pytest.mark.parametrize("stated", [True, False])
def test_a_log_of_frames_by_subcarriers_by_pilots(stated, rng):
    channels = tap_channels(rng, TAPS, FREQUENCIES, 2, 30)
    run(f"design --kernel taps.mat {GEOMETRY} --pilots 14 --snr-db 20 --method random --out d.npz")
    design = load("d.npz")
    received = radio(design, channels, 0.01, rng)
    np.savez(
        "log.npz", received=received, combiners=design.combiners, phase_shifts=design.phase_shifts
    )
    geometry = GEOMETRY if stated else "--antennas 2 --elements 2x3"
    run(f"learn --log log.npz {geometry} --noise-variance 0.01 --out k.npz")
    learned, truth = load("k.npz"), sum(tap["kernel"] for tap in TAPS)
    mean = learned.taps.sum(axis=0) if stated else learned.kernel
    assert abs(np.vdot(mean, truth)) > 0.85 * np.linalg.norm(mean) * np.linalg.norm(truth)
    if stated:
        powers = learned.taps.trace(axis1=1, axis2=2).real
        assert powers[np.isin((1e9 * learned.delays).round(), [0, 200])].sum() > 0.9 * powers.sum()
        run("design --kernel k.npz --antennas 2 --elements 2x3 --pilots 4 --snr-db 10 --out e.npz")


def test_simulate_compares_the_schemes_over_a_band():
    sweeps = "--snr-sweep 10 --pilot-sweep 4 --pilots 4 --trials 50 --training-frames 2 --jobs 1"
    run(f"simulate {GEOMETRY} {sweeps} --schemes mmse armo-joint --out results")
    lines = Path("results/nmse_vs_pilots.csv").read_text().splitlines()
    dft, joint = (float(line.split(",")[3]) for line in lines[1:])
    assert joint < dft - 1

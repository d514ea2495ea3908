"""A testbed's whole job from files."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from rispilot.app.cli import main
from tests.support.testbed import OPPOSITE, Radio, best_gain_db, gain_db

TILE = "--antennas 1 --elements 5x6 --phase-bits 1 --direct-path"
CHANNEL = Radio().channels("b", 5, 25, shape=(5, 6))[0]


def run(line):
    assert main(line.split()) == 0


def from_hex(line):
    return np.array([int(bit) for bit in f"{int(line[1:], 16):032b}"[:30]])


def lost_db(path):
    shifts = OPPOSITE[from_hex(Path(path).read_text())]
    return best_gain_db(CHANNEL, OPPOSITE) - gain_db(CHANNEL, shifts)


@pytest.fixture
def lines(tmp_path, monkeypatch):
    """A new testbed's first patterns."""
    monkeypatch.chdir(tmp_path)
    run(f"design {TILE} --pilots 64 --out first.npz --hex-out first.txt")
    return Path("first.txt").read_text().split()


@pytest.fixture
def samples(lines, rng):
    shifts = OPPOSITE[np.array([from_hex(line) for line in lines])]
    return Radio(packets=True).hear(CHANNEL, shifts, rng)["received"]


def write_log(header, rows):
    Path("log.csv").write_text("\n".join([*header, *(",".join(map(str, row)) for row in rows)]))


@pytest.mark.parametrize("command", ["learn --log", "estimate --received"])
@pytest.mark.parametrize("layout", ["hex", "bare hex", "numbers", "laps", "iq"])
def test_from_the_first_patterns_to_the_best(lines, samples, command, layout, capsys):
    rssi = (np.round(80 * np.log10(np.abs(samples))) / 4 - 70).astype(object)
    rssi[[3, 40]] = "", "NaN"
    numbered = [*zip(range(64), rssi, strict=True)]
    parts = [(y.real, y.imag) if k != 9 else ("", "") for k, y in enumerate(samples)]
    write_log(
        *{
            "hex": (["t,pattern,RSSI (dBm)"], zip(range(64), lines, rssi, strict=True)),
            "bare hex": (
                ["power_db,config"],
                zip(rssi, [x[1:].lower() for x in lines], strict=True),
            ),
            "numbers": (["packet,rssi"], numbered[:20] + numbered[22:]),
            "laps": (["pattern,rssi"], numbered + numbered[1:]),
            "iq": (["config,I,Q,rssi"], [(x, *y, -40) for x, y in zip(lines, parts, strict=True)]),
        }[layout]
    )
    run(
        f"{command} log.csv --design first.npz --out h.npz" + " --packet-offsets" * (layout == "iq")
    )
    assert "values lost" in capsys.readouterr().out
    run("beamform --channel h.npz --hex-out best.txt --states-out best.csv --out best.mat")
    assert lost_db("best.txt") < 0.2
    assert np.array_equal(
        np.loadtxt("best.csv", delimiter=","), from_hex(Path("best.txt").read_text())
    )


def test_hex_lines_are_patterns_in_any_order_of_elements(lines, samples):
    np.savetxt("levels.txt", 20 * np.log10(np.abs(samples)))
    tile = f"{TILE} --element-order column"
    run(f"estimate {tile} --design first.txt --power-db levels.txt --out h.csv")
    run(f"beamform {tile} --channel h.csv --hex-out best.txt")
    assert lost_db("best.txt") < 0.2


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda rows: [*rows[:-1], (rows[-1][0][:-2], -40)], "line 65"),
        (lambda rows: [(x + "00", y) for x, y in rows], "30 elements take 8 hex digits"),
        (lambda rows: [(x, "") for x, _ in rows], "is empty"),
        (lambda rows: [*rows[:-1], (rows[-1][0], "-4O.5")], "is not a number"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(lines, spoil, words, capsys):
    write_log(["pattern,rssi"], spoil([(line, -40) for line in lines]))
    assert main(["learn", "--log", "log.csv", "--design", "first.npz", "--out", "h.npz"]) != 0
    assert words in capsys.readouterr().err and not Path("h.npz").exists()


def test_plots_show_two_states_and_the_direct_path(lines):
    run("plot patterns first.npz --out patterns.png")
    dark = (
        np.abs(imread("patterns.png")[..., :3] - np.array([0x1F, 0x4E, 0x79]) / 255).sum(axis=2)
        < 0.02
    )
    assert 0.1 < dark.mean() < 0.4
    for name, gain in (("weak", 1), ("strong", 30)):
        np.save(f"{name}.npy", CHANNEL[0] * np.append(np.ones(30), gain))
        run(f"plot estimate {name}.npy {TILE} --out {name}.png")
    assert not np.array_equal(imread("weak.png"), imread("strong.png"))


@pytest.mark.parametrize("command", ["learn --log", "estimate --received"])
def test_csi_with_a_row_for_each_subcarrier(lines, command, rng):
    kind = Radio(1, 1e6 * np.arange(-1.5, 2), packets=True)
    shifts = OPPOSITE[np.array([from_hex(line) for line in lines])]
    heard = kind.hear(CHANNEL.repeat(4, axis=0), shifts, rng)["received"].T
    rows = [
        (x, k, y.real, y.imag)
        for x, own in zip(lines, heard, strict=True)
        for k, y in enumerate(own)
    ]
    write_log(["pattern,subcarrier,I,Q"], rows)
    run(f"{command} log.csv {TILE} --frequencies 4x1e6 --packet-offsets --out h.npz")
    run("beamform --channel h.npz --hex-out best.txt")
    assert lost_db("best.txt") < 0.2


def test_a_log_that_bears_nothing_out_gets_a_warning(lines, samples, capsys):
    write_log(["pattern,rssi"], zip(lines, np.roll(20 * np.log10(np.abs(samples)), 1), strict=True))
    run("learn --log log.csv --design first.npz --out h.npz")
    assert "cannot yet vouch" in capsys.readouterr().err

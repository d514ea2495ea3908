"""The same measurement, saved in each way that people save it, gives the same result."""

from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from rispilot import Link
from rispilot.app.cli import main
from tests.support.cases import cdl_kernel, gaussian_channels, normal, textbook_gain

ROWS, COLS, PILOTS, FRAMES = 2, 3, 8, 5
KERNEL, RNG = cdl_kernel(1, (ROWS, COLS)), np.random.default_rng(3)
STATES = RNG.integers(2, size=(PILOTS, ROWS * COLS))
SHIFTS = 1.0 - 2 * STATES
CHANNELS = gaussian_channels(RNG, KERNEL, 1, FRAMES)
RECEIVED = CHANNELS[:, 0] @ SHIFTS.T + 0.1 * normal(RNG, FRAMES, PILOTS)
EXPECTED = RECEIVED @ textbook_gain(KERNEL, SHIFTS, 0.01).T
BY_COLUMN = np.arange(ROWS * COLS).reshape(ROWS, COLS).T.ravel()
SYMBOLS = np.exp(1j * np.arange(FRAMES))[:, None]
LINK = "--antennas 1 --elements 2x3 --out out.npz"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("k.npy", KERNEL)
    np.save("y.npy", RECEIVED)
    np.savez("d.npz", phase_shifts=SHIFTS)
    np.savez("grid.npz", state_indices=STATES.reshape(-1, ROWS, COLS))
    np.savez("bits.npz", phase_shifts=STATES)
    np.savetxt("bare.csv", SHIFTS, delimiter=",")
    np.savetxt("pandas.csv", STATES, "%d", ",", header="0,1,2,3,4,5", comments="")
    np.save("columns.npy", RECEIVED.T)
    np.savetxt("two.csv", RECEIVED[0].view(float).reshape(-1, 2), delimiter=",")
    savemat("all.mat", {"cfg": SHIFTS, "rx": RECEIVED * SYMBOLS, "tx": SYMBOLS})
    savemat("last.mat", {"cfg": SHIFTS.reshape(-1, ROWS, COLS).transpose(1, 2, 0), "y": RECEIVED.T})
    savemat("axis.mat", {"run": {"y": RECEIVED}, "seconds": np.arange(PILOTS) / 10})
    savemat("twins.mat", {"y": RECEIVED, "noise": RECEIVED[0]})
    savemat("cell.mat", {"received": np.array([RECEIVED[0], 1], object), "noise": RECEIVED[0]})
    rows = [[f, q + 1, y.real, y.imag, abs(y)] for (f, q), y in np.ndenumerate(RECEIVED)]
    np.savetxt(
        "rows.csv", RNG.permutation(rows), delimiter=",", header="frame,pilot_index,I,Q,rssi"
    )
    savemat("square.mat", {"y": np.resize(RECEIVED, (PILOTS, PILOTS)).T})


def output(line, name):
    assert main(line.split()) == 0
    with np.load("out.npz") as saved:
        return saved[name]


ESTIMATE = f"estimate --design d.npz --received y.npy --kernel k.npy --noise-variance 0.01 {LINK}"


@pytest.mark.parametrize(
    "options",
    [
        "--design bare.csv",
        "--design grid.npz --phase-bits 1",
        "--design pandas.csv --phase-bits 1",
        "--design all.mat:cfg --received all.mat:rx --pilot-symbols all.mat:tx",
        "--design last.mat --received last.mat:y",
        "--received axis.mat:run.y",
        "--received axis.mat",
        "--received rows.csv",
        "--received columns.npy --frame-axis last",
        "--received square.mat --frame-axis last",
    ],
)
def test_an_estimate_is_the_same_from_any_layout(options):
    assert np.allclose(output(f"{ESTIMATE} {options}", "channel")[:FRAMES, 0], EXPECTED)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--design bits.npz --phase-bits 1", "state_indices"),
        ("--design pandas.csv", "only 0 and 1"),
        ("--received twins.mat", "'y' (5 x 8), 'noise' (1 x 8)"),
        ("--received cell.mat", "received is no numeric array"),
        ("--received columns.npy", "--frame-axis last"),
        ("--received square.mat", "--frame-axis first"),
        ("--received two.csv", "name them re and im"),
    ],
)
def test_an_ambiguous_file_gets_its_cause(options, cause, capsys):
    assert main(f"{ESTIMATE} {options}".split()) == 1
    assert cause in capsys.readouterr().err and not Path("out.npz").exists()


def test_each_array_taken_is_printed_and_real_values_are_warned_of(capsys):
    savemat("rssi.mat", {"dbm": np.abs(RECEIVED), "gain": 3})
    assert main(f"{ESTIMATE} --received rssi.mat".split()) == 0
    printed = capsys.readouterr()
    assert "d.npz: took phase_shifts (8 x 6)\n" in printed.out
    assert "rssi.mat: took dbm (5 x 8) as received (5 x 8); not used: gain\n" in printed.out
    assert "Every received value is real" in printed.err


def write_log(
    header, order=slice(None), last=lambda y: f"{y.real}{y.imag:+}i", frames=range(FRAMES)
):
    rows = [
        f"{number},{pilot},{','.join(map(str, SHIFTS[pilot]))},{last(RECEIVED[frame, pilot])}\n"
        for frame, number in enumerate(frames)
        for pilot in range(PILOTS)
    ]
    Path("log.csv").write_text("".join([header, "\n", *np.array(rows)[order]]))


INDEXED = "frame,pilot," + ",".join(f"phase_shifts[{n}]" for n in range(6))
UNDERSCORED = "Frame,Pilot," + ",".join(f"phase_shifts_{n}" for n in range(1, 7))


@pytest.mark.parametrize(
    "form",
    [
        {"header": f"{INDEXED},received", "order": RNG.permutation(FRAMES * PILOTS)},
        {"header": f"# {INDEXED},received", "frames": [254, 255, 0, 1, 2]},
        {"header": f"{UNDERSCORED},received,received_imag", "last": lambda y: f"{y.real},{y.imag}"},
        {
            "header": f"{INDEXED},rx_re,rx_im,time (s),note",
            "last": lambda y: f"{y.real},{y.imag},2026-05-01 09:30:00,{'odd' * int(y.real > 2)}",
        },
    ],
)
def test_a_log_teaches_the_same_however_its_table_is_written(form):
    write_log(**form)
    expected = output(f"learn --log y.npy --design d.npz {LINK}", "kernel")
    assert np.allclose(output(f"learn --log log.csv {LINK}", "kernel"), expected)


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"header": f"{INDEXED},note", "last": lambda y: "x"}, "no arrays that fit as received"),
        ({"header": f"{INDEXED},received", "frames": [0, 1, 2, 0, 1]}, "counter wraps"),
    ],
)
def test_a_log_that_cannot_be_read_surely_is_refused(form, cause, capsys):
    write_log(**form)
    assert main(f"learn --log log.csv {LINK}".split()) == 1
    assert cause in capsys.readouterr().err


def test_a_pilots_number_picks_its_pattern_so_rows_may_be_lost_but_not_doubled(capsys):
    kept = np.delete(np.arange(FRAMES * PILOTS), 3)
    write_log(f"{INDEXED},received", kept)
    assert np.allclose(
        output(f"learn --log log.csv --design d.npz {LINK}", "kernel"),
        output(f"learn --log log.csv {LINK}", "kernel"),
    )
    rest = np.arange(PILOTS) != 3
    expected = textbook_gain(KERNEL, SHIFTS[rest], 0.01) @ RECEIVED[0, rest]
    assert np.allclose(output(f"{ESTIMATE} --received log.csv", "channel")[0, 0], expected)
    write_log(f"{INDEXED},received", np.insert(kept, 0, 4))
    assert main(f"learn --log log.csv --design d.npz {LINK}".split()) == 1
    assert "frame 0 has a pilot twice" in capsys.readouterr().err


def test_a_learned_kernel_hands_on_its_order_of_elements():
    np.savez("d.npz", phase_shifts=SHIFTS[:, BY_COLUMN])
    learned = output(f"learn --log y.npy --design d.npz --element-order column {LINK}", "kernel")
    Path("out.npz").rename("k.npz")
    assert np.allclose(
        output(f"design --kernel k.npz --pilots 2 --snr-db 0 {LINK}", "kernel"), learned
    )


def test_a_logs_times_reach_the_link_in_either_layout(capsys, monkeypatch):
    times, sent, update = np.array([0, 1, 2, 40, 41.0]), [], Link.update
    np.savez("log.npz", received=RECEIVED, phase_shifts=SHIFTS, Clock=times)
    rows = [
        [f, times[f] + (q - 3.5) / 10, y.real, y.imag] for (f, q), y in np.ndenumerate(RECEIVED)
    ]
    np.savetxt("log.csv", rows, delimiter=",", header="frame,ms,I,Q")

    def noted(link, **fields):
        sent.append(fields["time"])
        return update(link, **fields)

    monkeypatch.setattr(Link, "update", noted)
    learn = f"learn --noise-variance 0.01 {LINK} --log"
    for log in ("log.npz --time Clock", "log.csv --design d.npz --time ms"):
        output(f"{learn} {log}", "kernel")
    assert np.allclose(sent, [*times, *times])
    assert main(f"{learn} log.npz --time when".split()) and "has no when" in capsys.readouterr().err


def test_a_logs_pilot_symbols_are_used():
    np.savez(
        "log.npz", received=RECEIVED * 2j * SYMBOLS, pilot_symbols=2j * SYMBOLS, phase_shifts=SHIFTS
    )
    plain = output(f"learn --log y.npy --design d.npz --noise-variance 0.01 {LINK}", "kernel")
    assert np.allclose(
        output(f"learn --log log.npz --noise-variance 0.04 {LINK}", "kernel"), plain, atol=1e-3
    )


def test_a_pair_of_arrays_and_samples_last_are_kernels(rng):
    hop, samples = cdl_kernel(2, (ROWS, COLS)), normal(rng, 7, 2, 6)
    savemat(
        "own.mat",
        {
            "C_bs": hop,
            "C_user": KERNEL,
            "H": samples.reshape(7, 2, ROWS, COLS).transpose(1, 2, 3, 0),
        },
    )
    np.save("samples.npy", samples)
    design = f"design {LINK} --antennas 2 --pilots 2 --snr-db 0 --kernel"
    hops = output(f"{design} own.mat:C_bs,C_user --kernel-form hops", "kernel")
    assert np.allclose(hops, hop * np.tile(KERNEL, (2, 2)))
    first, last = (
        output(f"{design} {f} --kernel-form samples", "kernel")
        for f in ("samples.npy", "own.mat:H")
    )
    assert np.allclose(first, last)


@pytest.mark.parametrize("source", ["--kernel {}.npy", "--scenario CDL-C --ris-coupling {}.npy"])
def test_elements_by_column_change_the_arrays_and_not_the_surface(source):
    groups = np.array([0, 0, 1, 2, 3, 4])
    np.save("row.npy", KERNEL)
    np.save("column.npy", KERNEL[np.ix_(BY_COLUMN, BY_COLUMN)])
    found = {}
    for order, numbers in (("row", np.arange(6)), ("column", BY_COLUMN)):
        np.save("groups.npy", groups[numbers])
        line = f"design {LINK} {source.format(order)} --element-order {order} --groups groups.npy"
        found[order] = [
            output(
                f"{line} --phase-bits 1 --pilots 8 --snr-db 10 --hex-out {order}.hex",
                "state_indices",
            )
        ]
        Path("out.npz").rename("made.npz")
        found[order].append(
            output("estimate --design made.npz --received y.npy --out out.npz", "channel")
        )
    assert Path("row.hex").read_text() == Path("column.hex").read_text()
    for by_row, by_column in zip(*found.values(), strict=True):
        assert np.allclose(by_row[..., BY_COLUMN], by_column)

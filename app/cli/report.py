"""The figures and tables of `rispilot simulate`."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rispilot.core.simulation import Point, pilots_needed

_TARGET_DB = -10.0
_PAPER_PILOTS = {
    "omp": 240,
    "ls": 225,
    "mmse": 150,
    "ice-filling": 45,
    "armo": 30,
    "armo-trained-paper": 30,
}
_LABELS = {"bound": "bound on total\nerror over\ntotal power"}
_STYLES = {
    "ls": ("tab:gray", "s-"),
    "mmse": ("tab:olive", "D-"),
    "omp": ("tab:brown", "v-"),
    "ice-filling": ("tab:cyan", "^-"),
    "armo": ("tab:blue", "o-"),
    "armo-joint": ("tab:red", "*-"),
    "armo-trained": ("tab:green", "x--"),
    "armo-trained-paper": ("tab:purple", "+--"),
    "bound": ("black", ":"),
}


def sweeps(folder: Path, by_snr: list[Point], by_pilots: list[Point]) -> None:
    """Write each sweep as a figure and a table."""
    for name, points, axis, label, title in (
        ("nmse_vs_snr", by_snr, "snr_db", "SNR (dB)", f"{by_snr[0].pilots} pilots"),
        ("nmse_vs_pilots", by_pilots, "pilots", "pilots", f"SNR {by_pilots[0].snr_db:g} dB"),
    ):
        _write_table(folder / f"{name}.csv", Point._fields, points)
        figure, panel = _figure(label, title)
        for scheme, own in _by_scheme(points).items():
            colour, line = _STYLES[scheme]
            place = [getattr(point, axis) for point in own]
            nmse, low, high = np.array([point[3:6] for point in own]).T
            panel.plot(
                place,
                nmse,
                line,
                color=colour,
                label=_LABELS.get(scheme, scheme),
                markersize=5,
                linewidth=1.3,
            )
            panel.fill_between(place, low, high, color=colour, alpha=0.2, linewidth=0)
        _save(figure, folder / f"{name}.png")


def learning_curve(folder: Path, curves: dict[str, np.ndarray], known: Point) -> None:
    """Write each learner's NMSE frame by frame, beside that of the known kernel."""
    figure, panel = _figure(
        "frame", f"Learning from nothing: {known.pilots} pilots, SNR {known.snr_db:g} dB"
    )
    rows: list[tuple[str, int, float]] = []
    for scheme, ratios in curves.items():
        nmse = 10 * np.log10(ratios.clip(1e-30))
        panel.plot(np.arange(1, len(nmse) + 1), nmse, color=_STYLES[scheme][0], label=scheme)
        rows += [(scheme, frame, value) for frame, value in enumerate(nmse.tolist(), 1)]
    panel.axhline(
        known.nmse_db, color=_STYLES["armo"][0], linestyle="--", label="armo, kernel known"
    )
    _write_table(folder / "learning_curve.csv", ("scheme", "frame", "nmse_db"), rows)
    _save(figure, folder / "learning_curve.png")


def pilot_table(by_pilots: list[Point]) -> str:
    """Return the pilots that each scheme needs, beside the paper's at its own settings."""
    lines = [f"Pilots for {_TARGET_DB:g} dB NMSE", f"{'scheme':<20}{'here':>12}{'paper':>8}"]
    for scheme, own in _by_scheme(by_pilots).items():
        needed = pilots_needed(own, _TARGET_DB)
        if needed is None:
            here = f"over {own[-1].pilots}"
        else:
            here = f"{'up to ' * (needed == own[0].pilots)}{needed:.0f}"
        lines.append(f"{scheme:<20}{here:>12}{_PAPER_PILOTS.get(scheme, '-'):>8}")
    return "\n".join(lines)


def _by_scheme(points: list[Point]) -> dict[str, list[Point]]:
    return {point.scheme: [p for p in points if p.scheme == point.scheme] for point in points}


def _figure(label: str, title: str) -> tuple[Figure, Axes]:
    figure = Figure((8.5, 4.8), layout="constrained")
    panel = figure.subplots()
    panel.set(xlabel=label, ylabel="NMSE (dB)", title=title)
    panel.grid(alpha=0.3)
    return figure, panel


def _save(figure: Figure, path: Path) -> None:
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=120)


def _write_table(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows([round(v, 3) if isinstance(v, float) else v for v in row] for row in rows)

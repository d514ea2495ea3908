"""`rispilot plot`."""

import math
from argparse import Namespace
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure, FigureBase

from rispilot.app.cli.inputs import Inputs
from rispilot.app.cli.pilots import geometry_of, read_patterns
from rispilot.app.cli.progress import progress
from rispilot.app.cli.saved_kernels import restored_kernel
from rispilot.app.errors import InputError
from rispilot.app.files import ArrayFile, Files, require_writable
from rispilot.app.schemas.requests import PatternSpec, PriorSpec
from rispilot.app.schemas.wire import validated
from rispilot.app.services.reading.kernels import read_kernel
from rispilot.app.services.reading.pilots import surface_patterns
from rispilot.app.settings import OwnLimits
from rispilot.core.angular import angular_grid
from rispilot.core.arrays import power
from rispilot.core.hardware import Hardware, nearest_states
from rispilot.core.profiles import delay_profile

_MOST_PATTERNS, _MOST_ANTENNAS = 48, 8
_RANGE_DB = 40
_PHASE = {"cmap": "twilight", "vmin": -180, "vmax": 180}
_TWO_STATES = {"cmap": ListedColormap(["#f2f2f2", "#1f4e79"]), "vmin": -0.5, "vmax": 1.5}


def plot(options: Namespace) -> None:
    """Draw one file's content."""
    require_writable(options.out, (".png", ".pdf", ".svg"))
    files = Files(OwnLimits.of_this_machine())
    file = files.open(options.file)
    inputs = Inputs(options, files, file, geometry_of(file) if options.what == "patterns" else None)
    with progress("drawing"):
        if options.what == "patterns":
            figure = _patterns(file, inputs)
        elif options.what == "kernel":
            figure = _kernel(file, inputs)
        else:
            figure = _estimate(file, inputs, options.frame, options.subcarrier)
        figure.savefig(options.out, dpi=130)
    inputs.report()
    print(options.out)


def _patterns(file: ArrayFile, inputs: Inputs) -> Figure:
    hardware, patterns = inputs.hardware, read_patterns(inputs, file)
    spec = validated(PatternSpec, patterns | {"combiners": None})
    shifts = surface_patterns(spec, hardware)
    shown = shifts[:_MOST_PATTERNS]
    across = min(len(shown), 8)
    down = math.ceil(len(shown) / across)
    figure = Figure((1.3 * across + 2, 1.45 * down + 0.7), layout="constrained")
    panels = figure.subplots(down, across, squeeze=False).ravel()
    states, style, values = hardware.ris_states, _PHASE, np.angle(shown, deg=True)
    if two := states is not None and len(states) == 2:
        # Opposite phases are the two ends of a cyclic scale, and would look alike.
        style, values = _TWO_STATES, nearest_states(shown, np.asarray(states))
    for index, panel in enumerate(panels):
        panel.set(xticks=[], yticks=[], visible=index < len(shown))
        if index < len(shown):
            image = panel.imshow(values[index].reshape(hardware.grid[1:]), **style)
            panel.set_title(str(index), fontsize=9)
    bar = figure.colorbar(image, ax=panels.tolist(), label="state" if two else "phase (degrees)")
    if two:
        phases = np.angle(np.asarray(states), deg=True)
        bar.set_ticks([0, 1], labels=[f"{k} ({at:.0f}°)" for k, at in enumerate(phases)])
    figure.suptitle(f"Phase shifts: {len(shown)} of {len(shifts)} pilots")
    return figure


def _kernel(file: ArrayFile, inputs: Inputs) -> Figure:
    hardware = inputs.hardware
    fields = restored_kernel(inputs, file, False) if not file.named else {}
    fields = fields or {"kernel": inputs.kernel(file, "dense", False)}
    taps = fields["kernel"].get("taps")
    if taps and hardware.frequencies is None:
        hardware = replace(hardware, frequencies=np.zeros(1))
    prior = read_kernel(validated(PriorSpec, fields), hardware, inputs.files.limits)
    assert prior is not None
    whole, band = prior.kernel, prior.kernel.band
    kernel = whole.restrict(slice(hardware.elements))
    values = kernel.eigenvalues(kernel.size)
    figure = Figure((16 if band else 11, 4.2), layout="constrained")
    left, right, *last = figure.subplots(1, 3 if band else 2)
    if taps:
        columns = [tap["kernel"].diagonal().real.reshape(hardware.antennas, -1) for tap in taps]
        powers = np.array(columns)[:, :, : hardware.elements].sum(axis=(1, 2))
        _delay_profile(last[0], np.array([tap["delay"] for tap in taps]), powers)
    elif band and hardware.frequencies is not None:
        _delay_profile(last[0], *band.delay_bins(hardware.frequencies, hardware.elements)[1:])
    left.plot(np.arange(1, len(values) + 1), 10 * np.log10((values / values.sum()).clip(1e-8)))
    left.set(title="Eigenvalues", xlabel="rank", ylabel="share of the power (dB)")
    left.grid(alpha=0.3)
    blocks = kernel.dense().reshape((hardware.antennas, hardware.elements) * 2)
    _angular_spectrum(figure, right, np.einsum("mnmk->nk", blocks), hardware)
    return figure


def _estimate(file: ArrayFile, inputs: Inputs, frame: int, subcarrier: int | None) -> Figure:
    hardware = inputs.hardware
    channels = inputs.channels(file, "channel", hardware.columns)
    if not 0 <= frame < len(channels):
        raise InputError(f"--frame must lie between 0 and {len(channels) - 1}.")
    whole = channels[frame].reshape(-1, hardware.antennas, hardware.columns)
    band = whole[..., : hardware.elements]
    frequencies = hardware.frequencies
    if subcarrier is None:
        subcarrier = 0 if frequencies is None else int(np.argsort(frequencies)[len(band) // 2])
    if not 0 <= subcarrier < len(band):
        raise InputError(f"--subcarrier must lie between 0 and {len(band) - 1}.")
    channel = band[subcarrier]
    shown = channel[:_MOST_ANTENNAS].reshape(-1, *hardware.grid[1:])
    down = 1 if frequencies is None else 2
    widths = [2 * len(shown) + 1.5, 5, *[3.5] * hardware.direct_path]
    figure = Figure((sum(widths), 1 + 3.4 * down), layout="constrained")
    halves = figure.add_gridspec(down, len(widths), width_ratios=widths)
    if hardware.direct_path:
        _direct_path(figure.add_subfigure(halves[2]).subplots(), whole[subcarrier, :_MOST_ANTENNAS])
    left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    if frequencies is not None:
        left.suptitle(f"Subcarrier {subcarrier}, at {frequencies[subcarrier] / 1e6:g} MHz")
        _across_frequency(figure.add_subfigure(halves[1, :]), frequencies, band)
    panels = left.subplots(2, len(shown), squeeze=False)
    gains = 10 * np.log10(power(shown).clip(1e-300))
    scale = {"vmin": max(gains.min(), gains.max() - _RANGE_DB), "vmax": gains.max()}
    rows = (gains, scale, "gain (dB)"), (np.angle(shown, deg=True), _PHASE, "phase (degrees)")
    for row, (values, style, label) in zip(panels, rows, strict=True):
        for antenna, panel in enumerate(row):
            image = panel.imshow(values[antenna], **style)
            panel.set(xticks=[], yticks=[], title=f"antenna {antenna}")
        left.colorbar(image, ax=row.tolist(), label=label)
    _angular_spectrum(right, right.subplots(), channel.T @ channel.conj(), hardware)
    return figure


def _direct_path(panel: Axes, channel: np.ndarray) -> None:
    """Draw each antenna's direct path beside what the surface gives it."""
    moduli = np.abs(channel).clip(1e-150)
    for label, marker, amplitudes in (
        ("direct path", "o", moduli[:, -1]),
        ("all elements in phase", "^", moduli[:, :-1].sum(axis=1)),
        ("one element", "v", power(moduli[:, :-1]).mean(axis=1) ** 0.5),
    ):
        panel.plot(20 * np.log10(amplitudes), marker, label=label)
    panel.set(title="Direct path", xlabel="antenna", ylabel="gain (dB)", xticks=range(len(channel)))
    panel.margins(0.3)
    panel.grid(alpha=0.3)
    panel.legend(fontsize=8)


def _across_frequency(figure: FigureBase, frequencies: np.ndarray, channels: np.ndarray) -> None:
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    order = np.argsort(frequencies)
    gains = 10 * np.log10(power(channels[order, :_MOST_ANTENNAS]).mean(axis=2).clip(1e-300))
    left.plot(
        frequencies[order] / 1e6, gains, label=[f"antenna {m}" for m in range(gains.shape[1])]
    )
    left.set(title="Across the band", xlabel="offset (MHz)", ylabel="mean gain of an element (dB)")
    left.grid(alpha=0.3)
    left.legend(fontsize=8)
    (delays,), powers = delay_profile(channels, frequencies)
    _delay_profile(right, delays, powers)


def _delay_profile(panel: Axes, delays: np.ndarray, powers: np.ndarray) -> None:
    shares = 10 * np.log10((powers / max(powers.sum(), 1e-300)).clip(10 ** (-_RANGE_DB / 10)))
    panel.stem(delays * 1e9, shares, bottom=-_RANGE_DB, basefmt=" ", markerfmt=".")
    panel.set(title="Delay profile", xlabel="delay (ns)", ylabel="share of the power (dB)")
    panel.set_ylim(-_RANGE_DB, 1)
    panel.grid(alpha=0.3)


def _angular_spectrum(
    figure: FigureBase, panel: Axes, covariance: np.ndarray, hardware: Hardware
) -> None:
    grid = angular_grid((1, *hardware.grid[1:]), (1, 8, 8))
    spectrum = np.fft.fftshift(grid.spectrum(covariance)[0])
    relative = 10 * np.log10((spectrum / max(spectrum.max(), 1e-300)).clip(10 ** (-_RANGE_DB / 10)))
    image = panel.imshow(relative, extent=(-0.5, 0.5, -0.5, 0.5), origin="lower", cmap="magma")
    panel.set(
        title="Angular spectrum at the surface", xlabel="cycles per column", ylabel="cycles per row"
    )
    figure.colorbar(image, ax=panel, label="dB below the peak")

"""`rispilot plot`."""

import math
from argparse import Namespace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from rispilot.app.cli.inputs import Inputs
from rispilot.app.cli.pilots import geometry_of, read_patterns
from rispilot.app.errors import InputError
from rispilot.app.files import ArrayFile, Files, require_writable
from rispilot.app.schemas.requests import PatternSpec
from rispilot.app.schemas.wire import validated
from rispilot.app.services.reading.pilots import surface_patterns
from rispilot.app.settings import OwnLimits
from rispilot.core.angular import angular_grid
from rispilot.core.arrays import power
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import checked_dense

_MOST_PATTERNS, _MOST_ANTENNAS = 48, 8
_RANGE_DB = 40
_PHASE = {"cmap": "twilight", "vmin": -180, "vmax": 180}


def plot(options: Namespace) -> None:
    """Draw one file's content."""
    require_writable(options.out, (".png", ".pdf", ".svg"))
    files = Files(OwnLimits.of_this_machine())
    file = files.open(options.file)
    inputs = Inputs(options, files, file, geometry_of(file) if options.what == "patterns" else None)
    if options.what == "patterns":
        figure = _patterns(file, inputs)
    elif options.what == "kernel":
        figure = _kernel(file, inputs)
    else:
        figure = _estimate(file, inputs, options.frame)
    inputs.report()
    figure.savefig(options.out, dpi=130)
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
    for index, panel in enumerate(panels):
        panel.set_axis_off()
        if index < len(shown):
            image = panel.imshow(
                np.angle(shown[index], deg=True).reshape(hardware.grid[1:]), **_PHASE
            )
            panel.set_title(str(index), fontsize=9)
    figure.colorbar(image, ax=panels.tolist(), label="phase (degrees)")
    figure.suptitle(f"Phase shifts: {len(shown)} of {len(shifts)} pilots")
    return figure


def _kernel(file: ArrayFile, inputs: Inputs) -> Figure:
    hardware, apart = inputs.hardware, "direct_kernel" in file.arrays
    matrix = inputs.kernel(file, "dense", apart)["dense"]
    whole = checked_dense(matrix, hardware.antennas, "kernel", hardware.direct_path and not apart)
    kernel = whole.restrict(slice(hardware.elements))
    values = kernel.eigenvalues(kernel.size)
    figure = Figure((11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot(np.arange(1, len(values) + 1), 10 * np.log10((values / values.sum()).clip(1e-8)))
    left.set(title="Eigenvalues", xlabel="rank", ylabel="share of the power (dB)")
    left.grid(alpha=0.3)
    blocks = kernel.dense().reshape((hardware.antennas, hardware.elements) * 2)
    _angular_spectrum(figure, right, np.einsum("mnmk->nk", blocks), hardware)
    return figure


def _estimate(file: ArrayFile, inputs: Inputs, frame: int) -> Figure:
    hardware = inputs.hardware
    channels = inputs.channels(file, "channel", hardware.columns)
    if not 0 <= frame < len(channels):
        raise InputError(f"--frame must lie between 0 and {len(channels) - 1}.")
    channel = channels[frame, :, : hardware.elements]
    shown = channel[:_MOST_ANTENNAS].reshape(-1, *hardware.grid[1:])
    figure = Figure((2 * len(shown) + 6.5, 4.4), layout="constrained")
    halves = figure.add_gridspec(1, 2, width_ratios=[2 * len(shown) + 1.5, 5])
    left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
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

"""Turn options and the files that they name into the fields of a request."""

import re
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json

from rispilot.app.cli.layout import BY_COLUMN, Numbering, by_band, frames_first, reordered
from rispilot.app.errors import InputError
from rispilot.app.files import ArrayFile, Files, read_s_parameters
from rispilot.app.files.reading import Fit, fits
from rispilot.app.schemas.hardware import ARRAY_FIELDS, FLAG_FIELDS, HARDWARE_FIELDS, HardwareSpec
from rispilot.app.schemas.shapes import real, shaped, square
from rispilot.app.schemas.wire import validated
from rispilot.app.services.reading.hardware import read_hardware
from rispilot.app.services.reading.pilots import band_axis
from rispilot.app.settings import Limits
from rispilot.core.hardware import Hardware

Fields = dict[str, Any]
PAIRS = {"kronecker": ("bs", "ris"), "hops": ("ris_bs", "user_ris"), "taps": ("delays", "taps")}

_EVENLY_SPACED = r"(\d{1,9})[xX](\d+\.?\d*(?:[eE][+-]?\d+)?)"


class Inputs:
    """A command's hardware, and the arrays in its files in our own order.

    Args:
        options: the command's.
        files: opens them.
        saved: a result of ours, which supplies the hardware that the options leave out.
        assumed: the geometry that neither states.
    """

    def __init__(
        self,
        options: Namespace,
        files: Files,
        saved: ArrayFile | None = None,
        assumed: Fields | None = None,
    ) -> None:
        self.options, self.files, self._saved = options, files, saved
        limits, geometry = files.limits, (assumed or {}) | self._stated("antennas", "elements")
        for name in ("antennas", "elements"):
            if name not in geometry:
                raise InputError(f"The file does not say the geometry: give --{name}.")
        self.numbering = self._numbering(_hardware(geometry, limits))
        self.hardware_fields = geometry | self._stated(*HARDWARE_FIELDS)
        self.hardware = _hardware(self.hardware_fields, limits)

    def report(self) -> None:
        """Print what was taken from each file."""
        for line in self.files.account():
            print(line)
        if self.numbering.by_column or getattr(self.options, "hex_out", None):
            order = "down each column" if self.numbering.by_column else "along each row"
            print(f"Elements are numbered {order}; see --element-order.")

    def saved_hardware(self) -> dict[str, np.ndarray]:
        """Return the hardware as a result's file keeps it."""
        saved = {name: np.asarray(value) for name, value in self.hardware_fields.items()}
        if "groups" in saved:
            saved["groups"] = self.numbering.outward(saved["groups"])
        return saved | {BY_COLUMN: np.asarray(self.numbering.by_column)}

    def prior(self) -> Fields:
        """Return the kernel and the noise that the options state."""
        options = self.options
        fields = {name: getattr(options, name, None) for name in ("noise_variance", "snr_db")}
        if options.direct_kernel is not None:
            try:
                fields["direct_kernel"] = float(options.direct_kernel)
            except ValueError:
                fields["direct_kernel"] = self.files.open(options.direct_kernel).pick(
                    "direct_kernel"
                )
        scenarios, sources = self.scenarios(), self._for_each_user("kernel")
        if sources and scenarios:
            raise InputError("Give --kernel or a scenario with its coupling, not both.")
        kernels = [{"scenario": scenario} for scenario in scenarios] + [
            self.kernel(file, options.kernel_form, options.direct_kernel is not None)
            for file in map(self.files.open, sources)
        ]
        if getattr(options, "kernels", None) or getattr(options, "scenarios", None):
            fields["kernels"] = kernels
        elif kernels:
            fields["kernel"] = kernels[0]
        return {name: value for name, value in fields.items() if value is not None}

    def scenarios(self) -> list[Fields]:
        """Return the scenario that the options state for each user, if they state any."""
        models = [*map(_scenario_model, self._for_each_user("scenario"))] or [None]
        return [scenario for scenario in map(self._coupled, models) if scenario is not None]

    def _for_each_user(self, name: str) -> list[str]:
        one, several = getattr(self.options, name, None), getattr(self.options, f"{name}s", None)
        if one is not None and several:
            raise InputError(f"Give --{name} or --{name}s, not both.")
        return list(several or ([] if one is None else [one]))

    def _coupled(self, scenario: Fields | None) -> Fields | None:
        for side in ("bs", "ris"):
            if (source := getattr(self.options, f"{side}_coupling")) is None:
                continue
            scenario = scenario or {}
            both = scenario.get("coupling", True)
            sides = both if isinstance(both, dict) else {"bs": both, "ris": both}
            scenario["coupling"] = sides | {side: self._coupling(source, side)}
        return scenario

    def kernel(self, file: ArrayFile, form: str, direct_apart: bool) -> Fields:
        """Return the kernel in `file`; `direct_apart` says that it leaves out the direct path."""
        antennas, numbering = self.hardware.antennas, self.numbering.of(file)
        columns = self.hardware.elements if direct_apart else self.hardware.columns
        entries, elements = numbering.entries(antennas * columns), numbering.columns(columns)

        def matrix(role: str, order: np.ndarray, letters: str) -> Fit:
            return lambda array: reordered(square(array, role, letters, len(order)), order)

        if form == "samples":
            return {form: self.channels(file, form, columns)}
        if form == "dense" and not file.named and file.find("taps") and file.find("delays"):
            form = "taps"
        if form == "dense":
            return {form: file.pick("kernel", matrix("kernel", entries, "MN"))}
        if form == "factor":
            return {
                form: file.pick(form, lambda a: shaped(a, form, MN=len(entries), r=None)[entries])
            }
        roles = PAIRS[form]
        names = file.named or [name for name in map(file.find, roles) if name]
        if len(names) != 2:
            raise InputError(
                f"A {form} kernel needs arrays named {' and '.join(roles)} in {file.path}, or name "
                f"yours in that order, as {file.path}:first,second. It holds {file.listing()}."
            )
        if form == "taps":
            delays = real(
                file.take(names[0], "delays", partial(shaped, field="delays", P=None)), "delays"
            )
            each = partial(self._taps, file=file, count=len(delays), size=len(entries))
            pairs = zip(delays.tolist(), file.take(names[1], "taps", each), strict=True)
            return {form: [{"delay": at, "kernel": reordered(tap, entries)} for at, tap in pairs]}
        first = (np.arange(antennas), "M") if form == "kronecker" else (entries, "MN")
        shapes = matrix(roles[0], *first), matrix(roles[1], elements, "N")
        return {
            form: dict(zip(roles, map(file.take, names, roles, shapes, strict=True), strict=True))
        }

    def _taps(self, array: np.ndarray, file: ArrayFile, count: int, size: int) -> np.ndarray:
        taps = self.by_frame(array, "taps", file, MN=size, by_MN=size)
        if len(taps) != count:
            raise InputError(f"there are {len(taps)} taps for {count} delays.")
        return taps

    def channels(self, file: ArrayFile, role: str, columns: int) -> np.ndarray:
        """Return a file's channels as (F, [S,] M, columns). A table has a flattened one a row."""
        antennas, numbering = self.hardware.antennas, self.numbering.of(file)
        band = band_axis(self.hardware)

        def by_frame(array: np.ndarray, **surface: int) -> np.ndarray:
            return self.by_frame(array, role, file, **band, M=antennas, **surface)

        def fit(array: np.ndarray) -> np.ndarray:
            if file.is_table and array.shape[-1] == antennas * columns:
                flat = by_band(array[..., numbering.entries(antennas * columns)], band, role)
                return flat.reshape(-1, *band.values(), antennas, columns)
            rows, cols = numbering.shape
            plain, grid = partial(by_frame, N=columns), partial(by_frame, rows=rows, cols=cols)
            if columns == rows * cols and not fits(plain, array) and fits(grid, array):
                return grid(array).reshape(-1, *band.values(), antennas, columns)
            return numbering.inward(plain(array))

        return file.pick(role, fit).astype(complex)

    def samples_field(self, file: ArrayFile) -> str:
        """Return the field that the samples in `file` are sent in."""
        stated = getattr(self.options, "power_db", None) is not None
        return "power_db" if stated or file.powers else "received"

    def samples_name(self, file: ArrayFile) -> str | None:
        """Return the name of those samples, if it needs no search."""
        return file.named[0] if file.named else file.powers or file.find("received")

    def samples(self, file: ArrayFile, fit: Fit) -> np.ndarray:
        """Return them, with NaN for those that were lost."""
        field = self.samples_field(file)
        return file.take(file.powers or file.choose(field, fit), field, fit)

    def in_packets(self, file: ArrayFile) -> bool:
        """Return whether each of those has a phase of its own, or none."""
        return self.hardware.packet_offsets or self.samples_field(file) == "power_db"

    def by_frame(self, array: np.ndarray, role: str, file: ArrayFile, **axes: int) -> np.ndarray:
        """Return `array`, of `file`, with an axis over frames and then `axes`."""
        return frames_first(array, role, file, self.options.frame_axis, F=None, **axes)

    def _stated(self, *names: str) -> Fields:
        fields = {name: self._field(name) for name in names}
        return {name: value for name, value in fields.items() if value is not None}

    def _field(self, name: str) -> object:
        given, saved = getattr(self.options, name, None), self._saved
        in_saved = saved is not None and name in saved.arrays
        if name == "frequencies" and (even := re.fullmatch(_EVENLY_SPACED, given or "")):
            self.files.limits.require("subcarriers", int(even[1]), "subcarriers")
            return (np.arange(int(even[1])) - (int(even[1]) - 1) / 2) * float(even[2])
        if name in ARRAY_FIELDS:
            file = self.files.open(given) if given is not None else saved if in_saved else None
            if file is None and name == "frequencies":
                file = self._with_frequencies()
            if file is None:
                return None
            vector = partial(shaped, field=name, K=None)
            fit = (
                partial(self.numbering.of(file).flattened, role=name)
                if name == "groups"
                else vector
            )
            return file.take(name, name, fit) if given is None else file.pick(name, fit)
        if given is not None or saved is None or not in_saved:
            return given
        value = saved.take(name, name).real.squeeze().tolist()
        return bool(value) if name in FLAG_FIELDS else value

    def _with_frequencies(self) -> ArrayFile | None:
        """Return a log over a band, or a kernel's file with taps, if it has its `frequencies`."""
        sources = filter(None, [getattr(self.options, "log", None), *self._for_each_user("kernel")])
        for file in map(self.files.open, sources):
            over_band = (
                file.arrays.get(name, np.zeros(0)).ndim > 2
                for name in ("received", "power_db", "taps")
            )
            if "frequencies" in file.arrays and any(over_band):
                return file
        return None

    def _numbering(self, hardware: Hardware) -> Numbering:
        order = self.options.element_order
        if order == "column" and hardware.shape is None:
            raise InputError(
                "--element-order column needs the surface's shape: --elements ROWSxCOLS."
            )
        numbering = Numbering(hardware.antennas, hardware.grid[1:], order == "column")
        if order is None and self._saved is not None:
            numbering = numbering.of(self._saved)
        elif order is None and (kernels := self._for_each_user("kernel")):
            numbering = numbering.of(self.files.open(kernels[0]))
        return replace(
            numbering, antenna_fastest=getattr(self.options, "kernel_order", "") == "column"
        )

    def _coupling(self, source: str, side: str) -> Fields:
        ports = self.numbering.columns(0) if side == "ris" else np.arange(self.hardware.antennas)

        def fit(array: np.ndarray) -> np.ndarray:
            return reordered(square(array, f"--{side}-coupling", "ports", len(ports)), ports)

        if not re.search(r"\.([a-z]\d+p|ts)$", source, re.IGNORECASE):
            return {"matrix": self.files.open(source).pick("coupling", fit)}
        s_parameters = fit(read_s_parameters(Path(source), self.options.frequency))
        print(f"{source}: took the S matrix ({len(ports)} x {len(ports)})")
        return {"s_parameters": s_parameters}


def _hardware(fields: Fields, limits: Limits) -> Hardware:
    return read_hardware(validated(HardwareSpec, fields), limits)[0]


def _scenario_model(text: str) -> Fields | None:
    if re.fullmatch(r"CDL-\w", text, re.IGNORECASE):
        return {"model": text.upper()}
    try:
        inline = not text.lower().endswith(".json")
        return dict(from_json(text if inline else Path(text).read_text(encoding="utf-8-sig")))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"--scenario takes CDL-A to CDL-E, a JSON object or a .json file ({error})."
        ) from None

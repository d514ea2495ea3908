"""Turn options and the files that they name into the fields of a request."""

import re
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json

from app.errors import InputError
from app.files import ArrayFile, read_s_parameters
from app.schemas.requests import HardwareSpec
from app.schemas.wire import validated
from app.services.hardware import HARDWARE_FIELDS, build_hardware, describe_hardware
from app.services.shapes import shaped, square
from app.settings import Limits
from core.hardware import Hardware

Fields = dict[str, Any]
PAIRS = {"kronecker": ("bs", "ris"), "hops": ("ris_bs", "user_ris")}
_ARRAY_FIELDS = ("ris_states", "groups")


def hardware_fields(options: Namespace, limits: Limits, saved: ArrayFile | None = None) -> Fields:
    """Return geometry and hardware from the options, or else as a result's file saved them."""
    fields: Fields = {}
    for name in HARDWARE_FIELDS:
        given, stored = getattr(options, name, None), None if saved is None else saved.get(name)
        if given is not None:
            fields[name] = ArrayFile(given, limits).pick(name) if name in _ARRAY_FIELDS else given
        elif stored is not None and name in _ARRAY_FIELDS:
            fields[name] = stored
        elif stored is not None:
            value = stored.real.squeeze().tolist()
            fields[name] = bool(value) if name in ("direct_path", "phase_drift") else value
    return fields


def hardware_of(fields: Fields, limits: Limits) -> Hardware:
    """Return the hardware that `fields` describe."""
    for name in ("antennas", "elements"):
        if name not in fields:
            raise InputError(f"The file does not say the geometry: give --{name}.")
    return build_hardware(describe_hardware(validated(HardwareSpec, fields), limits))


def prior_fields(options: Namespace, hardware: Hardware, limits: Limits) -> Fields:
    """Return the kernel and the noise that the options state."""
    fields = {name: getattr(options, name, None) for name in ("noise_variance", "snr_db")}
    if options.direct_kernel is not None:
        try:
            fields["direct_kernel"] = float(options.direct_kernel)
        except ValueError:
            fields["direct_kernel"] = ArrayFile(options.direct_kernel, limits).pick("direct_kernel")
    scenario = scenario_fields(options, limits)
    if options.kernel is not None and scenario is not None:
        raise InputError("Give --kernel or a scenario with its coupling, not both.")
    if scenario is not None:
        fields["kernel"] = {"scenario": scenario}
    elif options.kernel is not None:
        columns = hardware.columns if options.direct_kernel is None else hardware.elements
        file = ArrayFile(options.kernel, limits)
        fields["kernel"] = _kernel(
            file, options.kernel_form, options.kernel_order, hardware.antennas, columns
        )
    return {name: value for name, value in fields.items() if value is not None}


def scenario_fields(options: Namespace, limits: Limits) -> Fields | None:
    """Return the scenario that the options state, if they state one."""
    text, scenario = options.scenario, None
    if text is not None and re.fullmatch(r"CDL-\w", text, re.IGNORECASE):
        scenario = {"model": text.upper()}
    elif text is not None:
        try:
            inline = not text.lower().endswith(".json")
            scenario = dict(
                from_json(text if inline else Path(text).read_text(encoding="utf-8-sig"))
            )
        except (ValueError, TypeError) as error:
            raise InputError(
                f"--scenario takes CDL-A to CDL-E, a JSON object or a .json file ({error})."
            ) from None
    for side in ("bs", "ris"):
        if (source := getattr(options, f"{side}_coupling")) is None:
            continue
        if re.search(r"\.(s\d+p|ts)$", source, re.IGNORECASE):
            own = {"s_parameters": read_s_parameters(Path(source), options.frequency)}
        else:
            own = {"matrix": ArrayFile(source, limits).pick("coupling")}
        scenario = scenario or {}
        both = scenario.get("coupling", True)
        scenario["coupling"] = (both if isinstance(both, dict) else {"bs": both, "ris": both}) | {
            side: own
        }
    return scenario


def channels_in(file: ArrayFile, role: str, antennas: int, columns: int) -> np.ndarray:
    """Return a file's channels as (F, M, columns). A table has one flattened channel a row."""

    def fit(array: np.ndarray) -> np.ndarray:
        if file.is_table and array.shape[-1] == antennas * columns:
            array = array.reshape(-1, antennas, columns)
        return shaped(array, role, F=None, M=antennas, N=columns)

    return fit(file.pick(role, fit)).astype(complex)


def _kernel(file: ArrayFile, form: str, order: str, antennas: int, columns: int) -> Fields:
    size = antennas * columns
    rows = (
        np.arange(size).reshape(columns, antennas).T.ravel()
        if order == "column"
        else np.arange(size)
    )

    def dense(array: np.ndarray) -> np.ndarray:
        return square(array, f"The kernel in {file.path}", "MN", size)[np.ix_(rows, rows)]

    def factor(array: np.ndarray) -> np.ndarray:
        return shaped(array, f"The factor in {file.path}", MN=size, r=None)[rows]

    if form == "samples":
        return {form: channels_in(file, form, antennas, columns)}
    if form not in PAIRS:
        fit, role = (dense, "kernel") if form == "dense" else (factor, form)
        return {form: fit(file.pick(role, fit))}
    pair = {name: array for name in PAIRS[form] if (array := file.get(name)) is not None}
    if len(pair) < 2:
        raise InputError(
            f"A {form} kernel needs arrays named {' and '.join(PAIRS[form])} in {file.path}."
        )
    return {form: pair | ({"ris_bs": dense(pair["ris_bs"])} if form == "hops" else {})}

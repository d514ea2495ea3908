"""`rispilot design`, `estimate` and `learn`: the service layer on files, with no server."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np
from tqdm import tqdm

from app.cli.inputs import Fields, hardware_fields, hardware_of, prior_fields
from app.errors import InputError
from app.files import ArrayFile, require_writable, write_arrays, write_hex, write_integers
from app.schemas.requests import DesignRequest, EstimateRequest, LinkRequest, UpdateRequest
from app.schemas.wire import require_finite, validated
from app.services import Service
from app.services.hardware import HARDWARE_FIELDS
from app.services.pilots import PATTERN_FIELDS
from app.services.shapes import shaped
from app.settings import Settings
from app.store.sqlite import SqliteStore
from core.hardware import Hardware
from core.kernels import FactorKernel, JoinedKernel, Kernel, KroneckerKernel
from core.kernels.base import SMALL_SIZE

_LINK = "log"


def design(options: Namespace) -> None:
    """Write a design, with all that `rispilot estimate` needs where the format has room."""
    service = _service(options)
    fields = hardware_fields(options, service.limits)
    hardware = hardware_of(fields, service.limits)
    _require_exportable(options, hardware)
    fields |= prior_fields(options, hardware, service.limits)
    if "kernel" not in fields:
        raise InputError("Give --kernel FILE, or --scenario CDL-A.")
    choices = {
        name: getattr(options, name) for name in ("pilots", "target_nmse_db", "method", "seed")
    }
    reply = service.design(validated(DesignRequest, fields | choices))
    figures = ("noise_variance", "predicted_nmse_db", "bound_nmse_db", "state_indices")
    extra = {
        name: np.asarray(value) for name in figures if (value := getattr(reply, name)) is not None
    }
    extra |= _saved_hardware(fields) | _saved_kernel(
        service.shelf.open(reply.design_id).estimator.kernel()
    )
    write_arrays(
        options.out, {"combiners": reply.combiners, "phase_shifts": reply.phase_shifts}, extra
    )
    for path, write in ((options.states_out, write_integers), (options.hex_out, write_hex)):
        if path is not None and reply.state_indices is not None:
            write(path, reply.state_indices)
    print(
        f"{options.out}: {reply.pilots} pilots by {reply.method}, predicted NMSE "
        f"{reply.predicted_nmse_db:.2f} dB, bound {reply.bound_nmse_db:.2f} dB"
    )


def estimate(options: Namespace) -> None:
    """Write the channels of received pilots."""
    service = _service(options)
    limits = service.limits
    saved = ArrayFile(options.design, limits)
    fields, patterns = hardware_fields(options, limits, saved), _patterns(saved)
    shifts = next(patterns[name] for name in PATTERN_FIELDS[1:] if name in patterns)
    fields.setdefault("antennas", patterns["combiners"].shape[-1] if "combiners" in patterns else 1)
    fields.setdefault("elements", shifts.shape[-1])
    hardware = hardware_of(fields, limits)
    prior = prior_fields(options, hardware, limits)
    if "kernel" not in prior:
        prior = _restored_kernel(saved) | prior
    if (
        not prior.keys() & {"noise_variance", "snr_db"}
        and (noise := saved.get("noise_variance")) is not None
    ):
        prior["noise_variance"] = float(noise.real.flat[0])
    for name in ("pilot_indices", "pilot_symbols"):
        if getattr(options, name) is not None:
            fields[name] = ArrayFile(getattr(options, name), limits).pick(name)
    count = (
        fields["pilot_indices"].size
        if "pilot_indices" in fields
        else shifts.size // hardware.elements
    )
    fits = partial(shaped, field="received", F=None, Q=count)
    fields["received"] = ArrayFile(options.received, limits).pick("received", fits)
    reply = service.estimate(
        validated(EstimateRequest, fields | patterns | prior | {"estimator": options.estimator})
    )
    require_finite(reply.channel)
    write_arrays(options.out, {"channel": reply.channel}, _saved_hardware(fields))
    summary = f"{options.out}: channel {' x '.join(map(str, reply.channel.shape))}"
    if reply.predicted_nmse_db is not None:
        summary += f", predicted NMSE {reply.predicted_nmse_db:.2f} dB, fit {reply.fit:.3g}"
        summary += "" if "kernel" in prior else ", with the kernel learned from these pilots"
    print(summary)
    for warning in reply.warnings:
        print(f"rispilot: warning: {warning}", file=sys.stderr)


def learn(options: Namespace) -> None:
    """Write the kernel that a link would have after a log's frames."""
    service = _service(options)
    limits = service.limits
    fields = hardware_fields(options, limits)
    hardware = hardware_of(fields, limits)
    settings = fields | prior_fields(options, hardware, limits) | {"window": options.window}
    service.links.put(_LINK, validated(LinkRequest, settings))
    log = ArrayFile(options.log, limits)
    patterns = _patterns(log if options.design is None else ArrayFile(options.design, limits))
    frames = list(_frames(log, patterns, hardware))
    if not any(frame["received"].any() for frame in frames):
        raise InputError(f"received in {log.path} is all zero, so there is nothing to learn.")
    for frame in tqdm(frames, unit="frame", disable=None):
        service.update(validated(UpdateRequest, frame | {"link": _LINK}))
    learned = service.link_kernel(_LINK, "base64")
    extra = _saved_hardware(fields) | {"noise_variance": np.asarray(learned.noise_variance)}
    write_arrays(options.out, {"kernel": learned.kernel["dense"]}, extra)
    print(
        f"{options.out}: kernel from {len(frames)} frames, "
        f"noise variance {learned.noise_variance:.4g}"
    )


def _service(options: Namespace) -> Service:
    require_writable(options.out)
    return Service(SqliteStore(None), Settings.from_environment().limits)


def _require_exportable(options: Namespace, hardware: Hardware) -> None:
    states = 0 if hardware.ris_states is None else len(hardware.ris_states)
    if options.states_out is not None:
        require_writable(options.states_out)
        if not states:
            raise InputError("--states-out needs --phase-bits or --ris-states.")
    if options.hex_out is not None:
        require_writable(options.hex_out, ())
        if states != 2:
            raise InputError("--hex-out needs a surface with two states, as with --phase-bits 1.")


def _patterns(file: ArrayFile) -> dict[str, np.ndarray]:
    found = {name: np.atleast_2d(a) for name in PATTERN_FIELDS if (a := file.get(name)) is not None}
    if "phase_shifts" in found:
        found.pop("state_indices", None)
    elif "state_indices" not in found:
        raise InputError(
            f"{file.path} needs an array named phase_shifts or state_indices, and combiners with "
            f"more than one antenna. It holds: {', '.join(file.arrays) or 'nothing numeric'}."
        )
    return found


def _frames(
    log: ArrayFile, patterns: dict[str, np.ndarray], hardware: Hardware
) -> Iterator[Fields]:
    """A log has a `frame` number for each pilot, or received of F x Q with patterns to match."""
    numbers, received = log.get("frame"), log.get("received")
    widths = {
        name: hardware.antennas if name == "combiners" else hardware.elements for name in patterns
    }
    if numbers is not None and received is not None:
        labels = numbers.ravel()
        columns = {
            name: shaped(a, name, rows=len(labels), width=widths[name])
            for name, a in patterns.items()
        }
        received = shaped(received, "received", rows=len(labels), subcarriers=None)
        for rows in np.split(np.arange(len(labels)), np.flatnonzero(labels[1:] != labels[:-1]) + 1):
            yield {name: column[rows] for name, column in columns.items()} | {
                "received": received[rows].T
            }
        return
    pilots = next(a.shape[-2] for name, a in patterns.items() if name != "combiners")
    fit = partial(shaped, field="received", F=None, Q=pilots)
    received = fit(log.pick("received", fit) if received is None else received)
    stacks = {}
    for name, array in patterns.items():
        shared = array.size == pilots * widths[name]
        stack = shaped(array, name, F=1 if shared else len(received), Q=pilots, width=widths[name])
        stacks[name] = np.broadcast_to(stack, (len(received), *stack.shape[1:]))
    for index, values in enumerate(received):
        yield {name: stack[index] for name, stack in stacks.items()} | {"received": values}


def _saved_hardware(fields: Fields) -> dict[str, np.ndarray]:
    return {name: np.asarray(fields[name]) for name in HARDWARE_FIELDS if name in fields}


def _saved_kernel(kernel: Kernel) -> dict[str, np.ndarray]:
    if isinstance(kernel, JoinedKernel):
        return _saved_kernel(kernel.left) | {"direct_kernel": kernel.right.dense()}
    if isinstance(kernel, FactorKernel):
        return {"factor": kernel.factor}
    if not isinstance(kernel, KroneckerKernel) or kernel.size <= SMALL_SIZE:
        return {"kernel": kernel.dense()}
    # A large scenario would fill the file, and is given again with --scenario.
    return {"bs": kernel.bs[0], "ris": kernel.ris[0]} if len(kernel.bs) == 1 else {}


def _restored_kernel(saved: ArrayFile) -> Fields:
    kernel, factor, bs, ris, direct = map(
        saved.get, ("kernel", "factor", "bs", "ris", "direct_kernel")
    )
    forms = {
        "dense": kernel,
        "factor": factor,
        "kronecker": None if bs is None else {"bs": bs, "ris": ris},
    }
    found = {name: value for name, value in forms.items() if value is not None}
    return {"kernel": found, "direct_kernel": direct} if found else {}

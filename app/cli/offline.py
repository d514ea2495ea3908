"""`rispilot design`, `estimate` and `learn`: the service layer on files, with no server."""

import sys
from argparse import Namespace

import numpy as np
from tqdm import tqdm

from app.cli.inputs import Fields, Inputs
from app.cli.layout import Numbering, reordered
from app.cli.pilots import geometry_of, read_log, read_patterns, read_received
from app.errors import InputError
from app.files import ArrayFile, Files, require_writable, write_arrays, write_hex, write_integers
from app.schemas.requests import DesignRequest, EstimateRequest, LinkRequest, UpdateRequest
from app.schemas.wire import require_finite, validated
from app.services import Service
from app.settings import Settings
from app.store.sqlite import SqliteStore
from core.hardware import Hardware
from core.kernels import FactorKernel, JoinedKernel, Kernel, KroneckerKernel
from core.kernels.base import SMALL_SIZE

_LINK = "log"


def design(options: Namespace) -> None:
    """Write a design, with all that `rispilot estimate` needs where the format has room."""
    service = _service(options)
    inputs = Inputs(options, Files(service.limits), service.limits)
    _require_exportable(options, inputs.hardware)
    fields, outward = inputs.hardware_fields | inputs.prior(), inputs.numbering.outward
    if "kernel" not in fields:
        raise InputError("Give --kernel FILE, or --scenario CDL-A.")
    inputs.report()
    choices = {
        name: getattr(options, name) for name in ("pilots", "target_nmse_db", "method", "seed")
    }
    reply = service.design(validated(DesignRequest, fields | choices))
    figures = ("noise_variance", "predicted_nmse_db", "bound_nmse_db")
    extra = {name: np.asarray(getattr(reply, name)) for name in figures}
    kernel = service.shelf.open(reply.design_id).estimator.kernel()
    extra |= inputs.saved_hardware() | _saved_kernel(kernel, inputs.numbering)
    if reply.state_indices is not None:
        extra["state_indices"] = outward(reply.state_indices)
    patterns = {"combiners": reply.combiners, "phase_shifts": outward(reply.phase_shifts)}
    write_arrays(options.out, patterns, extra)
    print(
        f"{options.out}: {reply.pilots} pilots by {reply.method}, predicted NMSE "
        f"{reply.predicted_nmse_db:.2f} dB, bound {reply.bound_nmse_db:.2f} dB"
    )
    if options.states_out is not None:
        write_integers(options.states_out, extra["state_indices"])
    if options.hex_out is not None and reply.state_indices is not None:
        write_hex(options.hex_out, reply.state_indices)
        order = "column" if inputs.numbering.by_column else "row"
        print(f"{options.hex_out}: row by row, for arrays of yours in --element-order {order}")


def estimate(options: Namespace) -> None:
    """Write the channels of received pilots."""
    service = _service(options)
    files = Files(service.limits)
    saved = files.open(options.design)
    inputs = Inputs(options, files, service.limits, saved, geometry_of(saved))
    patterns, prior = read_patterns(inputs, saved), inputs.prior()
    if "kernel" not in prior:
        prior = _restored_kernel(inputs, saved, "direct_kernel" in prior) | prior
    if not prior.keys() & {"noise_variance", "snr_db"} and "noise_variance" in saved.arrays:
        prior["noise_variance"] = (
            saved.take("noise_variance", "noise_variance").real.squeeze().tolist()
        )
    pilots = next(iter(patterns.values())).shape[-2]
    fields = patterns | prior | read_received(inputs, files.open(options.received), pilots)
    inputs.report()
    fields |= inputs.hardware_fields | {"estimator": options.estimator}
    reply = service.estimate(validated(EstimateRequest, fields))
    require_finite(reply.channel)
    channel = inputs.numbering.outward(reply.channel)
    write_arrays(options.out, {"channel": channel}, inputs.saved_hardware())
    summary = f"{options.out}: channel {' x '.join(map(str, channel.shape))}"
    if reply.predicted_nmse_db is not None:
        summary += f", predicted NMSE {reply.predicted_nmse_db:.2f} dB, fit {reply.fit:.3g}"
        summary += "" if "kernel" in prior else ", with the kernel learned from these pilots"
    print(summary)
    _warn(reply.warnings)


def learn(options: Namespace) -> None:
    """Write the kernel that a link would have after a log's frames."""
    service = _service(options)
    files = Files(service.limits)
    log = files.open(options.log)
    saved = None if options.design is None else files.open(options.design)
    inputs = Inputs(options, files, service.limits, saved)
    settings = inputs.hardware_fields | inputs.prior() | {"window": options.window}
    # A name after the log's own picks its received pilots, not its patterns.
    frames = read_log(inputs, log, read_patterns(inputs, saved or files.open(str(log.path))))
    inputs.report()
    if not any(frame["received"].any() for frame in frames):
        raise InputError(f"received in {log.path} is all zero, so there is nothing to learn.")
    service.links.put(_LINK, validated(LinkRequest, settings))
    warnings = []
    for frame in tqdm(frames, unit="frame", disable=None):
        warnings += service.update(validated(UpdateRequest, frame | {"link": _LINK})).warnings
    learned = service.link_kernel(_LINK, "base64")
    extra = inputs.saved_hardware() | {"noise_variance": np.asarray(learned.noise_variance)}
    write_arrays(
        options.out, {"kernel": _renumbered(learned.kernel["dense"], inputs.numbering)}, extra
    )
    print(
        f"{options.out}: kernel from {len(frames)} frames, "
        f"noise variance {learned.noise_variance:.4g}"
    )
    _warn(warnings)


def _warn(warnings: list[str]) -> None:
    for warning in dict.fromkeys(warnings):
        print(f"rispilot: warning: {warning}", file=sys.stderr)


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


def _renumbered(kernel: np.ndarray, numbering: Numbering) -> np.ndarray:
    return reordered(kernel, numbering.saved_entries(len(kernel)))


def _saved_kernel(kernel: Kernel, numbering: Numbering) -> dict[str, np.ndarray]:
    if isinstance(kernel, JoinedKernel):
        return _saved_kernel(kernel.left, numbering) | {"direct_kernel": kernel.right.dense()}
    if isinstance(kernel, FactorKernel):
        return {"factor": kernel.factor[numbering.saved_entries(kernel.size)]}
    if not isinstance(kernel, KroneckerKernel) or kernel.size <= SMALL_SIZE:
        return {"kernel": _renumbered(kernel.dense(), numbering)}
    if len(kernel.bs) > 1:
        return {}  # A large scenario would fill the file, and is given again with --scenario.
    return {"bs": kernel.bs[0], "ris": numbering.outward(numbering.outward(kernel.ris[0]).T).T}


def _restored_kernel(inputs: Inputs, saved: ArrayFile, direct_given: bool) -> Fields:
    whole = inputs.files.open(str(saved.path))
    forms = {"kernel": "dense", "factor": "factor", "bs": "kronecker"}
    form = next((form for name, form in forms.items() if name in saved.arrays), None)
    if form is None:
        return {}
    direct = whole.get("direct_kernel")
    kernel = inputs.kernel(whole, form, direct_given or direct is not None)
    return {"kernel": kernel, "direct_kernel": direct}

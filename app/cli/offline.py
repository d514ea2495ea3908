"""`rispilot design`, `estimate`, `learn` and `beamform`: `rispilot.Local` on files."""

import re
import sys
import warnings
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rispilot import Design, RispilotWarning
from rispilot._local import Local
from rispilot._results import kernel_of
from rispilot.app.cli.inputs import Fields, Inputs
from rispilot.app.cli.pilots import as_sent, geometry_of, read_log, read_patterns, read_received
from rispilot.app.cli.progress import progress
from rispilot.app.cli.saved_kernels import restored_kernel, saved_kernel
from rispilot.app.errors import InputError
from rispilot.app.files import (
    ArrayFile,
    Files,
    require_writable,
    write_arrays,
    write_hex,
    write_integers,
)
from rispilot.app.files.tables import HEX
from rispilot.app.services.reading.pilots import band_axis
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Form
from rispilot.core.kernels.base import is_small
from rispilot.core.learners.base import ASSUMED_DIRECT_GAIN


class _Local(Local):
    def files(self) -> Files:
        return Files(self._in_process.service.limits)

    def learned_by(self, link: str) -> Form:
        """Return a link's kernel as a matrix or taps, with any direct path that is beside those."""
        reply = self._in_process.call("GET /links/{link}/kernel", {"link": link})
        beside = {"direct": reply["direct_kernel"]} if "direct_kernel" in reply else {}
        kernel = kernel_of(reply)
        return (kernel if isinstance(kernel, dict) else {"dense": kernel}) | beside

    def kernel_of(self, design: Design, given: Fields) -> Form:
        """Return the kernel as it was repaired, learned or built; if too large, as `given`."""
        kernel = self._in_process.service.stored.designs.open(
            str(design.design_id)
        ).estimator.kernel()
        form = kernel.form()
        beside = {"direct": form["direct"]} if "direct" in form else {}
        if kernel.band is not None or not (is_small(kernel.size) or form.keys() - beside.keys()):
            covered = "samples" in given and given["samples"].shape[-1] == kernel.columns
            return given if covered else given | beside
        # A small kernel is saved as its matrix, which any program can use.
        if "dense" in form or not is_small(kernel.size):
            return form
        return {"dense": kernel.restrict(slice(kernel.columns - len(beside))).dense()} | beside


@contextmanager
def _local(options: Namespace) -> Iterator[_Local]:
    """Yield a `Local`, and print each kind of its warnings once at the end."""
    if options.out is not None:
        require_writable(options.out)
    with warnings.catch_warnings(record=True) as caught, _Local() as local:
        warnings.simplefilter("always", RispilotWarning)
        yield local
    alike = defaultdict(list)
    for warning in caught:
        alike[re.sub(r"\d[\d.e+-]*", "", str(warning.message))].append(warning.message)
    for first, *others in alike.values():
        times = f" ({len(others) + 1} times)" if len(others) > 1 else ""
        print(f"rispilot: warning{times}: {first}", file=sys.stderr)


def design(options: Namespace) -> None:
    """Write a design, with all that `rispilot estimate` needs where the format has room."""
    with _local(options) as local:
        inputs = Inputs(options, local.files())
        _require_exportable(options, inputs.hardware)
        fields = inputs.hardware_fields | inputs.prior()
        inputs.report()
        for name in ("pilots", "target_nmse_db", "method", "seed"):
            fields[name] = getattr(options, name)
        if not fields.keys() & {"kernel", "kernels"}:
            made = _first_patterns(local, inputs, fields)
        else:
            with progress("designing"):
                made, out = local.design(**fields), options.out
            given = fields.get("kernels") or [fields["kernel"]]
            _write_design(
                out, made, inputs, None if made.users else local.kernel_of(made, given[0])
            )
            for number, user in enumerate(made.users or ()):
                kernel = local.kernel_of(user, given[number])
                _write_design(_of_user(out, number), user, inputs, kernel)
    _export(options, inputs, made.state_indices)


def _first_patterns(local: _Local, inputs: Inputs, fields: Fields) -> Design:
    """Write patterns that look everywhere alike, with no kernel: an estimate will learn one."""
    for name in ("target_nmse_db", "snr_db", "noise_variance", "direct_kernel"):
        if fields.get(name) is not None:
            raise InputError(
                f"--{name.replace('_', '-')} needs --kernel FILE or --scenario CDL-A. For a new "
                "testbed's first patterns, give only the hardware and --pilots."
            )
    hardware = inputs.hardware
    white = {"bs": np.eye(hardware.antennas), "ris": np.eye(hardware.elements)}
    coherent: Fields = {"frequencies": None, "packet_offsets": None, "phase_drift": False}
    direct: Fields = {"direct_kernel": ASSUMED_DIRECT_GAIN if hardware.direct_path else None}
    with progress("designing"):
        made = local.design({"kronecker": white}, snr_db=10, **fields | coherent | direct)
    _write_patterns(inputs.options.out, made, inputs, {})
    print(f"{inputs.options.out}: {made.pilots} pilots for a channel of which nothing is known")
    return made


def _export(options: Namespace, inputs: Inputs, states: np.ndarray | None) -> None:
    """Write the `states`, (Q, N), for a controller."""
    if options.states_out is not None and states is not None:
        write_integers(options.states_out, inputs.numbering.outward(states))
    if options.hex_out is not None and states is not None:
        write_hex(options.hex_out, states)
        print(f"{options.hex_out}: row by row, from the top left")


def _of_user(schedule: Path, number: int) -> Path:
    return schedule.with_stem(f"{schedule.stem}_user{number}")


def _write_design(path: Path, made: Design, inputs: Inputs, kernel: Form | None) -> None:
    extra = {}
    for name in ("noise_variance", "predicted_nmse_db", "bound_nmse_db"):
        if (figure := getattr(made, name)) is not None:
            extra[name] = np.asarray(figure)
    if kernel is not None:
        extra |= saved_kernel(kernel, inputs.numbering)
    else:
        extra["users"] = np.asarray(len(made.users or ()))
    _write_patterns(path, made, inputs, extra)
    print(
        f"{path}: {made.pilots} pilots by {made.method}, predicted NMSE "
        f"{made.predicted_nmse_db:.2f} dB, bound {made.bound_nmse_db:.2f} dB"
    )


def _write_patterns(path: Path, made: Design, inputs: Inputs, extra: dict[str, np.ndarray]) -> None:
    numbering, extra = inputs.numbering, inputs.saved_hardware() | extra
    if made.state_indices is not None:
        extra["state_indices"] = numbering.outward(made.state_indices)
    patterns = {} if made.combiners is None else {"combiners": made.combiners}
    write_arrays(path, patterns | {"phase_shifts": numbering.outward(made.phase_shifts)}, extra)


def estimate(options: Namespace) -> None:
    """Write the channels of received pilots."""
    with _local(options) as local:
        files = local.files()
        heard = files.open(options.received or options.power_db)
        saved = files.open(options.design or str(heard.path))
        inputs = Inputs(options, files, saved, geometry_of(saved))
        patterns, prior = read_patterns(inputs, _with_patterns(heard, saved)), inputs.prior()
        if "kernel" not in prior and {"users", "bound_nmse_db"} <= saved.arrays.keys():
            first = _of_user(saved.path, 0)
            raise InputError(f"{saved.path} is a shared schedule. Give a user's file, as {first}.")
        if "kernel" not in prior:
            prior = restored_kernel(inputs, saved, "direct_kernel" in prior) | prior
        if not prior.keys() & {"noise_variance", "snr_db"} and "noise_variance" in saved.arrays:
            prior["noise_variance"] = saved.take("noise_variance", "noise_variance").real.squeeze()
        pilots = next(iter(patterns.values())).shape[-2]
        received = read_received(inputs, heard, pilots, band_axis(inputs.hardware))
        fields: Fields = prior | patterns | as_sent(received, inputs, heard)
        inputs.report()
        with progress("estimating"):
            found = local.estimate(**fields, **inputs.hardware_fields, estimator=options.estimator)
        channel = inputs.numbering.outward(
            found.channel[0] if len(found.channel) == 1 else found.channel
        )
        # A table has a row for each subcarrier.
        rows = (
            channel.reshape(-1, *channel.shape[-2:])
            if channel.ndim == 4 and options.out.suffix.lower() == ".csv"
            else channel
        )
        write_arrays(options.out, {"channel": rows}, inputs.saved_hardware())
        summary = f"{options.out}: channel {' x '.join(map(str, channel.shape))}"
        if found.predicted_nmse_db is not None:
            summary += f", predicted NMSE {found.predicted_nmse_db:.2f} dB, fit {found.fit:.3g}"
            summary += "" if "kernel" in prior else ", with the kernel learned from these pilots"
        print(summary)


def learn(options: Namespace) -> None:
    """Write the kernel that a link would have after a log's frames."""
    with _local(options) as local:
        files = local.files()
        log = files.open(":".join(filter(None, (options.log, options.power_db))))
        saved = None if options.design is None else files.open(options.design)
        inputs = Inputs(options, files, saved)
        settings = inputs.hardware_fields | inputs.prior()
        if inputs.hardware.frequencies is not None:
            require_writable(options.out, (".npz", ".mat"))
        # A name after the log's own picks its received pilots, not its patterns.
        patterns = read_patterns(inputs, _with_patterns(log, saved or files.open(str(log.path))))
        frames = read_log(inputs, log, patterns, options.time)
        inputs.report()
        if not any(frame["received"].any() for frame in frames):
            raise InputError(f"received in {log.path} is all zero, so there is nothing to learn.")
        link = local.create_link("log", window=options.window, **settings)
        with progress("learning", len(frames), "frame") as bar:
            for frame in frames:
                latest = link.update(**as_sent(frame, inputs, log))
                bar.update()
        if latest.known_up_to:
            link.beamform()  # It warns if the log does not bear its gain out.
        noise, channel = latest.noise_variance, inputs.numbering.outward(latest.channel)
        extra = inputs.saved_hardware() | {"noise_variance": np.asarray(noise), "channel": channel}
        arrays = saved_kernel(local.learned_by(link.id), inputs.numbering)
        extra |= {name: arrays.pop(name) for name in ("direct_kernel",) if name in arrays}
        write_arrays(options.out, arrays, extra)
        print(f"{options.out}: kernel from {len(frames)} frames, noise variance {noise:.4g}")


def beamform(options: Namespace) -> None:
    """Write the best configuration for a channel."""
    if not (options.out or options.states_out or options.hex_out):
        raise InputError("Say where to write the beam: --out, --states-out or --hex-out.")
    with _local(options) as local:
        files = local.files()
        given = files.open(options.channel)
        inputs = Inputs(options, files, files.open(options.design or str(given.path)))
        _require_exportable(options, inputs.hardware)
        channels = inputs.channels(given, "channel", inputs.hardware.columns)
        inputs.report()
        with progress("searching"):
            beam = local.beamform(channels, **inputs.hardware_fields)
    if options.out is not None:
        surface = {"phase_shifts": beam.phase_shifts, "state_indices": beam.state_indices}
        arrays = {
            name: inputs.numbering.outward(a[None]) for name, a in surface.items() if a is not None
        }
        main = {"phase_shifts": arrays.pop("phase_shifts")}
        if inputs.hardware.antennas > 1:
            main["combiner"] = beam.combiner[None]
        arrays["gain_db"] = np.asarray(beam.gain_db)
        write_arrays(options.out, main, inputs.saved_hardware() | arrays)
    _export(options, inputs, None if beam.state_indices is None else beam.state_indices[None])
    summary = f"gain {beam.gain_db:.2f} dB" + f", as a mean over {len(channels)} frames" * (
        len(channels) > 1
    )
    if beam.direct_gain_db is not None:
        summary += (
            f", which is {beam.gain_db - beam.direct_gain_db:.2f} dB over the direct path alone"
        )
    print(f"{summary}, if the channel is exact")


def _with_patterns(log: ArrayFile, design: ArrayFile) -> ArrayFile:
    """Return the file that has the patterns. A log's own say what was really applied."""
    return log if HEX in log.arrays else design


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

"""The command line's grammar."""

import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from importlib.metadata import version
from pathlib import Path
from typing import Any

_FILES = "Files are .npy, .npz, .mat, .csv or .txt; FILE:name picks one array of several."


def parser(chosen: str) -> ArgumentParser:
    """Return the parser, with the `chosen` command's options; `run` will name its function."""
    root = ArgumentParser(
        prog="rispilot", description="Pilot design and channel estimation for RIS links."
    )
    root.add_argument("--version", action="version", version=version("rispilot"))
    commands = root.add_subparsers(required=True, metavar="COMMAND")
    state = "State goes to REDIS_URL, or else to a SQLite file."
    for name, add_options, module, summary, epilog in (
        ("serve", _serve, "serve", "Run the web service.", state),
        ("design", _design, "offline", "Design pilots for a kernel, or for none.", _FILES),
        ("estimate", _estimate, "offline", "Estimate channels from received pilots.", _FILES),
        ("learn", _learn, "offline", "Learn a kernel from a log of patterns and pilots.", _FILES),
        ("beamform", _beamform, "offline", "Find the best configuration for a channel.", _FILES),
        ("plot", _plot, "plot", "Draw phase patterns, a kernel or an estimate.", _FILES),
        ("simulate", _simulate, "simulate", "Compare the schemes, as in the paper.", _FILES),
        ("links", _links, "backup", "Back up links, move them, or print one's history.", ""),
    ):
        sub = commands.add_parser(name, help=summary, description=summary, epilog=epilog)
        sub.set_defaults(run=(module, name))
        if name == chosen:  # The hardware's options come from the schema, which is slow to load.
            add_options(sub)
    return root


def _elements(text: str) -> int | list[int]:
    if not re.fullmatch(r"\d+([xX,]\d+)?", text):
        raise ArgumentTypeError("write ROWSxCOLS, such as 8x8, or a count")
    sizes = [int(size) for size in re.split("[xX,]", text)]
    return sizes if len(sizes) == 2 else sizes[0]


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError("must be a positive whole number")
    return int(text)


def _hardware(sub: ArgumentParser, required: bool) -> None:
    from rispilot.app.schemas.hardware import ARRAY_FIELDS, FLAG_FIELDS, HardwareSpec

    for name, field in HardwareSpec.model_fields.items():
        how: dict[str, Any] = {"type": _positive, "metavar": "COUNT", "help": field.description}
        if name in ARRAY_FIELDS:
            how |= {"type": str, "metavar": "FILE"}
            if name == "frequencies":
                how["help"] = f"{field.description} Or evenly spaced ones, as 32x625e3."
        elif name in FLAG_FIELDS:
            how = {"action": BooleanOptionalAction, "help": field.description}
        elif name == "elements":
            how |= {"type": _elements, "metavar": "ROWSxCOLS", "help": "The surface's size, or N."}
        needed = required and name in ("antennas", "elements")
        sub.add_argument(f"--{name.replace('_', '-')}", required=needed, **how)
    order = "how your arrays number the elements: along each row (the default), or down each column"
    sub.add_argument("--element-order", choices=["row", "column"], help=order)
    axis = "where an array of several frames has them; needed only if its shape does not tell"
    sub.add_argument("--frame-axis", choices=["first", "last"], help=axis)


def _scenario(sub: ArgumentParser, users: bool) -> None:
    sub.add_argument(
        "--scenario", metavar="MODEL", help="CDL-A to CDL-E, a JSON object, or a .json file"
    )
    if users:
        sub.add_argument(
            "--scenarios", nargs="+", metavar="MODEL", help="one for each user of one schedule"
        )
    for side in ("bs", "ris"):
        sub.add_argument(
            f"--{side}-coupling", metavar="FILE", help="a coupling matrix, or a Touchstone file"
        )
    sub.add_argument("--frequency", type=float, metavar="HZ", help="the point of a Touchstone file")


def _prior(sub: ArgumentParser, users: bool = False) -> None:
    sub.add_argument("--kernel", metavar="FILE", help="FILE:a,b names a pair's two arrays")
    if users:
        sub.add_argument(
            "--kernels", nargs="+", metavar="FILE", help="one for each user of one schedule"
        )
    forms = ["dense", "factor", "samples", "kronecker", "hops", "taps"]
    sub.add_argument("--kernel-form", choices=forms, default="dense", help="what that file holds")
    order = "row: index m * N + n (the default); column: n * M + m, as MATLAB's H(:)"
    sub.add_argument("--kernel-order", choices=["row", "column"], default="row", help=order)
    sub.add_argument("--direct-kernel", metavar="FILE|POWER")
    _scenario(sub, users)
    sub.add_argument("--noise-variance", type=float, nargs="+" if users else None, metavar="POWER")


def _serve(sub: ArgumentParser) -> None:
    sub.add_argument("--host", default="127.0.0.1")
    sub.add_argument("--port", type=int, default=8000)
    sub.add_argument(
        "--workers", type=_positive, default=1, help="listeners, each with its own pool"
    )
    sub.add_argument(
        "--allow-no-key", action="store_true", help="listen beyond loopback with no API key"
    )


def _design(sub: ArgumentParser) -> None:
    _hardware(sub, required=True)
    _prior(sub, users=True)
    sub.add_argument("--snr-db", type=float, nargs="+", help="one, or one for each user")
    count = sub.add_mutually_exclusive_group(required=True)
    count.add_argument("--pilots", type=_positive, metavar="Q")
    count.add_argument("--target-nmse-db", type=float, metavar="DB")
    sub.add_argument(
        "--method", help="armo-joint (the default), armo, armo-paper, ice-filling, dft or random"
    )
    sub.add_argument("--seed", type=int, default=0)
    sub.add_argument("--out", type=Path, required=True, metavar="FILE")
    _exports(sub)


def _exports(sub: ArgumentParser) -> None:
    sub.add_argument("--states-out", type=Path, metavar="FILE", help="write the states as integers")
    sub.add_argument(
        "--hex-out", type=Path, metavar="FILE", help="write lines for a 1-bit controller"
    )


def _beamform(sub: ArgumentParser) -> None:
    sub.add_argument(
        "--channel", required=True, metavar="FILE", help="as estimate or learn write it"
    )
    sub.add_argument("--design", metavar="FILE", help="has the hardware, if that file does not")
    _hardware(sub, required=False)
    sub.add_argument("--out", type=Path, metavar="FILE")
    _exports(sub)


def _estimate(sub: ArgumentParser) -> None:
    sub.add_argument(
        "--design", metavar="FILE", help="the patterns, unless the samples' file has them"
    )
    sub.add_argument("--combiners", metavar="FILE", help="Q x M or Q x R x M, if --design has none")
    samples = sub.add_mutually_exclusive_group(required=True)
    samples.add_argument(
        "--received", metavar="FILE", help="F x S x Q x R; S with --frequencies, R with chains"
    )
    samples.add_argument("--power-db", metavar="FILE", help="in its place, the power in dB")
    sub.add_argument("--pilot-indices", metavar="FILE")
    sub.add_argument("--pilot-symbols", metavar="FILE")
    sub.add_argument("--estimator", choices=["mmse", "ls", "omp"], default="mmse")
    _hardware(sub, required=False)
    _prior(sub)
    sub.add_argument("--snr-db", type=float)
    sub.add_argument("--out", type=Path, required=True, metavar="FILE")


def _learn(sub: ArgumentParser) -> None:
    sub.add_argument(
        "--log", required=True, metavar="FILE", help="holds received or power_db, and the patterns"
    )
    sub.add_argument("--power-db", metavar="NAME", help="the log's power in dB, by another name")
    sub.add_argument("--design", metavar="FILE", help="the patterns, if the log has only received")
    sub.add_argument("--combiners", metavar="FILE", help="if they are not beside the patterns")
    _hardware(sub, required=False)
    _prior(sub)
    sub.add_argument(
        "--time", metavar="NAME", help="the log's times, if frames are not evenly spaced"
    )
    sub.add_argument("--window", type=_positive, default=100, metavar="FRAMES")
    sub.add_argument("--out", type=Path, required=True, metavar="FILE")


def _plot(sub: ArgumentParser) -> None:
    sub.add_argument("what", choices=["patterns", "kernel", "estimate"])
    sub.add_argument("file", metavar="FILE")
    _hardware(sub, required=False)
    sub.add_argument("--frame", type=int, default=0, help="which estimate of several, from 0")
    sub.add_argument("--subcarrier", type=int, help="the one to draw the surface at, from 0")
    sub.add_argument("--out", type=Path, required=True, metavar="IMAGE", help=".png, .pdf or .svg")


def _simulate(sub: ArgumentParser) -> None:
    sub.add_argument("--out", type=Path, required=True, metavar="DIR")
    sub.add_argument("--quick", action="store_true", help="a coarse sweep for a first look")
    _hardware(sub, required=False)
    _scenario(sub, users=True)
    sub.add_argument(
        "--channels",
        nargs="+",
        metavar="FILE",
        help="replay F x M x N channels, a file for each user, instead of a scenario",
    )
    sub.add_argument("--schemes", nargs="+", metavar="NAME", help="all by default")
    sub.add_argument("--snr-sweep", nargs="+", type=float, metavar="DB")
    sub.add_argument("--pilot-sweep", nargs="+", type=_positive, metavar="Q")
    sub.add_argument(
        "--pilots", type=_positive, default=200, metavar="Q", help="in the SNR sweep (200)"
    )
    sub.add_argument("--snr-db", type=float, default=10.0, help="in the pilot sweep (10)")
    sub.add_argument(
        "--curve-pilots", type=_positive, default=45, metavar="Q", help="in the learning curve (45)"
    )
    sub.add_argument("--trials", type=_positive, help="channels behind each point")
    sub.add_argument("--training-frames", type=_positive, help="frames that the learners get")
    sub.add_argument("--seed", type=int, default=0)
    sub.add_argument("--jobs", type=_positive, help="processes; all cores by default")


def _links(sub: ArgumentParser) -> None:
    actions = sub.add_subparsers(required=True, metavar="ACTION")
    for name, summary in (
        ("export", "Write the store's links to a file."),
        ("import", "Add a file's links to the store."),
    ):
        action = actions.add_parser(name, help=summary, description=summary)
        action.add_argument("file", type=Path, metavar="FILE")
        action.add_argument("ids", nargs="*", metavar="LINK", help="all by default")
        action.set_defaults(run=("backup", f"{name}_links"))
    summary = "Print a link's last 1,000 frames as CSV."
    action = actions.add_parser("history", help=summary, description=summary)
    action.add_argument("link", metavar="LINK")
    action.set_defaults(run=("history", "history"))

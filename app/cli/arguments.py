"""The command line's grammar."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from importlib.metadata import version
from pathlib import Path

_FILES = "Files are .npy, .npz, .mat, .csv or .txt; FILE:name picks one array of several."


def parser() -> ArgumentParser:
    """Return the parser. Each command sets `run` to its module and function."""
    root = ArgumentParser(
        prog="rispilot", description="Pilot design and channel estimation for RIS links."
    )
    root.add_argument("--version", action="version", version=version("rispilot"))
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, module: str, epilog: str = _FILES) -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, epilog=epilog)
        sub.set_defaults(run=(module, name))
        return sub

    _serve(
        command(
            "serve",
            "Run the web service.",
            "serve",
            "State goes to REDIS_URL, or else to a SQLite file.",
        )
    )
    _design(command("design", "Design pilots for a kernel.", "offline"))
    _estimate(command("estimate", "Estimate channels from received pilots.", "offline"))
    _learn(command("learn", "Learn a kernel from a log of patterns and pilots.", "offline"))
    _plot(command("plot", "Draw phase patterns, a kernel or an estimate.", "plot"))
    _simulate(
        command("simulate", "Compare the schemes, as in the paper's two figures.", "simulate")
    )
    _links(command("links", "Back up links, or move them between stores.", "backup", ""))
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


def _geometry(sub: ArgumentParser, required: bool) -> None:
    sub.add_argument("--antennas", type=_positive, required=required, metavar="M")
    sub.add_argument("--elements", type=_elements, required=required, metavar="ROWSxCOLS")
    sub.add_argument(
        "--direct-path", action="store_const", const=True, help="channels are M x (N + 1)"
    )
    order = "how your arrays number the elements: along each row (the default), or down each column"
    sub.add_argument("--element-order", choices=["row", "column"], help=order)
    axis = "where an array of several frames has them; needed only if its shape does not tell"
    sub.add_argument("--frame-axis", choices=["first", "last"], help=axis)


def _hardware(sub: ArgumentParser, required: bool) -> None:
    _geometry(sub, required)
    sub.add_argument("--phase-bits", type=int, metavar="B")
    sub.add_argument("--ris-states", metavar="FILE", help="each state's reflection coefficient")
    sub.add_argument("--combiner-bits", type=int, metavar="B")
    sub.add_argument("--groups", metavar="FILE", help="each element's control line")
    sub.add_argument(
        "--phase-drift", action="store_const", const=True, help="the default with --direct-path"
    )
    sub.add_argument("--no-phase-drift", action="store_const", const=False, dest="phase_drift")


def _scenario(sub: ArgumentParser) -> None:
    sub.add_argument(
        "--scenario", metavar="MODEL", help="CDL-A to CDL-E, a JSON object, or a .json file"
    )
    for side in ("bs", "ris"):
        sub.add_argument(
            f"--{side}-coupling", metavar="FILE", help="a coupling matrix, or a Touchstone file"
        )
    sub.add_argument("--frequency", type=float, metavar="HZ", help="the point of a Touchstone file")


def _prior(sub: ArgumentParser) -> None:
    sub.add_argument("--kernel", metavar="FILE", help="FILE:a,b names a pair's two arrays")
    forms = ["dense", "factor", "samples", "kronecker", "hops"]
    sub.add_argument("--kernel-form", choices=forms, default="dense", help="what that file holds")
    order = "row: index m * N + n (the default); column: n * M + m, as MATLAB's H(:)"
    sub.add_argument("--kernel-order", choices=["row", "column"], default="row", help=order)
    sub.add_argument("--direct-kernel", metavar="FILE|POWER")
    _scenario(sub)
    sub.add_argument("--noise-variance", type=float, metavar="POWER")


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
    _prior(sub)
    sub.add_argument("--snr-db", type=float)
    count = sub.add_mutually_exclusive_group(required=True)
    count.add_argument("--pilots", type=_positive, metavar="Q")
    count.add_argument("--target-nmse-db", type=float, metavar="DB")
    sub.add_argument(
        "--method", help="armo-joint (the default), armo, armo-paper, ice-filling, dft or random"
    )
    sub.add_argument("--seed", type=int, default=0)
    sub.add_argument("--out", type=Path, required=True, metavar="FILE")
    sub.add_argument(
        "--states-out", type=Path, metavar="FILE", help="also write the states as integers"
    )
    sub.add_argument(
        "--hex-out", type=Path, metavar="FILE", help="also write lines for a 1-bit controller"
    )


def _estimate(sub: ArgumentParser) -> None:
    sub.add_argument(
        "--design", required=True, metavar="FILE", help="the patterns; other options override it"
    )
    sub.add_argument("--combiners", metavar="FILE", help="Q x M, if --design has none")
    sub.add_argument("--received", required=True, metavar="FILE", help="Q, or F x Q")
    sub.add_argument("--pilot-indices", metavar="FILE")
    sub.add_argument("--pilot-symbols", metavar="FILE")
    sub.add_argument("--estimator", choices=["mmse", "ls", "omp"], default="mmse")
    _hardware(sub, required=False)
    _prior(sub)
    sub.add_argument("--snr-db", type=float)
    sub.add_argument("--out", type=Path, required=True, metavar="FILE")


def _learn(sub: ArgumentParser) -> None:
    sub.add_argument(
        "--log", required=True, metavar="FILE", help="holds received, and the patterns"
    )
    sub.add_argument("--design", metavar="FILE", help="the patterns, if the log has only received")
    sub.add_argument("--combiners", metavar="FILE", help="if they are not beside the patterns")
    _hardware(sub, required=True)
    _prior(sub)
    sub.add_argument("--window", type=_positive, default=100, metavar="FRAMES")
    sub.add_argument("--out", type=Path, required=True, metavar="FILE")


def _plot(sub: ArgumentParser) -> None:
    sub.add_argument("what", choices=["patterns", "kernel", "estimate"])
    sub.add_argument("file", metavar="FILE")
    _geometry(sub, required=False)
    sub.add_argument("--frame", type=int, default=0, help="which estimate of several, from 0")
    sub.add_argument("--out", type=Path, required=True, metavar="IMAGE", help=".png, .pdf or .svg")


def _simulate(sub: ArgumentParser) -> None:
    sub.add_argument("--out", type=Path, required=True, metavar="DIR")
    sub.add_argument("--quick", action="store_true", help="a coarse sweep for a first look")
    _hardware(sub, required=False)
    _scenario(sub)
    sub.add_argument(
        "--channels", metavar="FILE", help="replay F x M x N channels instead of a scenario"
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

"""The `rispilot` command. A subcommand's module is imported only when it runs, so help is quick."""

import importlib
import os
import sys
from collections.abc import Sequence

from rispilot import RispilotError
from rispilot.app.cli.arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    words = sys.argv[1:] if arguments is None else arguments
    options = parser(words[0] if words else "").parse_args(words)
    from rispilot.app.errors import InputError, ServiceError

    module, function = options.run
    try:
        getattr(importlib.import_module(f"rispilot.app.cli.{module}"), function)(options)
    except (InputError, ServiceError, RispilotError, OSError) as error:
        print(f"rispilot: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0

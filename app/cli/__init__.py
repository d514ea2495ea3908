"""The `rispilot` command. A subcommand's module is imported only when it runs, so help is quick."""

import importlib
import os
import sys
from collections.abc import Sequence

from app.cli.arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    options = parser().parse_args(arguments)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from app.errors import InputError, ServiceError

    module, function = options.run
    try:
        getattr(importlib.import_module(f"app.cli.{module}"), function)(options)
    except (InputError, ServiceError, OSError) as error:
        print(f"rispilot: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0

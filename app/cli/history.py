"""`rispilot links history`."""

import csv
import sys
from argparse import Namespace
from contextlib import closing

from rispilot.app.schemas.requests import HistoryRequest
from rispilot.app.schemas.wire import validated
from rispilot.app.services.operations import watch
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.app.settings import Settings
from rispilot.app.store import open_store


def history(options: Namespace) -> None:
    """Print a line for each frame; the service may keep running."""
    request, settings = (
        validated(HistoryRequest, {"link": options.link}),
        Settings.from_environment(),
    )
    with closing(open_store(settings)) as store:
        columns = dict(watch.history(request, Catalogue(store, settings.limits)))
    columns["warnings"] = [" ".join(each) for each in columns["warnings"]]
    csv.writer(sys.stdout, lineterminator="\n").writerows(
        [columns, *zip(*columns.values(), strict=True)]
    )

"""The client that needs no server."""

from os import PathLike

from rispilot._api import Api
from rispilot.app.in_process import InProcess


class Local(Api):
    """All of rispilot in this process, with the methods, results and errors of `Client`.

    Args:
        data_dir: a folder that keeps links and designs, as `RISPILOT_DATA_DIR` does for the
            service. Without one they last as long as this object.
    """

    def __init__(self, data_dir: str | PathLike[str] | None = None) -> None:
        self._in_process = InProcess(data_dir)
        super().__init__(self._in_process)

"""The client of a server."""

import httpx

from rispilot._api import Api
from rispilot._http import HttpTransport
from rispilot._proxies import is_this_machine


class Client(Api):
    """A connection to the service. Arguments and attributes have the API's field names.

    Args:
        url: where the service listens.
        api_key: its `RISPILOT_API_KEY`, if it has one.
        timeout: seconds to wait for an answer.
        retries: further attempts when it is busy or out of reach.
        transport: replaces the network, as in httpx.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        timeout: float = 300.0,
        retries: int = 6,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        headers = {"Content-Type": "application/json"}
        if api_key:
            headers["Authorization"] = f"Bearer {api_key}"
        timeouts = httpx.Timeout(timeout, connect=min(timeout, 5.0))
        if transport is None and is_this_machine(httpx.URL(url).host):
            transport = httpx.HTTPTransport()  # Given one, httpx uses no proxy.
        http = httpx.Client(base_url=url, headers=headers, timeout=timeouts, transport=transport)
        super().__init__(HttpTransport(http, retries))

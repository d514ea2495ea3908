"""Put the web application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from rispilot.app.errors import InputError, ServiceError
from rispilot.app.http import logs, openapi, page
from rispilot.app.http.bodies import Bodies
from rispilot.app.http.dispatch import Dispatcher
from rispilot.app.http.middleware import Gate
from rispilot.app.http.problems import RefusedError, explain, problem
from rispilot.app.http.routes import router
from rispilot.app.http.websocket import estimate_stream
from rispilot.app.schemas.wire import explained
from rispilot.app.settings import Settings
from rispilot.core.warmup import use_one_blas_thread

_DESCRIPTION = """Pilot design and channel estimation for reconfigurable intelligent surfaces.

`received[q] = conj(combiners[q]) @ channel @ phase_shifts[q] + noise`. A kernel is E[h h^H] for the
M x N channel flattened by rows.

The stream is a WebSocket at `/estimate/stream`. Send `{"design_id": "..."}`, and then
`{"received": [0.5]}` for each pilot, or whole frames of complex64 as binary messages.
"""


def create_app() -> ASGIApp:
    """Return the service, configured from the environment."""
    settings = Settings.from_environment()

    @asynccontextmanager
    async def lifespan(api: FastAPI) -> AsyncIterator[None]:
        use_one_blas_thread()
        api.state.bodies, api.state.dispatcher = Bodies(settings.limits), Dispatcher(settings)
        api.state.dispatcher.pool.start()
        yield
        await api.state.dispatcher.close()
        logs.flush()

    api = FastAPIOffline(
        title="rispilot",
        version=version("rispilot"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        # The badge would send the document's address to a validator on the internet.
        swagger_ui_parameters={"validatorUrl": None},
    )
    api.include_router(router)
    api.include_router(page.router)
    api.add_api_websocket_route("/estimate/stream", estimate_stream)
    refusals = InputError, ServiceError, RefusedError
    for kind in (*refusals, HTTPException, RequestValidationError, ClientDisconnect):
        api.add_exception_handler(kind, _refuse)
    for failure in (ValueError, ArithmeticError, MemoryError, Exception):
        api.add_exception_handler(failure, _refuse)
    openapi.complete(api)
    return Gate(api, settings)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        detail = f"{error.detail}. See /docs for the routes and their methods."
        response = problem(error.status_code, detail).response()
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        error = explained(fault | {"loc": fault["loc"][1:]})
    elif isinstance(error, ClientDisconnect):
        error = InputError("The caller went away before the answer.")
    return explain(error).response()

"""`rispilot serve`."""

import os
import sys
import tempfile
from argparse import Namespace
from contextlib import ExitStack, closing

import uvicorn

from rispilot.app.errors import InputError, ServiceError
from rispilot.app.http.guard import is_loopback
from rispilot.app.http.sockets import MESSAGE_BYTES, BoundedSocket
from rispilot.app.settings import Settings, default_pool_size
from rispilot.app.store import open_store


def serve(options: Namespace) -> None:
    """Listen until a signal comes, then finish the work in flight."""
    settings = Settings.from_environment()
    local = is_loopback(options.host)
    if not (local or settings.api_key or options.allow_no_key):
        raise InputError(
            f"Listening on {options.host} would let anyone who can reach it read and delete links. "
            "Set RISPILOT_API_KEY, or pass --allow-no-key."
        )
    if not 0 <= options.port < 2**16:
        raise InputError("--port must lie between 0 and 65535.")
    _check_store(settings)
    # Listeners and their pools are new processes, which read their settings from the environment.
    if local and not settings.api_key and not settings.allowed_hosts:
        os.environ["RISPILOT_ALLOWED_HOSTS"] = "localhost"
    os.environ.setdefault("RISPILOT_POOL_SIZE", str(default_pool_size(options.workers)))
    share = settings.limits.link_cache_bytes // options.workers
    os.environ.setdefault("RISPILOT_MAX_LINK_CACHE_BYTES", str(share))
    where = "Redis" if settings.redis_url else settings.data_dir
    print(
        f"rispilot: http://{options.host}:{options.port}/ shows the links, and /docs the API. "
        f"State is in {where}",
        file=sys.stderr,
    )
    with ExitStack() as stack:
        if options.workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(
                tempfile.TemporaryDirectory()
            )
        uvicorn.run(
            "rispilot.app.http.application:create_app",
            factory=True,
            host=options.host,
            port=options.port,
            workers=options.workers,
            access_log=False,
            log_level="warning",
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=2 * settings.limits.seconds,
            ws=BoundedSocket,
            ws_max_size=MESSAGE_BYTES,
            ws_per_message_deflate=False,
        )


def _check_store(settings: Settings) -> None:
    with closing(open_store(settings)) as store:
        try:
            store.ping()
            notes = store.caveats()
        except ServiceError as error:
            # Redis may come up, or be put right, while we run.
            if not settings.redis_url:
                raise
            notes = [f"Not ready. {error}"]
    for note in notes:
        print(f"rispilot: {note}", file=sys.stderr)

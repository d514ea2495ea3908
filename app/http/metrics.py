"""Prometheus metrics. With several listeners they are summed through a shared folder."""

import os

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
    multiprocess,
)

_BUCKETS = (0.0005, 0.002, 0.01, 0.05, 0.2, 1, 5, 30, 120)

REQUESTS = Counter("rispilot_requests", "Requests answered.", ["route", "method", "status"])
SECONDS = Histogram("rispilot_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS)
IN_FLIGHT = Gauge(
    "rispilot_requests_in_flight", "Requests being served.", multiprocess_mode="livesum"
)
STREAMS = Gauge("rispilot_streams_open", "Open streams.", multiprocess_mode="livesum")
MESSAGES = Counter("rispilot_stream_messages", "Stream messages answered.", ["kind"])


def exposition() -> bytes:
    """Return all metrics in the text format."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)

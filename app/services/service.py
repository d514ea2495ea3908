"""The one entrance to the service layer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rispilot.app.schemas import requests
from rispilot.app.schemas.fields import Model
from rispilot.app.schemas.replies import Reply
from rispilot.app.services.operations import kernels, links, watch
from rispilot.app.services.operations.beamform import beamform
from rispilot.app.services.operations.design import design
from rispilot.app.services.operations.estimate import estimate
from rispilot.app.services.operations.stream import Stream
from rispilot.app.services.operations.update import update
from rispilot.app.services.reading.beamform import read_beam
from rispilot.app.services.reading.design import read_design
from rispilot.app.services.reading.estimate import Source, read_estimate, read_stored_source
from rispilot.app.services.reading.links import read_link_kernel, read_settings, read_update
from rispilot.app.services.reading.scenarios import read_draw, read_scenario
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.app.settings import Limits
from rispilot.app.store import Store

_Operation = Callable[[Any, Catalogue], Reply | None]
_LIGHT_PRODUCTS = 2**28


def _then[Request, Job](
    read: Callable[[Request, Catalogue], Job], run: Callable[[Job, Catalogue], Reply]
) -> _Operation:
    return lambda request, stored: run(read(request, stored), stored)


_OPERATIONS: dict[type[Model], _Operation] = {
    requests.DesignRequest: _then(read_design, design),
    requests.EstimateRequest: _then(read_estimate, estimate),
    requests.BeamRequest: _then(read_beam, beamform),
    requests.UpdateRequest: _then(read_update, update),
    requests.PutLinkRequest: _then(read_settings, links.put_link),
    requests.LinkKernelRequest: _then(read_link_kernel, kernels.link_kernel),
    requests.ScenarioRequest: _then(read_scenario, kernels.scenario_kernel),
    requests.ChannelsRequest: _then(read_draw, kernels.scenario_channels),
    requests.GetLinkRequest: links.get_link,
    requests.DeleteLinkRequest: links.delete_link,
    requests.LinksRequest: links.list_links,
    requests.OverviewRequest: watch.overview,
    requests.HistoryRequest: watch.history,
    requests.ProfileRequest: watch.profile,
}


class Service:
    """All that rispilot does, on one store. It is safe to call from several threads."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self.store, self.limits, self.stored = store, limits, Catalogue(store, limits)

    def perform(self, request: Model) -> Reply | None:
        """Read `request` and carry it out. Overflow is caught in results, not warned of."""
        with np.errstate(all="ignore"):
            return _OPERATIONS[type(request)](request, self.stored)

    def source(self, design_id: str) -> Source:
        """Return a design's estimator; one for a link has the kernel that the link has now."""
        return read_stored_source(requests.EstimateRequest(design_id=design_id), self.stored)

    def open_stream(self, opening: requests.StreamOpening) -> Stream:
        """Start a stream."""
        return Stream(self.source(opening.design_id).estimator, self.limits)

    def is_light(self, request: requests.EstimateRequest) -> bool:
        """Return whether an estimate by a design at hand is brief, if its pilots are few."""
        design = self.stored.designs.ready(request.design_id or "")
        if design is None or design.estimator.hardware.unknowable(request.power_db is not None):
            return False
        if (products := self.bare_products(request)) is not None:
            return products < _LIGHT_PRODUCTS
        return design.light and request.estimator != "omp"

    def bare_products(self, request: Model) -> int | None:
        """Return a request's multiplications, if it only applies an estimator that is at hand."""
        if not isinstance(request, requests.EstimateRequest) or request.received is None:
            return None
        design = self.stored.designs.ready(request.design_id or "")
        if design is None or not design.estimator.factored or request.estimator != "mmse":
            return None
        if design.estimator.hardware.packet_offsets:
            return None
        variations = (
            request.link,
            request.missing,
            request.pilot_indices,
            request.pilot_symbols,
            request.noise_variance,
        )
        if any(value is not None for value in variations):
            return None
        estimator = design.estimator
        each = estimator.hardware.size * max(estimator.kernel().footprint.taps, 1)
        return request.received.size * (each + len(estimator.patterns))

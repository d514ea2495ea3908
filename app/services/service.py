"""The one entrance to the service layer."""

from app.schemas.replies import BeamReply, DesignReply, EstimateReply, KernelReply, UpdateReply
from app.schemas.requests import (
    BeamRequest,
    DesignRequest,
    EstimateRequest,
    StreamOpening,
    UpdateRequest,
)
from app.services import beams, budget, designing, estimating
from app.services.links import LinkRegistry
from app.services.references import References
from app.services.scenarios import kernel_reply
from app.services.stream import Stream
from app.services.updates import Updater
from app.settings import Limits
from app.store import Store


class Service:
    """All that rispilot does, on one store. It is safe to call from several threads."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self.store, self.limits, self._stored = store, limits, References(store, limits)
        self.shelf, self.links = self._stored.shelf, LinkRegistry(store, limits)

    def design(self, request: DesignRequest) -> DesignReply:
        """Design pilots, or score the caller's own, and store them."""
        return designing.design(request, self._stored)

    def estimate(self, request: EstimateRequest) -> EstimateReply:
        """Estimate the channel of one frame or many."""
        return estimating.estimate(request, self._stored)

    def update(self, request: UpdateRequest) -> UpdateReply:
        """Add a frame to a link; once this returns, the frame is stored."""
        return Updater(self.store, self._stored).update(request)

    def beamform(self, request: BeamRequest) -> BeamReply:
        """Return the beam with the most received power."""
        return beams.beamform(request, self._stored)

    def open_stream(self, opening: StreamOpening) -> Stream:
        """Start a stream; one for a link keeps the kernel that the link has now."""
        source = estimating.source(EstimateRequest(design_id=opening.design_id), self._stored)
        return Stream(source.estimator, self.limits)

    def link_kernel(self, link: str, encoding: str) -> KernelReply:
        """Return the kernel that a link expects of its next frame."""
        problem = self._stored.links.current(link).learner.problem
        budget.reply(problem.kernel.size**2, encoding).require(self.limits, "encoding")
        return kernel_reply(problem.kernel, problem.noise_variance)

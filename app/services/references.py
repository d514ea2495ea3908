"""Find the link, patterns and hardware that a request's ids refer to."""

import re

from app.errors import InputError, NotFoundError
from app.schemas.fields import LINK_PATTERN
from app.schemas.requests import EstimateRequest, UpdateRequest
from app.services.designs import DesignShelf, gone
from app.services.link_state import Link, LinkStates, owner_of
from app.services.pilots import PATTERN_FIELDS, read_patterns
from app.services.shapes import refuse_beside
from app.settings import Limits
from app.store import Store
from core.hardware import Hardware
from core.patterns import Patterns


class References:
    """The stored links and designs, as this process has them."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self.limits, self.shelf, self.links = limits, DesignShelf(store, limits), LinkStates(store)

    def owner(self, design_id: str) -> Link | None:
        """Return the link that a design was made for, if any."""
        owner = owner_of(design_id)
        if owner is None:
            return None
        if not re.fullmatch(LINK_PATTERN, owner) or not design_id.isascii():
            raise gone(design_id)
        try:
            return self.links.current(owner)
        except NotFoundError:
            raise gone(design_id) from None

    def design(self, design_id: str, link: Link | None = None) -> tuple[Patterns, Hardware]:
        """Return any design's patterns and hardware; `link` spares reading that one again."""
        own = link is not None and owner_of(design_id) == link.id
        if (owner := link if own else self.owner(design_id)) is not None:
            return self.links.patterns(owner, design_id), owner.model.hardware
        estimator = self.shelf.open(design_id).estimator
        return estimator.patterns, estimator.hardware

    def patterns_for(self, link: Link, request: EstimateRequest | UpdateRequest) -> Patterns:
        """Return the patterns of a frame of `link`, given outright or by a design's id."""
        ours = link.model.hardware
        if request.design_id is None:
            return read_patterns(request, ours, self.limits)
        refuse_beside(request, PATTERN_FIELDS, "design_id already names the patterns")
        patterns, theirs = self.design(request.design_id, link)
        # An unknown shape matches any of its size.
        shapes = {ours.shape, theirs.shape} - {None}
        if (ours.antennas, ours.elements) != (theirs.antennas, theirs.elements) or len(shapes) > 1:
            raise InputError(
                f"The design is for antennas, rows and columns {theirs.grid}, but link {link.id} "
                f"has {ours.grid}. Design for the link.",
                "design_id",
            )
        return patterns

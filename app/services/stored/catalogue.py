"""All that is stored, and the way from an id to what it names."""

import re
from collections.abc import Callable

from rispilot.app.errors import NotFoundError
from rispilot.app.schemas.fields import LINK_PATTERN
from rispilot.app.services.stored.cache import SizedCache
from rispilot.app.services.stored.designs import DesignCache, no_design
from rispilot.app.services.stored.links import Link, LinkCache, owner_of
from rispilot.app.settings import MIB, Limits
from rispilot.app.store import Store
from rispilot.app.store.base import LinkDump
from rispilot.app.store.records import Tree
from rispilot.core.hardware import Hardware
from rispilot.core.patterns import Patterns


class Catalogue:
    """A store, with its links and designs as this process has them."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self.store, self.limits = store, limits
        self.designs, self.links = DesignCache(store, limits), LinkCache(store, limits)
        # Each link's hardware in outline, by its id and generation.
        self.outlines: SizedCache[Tree] = SizedCache(32 * MIB)
        # Tells whoever might stop this process that a frame is about to be stored.
        self.before_commit: Callable[[], None] = lambda: None

    def add_link(self, link: str, dump: LinkDump) -> bool:
        """Store a whole link within the limit on links; return false if the id is taken."""
        self.limits.require("links", self.store.link_count() + 1, "links", "link")
        return self.store.create_link(link, dump)

    def owner(self, design_id: str) -> Link | None:
        """Return the link that a design was made for, if any."""
        owner = owner_of(design_id)
        if owner is None:
            return None
        if not re.fullmatch(LINK_PATTERN, owner) or not design_id.isascii():
            raise no_design(design_id)
        try:
            return self.links.current(owner)
        except NotFoundError:
            raise no_design(design_id) from None

    def design(self, design_id: str, link: Link | None = None) -> tuple[Patterns, Hardware]:
        """Return any design's patterns and hardware; `link` spares reading that one again."""
        own = link is not None and owner_of(design_id) == link.id and design_id.isascii()
        if (owner := link if own else self.owner(design_id)) is not None:
            return self.links.patterns(owner, design_id), owner.model.hardware
        estimator = self.designs.open(design_id).estimator
        return estimator.patterns, estimator.hardware

"""Make, describe and delete links."""

import numpy as np

from app.errors import ConflictError
from app.schemas.replies import LinkReply
from app.schemas.requests import LinkRequest
from app.services import advice, budget
from app.services.hardware import build_hardware, describe_hardware
from app.services.kernels import checked_noise, read_kernel, require_learnable
from app.services.link_state import new_generation, no_link
from app.settings import Limits
from app.store import Store, records
from app.store.base import Head, LinkDump, Snapshot
from app.store.records import Tree


class LinkRegistry:
    """Everything about links that needs no learner."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self._store, self._limits = store, limits

    def put(self, link: str, request: LinkRequest) -> tuple[LinkReply, bool]:
        """Make a link, or confirm one that is alike; also return whether it is new."""
        settings = self._settings(request)
        record = records.dump(settings)
        while (stored := self._store.settings(link)) is None:
            head = Head(new_generation(), 0)
            if self.add(link, LinkDump(Snapshot(head, record, b"", []), [], [])):
                return _reply(link, head, settings), True
        head, existing = stored[0], records.load(stored[1], f"link {link}")
        ours, theirs = _comparable(settings), _comparable(existing)
        for field in sorted(ours.keys() | theirs.keys()):
            if ours.get(field) != theirs.get(field):
                raise ConflictError(
                    f"Link {link} exists with another {field}. Repeat its settings, choose another "
                    "id, or delete it first.",
                    field,
                )
        return _reply(link, head, existing), False

    def add(self, link: str, dump: LinkDump) -> bool:
        """Store a whole link within the limit on links; return false if the id is taken."""
        self._limits.require("links", self._store.link_count() + 1, "links", "link")
        return self._store.create_link(link, dump)

    def get(self, link: str) -> LinkReply:
        """Return a link's settings and progress."""
        stored = self._store.settings(link)
        if stored is None:
            raise no_link(link)
        return _reply(link, stored[0], records.load(stored[1], f"link {link}"))

    def delete(self, link: str) -> None:
        """Remove a link with its frames and designs."""
        if not self._store.delete_link(link):
            raise no_link(link)

    def _settings(self, request: LinkRequest) -> Tree:
        limits = self._limits
        described = describe_hardware(request, limits)
        hardware = build_hardware(described)
        require_learnable(hardware, limits, "elements")
        limits.require("window", request.window, "frames in a window", "window")
        budget.learning(hardware, 1, 1, request.window).require(limits, "window")
        settings = {
            "hardware": described,
            "noise_variance": request.noise_variance,
            "window": request.window,
            "learner": request.learner,
        }
        prior = read_kernel(request, hardware, limits)
        if prior is None or request.kernel is None:
            return settings
        if request.noise_variance is not None:
            checked_noise(request.noise_variance, prior.kernel, hardware)
        # A repeated request is known by what was sent, since repairs may round differently.
        sent = _as_complex({"kernel": request.kernel.model_dump(), "direct": request.direct_kernel})
        return settings | {"kernel": prior.tree, "kernel_digest": records.digest(sent)}


def _as_complex(tree: Tree) -> Tree:
    def converted(value: object) -> object:
        if isinstance(value, dict):
            return _as_complex(value)
        return np.asarray(value + 0j) if isinstance(value, np.ndarray) else value

    return {name: converted(value) for name, value in tree.items()}


def _comparable(settings: Tree) -> dict[str, str]:
    flat = settings["hardware"] | {
        name: settings.get(name) for name in ("noise_variance", "window", "learner")
    }
    flat["kernel"] = settings.get("kernel_digest")
    return {
        name: records.digest({name: value}) for name, value in flat.items() if value is not None
    }


def _reply(link: str, head: Head, settings: Tree) -> LinkReply:
    return LinkReply(
        link=link,
        **settings["hardware"],
        noise_variance=settings.get("noise_variance"),
        window=settings["window"],
        learner=settings["learner"],
        has_starting_kernel="kernel" in settings,
        frames=head.frames,
        frames_in_window=min(head.frames, settings["window"]),
        warnings=[advice.PAPER_LEARNER] * (settings["learner"] == "paper"),
    )

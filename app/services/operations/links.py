"""Make, describe, list and delete links."""

from rispilot.app.errors import ConflictError
from rispilot.app.schemas.replies import LinkReply, LinksReply, NewLinkReply
from rispilot.app.schemas.requests import DeleteLinkRequest, GetLinkRequest, LinksRequest
from rispilot.app.services.operations import advice
from rispilot.app.services.reading.links import LinkSettings
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.app.services.stored.links import new_generation, no_link
from rispilot.app.store import records
from rispilot.app.store.base import Head, LinkDump, Snapshot
from rispilot.app.store.records import Tree


def put_link(job: LinkSettings, stored: Catalogue) -> LinkReply:
    """Make a link, or confirm one that is alike."""
    link, settings = job
    while (found := stored.store.settings(link)) is None:
        head = Head(new_generation(), 0)
        if stored.add_link(link, LinkDump(Snapshot(head, records.dump(settings), b"", []), [], [])):
            return _reply(NewLinkReply, link, head, settings)
    head, existing = found[0], records.load(found[1], f"link {link}")
    ours, theirs = _comparable(settings), _comparable(existing)
    for field in sorted(ours.keys() | theirs.keys()):
        if ours.get(field) != theirs.get(field):
            raise ConflictError(
                f"Link {link} exists with another {field}. Repeat its settings, choose another "
                "id, or delete it first.",
                field,
            )
    return _reply(LinkReply, link, head, existing)


def get_link(request: GetLinkRequest, stored: Catalogue) -> LinkReply:
    """Return a link's settings and progress."""
    link = request.link
    if (found := stored.store.settings(link)) is None:
        raise no_link(link)
    return _reply(LinkReply, link, found[0], records.load(found[1], f"link {link}"))


def list_links(_: LinksRequest, stored: Catalogue) -> LinksReply:
    """Return every link's id."""
    return LinksReply(links=stored.store.links())


def delete_link(request: DeleteLinkRequest, stored: Catalogue) -> None:
    """Remove a link with its frames and designs."""
    if not stored.store.delete_link(request.link):
        raise no_link(request.link)


def _comparable(settings: Tree) -> dict[str, str]:
    flat = settings["hardware"] | {
        name: settings.get(name) for name in ("noise_variance", "window", "learner")
    }
    flat["kernel"] = settings.get("kernel_digest")
    return {
        name: records.digest({name: value}) for name, value in flat.items() if value is not None
    }


def _reply(kind: type[LinkReply], link: str, head: Head, settings: Tree) -> LinkReply:
    # The stored fields were checked when they came in, and `groups` must stay integers.
    hardware = dict(settings["hardware"])
    if hardware.get("frequencies") is not None:
        hardware["frequencies"] = hardware["frequencies"].tolist()
    return kind.model_construct(
        link=link,
        **hardware,
        noise_variance=settings.get("noise_variance"),
        window=settings["window"],
        learner=settings["learner"],
        has_starting_kernel="kernel" in settings,
        frames=head.frames,
        frames_in_window=min(head.frames, settings["window"]),
        warnings=[advice.PAPER_LEARNER] if settings["learner"] == "paper" else [],
    )

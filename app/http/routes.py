"""The routes. Each hands its bytes to the dispatcher, and holds no logic of its own."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from rispilot.app.errors import BusyError
from rispilot.app.http import metrics
from rispilot.app.http.bodies import while_attended
from rispilot.app.http.dispatch import Dispatcher
from rispilot.app.http.jobs import Job
from rispilot.app.http.openapi import EXAMPLE_LINK, documented
from rispilot.app.http.problems import Answer
from rispilot.app.schemas import replies, requests
from rispilot.app.schemas.fields import LINK_PATTERN, Model
from rispilot.app.schemas.wire import render
from rispilot.codec import Encoding
from rispilot.packing import MEDIA_TYPE

router = APIRouter()
LinkPath = Annotated[str, Path(pattern=LINK_PATTERN, examples=[EXAMPLE_LINK])]


def _dispatcher(request: Request) -> Dispatcher:
    dispatcher: Dispatcher = request.app.state.dispatcher
    return dispatcher


def _reply(reply: replies.Reply) -> Response:
    return Answer(200, render(reply)).response()


def _is_packed(request: Request) -> bool:
    return request.headers.get("content-type") == MEDIA_TYPE


async def _in_pool(request: Request, kind: type[Model], link: str = "") -> Response:
    async with request.app.state.bodies.of(request) as body:
        job = Job(kind, body, link, _is_packed(request))
        return (await _dispatcher(request).heavy(job)).response()


async def _asked_of_pool(request: Request, asked: Model) -> Response:
    async with while_attended(request):
        return (await _dispatcher(request).heavy(Job(asked))).response()


@router.post("/design", **documented(requests.DesignRequest, replies.DesignReply))
async def design(request: Request) -> Response:
    """Design combiners and phase shifts for a kernel or a link, or score your own."""
    return await _in_pool(request, requests.DesignRequest)


@router.post("/estimate", **documented(requests.EstimateRequest, replies.EstimateReply))
async def estimate(request: Request) -> Response:
    """Estimate the channel, by `design_id` or from the patterns that were applied."""
    async with request.app.state.bodies.of(request) as body:
        return (await _dispatcher(request).estimate(body, _is_packed(request))).response()


@router.post("/beamform", **documented(requests.BeamRequest, replies.BeamReply))
async def beamform(request: Request) -> Response:
    """Find the combiner and phase shifts with the most received power."""
    return await _in_pool(request, requests.BeamRequest)


_PUT = documented(requests.LinkRequest, replies.LinkReply)
_PUT["responses"][201] = {"description": "The link is new.", "model": replies.LinkReply}


@router.put("/links/{id}", **_PUT)
async def put_link(request: Request, id: LinkPath) -> Response:
    """Make a link. The examples below use this one, so run it first."""
    return await _in_pool(request, requests.PutLinkRequest, id)


@router.post("/kernel/update", **documented(requests.UpdateRequest, replies.UpdateReply))
async def update(request: Request) -> Response:
    """Learn from one frame of a link, estimate it, and design the next if asked."""
    return await _in_pool(request, requests.UpdateRequest)


@router.get("/links", **documented(None, replies.LinksReply))
async def list_links(request: Request) -> Response:
    """List every link's id."""
    return (await _dispatcher(request).brief(Job(requests.LinksRequest()))).response()


@router.get("/links/{id}", **documented(None, replies.LinkReply))
async def get_link(request: Request, id: LinkPath) -> Response:
    """Show a link's settings and how many frames it has."""
    return (await _dispatcher(request).brief(Job(requests.GetLinkRequest(link=id)))).response()


@router.get("/links/{id}/kernel", **documented(None, replies.KernelReply))
async def link_kernel(
    request: Request, id: LinkPath, encoding: Annotated[Encoding, Query()] = "lists"
) -> Response:
    """Fetch the kernel that a link has learned."""
    return await _asked_of_pool(request, requests.LinkKernelRequest(link=id, encoding=encoding))


@router.get("/links/{id}/history", **documented(None, replies.HistoryReply))
async def link_history(request: Request, id: LinkPath) -> Response:
    """Fetch the figures and warnings of a link's last 1,000 frames."""
    return (await _dispatcher(request).brief(Job(requests.HistoryRequest(link=id)))).response()


@router.get("/links/{id}/profile", **documented(None, replies.ProfileReply))
async def link_profile(
    request: Request, id: LinkPath, encoding: Annotated[Encoding, Query()] = "lists"
) -> Response:
    """Fetch a link's power by angle, delay and Doppler shift, and its latest estimate."""
    return await _asked_of_pool(request, requests.ProfileRequest(link=id, encoding=encoding))


@router.get("/overview", **documented(None, replies.OverviewReply))
async def overview(
    request: Request, link: Annotated[str | None, Query(pattern=LINK_PATTERN)] = None
) -> Response:
    """Show every link at a glance, or only `link`."""
    return (await _dispatcher(request).brief(Job(requests.OverviewRequest(link=link)))).response()


@router.delete("/links/{id}", status_code=204, **documented(None, None))
async def delete_link(request: Request, id: LinkPath) -> Response:
    """Delete a link with its frames and designs."""
    return (await _dispatcher(request).brief(Job(requests.DeleteLinkRequest(link=id)))).response()


@router.post("/scenario/kernel", **documented(requests.ScenarioRequest, replies.KernelReply))
async def scenario_kernel(request: Request) -> Response:
    """Compute the channel model's kernel."""
    return await _in_pool(request, requests.ScenarioRequest)


@router.post("/scenario/channels", **documented(requests.ChannelsRequest, replies.ChannelsReply))
async def scenario_channels(request: Request) -> Response:
    """Draw channels from the channel model."""
    return await _in_pool(request, requests.ChannelsRequest)


@router.get("/healthz", **documented(None, replies.Status))
async def healthz() -> Response:
    """Say that the process is alive."""
    return _reply(replies.Status(status="alive"))


@router.get("/readyz", **documented(None, replies.Status))
async def readyz(request: Request) -> Response:
    """Say that the store answers and the compiled code is warm."""
    dispatcher = _dispatcher(request)
    await asyncio.to_thread(dispatcher.service.store.ping)  # Busy threads must not delay it.
    if not dispatcher.pool.ready:
        raise BusyError("The compiled code is still warming up. Try again shortly.")
    return _reply(replies.Status(status="ready"))


@router.get("/metrics", response_class=Response)
async def show_metrics(request: Request) -> Response:
    """Expose Prometheus metrics."""
    return Response(
        await _dispatcher(request).light(metrics.exposition), media_type=CONTENT_TYPE_LATEST
    )

"""The routes of the reviewers' page. A link's secret opens these, and no others."""

import asyncio
from collections.abc import Callable
from functools import partial
from logging import INFO

import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from monitor._base.errors import Refusal, quoted
from monitor._base.logs import log
from monitor._jobs.daemon.access import bearer_of
from monitor._jobs.daemon.daemon import Daemon
from monitor._jobs.daemon.inbox import Inbox
from monitor._jobs.daemon.parameters import as_json, body_of
from monitor._jobs.stored.session import Session
from monitor._outputs.pages.page import review_page
from monitor._outputs.review_view import review_view
from monitor._stream.desk import Served, Turn

_TURN_BYTES = 1 << 20
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class ReviewRoutes:
    def __init__(self, daemon: Daemon, inbox_of: Callable[[str], Inbox]) -> None:
        self._daemon = daemon
        self._inbox_of = inbox_of
        self.routes = [
            Route("/v1/streams/{name}/links", self.links, methods=["POST", "DELETE"]),
            Route("/review/{name}", self.page),
            Route("/review/{name}", self.turn, methods=["POST"]),
        ]

    async def links(self, request: Request) -> Response:
        name = request.path_params["name"]
        self._daemon.access.check_may_show_records(dict(request.scope["headers"]), name)
        inbox = self._inbox_of(name)
        if not (reviewer := request.query_params.get("reviewer")):
            raise Refusal(400, "say whose link it is, with `reviewer`")
        if request.method == "DELETE":
            task = partial(Session.change, task=lambda x: x.desk.withdraw(reviewer))
            withdrawn = await inbox.ask(task)
            log(INFO, "links_withdrawn", f"{quoted(reviewer)} has no link now", stream=name)
            return as_json(withdrawn)
        expires = request.query_params.get("expires")
        link = await inbox.ask(
            partial(Session.change, task=lambda x: x.desk.issue(reviewer, expires))
        )
        log(INFO, "link_issued", f"{quoted(reviewer)} has been given a link", stream=name)
        return as_json(link, headers=_PRIVATE)

    def page(self, _: Request) -> Response:
        headers = {"X-Frame-Options": "DENY", "Referrer-Policy": "same-origin", **_PRIVATE}
        return HTMLResponse(review_page(), headers=headers)

    async def turn(self, request: Request) -> Response:
        self._daemon.access.check_own_page(headers := dict(request.scope["headers"]))
        if not (inbox := self._daemon.workers.inboxes.get(request.path_params["name"])):
            raise Refusal(503, "this list is not open now")  # which names no other stream
        inbox.check_room()
        try:
            turn = msgspec.json.decode(await body_of(request, _TURN_BYTES), type=Turn)
        except (ValueError, RecursionError) as error:
            raise Refusal(400, f"this is not a page's message: {str(error)[:200]}") from None
        secret = bearer_of(headers).decode("latin-1")
        served = await inbox.ask(partial(_serve, secret=secret, turn=turn))
        view = await asyncio.to_thread(review_view, served, inbox.snapshot())
        return as_json(view, headers=_PRIVATE)


def _serve(session: Session, secret: str, turn: Turn) -> Served | Refusal:
    """Nothing is written for someone without a link."""
    reviewer = session.read(lambda pipeline: pipeline.desk.admit(secret))
    if isinstance(reviewer, Refusal):
        return reviewer
    return session.change(lambda pipeline: pipeline.desk.serve(reviewer, turn))

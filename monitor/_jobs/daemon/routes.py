"""The HTTP routes."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import starmap
from logging import INFO
from typing import Any, get_args
from urllib.parse import quote

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import (
    HTMLResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
    StreamingResponse,
)
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from monitor._alerts.accepting import BaselineChange, SegmentChoice
from monitor._base.clock import SYSTEM
from monitor._base.errors import MODEL_UNKNOWN, InputError, Refusal, listed, quoted
from monitor._base.logs import log
from monitor._config.fleet import Broken
from monitor._config.stream import AuditConfig, Period
from monitor._data.figures import Figures
from monitor._jobs.daemon import limits, replicas
from monitor._jobs.daemon.daemon import Daemon
from monitor._jobs.daemon.inbox import Inbox
from monitor._jobs.daemon.parameters import (
    as_json,
    body_of,
    days_in,
    flag_in,
    number_in,
    period_in,
    question_in,
    wants_csv,
    wants_text,
)
from monitor._jobs.daemon.requests import deliver
from monitor._jobs.daemon.reviewing import ReviewRoutes
from monitor._jobs.publish import publish
from monitor._jobs.recompute import recompute
from monitor._jobs.stored.session import Session
from monitor._outputs.columns import as_csv
from monitor._outputs.documents import baseline_document, comparison_document, figure_documents
from monitor._outputs.label_export import export_document, export_table
from monitor._outputs.pages import page, status
from monitor._outputs.pages.calendar import Chosen, revisions_view
from monitor._outputs.pages.steps import UNKNOWN_DAEMON
from monitor._outputs.review_list import review_csv, review_documents, review_tasks
from monitor._outputs.tables import periods_csv
from monitor._outputs.terminal.baseline_change import baseline_text
from monitor._outputs.terminal.comparison import comparison_text
from monitor._outputs.terminal.recomputation import Recomputed, recomputed_text
from monitor._periods.calendar import date_of
from monitor._periods.comparing import compare
from monitor._periods.reading import PeriodReader
from monitor._publishing.files import published_files
from monitor._read.formats.deliveries import Receipt
from monitor._stream.pipeline import Pipeline
from monitor._stream.snapshot import Snapshot

_STREAM = "/v1/streams/{name}"
_DELIVERY = re.compile(r"/v1/streams/([^/]+)(?:/(records|labels|tallies))?/?")
_PIECE_BYTES = 1 << 20
_GZIP = Middleware(GZipMiddleware, compresslevel=1)
_ADVICE = {
    401: {"WWW-Authenticate": "Bearer"},
    405: {"Allow": "POST"},
    MODEL_UNKNOWN: {"Retry-After": "1"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


@lru_cache
def _all_accepted(records: int) -> Response:
    return as_json(Receipt(records, 0, []))


@contextmanager
def _refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise Refusal(400, str(error)) from None


class Routes:
    """Handlers that are not async run in a thread, and so never hold up a POST."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._workers = daemon.workers
        self._others = self._router()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Deliveries skip Starlette's layers, which would cost as much as all their other work."""
        route = _DELIVERY.fullmatch(scope["path"])
        if not route or (scope["method"] != "POST" and route[2] in (None, "labels")):
            return await self._others(scope, receive, send)
        try:
            response = await self._deliver(route[1], route[2] or "records", scope, receive)
        except Refusal as refusal:
            response = self._refusal(refusal)
            inbox = self._workers.inboxes.get(route[1])
            if inbox and scope["method"] == "POST" and route[2] != "labels":
                inbox.note(refusal)
                self._daemon.instruments.refused_post(route[1], refusal.status)
        return await response(scope, receive, send)

    def _router(self) -> Starlette:
        routes = [
            Route(f"{_STREAM}/baseline", self.baseline, methods=["POST", "DELETE"]),
            Route(f"{_STREAM}/{replicas.ROUTE}", self.replica, methods=["GET", "PUT"]),
            Route(f"{_STREAM}/review", self.review),
            Route(f"{_STREAM}/periods", self.periods),
            Route(f"{_STREAM}/compare", self.compare, methods=["POST"]),
            Route(f"{_STREAM}/labels", self.labels),
            Route(f"{_STREAM}/publish", self.publish, methods=["POST"]),
            Route(f"{_STREAM}/recompute", self.recompute, methods=["POST"]),
            *ReviewRoutes(self._daemon, self._inbox_of).routes,
            Route(_STREAM, self.stream),
            Route("/v1/streams", self.streams),
            Route("/metrics", self.metrics, middleware=[_GZIP]),
            Route("/-/healthy", self.healthy),
            Route("/-/ready", self.ready),
            Route("/-/reload", self.reload, methods=["POST"]),
            Route("/-/view", self.view),
            Route("/-/view/{name}/revisions", self.revisions),
            Route("/runbook", self.runbook),
            Route("/", self.index),
            Route("/{path:path}/", self.without_slash, methods=["GET", "POST", "PUT", "DELETE"]),
        ]
        handlers = dict.fromkeys((HTTPException, Refusal), self._explain)
        app = Starlette(routes=routes, exception_handlers=handlers)  # type: ignore[arg-type]
        app.router.redirect_slashes = False
        return app

    async def _deliver(self, name: str, kind: str, scope: Scope, receive: Receive) -> Response:
        if scope["method"] != "POST":
            raise Refusal(405, "this route takes a POST")
        try:
            self._daemon.access.check_write(headers := dict(scope["headers"]), name)
        except Refusal as refusal:
            if refusal.status == 401 and self._daemon.why_stopped(name):  # its token may be unread
                raise Refusal(
                    503, "this stream is not running; the monitor's log says why"
                ) from None
            raise
        inbox = self._inbox_of(name)
        source = inbox.worker.plan.config.source.type
        if kind != "labels" and source != "http":
            raise Refusal(409, f"this stream's source is {source}, so it takes no POST")
        receipt: Receipt = await deliver(inbox, kind, headers, receive)
        usable = receipt.accepted or receipt.repeated or receipt.skipped or kind == "tallies"
        if not (usable or receipt.rejected):
            raise Refusal(400, f"the body has no {kind}")
        if usable and (b"ce-knativearrivaltime" in headers or headers.get(b"prefer") == b"reply"):
            return Response(status_code=202)  # Knative fails any other answer that is no CloudEvent
        if receipt == Receipt(receipt.accepted, 0, []) and usable:
            return _all_accepted(receipt.accepted)
        return as_json(receipt, 200 if usable else 422)

    async def baseline(self, request: Request) -> Response:
        self._check_write(request)
        query = request.query_params
        flags = ("force", "only_incident", "only_anomaly")
        force, only_incident, only_anomaly = (flag_in(request, name) for name in flags)
        pairs = [(name, value) for name, value in query.multi_items() if name not in flags]
        choice = SegmentChoice.of(pairs, only_incident, only_anomaly)
        plan = (inbox := self._inbox_of(request.path_params["name"])).worker.plan
        task = partial(Pipeline.accept, choice=choice, force=force)
        event = ("baseline_accepted", "the current mix is now the baseline")
        if only_anomaly:
            event = ("baseline_accepted", "the current scores are now the usual ones")
        if request.method == "DELETE":
            task = partial(Pipeline.reset, choice=choice)
            event = ("baseline_reset", "the baseline is the config's again")
        change: BaselineChange = await inbox.ask(partial(Session.change, task=task))
        log(INFO, *event, stream=plan.name, segment=dict(pairs))
        others = await self._daemon.replicas.tell(inbox)
        if wants_text(request):
            with _refusing_bad_input():
                return PlainTextResponse(baseline_text(change, plan, choice, others))
        return as_json(baseline_document(change, plan, others))

    async def replica(self, request: Request) -> Response:
        """Give a replica the stream's baselines, or take its own."""
        self._check_write(request)
        inbox = self._inbox_of(request.path_params["name"])
        if request.method != "PUT":
            unless = request.query_params.get("unless")
            return as_json(await self._daemon.replicas.give(inbox, unless))
        message = replicas.parsed(await body_of(request, limits.BODY_BYTES))
        return as_json(await self._daemon.replicas.take(inbox, message))

    async def review(self, request: Request) -> Response:
        self._check_may_see_ids(request)
        reviewer = request.query_params.get("reviewer") or None
        task = partial(Pipeline.review, reviewer=reviewer, limit=number_in(request, "limit"))
        entries = await self._read(request, task)
        audit = (
            self._inbox_of(request.path_params["name"]).worker.plan.config.audit or AuditConfig()
        )
        if request.query_params.get("format") == "label-studio":
            return as_json(review_tasks(entries, reviewer, audit))
        if wants_csv(request):
            return Response(review_csv(entries, reviewer, audit), media_type="text/csv")
        return as_json({"records": review_documents(entries, reviewer, audit)})

    async def periods(self, request: Request) -> Response:
        """Send the periods, each as it is worked out."""
        self._check_read(request)
        days = days_in(request)
        reader: PeriodReader = await self._read(request, Pipeline.periods)
        wanted: Any = request.query_params.getlist("period") or reader.plan.config.periods
        if not set(wanted) <= set(get_args(Period)):
            raise Refusal(400, f"period must be one of {listed(get_args(Period))}")
        last = number_in(request, "last")
        each: Iterable[Figures] = starmap(reader.figures, list(reader.chosen(wanted, last, days)))
        if (number := number_in(request, "revision", least=0)) is not None:
            each = await self._read(request, lambda x: x.revisions(wanted, last, days, number))

        def as_list() -> Iterator[bytes]:
            yield b'{"periods":['
            for i, documents in enumerate(map(figure_documents, each)):
                yield (b"," if i else b"") + b",".join(map(msgspec.json.encode, documents))
            yield b"]}"

        if wants_csv(request):
            return StreamingResponse(
                periods_csv(each, reader.segment_fields), media_type="text/csv"
            )
        return StreamingResponse(as_list(), media_type="application/json")

    async def compare(self, request: Request) -> Response:
        """Compare two sides, beside the stream's thread."""
        self._check_read(request)
        self._inbox_of(request.path_params["name"])
        asked = await question_in(request)
        reader = await self._read(request, partial(Pipeline.periods, with_old_models=True))
        with _refusing_bad_input():
            result = await asyncio.to_thread(compare, reader, asked.a, asked.b, asked.by)
            if wants_text(request):
                return PlainTextResponse(comparison_text(result, request.query_params.get("class")))
        return as_json(comparison_document(result))

    async def labels(self, request: Request) -> Response:
        self._check_may_see_ids(request)
        export = await self._read(request, partial(Pipeline.label_export, days=days_in(request)))
        if wants_csv(request):
            table = await asyncio.to_thread(as_csv, export_table(export))
            return Response(table, media_type="text/csv")
        return as_json(await asyncio.to_thread(export_document, export))

    async def publish(self, request: Request) -> Response:
        headers = dict(request.scope["headers"])
        self._daemon.access.check_may_show_records(headers, request.path_params["name"])
        inbox = self._inbox_of(request.path_params["name"])
        kind, day = period_in(request)
        publication = await inbox.ask(partial(publish, kind=kind, day=day))
        message = f"the {kind} of {date_of(day)} has been published"
        log(INFO, "published", message, stream=inbox.worker.plan.name)
        return as_json(await asyncio.to_thread(published_files, publication))

    async def recompute(self, request: Request) -> Response:
        self._check_write(request)
        inbox = self._inbox_of(request.path_params["name"])
        if not all(map(request.query_params.get, ("from", "to"))):
            raise Refusal(400, "give the days as `from` and `to`")
        task = partial(recompute, days=days_in(request), force=flag_in(request, "force"))
        done: Recomputed = await inbox.ask(task)
        name = inbox.worker.plan.name
        log(INFO, "recomputed", f"{len(done.records):,} days were counted again", stream=name)
        if wants_text(request):
            return PlainTextResponse(recomputed_text(name, done))
        return as_json({"periods": [x for each in done.revised for x in figure_documents(each)]})

    async def _read(self, request: Request, task: Callable[[Pipeline], Any]) -> Any:
        """What a task reads of the stream, in the stream's own thread."""
        inbox = self._inbox_of(request.path_params["name"])
        return await inbox.ask(partial(Session.read, task=task))

    async def reload(self, request: Request) -> Response:
        self._check_write(request)
        if not self._daemon.fleet.daemon.reload_route:
            raise Refusal(403, "this route is off; set `reload_route: true`, or send SIGHUP")
        try:
            await self._daemon.reload()
        except InputError as error:
            raise Refusal(500, f"the old config is still running. {error}") from None
        broken = list(map(status.broken_document, self._daemon.fleet.broken))
        return as_json({"streams": list(self._workers.inboxes), "broken": broken})

    def stream(self, request: Request) -> Response:
        may_quote = self._check_read(request)
        snapshot = self._inbox_of(request.path_params["name"]).snapshot()
        snapshot = snapshot if may_quote else snapshot.without_records()
        return as_json(status.stream_document(snapshot, SYSTEM.now()))

    def streams(self, request: Request) -> Response:
        now = SYSTEM.now()
        streams = [status.stream_document(x, now) for x in self._snapshots(request)]
        broken = list(map(status.broken_document, self._broken(request)))
        return as_json({"streams": streams, "broken": broken})

    def view(self, request: Request) -> Response:
        """What the status page draws. Its shape is private to the page."""
        query = request.query_params
        snapshots = self._snapshots(request)
        segment = tuple(query.getlist("segment"))
        daemon = self._arguments(request)
        period = Chosen(query.get("period"), query.get("start"))
        view = status.view(snapshots, query.get("stream"), segment, SYSTEM.now(), daemon, period)
        notices = status.broken_notices(self._broken(request), view.get("name"), snapshots)
        return as_json(view | {"broken": notices})

    async def revisions(self, request: Request) -> Response:
        """Those of the period that the status page shows. Its shape is private too."""
        self._check_read(request)
        kind, day = period_in(request)
        segment = tuple(request.query_params.getlist("segment"))
        task = partial(revisions_view, kind=kind, day=day, segment=segment)
        return as_json(await self._read(request, task))

    async def without_slash(self, request: Request) -> Response:
        """The address is relative, so that it stays under a proxy's path prefix."""
        last = quote(request.path_params["path"].rpartition("/")[2])
        query = request.scope["query_string"].decode("latin-1")
        return RedirectResponse(f"../{last}?{query}".removesuffix("?"))

    def runbook(self, request: Request) -> Response:
        """Anyone may read its text. The open incidents are for those who may read the streams."""
        try:
            snapshots = self._snapshots(request)
            daemon = self._arguments(request)
        except Refusal:
            snapshots = []
            daemon = UNKNOWN_DAEMON
        headers = dict(request.scope["headers"])
        admits = self._daemon.access.read.admits
        is_locked = not all(admits(headers, name) for name in self._daemon.fleet.names)
        page = status.runbook(snapshots, SYSTEM.now(), daemon, is_locked)
        return HTMLResponse(page, headers={"Cache-Control": "no-store"})

    def _arguments(self, request: Request) -> Sequence[str]:
        is_trusted = self._daemon.access.check_listing(dict(request.scope["headers"]))
        return self._daemon.arguments if is_trusted else UNKNOWN_DAEMON

    async def metrics(self, request: Request) -> Response:
        """Scrapes take turns, and are sent in pieces, so that many cost no more memory than one."""
        self._check_read(request)
        async with self._daemon.scraping:
            parts, content_type = await asyncio.to_thread(
                self._daemon.scraper.page,
                self._workers.snapshots(),
                request.headers.get("accept", ""),
                self._daemon.fleet.broken,
            )

        async def pieces() -> AsyncIterator[memoryview]:
            for part in parts:
                for at in range(0, len(part), _PIECE_BYTES):
                    yield memoryview(part)[at : at + _PIECE_BYTES]

        headers = {"Content-Type": content_type, "Content-Length": str(sum(map(len, parts)))}
        return StreamingResponse(pieces(), headers=headers)

    async def healthy(self, _: Request) -> Response:
        if not self._workers.dead():
            return PlainTextResponse("healthy\n")
        return PlainTextResponse("a stream's thread has ended\n", 500)

    async def ready(self, _: Request) -> Response:
        problems = self._workers.problems()
        return PlainTextResponse("\n".join(problems or ["ready"]) + "\n", 503 if problems else 200)

    def index(self, _: Request) -> Response:
        headers = {"X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff"}
        return Response(page.live_page(), headers=headers, media_type="text/html")

    def _check_read(self, request: Request) -> bool:
        headers = dict(request.scope["headers"])
        return self._daemon.access.check_read(headers, request.path_params.get("name"))

    def _check_write(self, request: Request) -> None:
        headers = dict(request.scope["headers"])
        self._daemon.access.check_write(headers, request.path_params.get("name"))

    def _check_may_see_ids(self, request: Request) -> None:
        headers = dict(request.scope["headers"])
        self._daemon.access.check_may_see_ids(headers, request.path_params["name"])

    def _snapshots(self, request: Request) -> list[Snapshot]:
        """Those that the request may see."""
        access = self._daemon.access
        may_quote = access.check_listing(headers := dict(request.scope["headers"]))
        own = (x for x in self._workers.snapshots() if access.read.admits(headers, x.plan.name))
        return [x if may_quote else x.without_records() for x in own]

    def _broken(self, request: Request) -> list[Broken]:
        headers = dict(request.scope["headers"])
        admits = self._daemon.access.read.admits
        return [x for x in self._daemon.fleet.broken if admits(headers, x.stream or None)]

    def _inbox_of(self, name: str) -> Inbox:
        if name in (inboxes := self._workers.inboxes):
            return inboxes[name]
        if cause := self._daemon.why_stopped(name):
            raise Refusal(503, cause)
        raise Refusal(404, f"there is no stream {quoted(name)}, only {listed(inboxes)}")

    async def _explain(self, _: Request, error: HTTPException | Refusal) -> Response:
        if isinstance(error, HTTPException):
            return as_json({"error": error.detail}, error.status_code, error.headers)
        return self._refusal(error)

    def _refusal(self, error: Refusal) -> Response:
        self._daemon.instruments.refused(error.status)
        problem = str(error).encode(errors="replace").decode()
        return as_json({"error": problem}, error.status, _ADVICE.get(error.status))

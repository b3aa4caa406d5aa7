"""The HTTP routes."""

import asyncio
from typing import Any

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from monitor._daemon.fleet import Fleet
from monitor._daemon.metrics import StreamCollector
from monitor._daemon.status import stream_document
from monitor._daemon.worker import Job, Worker
from monitor._errors import listed, quoted
from monitor._sources.base import Delivery

MAX_BODY_BYTES = 32 << 20


def as_json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


class Routes:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._registry = CollectorRegistry()
        self._registry.register(StreamCollector(fleet.snapshots))
        ProcessCollector(registry=self._registry)

    def app(self) -> Starlette:
        routes = [
            Route("/v1/streams/{name}/records", self.records, methods=["POST"]),
            Route("/v1/streams/{name}", self.stream),
            Route("/v1/streams", self.streams),
            Route("/metrics", self.metrics),
            Route("/-/healthy", self.healthy),
            Route("/-/ready", self.ready),
            Route("/", self.index),
        ]
        return Starlette(routes=routes, exception_handlers={HTTPException: _explain})

    async def records(self, request: Request) -> Response:
        worker = self._worker(request)
        if (source := worker.plan.config.source.type) != "http":
            raise HTTPException(409, f"this stream's source is {source}, so it takes no POST")
        body = bytearray()
        async for part in request.stream():
            body += part
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, "the body is over the limit of 32 MiB")
        is_table = request.headers.get("content-type", "").startswith("text/csv")
        ticket = asyncio.get_running_loop().create_future()
        if not worker.submit(Job(Delivery(bytes(body), is_table), ticket)):
            raise HTTPException(429, "this stream's queue is full", {"Retry-After": "1"})
        receipt = await ticket
        if isinstance(receipt, Exception):
            raise HTTPException(500, "the stream failed; its log says why")
        return as_json(receipt, 200 if receipt.accepted else 422 if receipt.rejected else 400)

    def stream(self, request: Request) -> Response:
        return as_json(stream_document(self._worker(request).snapshot))

    def streams(self, _: Request) -> Response:
        return as_json({"streams": list(map(stream_document, self._fleet.snapshots()))})

    def metrics(self, request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), headers={"Content-Type": content_type})

    async def healthy(self, _: Request) -> Response:
        return PlainTextResponse("healthy\n")

    async def ready(self, _: Request) -> Response:
        problems = self._fleet.problems()
        return PlainTextResponse("\n".join(problems or ["ready"]) + "\n", 503 if problems else 200)

    async def index(self, _: Request) -> Response:
        return PlainTextResponse("prevalence-monitor: see /metrics and /v1/streams\n")

    def _worker(self, request: Request) -> Worker:
        name, workers = request.path_params["name"], self._fleet.workers
        if name not in workers:
            raise HTTPException(404, f"there is no stream {quoted(name)}, only {listed(workers)}")
        return workers[name]


async def _explain(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return as_json({"error": error.detail}, error.status_code, error.headers)

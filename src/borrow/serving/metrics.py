"""Prometheus metrics. No label takes its value from a request's text, so the series are few."""

import os
import time
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)
_CLIENT_LEFT = 499


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        requests = Counter("borrow_requests", "Requests answered.", ["endpoint", "status"], registry=registry)
        seconds = Histogram(
            "borrow_request_seconds", "Time to answer.", ["endpoint"], buckets=_SECONDS, registry=registry
        )
        lists = Counter("borrow_lists", "Lists made.", ["source"], registry=registry)
        reloads = Counter(
            "borrow_reloads", "Reloads, counted by each worker.", ["outcome"], registry=registry
        )
        self.requests, self.seconds = cache(requests.labels), cache(seconds.labels)
        self.lists = {
            source: lists.labels(source) for source in ("personal", "together", "alike", "fallback")
        }
        self.reloads, self.failed_reloads = reloads.labels("loaded"), reloads.labels("failed")
        self.unknown_items = Counter(
            "borrow_unknown_items", "Items in requests that the model does not know.", registry=registry
        )
        self.workers = Gauge(
            "borrow_workers", "Workers with a warm model.", registry=registry, multiprocess_mode="livesum"
        )
        self.stale = Gauge(
            "borrow_stale_workers",
            "Workers that keep an earlier model because the file cannot be loaded.",
            registry=registry,
            multiprocess_mode="livesum",
        )
        self.saved = Gauge(
            "borrow_model_saved_timestamp_seconds",
            "When the oldest model in service was saved.",
            registry=registry,
            multiprocess_mode="livemin",
        )
        self.refit_due = Gauge(
            "borrow_refit_due",
            "1 if updates have changed so much that a new fit is due.",
            registry=registry,
            multiprocess_mode="livemax",
        )

    def text(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        every_worker = CollectorRegistry()
        MultiProcessCollector(every_worker)  # type: ignore[no-untyped-call]
        return generate_latest(every_worker)


class Measured:
    """Counts and times each request, under its path if that is one of `endpoints`."""

    def __init__(self, app: ASGIApp, metrics: Metrics, endpoints: frozenset[str]) -> None:
        self._app = app
        self._metrics = metrics
        self._endpoints = endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), _CLIENT_LEFT

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, noting_status)
        except Exception:
            status = 500
            raise
        finally:
            endpoint = scope["path"] if scope["path"] in self._endpoints else "other"
            self._metrics.requests(endpoint, status).inc()
            self._metrics.seconds(endpoint).observe(time.perf_counter() - started)

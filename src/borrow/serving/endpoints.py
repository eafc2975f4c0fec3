"""The endpoints. Each passes its question to `Recommender.requests` on a thread, to keep /health quick."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import FastAPI, Header, HTTPException, Query, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json
from starlette.responses import PlainTextResponse

from borrow._utils.execution import Result
from borrow.recommender import Update
from borrow.recommender.requests import Answer, Requests
from borrow.serving import answers, limits, questions
from borrow.serving.current import Current
from borrow.serving.metrics import Metrics
from borrow.serving.micro_batching import Gatherer
from borrow.serving.routes import KEY_HEADER

_THREADS = 4


class Endpoints:
    def __init__(self, current: Current, metrics: Metrics, allow_updates: bool) -> None:
        self._current = current
        self._metrics = metrics
        self._allow_updates = allow_updates
        self._gatherer = Gatherer()
        # Apart, so that neither slow questions nor a wait for the file's lock can hold up plain lists.
        self._lists = ThreadPoolExecutor(_THREADS, "borrow-lists")
        self._questions = ThreadPoolExecutor(_THREADS, "borrow-questions")
        self._updates = ThreadPoolExecutor(1, "borrow-updates")

    async def recommend(self, asked: Annotated[questions.UserQuery, Query()]) -> Response:
        """A user's list, or the one for a home page. An unknown user gets what is trending."""
        rules, about = asked.rules(), asked.about()
        if asked.user is None or asked.explain or any(about.values()):
            return await self._ask(
                lambda model: self._counted(
                    model.recommend(asked.user, rules, explain=asked.explain, **about)
                )
            )
        answer = await self._gatherer.list_for(
            asked.user,
            asked.model_dump_json(exclude={"user"}),
            lambda users: self._on(self._lists, lambda model: model.recommend_many(users, rules)),
        )
        return _json(self._counted(answer))

    async def recommend_from_history(self, asked: questions.UserBody) -> Response:
        """The same for a new user known by their history, or for a stored user with fresh events."""
        return await self.recommend(asked)

    async def recommend_in_batch(self, asked: questions.BatchBody) -> Response:
        """A list for each of several stored users, in the order asked."""

        def lists(model: Requests) -> Answer:
            made = model.recommend_many(asked.users, asked.rules(), explain=asked.explain)
            pairs = zip(asked.users, made, strict=True)
            return {"lists": [{"user": user, **self._counted(theirs)} for user, theirs in pairs]}

        return await self._ask(lists)

    async def predict(self, asked: questions.PairsBody) -> Response:
        """The predicted rating of each pair in their order, with an 80% interval."""
        return await self._ask(
            lambda model: self._counted(
                model.predict([pair.model_dump() for pair in asked.pairs], **asked.about())
            )
        )

    async def similar(self, asked: Annotated[questions.ItemQuery, Query()]) -> Response:
        """What goes with an item or a cart."""
        return await self._similar(asked.item, asked)

    async def similar_to_cart(self, asked: questions.CartBody) -> Response:
        """The same, for carts and rules too long for an address."""
        return await self._similar(asked.items, asked)

    async def update(
        self,
        asked: questions.UpdateBody,
        key: Annotated[
            str | None, Header(alias=KEY_HEADER, description="A request that repeats it changes nothing.")
        ] = None,
    ) -> Response:
        """Add rows, users and items to the model file, or forget users. Needs `--allow-updates`."""
        if not self._allow_updates:
            raise HTTPException(403, "updates are off; start the server with --allow-updates")
        deadline = time.monotonic() + limits.SECONDS_FOR_THE_FILE
        updating = self._updates.submit(self._current.update, asked.model_dump() | {"key": key}, deadline)
        return _json(await asyncio.wrap_future(updating))

    async def describe(self) -> Response:
        """The model's size, its signals, and what it can do."""
        return await self._ask(Requests.describe)

    async def find_items(self, asked: Annotated[questions.Search, Query()]) -> Response:
        """Items by title or id."""
        return await self._ask(lambda model: {"items": model.find_items(asked.q, asked.limit)})

    async def find_users(self, asked: Annotated[questions.Search, Query()]) -> Response:
        """Users by id."""
        return await self._ask(lambda model: {"users": model.find_users(asked.q, asked.limit)})

    async def history(self, asked: Annotated[questions.HistoryQuery, Query()]) -> Response:
        """What the model holds of a user, latest first."""
        return await self._ask(lambda model: {"history": model.history(asked.user, asked.limit)})

    async def health(self) -> Response:
        """Answers once the model is warm. It needs no token."""
        current = self._current
        status = "stale" if current.stale else "ok"
        return _json({"status": status, "saved": current.saved, "refit_due": bool(current.model.refit_due)})

    async def metrics(self) -> Response:
        """Prometheus metrics, over all workers."""
        return Response(self._metrics.text(), media_type=CONTENT_TYPE_LATEST)

    def add_to(self, app: FastAPI) -> None:
        for method, path, endpoint, answer, tag in (
            ("GET", "/recommend", self.recommend, answers.ItemList, "Ask"),
            ("POST", "/recommend", self.recommend_from_history, answers.ItemList, "Ask"),
            ("POST", "/recommend/batch", self.recommend_in_batch, answers.Lists, "Ask"),
            ("GET", "/similar", self.similar, answers.SimilarItems, "Ask"),
            ("POST", "/similar", self.similar_to_cart, answers.SimilarItems, "Ask"),
            ("POST", "/predict", self.predict, answers.Predictions, "Ask"),
            ("GET", "/model", self.describe, answers.Description, "Look up"),
            ("GET", "/items", self.find_items, answers.FoundItems, "Look up"),
            ("GET", "/users", self.find_users, answers.FoundUsers, "Look up"),
            ("GET", "/history", self.history, answers.History, "Look up"),
            ("POST", "/update", self.update, Update, "Operate"),
            ("GET", "/health", self.health, answers.Health, "Operate"),
        ):
            app.add_api_route(path, endpoint, methods=[method], response_model=answer, tags=[tag])
        app.add_api_route("/health", self.health, methods=["HEAD"], include_in_schema=False)
        app.add_api_route("/metrics", self.metrics, response_class=PlainTextResponse, tags=["Operate"])

    async def _similar(self, items: list[Any], asked: questions.Likeness) -> Response:
        return await self._ask(
            lambda model: self._counted(model.similar(items, asked.rules(), kind=asked.kind))
        )

    async def _ask(self, question: Callable[[Requests], Answer]) -> Response:
        return await self._on(self._questions, lambda model: _json(question(model)))

    async def _on(self, threads: ThreadPoolExecutor, work: Callable[[Requests], Result]) -> Result:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(threads, lambda: work(self._current.model.requests))

    def _counted(self, answer: Answer) -> Answer:
        if "source" in answer:
            self._metrics.lists[answer["source"]].inc()
        if unknown := answer["unknown_items"]:
            self._metrics.unknown_items.inc(unknown)
        return answer


def _json(answer: object) -> Response:
    return Response(to_json(answer, inf_nan_mode="null"), media_type="application/json")

"""Every feature through Python, the command line and HTTP, on generated inputs, beside a peer.

    python benchmarks/features.py [WORD]...

Python starts from frames or a loaded model. The command includes its start, reading and writing. HTTP is one
request after another on loopback. The peers start from ready matrices, and answer in indices, with no rules.
WORDs choose inputs.
"""

import json
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from itertools import cycle
from statistics import median
from urllib.parse import urlsplit

import generated_ratings
import numpy as np
import polars as pl
from harness import best_time, chosen, hit_rate, in_own_process, print_table, run_command, scratch
from ranking import as_frame, fit_als, matrices
from serving import server
from shapes import SHAPES, SIZES

import borrow
from borrow._utils.files import scratch_folder
from borrow.serving import Service

RATINGS = {"100K ratings": 10**5, "1M ratings": 10**6, "10M ratings": 10**7}
CALLS = 100
EVENTS_IN_A_BODY = 11_000
ALS = "implicit ALS"
REFITTED = ("100K events", "1M events")
"""The inputs for the features that need a fit of their own."""
RULES = {"item_where": "stock > 0", "not_within": "7d", "diversity": 0.3, "new_slots": 1, "value": "price"}


@dataclass
class Row:
    feature: str
    python: float
    command: float | None = None
    http: float | None = None
    peer: str = ""
    theirs: float | None = None
    accuracy: str = ""

    def cells(self, name):
        times = map(spelled, (self.python, self.command, self.http))
        peer = (
            (f"{self.peer}: {spelled(self.theirs)}", f"{self.theirs / self.python:.1f}")
            if self.peer
            else ("", "")
        )
        return name, self.feature, *times, *peer, self.accuracy


def spelled(seconds):
    if seconds is None:
        return ""
    return f"{seconds:.1f} s" if seconds >= 0.95 else f"{seconds * 1e3:.{0 if seconds >= 0.01 else 2}f} ms"


def once(work):
    return best_time(work, 1)


def typical(call, arguments, calls=CALLS):
    """The median seconds of a call, after a first that builds any look-ups."""
    turns = cycle(arguments)
    return median([once(lambda: call(next(turns))).seconds for _ in range(calls + 1)][1:])


def poster(url):
    connection = HTTPConnection(urlsplit(url).netloc)

    def post(path, **body):
        """A GET, if there is no body."""
        sent = ("POST", path, json.dumps(body)) if body else ("GET", path)
        connection.request(*sent, headers={"Content-Type": "application/json"})
        answer = connection.getresponse()
        text = answer.read()
        assert answer.status == 200, text

    return post


def numbered(log, future):
    """The peers take indices."""
    both = pl.concat([log, future], how="diagonal").with_columns(pl.col("user", "item").rank("dense") - 1)
    return both[: len(log)], both[len(log) :].select("user", "item")


def list_features(name, folder):
    log, future = (SIZES | SHAPES)[name]()
    log_file, model_file, out = folder / "log.parquet", folder / "model.borrow", folder / "out.parquet"
    log.write_parquet(log_file)
    fit_words = ["fit", log_file, "--target", "purchase", "--exclude", "target", "-o", model_file]

    def fit(effort, rows=log):
        return borrow.fit(borrow.Dataset.from_log(rows, "purchase"), effort=effort, exclude="target")

    fresh = log.sample(len(log) // 100, seed=1).with_columns(timestamp=log["timestamp"].max() + 60)
    small = fit("normal", log.sample(20_000, seed=0))  # loads the compiled code
    small.recommend()
    small.update(fresh[:200])
    their_log, their_future = numbered(log, future)
    pooled, bought = matrices(their_log)
    als_fit = once(lambda: fit_als(pooled))
    als = als_fit.result
    als_lists = once(lambda: als.recommend(np.arange(pooled.shape[0]), bought)[0])
    als_hits = hit_rate(as_frame(als_lists.result), their_future)
    for effort, feature in [("quick", "Fit and all lists, quick"), ("normal", "Fit and all lists")]:
        fitted = once(lambda effort=effort: fit(effort))
        lists = once(fitted.result.recommend)
        command = (
            run_command(*fit_words, "--effort", effort).seconds
            + run_command("recommend", model_file, "-o", out).seconds
        )
        hits = f"HR@10 {hit_rate(lists.result, future):.3f} to {als_hits:.3f}"
        yield Row(
            feature,
            fitted.seconds + lists.seconds,
            command,
            None,
            ALS,
            als_fit.seconds + als_lists.seconds,
            hits,
        )

    model, some = fitted.result, log.sample(CALLS, seed=0)
    users, items = log["user"].unique().sort().shuffle(0)[:CALLS].to_list(), some["item"].to_list()
    their_users, their_items = (np.random.default_rng(0).integers(size, size=CALLS) for size in pooled.shape)
    requests = model.requests
    with server(Service(model_file, allow_updates=True)) as (url, _):
        post = poster(url)
        yield Row(
            "One list",
            typical(requests.recommend, users),
            run_command("recommend", model_file, "--user", users[0]).seconds,
            typical(lambda user: post("/recommend", user=user), users),
            ALS,
            typical(lambda user: als.recommend(user, bought[user]), their_users),
        )
        if name in SHAPES:
            return
        visits = [
            [{"item": item, "signal": "view"} for item in items[at : at + 10]] for at in range(0, CALLS, 10)
        ]
        some[:10].with_columns(user=-1).write_parquet(visit_file := folder / "visit.parquet")
        yield Row(
            "One list from a history",
            typical(lambda visit: requests.recommend(history=visit), visits),
            run_command("recommend", model_file, "--history", visit_file).seconds,
            typical(lambda visit: post("/recommend", history=visit), visits),
            ALS,
            typical(lambda user: als.recommend(user, pooled[user], recalculate_user=True), their_users),
        )
        yield Row(
            "One list with reasons",
            typical(lambda user: requests.recommend(user, explain=True), users, 20),
            run_command("recommend", model_file, "--user", users[0], "--explain").seconds,
            typical(lambda user: post("/recommend", user=user, explain=True), users, 20),
            ALS,
            typical(lambda user: explain_als(als, pooled, bought, user), their_users, 20),
        )
        yield Row(
            "Similar to one item",
            typical(lambda item: requests.similar([item]), items),
            run_command("similar", model_file, "--item", items[0]).seconds,
            typical(lambda item: post("/similar", items=[item]), items),
            ALS,
            typical(als.similar_items, their_items),
        )
        yield Row(
            "An audience of 1,000",
            typical(lambda item: requests.audience([item], 1_000), items, 3),
            run_command("audience", model_file, "--item", items[0], "-k", 1_000).seconds,
            typical(lambda item: post(f"/audience?item={item}&k=1000"), items, 3),
        )
        fresh.write_parquet(fresh_file := folder / "fresh.parquet")
        events = fresh.rename({"behaviour": "signal"}).to_dicts() if len(fresh) <= EVENTS_IN_A_BODY else None
        yield Row(
            "Update with 1% more",
            once(lambda: model.update(fresh)).seconds,
            run_command("update", model_file, fresh_file, "-o", folder / "updated.borrow").seconds,
            once(lambda: post("/update", events=events)).seconds if events else None,
            f"{ALS}, fitted again",
            als_fit.seconds,
        )
    yield Row(
        "Load", best_time(lambda: borrow.load(model_file)).seconds, run_command("inspect", model_file).seconds
    )
    data = borrow.Dataset.from_log(log, "purchase")
    words = ["evaluate", log_file, "--target", "purchase", "--windows", 1, "--effort", "quick"]
    evaluation = once(lambda: borrow.evaluate(data, windows=1, effort="quick"))
    yield Row("Evaluate and audit, quick", evaluation.seconds, run_command(*words).seconds)
    if name in REFITTED:
        yield from described_features(log, log_file, users, folder)
        yield from session_features(log, visits, folder)
        nested = log.select(
            "timestamp", event="behaviour", userId="user", properties=pl.struct(product_id="item")
        )
        nested.write_ndjson(nested_file := folder / "log.jsonl")
        yield quick_fit("from nested JSON", nested_file, model_file, target="purchase")[0]


def as_options(settings):
    return [word for name, value in settings.items() for word in (f"--{name.replace('_', '-')}", value)]


def quick_fit(what, log_file, model_file, **settings):
    """From files, in Python too. The row, and the model."""
    fitted = once(lambda: borrow.fit(log_file, effort="quick", **settings))
    command = run_command("fit", log_file, "--effort", "quick", *as_options(settings), "-o", model_file)
    return Row(f"Fit {what}, quick", fitted.seconds, command.seconds), fitted.result


def described_features(log, log_file, users, folder):
    """An item's embedding is a random projection of its users, so the fit keeps it."""
    random, model_file, out = np.random.default_rng(0), folder / "described.borrow", folder / "out.parquet"
    pooled, _ = matrices(log.with_columns(pl.col("user", "item").rank("dense") - 1))
    items = log.select(pl.col("item").unique().sort())
    items.with_columns(
        embedding=pooled.T @ random.standard_normal((pooled.shape[0], 384), np.float32),
        stock=random.integers(10, size=len(items)),
        price=random.lognormal(1, 0.8, len(items)),
    ).write_parquet(items_file := folder / "items.parquet")
    row, model = quick_fit("with embeddings", log_file, model_file, target="purchase", items=items_file)
    yield row
    with server(Service(model_file)) as (url, _):
        post = poster(url)
        for feature, rules in [("One list with embeddings", {}), ("One list under five rules", RULES)]:
            ask = partial(model.requests.recommend, rules=borrow.Rules.of(10, **rules))
            yield Row(
                feature,
                typical(ask, users),
                run_command("recommend", model_file, "--user", users[0], *as_options(rules)).seconds,
                typical(lambda user, rules=rules: post("/recommend", user=user, **rules), users),
            )
    yield Row(
        "All lists under five rules",
        once(lambda: model.recommend(**RULES)).seconds,
        run_command("recommend", model_file, *as_options(RULES), "-o", out).seconds,
    )


def session_features(log, visits, folder):
    """The log's order, without its times or behaviours."""
    sessions = log.select("user", "item", position=pl.col("timestamp").rank("ordinal").over("user"))
    sessions.write_parquet(log_file := folder / "sessions.parquet")
    row, model = quick_fit("on sessions", log_file, model_file := folder / "sessions.borrow")
    yield row
    visits = [[{"item": each["item"], "position": at} for at, each in enumerate(visit)] for visit in visits]
    pl.DataFrame(visits[0]).with_columns(user=-1).write_parquet(visit_file := folder / "session.parquet")
    with server(Service(model_file)) as (url, _):
        post = poster(url)
        yield Row(
            "The next item of a session",
            typical(lambda visit: model.requests.recommend(history=visit), visits),
            run_command("recommend", model_file, "--history", visit_file).seconds,
            typical(lambda visit: post("/recommend", history=visit), visits),
        )


def explain_als(als, pooled, bought, user):
    weights = None
    for item in als.recommend(user, bought[user])[0]:
        weights = als.explain(0, pooled[user], item, weights)[2]


def rating_features(name, folder):
    import surprise

    if not (made := scratch(f"ratings-{RATINGS[name]}")).exists():
        items = max(1_000, RATINGS[name] // 1_000)
        generated_ratings.generate(made, generated_ratings.Shape.of(RATINGS[name], items=items))
    train, test = pl.read_parquet(made / "train"), pl.read_parquet(made / "test.parquet")[:5_000]
    model_file, pairs = folder / "model.borrow", test.drop("rating")
    pairs.write_parquet(pairs_file := folder / "pairs.parquet")

    def fit(rows=train):
        return borrow.fit(borrow.Dataset.from_log(rows), task="rate", effort="quick")

    def rmse(predictions):
        return float(np.sqrt(np.mean((np.asarray(predictions) - test["rating"].to_numpy()) ** 2)))

    fit(train[:5_000]).predict(pairs)
    frame = train.select("user", "item", "rating").to_pandas()
    trainset = surprise.Dataset.load_from_df(frame, surprise.Reader()).build_full_trainset()
    theirs, ours = once(lambda: surprise.SVD(random_state=0).fit(trainset)), once(fit)
    asked = test.select("user", "item").rows()
    their_answers = best_time(lambda: [theirs.result.predict(*pair).est for pair in asked])
    answers = best_time(lambda: ours.result.predict(pairs)["prediction"])
    command = run_command("fit", made / "train", "--task", "rate", "--effort", "quick", "-o", model_file)
    errors = f"RMSE {rmse(answers.result):.3f} to {rmse(their_answers.result):.3f}"
    yield Row("Fit, quick", ours.seconds, command.seconds, None, "Surprise SVD", theirs.seconds, errors)
    with server(Service(model_file)) as (url, _):
        post, rows = poster(url), test.select("user", "item").to_dicts()
        yield Row(
            "Predict 5,000 pairs, with intervals",
            answers.seconds,
            run_command("predict", model_file, pairs_file).seconds,
            best_time(lambda: post("/predict", pairs=rows)).seconds,
            "Surprise SVD",
            their_answers.seconds,
        )


def measure(name):
    with scratch_folder() as folder:
        return [
            row.cells(name) for row in (rating_features if name in RATINGS else list_features)(name, folder)
        ]


if __name__ == "__main__":
    print_table(
        ["Input", "Feature", "Python", "Command", "HTTP", "Peer", "Peer / Python", "Ours to the peer's"],
        (row for name in chosen([*SIZES, *SHAPES, *RATINGS]) for row in in_own_process(measure, name)[0]),
    )

"""What an update of 1% costs beside a fit, and `POST /update` under a steady stream, ended by a kill.

    python benchmarks/streaming.py [EVENTS [SECONDS]]

The model is fitted on a generated log (10M events) without its latest 1%. Those rows are added in one update,
and then sent to a server of two workers on loopback, one event a request. The stream lasts long enough for
the log to be compacted. Beside it, new users send one event each, and every worker is asked for their list
until it is personal. Delays count from when a request was due. The load generator shares the machine.
An update leaves some work until an item has changed enough, so several are also timed in turn.
"""

import asyncio
import json
import sys
import time
from functools import partial
from itertools import count

import numpy as np
import polars as pl
from harness import best_time, in_own_process, print_table
from serving import cpu_seconds, server
from shapes import sized

import borrow
from borrow._utils.files import scratch_folder
from borrow.serving import Service

TURNS = 10
EVENTS_A_SECOND = 1_000
CONNECTIONS_A_WORKER = 32
SECONDS_BETWEEN_PROBES = 0.2


def fit_and_update(n_events, folder):
    """Leaves the model without the latest rows, and those rows, in the folder."""
    log = sized(n_events)[0].sort("timestamp")
    old, new = log[: -len(log) // 100], log[-len(log) // 100 :]
    borrow.fit(borrow.Dataset.from_log(old[:50_000], target="purchase")).update(new[:500])  # loads kernels
    fit = best_time(lambda: borrow.fit(borrow.Dataset.from_log(old, target="purchase")), 1)
    fit.result.save(folder / "model.borrow")
    new.write_parquet(folder / "new.parquet")
    rows = [("Fit", len(old), fit)]
    for some in (new, new[: len(new) // 100]):
        loaded = borrow.load(folder / "model.borrow")
        rows.append(("Update", len(some), best_time(partial(loaded.update, some), 1)))
    span, runs = new["timestamp"].max() - new["timestamp"].min() + 1, []
    for turn in range(1, TURNS + 1):
        later = new.with_columns(pl.col("user").shuffle(turn), pl.col("timestamp") + turn * span)
        run = best_time(partial(loaded.update, later), 1)
        loaded = run.result
        runs.append(run._replace(result=None))
    rows.append((f"The slowest of {TURNS} updates in turn", len(new), max(runs)))
    return [
        (
            name,
            f"{size:,}",
            f"{run.seconds:.1f}",
            f"{run.cpu_seconds:.1f}",
            f"{run.seconds / fit.seconds:.1%}",
        )
        for name, size, run in rows
    ]


async def ask(connection, path, body=None):
    reader, writer = connection
    method, text = ("GET", "") if body is None else ("POST", json.dumps(body))
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(text)}"
    writer.write(f"{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{text}".encode())
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    answer = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
    assert head.split()[1] == b"200", answer
    return json.loads(answer)


async def connections_to(worker, workers, url):
    """The others are paused, so that this one accepts them all."""
    host, port = url.removeprefix("http://").split(":")
    others = [other for other in workers if other is not worker]
    for other in others:
        other.suspend()
    made = [await asyncio.open_connection(host, port) for _ in range(CONNECTIONS_A_WORKER + 1)]
    for connection in made:
        await ask(connection, "/health")
    for other in others:
        other.resume()
    return made


async def stream(url, workers, events, item):
    """The seconds to each acknowledgement, from there to every worker's list, and for each list."""
    by_worker = [await connections_to(worker, workers, url) for worker in workers]
    probes = [own.pop() for own in by_worker]
    waiting, started, acknowledged, listed, lists = enumerate(events), time.perf_counter(), [], [], []

    async def send(connection):
        for number, event in waiting:
            due = started + number / EVENTS_A_SECOND
            await asyncio.sleep(due - time.perf_counter())
            await ask(connection, "/update", {"events": [event]})
            acknowledged.append(time.perf_counter() - due)

    async def until_listed(connection, user):
        while True:
            asked = time.perf_counter()
            source = (await ask(connection, f"/recommend?user={user}"))["source"]
            lists.append(time.perf_counter() - asked)
            if source == "personal":
                return
            await asyncio.sleep(0.02)

    async def probe():
        for user in count(10**9):
            await ask(probes[user % len(probes)], "/update", {"events": [{"user": user, "item": item}]})
            sent = time.perf_counter()
            await asyncio.gather(*(until_listed(connection, user) for connection in probes))
            listed.append(time.perf_counter() - sent)
            if len(acknowledged) == len(events):
                return
            await asyncio.sleep(SECONDS_BETWEEN_PROBES)

    await asyncio.gather(probe(), *(send(connection) for own in by_worker for connection in own))
    return time.perf_counter() - started, acknowledged, listed, lists


def n_rows(model):
    return sum(map(len, model.data.signals.interactions.values()))


def under_a_stream(path, new, seconds):
    events = new.unique(maintain_order=True).rename({"behaviour": "signal"})
    events = events.head(seconds * EVENTS_A_SECOND).to_dicts()
    before = borrow.load(path)
    stored, item = n_rows(before), before.data.ids.items.ids[0]
    del before
    with server(Service(path, allow_updates=True), workers=2) as (url, children):
        workers = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
        spent = cpu_seconds(workers)
        took, acknowledged, listed, lists = asyncio.run(stream(url, workers, events, item))
        spent = cpu_seconds(workers) - spent
        for process in (workers[0].parent(), *workers):
            process.kill()
    in_file, in_all = (n_rows(borrow.Recommender.load(path, logged=each)) - stored for each in (False, True))
    yield "Events a second, one to a request", f"{len(events) / took:,.0f}"
    for name, delays in [
        ("Until acknowledged", acknowledged),
        ("From then until in both workers' lists", listed),
        ("A list meanwhile", lists),
    ]:
        figures = " / ".join(f"{1e3 * delay:,.0f}" for delay in np.percentile(delays, [50, 99, 100]))
        yield f"{name}, ms: median / p99 / longest", figures
    yield "The server's CPU ms for each event, compaction included", f"{1e3 * spent / len(events):.2f}"
    yield "Events acknowledged", f"{len(events) + len(listed):,}"
    yield "In the model after SIGKILL", f"{in_all:,}, of which {in_file:,} were compacted"


def main(n_events=10_000_000, seconds=90):
    with scratch_folder() as folder:
        times = in_own_process(fit_and_update, n_events, folder)[0]
        print_table(["Work", "Rows", "s", "CPU s", "Share of the fit"], times)
        print()
        new = pl.read_parquet(folder / "new.parquet")
        print_table(["`POST /update`", "Measured"], under_a_stream(folder / "model.borrow", new, seconds))


if __name__ == "__main__":
    main(*(int(float(word)) for word in sys.argv[1:]))

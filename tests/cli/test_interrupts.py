import os
import signal
import subprocess
import sys
import time
from importlib.util import find_spec

import pytest

# The real entry point, with a command that is deep in some endless work while it writes a file.
STUCK = """
import borrow.cli, borrow.cli.commands.describing
from borrow._utils.files import replacing
{prepare}

def command():
    with replacing("result") as draft:
        draft.write_text("half")
        print("busy", flush=True)
        {work}

borrow.cli.commands.describing.models = command
borrow.cli.main()
"""
KERNEL = """
import numba
from concurrent.futures import ThreadPoolExecutor

@numba.njit("int64(int64)", nogil=True)
def spin(number):
    while number:
        number = number * 3 % 1_000_003
    return number
"""
WORK = {
    "kernel": (KERNEL, "spin(1)"),
    "threads": (KERNEL, "with ThreadPoolExecutor(1) as pool: pool.submit(spin, 1).result()"),
    "polars": (
        "import polars as pl; rows = pl.LazyFrame({'n': range(10**6)})",
        "rows.join(rows, how='cross').select((pl.col.n ^ pl.col.n_right).max()).collect(engine='streaming')",
    ),
    "duckdb": (
        "import duckdb; engine = duckdb.connect(config={'threads': 1, 'enable_external_access': False})",
        "engine.sql('SELECT max(hash(range)) FROM range(1000000000000)').fetchall()",
    ),
    "torch": (
        "import torch; torch.set_num_threads(1); rows = torch.ones(1).expand(10**6, 10**6)",
        "rows.sum()",
    ),
}


def started(words, folder):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    scratch = os.environ | {"TMPDIR": str(folder)}
    return subprocess.Popen([sys.executable, *words], cwd=folder, env=scratch, **pipes)


def assert_stops(process, number):
    try:
        time.sleep(0.2)
        assert process.poll() is None, process.stderr.read()
        process.send_signal(number)
        assert process.wait(timeout=2) == 130
    finally:
        process.kill()
    assert process.stderr.read() == b"Interrupted.\n"
    assert process.stdout.read() == b""


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("kernel", signal.SIGINT),
        ("threads", signal.SIGTERM),
        ("polars", signal.SIGINT),
        ("duckdb", signal.SIGINT),
        pytest.param(
            "torch", signal.SIGTERM, marks=pytest.mark.skipif(not find_spec("torch"), reason="no torch")
        ),
    ],
)
def test_a_signal_ends_compiled_code_and_leaves_the_old_file(tmp_path, name, number):
    (tmp_path / "result").write_text("whole")
    prepare, work = WORK[name]
    with started(["-c", STUCK.format(prepare=prepare, work=work), "models"], tmp_path) as process:
        assert process.stdout.readline() == b"busy\n"
        assert_stops(process, number)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("result", "whole")]


def test_a_fit_that_is_still_reading_leaves_nothing(tmp_path):
    with started(["-m", "borrow", "fit", "-", "-o", "model"], tmp_path) as process:
        process.stdin.write(b"user,item\n" + b"ann,tea\n" * 100_000)  # returns once most of it is read
        assert_stops(process, signal.SIGINT)
    assert not list(tmp_path.iterdir())


def test_a_command_with_a_handler_of_its_own_ends_in_its_own_time(tmp_path):
    prepare = "import os, signal, time"
    work = (
        "signal.signal(signal.SIGTERM, lambda *_: None); os.kill(os.getpid(), signal.SIGTERM); time.sleep(1)"
    )
    with started(["-c", STUCK.format(prepare=prepare, work=work), "models"], tmp_path) as process:
        assert process.wait(timeout=60) == 0

import math
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from borrow import SettingError
from borrow._utils.memory import OVERRIDE, available_memory
from borrow.storage import write_model_file

GIB = 2**30
MACHINE = {"proc/meminfo": f"MemTotal: {64 << 20} kB\nMemAvailable: {20 << 20} kB\nSwapFree: {1 << 20} kB\n"}


@pytest.mark.parametrize(
    ("files", "gib", "limit"),
    [
        ({}, 21, "this machine"),
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"}, 21, "this machine"),
        (
            {
                "proc/self/cgroup": "0::/jobs/night\n",
                "sys/fs/cgroup/jobs/night/memory.max": 16 * GIB,
                "sys/fs/cgroup/jobs/memory.max": 8 * GIB,
                "sys/fs/cgroup/jobs/memory.current": 7 * GIB,
                "sys/fs/cgroup/jobs/memory.swap.max": 0,
                "sys/fs/cgroup/jobs/memory.stat": f"inactive_file {2 * GIB}\nactive_file {GIB}\n",
            },
            4,
            "the container's limit",
        ),
        (
            {
                "proc/self/cgroup": "5:cpu:/other\n4:memory:/docker/unseen\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": 4 * GIB,
                "sys/fs/cgroup/memory/memory.usage_in_bytes": 3 * GIB,
                "sys/fs/cgroup/memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {GIB}\n",
            },
            3,
            "the container's limit",
        ),
    ],
)
def test_the_tightest_limit_counts(tmp_path, monkeypatch, files, gib, limit):
    monkeypatch.delenv(OVERRIDE, raising=False)
    for name, text in (MACHINE | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(text))
    assert available_memory(tmp_path) == (gib * GIB, limit)


def test_the_limit_can_be_stated(monkeypatch):
    for stated, size in (("1.5", 1.5 * GIB), ("inf", math.inf)):
        monkeypatch.setenv(OVERRIDE, stated)
        assert available_memory()[0] == size
    monkeypatch.setenv(OVERRIDE, "8G")
    with pytest.raises(SettingError, match="a number of GiB"):
        available_memory()


# The cap is set once the data is read, because what the libraries reserve differs from machine to machine.
CAPPED = """
import resource, sys
import borrow.cli, borrow.recommender, scipy.linalg
from borrow.cli.data_options import DataOptions

def cap(data=None):
    held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + ({room} << 20),) * 2)
    return data

resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
if sys.argv[1] == "fit":
    DataOptions.load = lambda self, load=DataOptions.load: cap(load(self))
else:
    cap()
borrow.cli.main()
"""


def refusal(folder, line, room):
    before = set(folder.iterdir())
    words = [sys.executable, "-c", CAPPED.format(room=room), *line.split()]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1, done.stderr
    assert set(folder.iterdir()) == before
    return done.stderr.splitlines()[-1] if "Compiling" in done.stderr else done.stderr


def write_log(folder, rows, items):
    numbers = np.arange(rows)
    pl.DataFrame({"user": numbers // 5, "item": numbers % items}).write_parquet(folder / "log.parquet")


linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")


@linux
@pytest.mark.parametrize(
    ("model", "items", "room", "size"),
    [("ease", 20_000, 600, r"1\.5 GiB"), ("auto", 200_000, 40, r"\d+ MiB")],
)
def test_a_fit_that_cannot_fit_is_refused_with_its_size_and_a_way_out(tmp_path, model, items, room, size):
    write_log(tmp_path, 200_000, items)
    said = refusal(tmp_path, f"fit log.parquet --model {model} --threads 1 -o model", room)
    assert re.fullmatch(
        rf"error: fitting {model} to 200,000 rows.* needs about {size} more memory, "
        r"and `ulimit -v` leaves \d+ MiB; read fewer rows with --where.*\n",
        said,
    )


@linux
def test_running_out_all_the_same_is_one_line(tmp_path, monkeypatch):
    monkeypatch.setenv(OVERRIDE, "inf")
    write_log(tmp_path, 20_000, 20_000)
    said = refusal(tmp_path, "fit log.parquet --model ease --threads 1 -o model", 600)
    assert re.fullmatch(r"error: ran out of memory; .*\n?", said)


@linux
def test_a_model_file_that_cannot_fit_is_refused(tmp_path):
    write_model_file(tmp_path / "model", state=np.zeros(60 << 20, np.uint8))
    assert "loading model needs about 60 MiB more memory" in refusal(tmp_path, "recommend model", 50)

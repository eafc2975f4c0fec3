"""A PostgreSQL server for a test."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

PASSWORD = "hun@ter#2/xyzzy"


@contextmanager
def postgres_server():
    """Its address and a connection. It listens only on a socket in a temporary folder."""
    psycopg = pytest.importorskip("psycopg")
    found = shutil.which("initdb", path=os.environ.get("POSTGRES_BIN")) or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if found is None:
        pytest.skip("PostgreSQL is not installed")
    owner = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)

        def run(program, *arguments):
            command = [Path(found).resolve().with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=owner, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if owner:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, owner)
        run("initdb", "-Uann", "--pwfile=password", "-Ascram-sha-256", "-EUTF8", "--no-locale", "--no-sync")
        settings = f"-k {folder} -c listen_addresses= -c fsync=off -c TimeZone=Asia/Tokyo -c DateStyle=German"
        run("pg_ctl", "start", "--log=log", "-o", settings)
        try:
            address = f"postgresql://ann:{quote(PASSWORD, safe='')}@/postgres?host={folder}"
            with psycopg.connect(address, autocommit=True) as server:
                yield address, server
        finally:
            run("pg_ctl", "stop", "--mode=immediate")

"""Invented rows in each edition's layout, and a server on this machine that offers them."""

import io
import socket
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import borrow
from borrow.datasets import download_movielens, read_movielens

FLAGS = "|".join("0100010000000000000")
UNKNOWN = "|".join("1" + "0" * 18)
CAFE = 'Café "Zéro", Le (Été: 2) (1995)'
EDITIONS = {
    "100k": {
        "u.data": b"1\t10\t5\t900000000\n2\t20\t1\t900000060\n",
        "u.item": f"10|{CAFE}|4-Feb-1995||http://x|{FLAGS}\n20|unknown||||{UNKNOWN}\n".encode("latin-1"),
        "u.user": b"1|25|F|writer|02138\n2|56|M|other|T8H1N\n",
    },
    "1m": {
        "ratings.dat": b"1::10::5::900000000\n2::20::1::900000060\n",
        "movies.dat": f"10::{CAFE}::Action|Comedy\n20::unknown::\n".encode("latin-1"),
        "users.dat": b"1::F::25::20::02138\n2::M::56::0::T8H1N\n",
    },
    "10m": {
        "ratings.dat": b"1::10::5::900000000\n2::20::0.5::900000060",
        "movies.dat": f"10::{CAFE}::Action|Comedy\n20::unknown::(no genres listed)\n".encode(),
    },
    "latest-small": {
        "ratings.csv": b"userId,movieId,rating,timestamp\r\n1,10,5.0,900000000\r\n2,20,0.5,900000060\r\n",
        "movies.csv": 'movieId,title,genres\r\n10,"Café ""Zéro"", Le (Été: 2) (1995) ",Action|Comedy\r\n'
        "20,unknown,(no genres listed)\r\n".encode(),
    },
}


def written(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("edition", EDITIONS)
def test_every_edition_gives_the_same_tables(edition, tmp_path):
    films = read_movielens(written(tmp_path, EDITIONS[edition]))
    has_users = edition in ("100k", "1m")
    assert films.ratings.rows() == [
        (1, 10, 5, datetime(1998, 7, 9, 16, 0)),
        (2, 20, 1 if has_users else 0.5, datetime(1998, 7, 9, 16, 1)),
    ]
    assert films.items["item", "title", "year", "genres"].rows() == [
        (10, CAFE, 1995, ["Action", "Comedy"]),
        (20, "unknown", None, None),
    ]
    if has_users:
        assert films.users.rows() == [(1, "F", 25, "writer", "02138"), (2, "M", 56, "other", "T8H1N")]
    if edition == "100k":
        assert films.items["released"].to_list() == [date(1995, 2, 4), None]
    signals = films.dataset().signals
    assert set(signals.kinds) == ({"items", "users"} if has_users else {"items"})
    assert sorted(signals.target.time) == [900_000_000, 900_000_060]


def test_the_ratings_alone_will_do(tmp_path):
    films = read_movielens(written(tmp_path, {"u.data": EDITIONS["100k"]["u.data"]}))
    assert (films.items, films.users, len(films.dataset().signals.target)) == (None, None, 2)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ratings.dat", b"1::10::5::900000000\n2::20"),
        ("ratings.dat", b"1::10::five::900000000\n"),
        ("ratings.dat", b"1::10::5::900000000::7\n"),
        ("ratings.dat", b""),
        ("ratings.csv", b"1,10,5.0,900000000\n2,20,1.0,900000000\n"),
        ("ratings.csv", b"movieId,userId,rating,timestamp\n1,10,5.0,900000000\n"),
        ("u.data", b"<html>Not found</html>"),
    ],
)
def test_a_damaged_file_is_named_in_one_line(name, content, tmp_path):
    with pytest.raises(
        borrow.DataError, match=rf"^.*{name} is not as it was published \(.*\); get a whole copy$"
    ):
        read_movielens(written(tmp_path, {name: content}))


def test_a_wrong_folder_is_explained(tmp_path):
    with pytest.raises(borrow.DataError, match=r"holds no u\.data"):
        read_movielens(tmp_path)
    with pytest.raises(borrow.DataError, match="there is no folder"):
        read_movielens(tmp_path / "absent")


def test_the_package_is_cheap_to_import_and_has_every_name():
    code = "import sys, borrow; borrow.datasets; assert not {'polars', 'numpy'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert all(callable(getattr(borrow.datasets, name)) for name in dir(borrow.datasets))


def zipped(files, inside="ml-10M100K/"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(inside + name, content)
    return buffer.getvalue()


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.server.together.wait(10)
        self.send_response(self.server.status)
        if (length := self.server.length) is not None:
            self.send_header("Content-Length", length or len(self.server.body))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *message):
        pass


class TestDownload:
    @pytest.fixture(autouse=True)
    def without_a_proxy(self, monkeypatch):
        monkeypatch.setenv("no_proxy", "*")

    @pytest.fixture
    def mirror(self):
        with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
            server.address = f"http://127.0.0.1:{server.server_port}/sets/"
            server.status, server.length, server.body = 200, 0, zipped(EDITIONS["1m"])
            server.asked, server.together = [], threading.Barrier(1)
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            yield server
            server.shutdown()

    @pytest.mark.parametrize("edition", EDITIONS)
    def test_is_made_once_and_points_to_the_terms(self, edition, mirror, tmp_path, caplog):
        mirror.body, steps = zipped(EDITIONS[edition] | {"README": b"terms", "other.sh": b""}), []
        for _ in range(2):
            folder = download_movielens(
                edition, tmp_path / "new", mirror=mirror.address, progress=lambda *step: steps.append(step)
            )
        assert mirror.asked == [f"/sets/ml-{edition}.zip"]
        assert list(folder.parent.iterdir()) == [tmp_path / "new" / f"ml-{edition}"]
        assert {path.name for path in folder.iterdir()} == {*EDITIONS[edition], "README"}
        assert len(read_movielens(folder).ratings) == 2
        assert steps == [("Downloading", len(mirror.body), len(mirror.body))]
        assert caplog.text.count(f"read the README in {folder}") == 1

    def test_the_environment_may_name_the_cache(self, mirror, tmp_path, monkeypatch):
        monkeypatch.delenv("BORROW_CACHE", raising=False)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        assert download_movielens("1m", mirror=mirror.address) == tmp_path / "borrow" / "ml-1m"
        monkeypatch.setenv("BORROW_CACHE", str(tmp_path / "own"))
        assert download_movielens("1m", mirror=mirror.address) == tmp_path / "own" / "ml-1m"

    def test_no_path_in_the_archive_leaves_the_folder(self, mirror, tmp_path):
        mirror.body = zipped(EDITIONS["1m"] | {"stray": b""}, inside="../../")
        folder = download_movielens("1m", tmp_path / "a" / "b", mirror=mirror.address)
        files = {path for path in tmp_path.rglob("*") if path.is_file()}
        assert files == {folder / name for name in EDITIONS["1m"]}

    def test_two_at_once_both_succeed(self, mirror, tmp_path):
        mirror.together = threading.Barrier(2)
        with ThreadPoolExecutor(2) as pool:
            folders = set(pool.map(lambda _: download_movielens("1m", tmp_path, mirror=mirror.address), "ab"))
        assert folders == set(tmp_path.iterdir()) == {tmp_path / "ml-1m"}

    @pytest.mark.parametrize(
        ("answer", "message"),
        [
            (lambda: {"status": 404}, r"cannot download .*Not Found"),
            (lambda: {"length": 10_000}, "was cut short"),
            (lambda: {"length": 1 << 40}, "is over 20 MiB"),
            (lambda: {"length": None, "body": bytes((20 << 20) + 1)}, "is over 20 MiB"),
            (lambda: {"body": b"<html>Sign in</html>"}, "is not a whole zip archive"),
            (lambda: {"body": zipped(EDITIONS["10m"])}, r"holds no users\.dat"),
        ],
    )
    def test_a_bad_answer_leaves_nothing_behind(self, answer, message, mirror, tmp_path):
        vars(mirror).update(answer())
        with pytest.raises(borrow.DataError, match=message):
            download_movielens("1m", tmp_path, mirror=mirror.address)
        assert not list(tmp_path.iterdir())

    def test_an_archive_that_swells_is_refused(self, mirror, tmp_path, monkeypatch):
        monkeypatch.setattr("borrow.papers.readers.download._MOST_EXPANSION", 1)
        mirror.body = zipped(EDITIONS["1m"] | {"README": bytes(20 << 20)})
        with pytest.raises(borrow.DataError, match="unpacks to over 20 MiB"):
            download_movielens("1m", tmp_path, mirror=mirror.address)
        assert not list(tmp_path.iterdir())

    def test_offline_says_what_to_do(self, tmp_path):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            with pytest.raises(borrow.DataError, match="check the connection, or download and unpack it"):
                download_movielens("1m", tmp_path, mirror=f"http://127.0.0.1:{deaf.getsockname()[1]}")

    def test_a_folder_of_other_files_is_left_alone(self, mirror, tmp_path):
        (tmp_path / "ml-1m").mkdir()
        written(tmp_path / "ml-1m", {"notes": b"mine"})
        with pytest.raises(borrow.DataError, match="lacks some of its files"):
            download_movielens("1m", tmp_path, mirror=mirror.address)
        assert (mirror.asked, (tmp_path / "ml-1m" / "notes").read_bytes()) == ([], b"mine")

    def test_bad_arguments_are_refused_before_any_request(self, mirror, tmp_path):
        with pytest.raises(borrow.SettingError, match="edition cannot be '2m'"):
            download_movielens("2m", tmp_path, mirror=mirror.address)
        with pytest.raises(borrow.SettingError, match="starts with https://"):
            download_movielens("1m", tmp_path, mirror=tmp_path.as_uri())
        with pytest.raises(borrow.BorrowError, match="name another cache"):
            download_movielens("1m", written(tmp_path, {"file": b""}) / "file", mirror=mirror.address)
        assert not mirror.asked

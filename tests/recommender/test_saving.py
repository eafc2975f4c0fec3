"""Who may read a model file, and how its writers take turns."""

import os
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest
from planted import tastes

import borrow
from borrow.cli import main
from borrow.recommender import Recommender


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tastes(2).write_csv("log.csv")
    before = os.umask(0o022)
    for name, text in {"new.csv": "user,item\nnew,i1\n", "items.csv": "item,price\ni1,3\n"}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "log.csv").chmod(0o644)
    yield tmp_path
    os.umask(before)


def run(line):
    with pytest.raises(SystemExit) as stop:
        main(line.split())
    assert stop.value.code == 0


def fitted(source="log.csv"):
    return borrow.fit(borrow.Dataset.from_log(source), "popular")


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644], ids=oct)
@pytest.mark.parametrize("limited", ["log.csv", "items.csv", "first", "new.csv"])
def test_a_model_is_as_private_as_its_most_private_input(folder, limited, mode):
    for line in ("fit log.csv --items items.csv --model popular -o first", "update first new.csv -o second"):
        if (folder / limited).exists():
            (folder / limited).chmod(mode)
        run(line)
    assert mode_of(folder / "second") == mode


def test_a_replaced_file_is_narrowed_and_never_widened(folder):
    fitted().save("model")
    (folder / "log.csv").chmod(0o600)
    for source in ("log.csv", "new.csv"):
        fitted(source).save("model", overwrite=True)
        assert mode_of(folder / "model") == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_groups_log_is_not_opened_to_ours(folder):
    os.chown("log.csv", -1, 5678)
    (folder / "log.csv").chmod(0o640)
    fitted().save("model")
    assert mode_of(folder / "model") == 0o600


def test_a_database_and_a_closed_folder_are_private_and_a_frame_is_not(folder):
    with closing(sqlite3.connect("shop.sqlite")) as database:
        database.executescript("CREATE TABLE log (user, item); INSERT INTO log VALUES ('ann', 'tea');")
    (folder / "closed").mkdir(0o700)
    (folder / "new.csv").rename(folder / "closed/new.csv")
    for name, source, mode in [
        ("a", "shop.sqlite#log", 0o600),
        ("b", "closed", 0o600),
        ("c", tastes(2), 0o644),
    ]:
        fitted(source).save(name)
        assert mode_of(folder / name) == mode


def test_saving_does_not_undo_what_another_writer_saved_meanwhile():
    fitted().save("model")
    slow, quick = borrow.load("model"), borrow.load("model")
    for user in ("u1", "u2"):
        quick = quick.update(forget=user)
        quick.save("model")
    with pytest.raises(borrow.BorrowError, match="was replaced since"):
        slow.update("new.csv").save("model")
    assert "u2" not in borrow.load("model").data.ids.users.ids
    slow.save("model", overwrite=True)
    assert "u2" in borrow.load("model").data.ids.users.ids


@pytest.mark.parametrize("first", ["fit", "update"])
def test_a_fit_and_an_update_at_once_take_turns(folder, monkeypatch, first):
    from borrow.cli.commands.training import fit, update
    from borrow.cli.data_options import DataOptions, NewData

    fitted(tastes(2, prefix="old")).save(path := folder / "model")
    commands = {
        "fit": lambda: fit(DataOptions("log.csv"), path, "popular"),
        "update": lambda: update(path, NewData("new.csv")),
    }
    begun, waiting, save = threading.Event(), threading.Event(), Recommender.save

    def late_save(self, path, **options):
        begun.set()
        assert waiting.wait(60)
        save(self, path)

    monkeypatch.setattr(Recommender, "save", late_save)
    monkeypatch.setattr(
        "borrow.cli.commands.training.say",
        lambda *lines: any(line.startswith("Waiting") for line in lines) and waiting.set(),
    )
    with ThreadPoolExecutor(1) as pool:
        earlier = pool.submit(commands.pop(first))
        assert begun.wait(60)
        commands.popitem()[1]()
        earlier.result()
    ids = borrow.load(path).data.ids
    assert not ids.items.ids.str.starts_with("old").any()
    assert ("new" in ids.users.ids) == (first == "fit")
    assert not list(folder.glob(".*"))


def test_the_save_of_a_new_fit_waits_for_the_writers_lock(tmp_path):
    model, path = fitted(tastes(2)), tmp_path / "model"
    with ThreadPoolExecutor(1) as thread, borrow.locked(path):
        saved = thread.submit(model.save, path)
        assert not wait([saved], timeout=0.5).done
        assert not path.exists()
    saved.result()
    assert borrow.load(path).recommend().equals(model.recommend())

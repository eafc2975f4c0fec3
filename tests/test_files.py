import os
import stat
import threading

import pytest

from borrow import BorrowError
from borrow._utils.files import check_writable, locked, replacing, scratch_folder


def write(path, text):
    with replacing(path) as draft:
        draft.write_text(text)


@pytest.mark.parametrize("umask", [0o022, 0o027, 0o077])
def test_a_new_file_is_as_open_as_the_umask_says(tmp_path, umask):
    before = os.umask(umask)
    try:
        write(tmp_path / "file", "new")
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o666 & ~umask


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("allowed", [True, False])
def test_a_file_keeps_its_owners_or_else_is_closed_to_its_new_group(tmp_path, monkeypatch, allowed):
    def refuse(*arguments):
        raise PermissionError

    write(file := tmp_path / "file", "old")
    os.chown(file, 1234, 5678)
    file.chmod(0o640)
    if not allowed:
        monkeypatch.setattr(os, "chown", refuse)
    write(file, "new")
    facts = file.stat()
    expected = (1234, 5678, 0o640) if allowed else (0, os.getegid(), 0o600)
    assert (facts.st_uid, facts.st_gid, stat.S_IMODE(facts.st_mode)) == expected


def test_a_link_stays_a_link_and_the_longest_name_works(tmp_path):
    (tmp_path / "link").symlink_to(file := tmp_path / ("n" * 255))
    write(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert file.read_text() == "new"


def test_a_pipe_is_refused_before_the_work(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(BorrowError, match="a device or a pipe"):
        check_writable(tmp_path / "pipe")


def test_one_writer_leaves_anothers_draft_alone(tmp_path):
    with replacing(tmp_path / "file") as draft, scratch_folder(tmp_path) as folder:
        draft.write_text("slow")
        write(tmp_path / "file", "quick")
        assert folder.is_dir()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "slow")]


def test_changes_under_the_lock_are_never_lost(tmp_path):
    def count():
        for _ in range(10):
            with locked(file):
                write(file, str(int(file.read_text()) + 1))

    write(file := tmp_path / "file", "0")
    counters = [threading.Thread(target=count) for _ in range(4)]
    for counter in counters:
        counter.start()
    for counter in counters:
        counter.join()
    assert file.read_text() == "40"
    assert list(tmp_path.iterdir()) == [file]

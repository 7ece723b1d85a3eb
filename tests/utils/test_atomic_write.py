import errno

import pytest

from counterplay.utils.atomic_write import check_outputs, write_atomically, write_text_atomically
from counterplay.utils.errors import InputError


def write_until_disk_is_full(path):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise OSError(errno.ENOSPC, "No space left on device")


def test_failed_write_leaves_only_the_original(tmp_path):
    path = tmp_path / "file.txt"
    path.write_text("original")
    with pytest.raises(InputError, match="No space left"):
        write_until_disk_is_full(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["original"]


def test_replacement_keeps_the_permissions(tmp_path):
    path = tmp_path / "file.txt"
    path.touch(mode=0o600)
    expected_mode = path.stat().st_mode
    write_text_atomically(path, "new")
    assert path.read_text() == "new"
    assert path.stat().st_mode == expected_mode


def test_names_that_differ_in_unicode_normalization_collide(tmp_path):
    with pytest.raises(InputError, match="Two outputs"):
        check_outputs([tmp_path / "caf\u00e9.csv", None, tmp_path / "cafe\u0301.csv"])

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import counterplay as cp
from counterplay._jit.cache import compute_source_digest, get_cache_directory

KERNEL_MODULE = """
from counterplay._jit import jit_kernel
from counterplay.limits import LIMIT

@jit_kernel
def get_limit():
    return LIMIT
"""
KERNEL_SCRIPT = """
from counterplay.kernel import get_limit
print(get_limit(), "cached" if get_limit.stats.cache_hits else "compiled")
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the package, with a kernel whose constant is in a module of plain Python."""
    package = shutil.copytree(Path(cp.__file__).parent, tmp_path / "counterplay")
    (package / "kernel.py").write_text(KERNEL_MODULE)
    (package / "limits.py").write_text("LIMIT = 1")
    return package


def run_kernel(package, cache_directory):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache_directory)}
    command = [sys.executable, "-B", "-c", KERNEL_SCRIPT]
    return subprocess.check_output(command, cwd=package.parent, env=environment, text=True).strip()


def test_code_is_reused_until_any_module_is_edited(package, tmp_path):
    assert run_kernel(package, tmp_path / "cache") == "1 compiled"
    assert run_kernel(package, tmp_path / "cache") == "1 cached"
    (package / "limits.py").write_text("LIMIT = 2")
    assert run_kernel(package, tmp_path / "cache") == "2 compiled"


def test_truncated_entry_is_compiled_again(package, tmp_path):
    run_kernel(package, tmp_path / "cache")
    [entry] = (tmp_path / "cache").rglob("*get_limit*")
    entry.write_bytes(entry.read_bytes()[:100])
    assert run_kernel(package, tmp_path / "cache") == "1 compiled"


def test_unwritable_cache_directory_is_ignored(package, tmp_path):
    (tmp_path / "file").touch()
    assert run_kernel(package, tmp_path / "file") == "1 compiled"


def test_digest_depends_on_module_paths_and_contents_but_not_on_the_root(tmp_path):
    def compute_digest(root_name, modules):
        for name, source in modules.items():
            path = tmp_path / root_name / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source)
        return compute_source_digest(tmp_path / root_name)

    modules = {"a.py": "x = 1\n", "b.py": "y = 2\n"}
    digests = [
        compute_digest("original", modules),
        compute_digest("renamed", {"a.py": "x = 1\n", "c.py": "y = 2\n"}),
        compute_digest("moved", {"a.py": "x = 1\n", "b/b.py": "y = 2\n"}),
        compute_digest("merged", {"a.py": "x = 1\ny = 2\n", "b.py": ""}),
        compute_digest("extended", modules | {"c.py": ""}),
    ]
    assert len(set(digests)) == len(digests)
    assert compute_digest("copied", modules) == digests[0]


def test_only_expired_cache_directories_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    root = tmp_path / "counterplay"
    expired, recent, unrelated = (root / name for name in ("a" * 16, "b" * 16, "notes"))
    for directory in (expired, recent, unrelated):
        directory.mkdir(parents=True)
    os.utime(expired, (0, 0))
    os.utime(unrelated, (0, 0))
    current = get_cache_directory.__wrapped__()
    assert set(root.iterdir()) == {current, recent, unrelated}

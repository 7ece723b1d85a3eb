"""The disk cache of compiled code. It replaces Numba's, which has three problems.

- Numba invalidates a function only when its own file changes, so a loop would keep the old version
  of a function or constant from another file. This cache is keyed by a digest of the package.
- Numba numbers a function's files in a shared index, so two concurrent first runs can store one
  signature's code under another. Here the signature determines the file name.
- Numba imports its whole compiler before it loads anything, which is a third of a short command.
"""

import hashlib
import os
import pickle
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime.nrt import rtsys
from numba.core.serialize import dumps
from platformdirs import user_cache_path

from counterplay.utils.atomic_write import write_atomically
from counterplay.utils.errors import InputError

_EXPIRY_SECONDS = 14 * 24 * 3600  # another installed version may still be in use until then
_DIGEST_LENGTH = 16  # 64 bits, which keeps paths within the 260 characters that Windows allows


def compute_source_digest(package: Path) -> str:
    """Return a digest of the relative path and the content of every module under `package`."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        with suppress(FileNotFoundError):  # a dangling link, such as an editor's lock file
            content = path.read_bytes()
            digest.update(os.fsencode(path).removeprefix(os.fsencode(package)))
            digest.update(b"\0%d\0" % len(content))
            digest.update(content)
    return digest.hexdigest()[:_DIGEST_LENGTH]


@cache
def get_cache_directory() -> Path:
    """Return the directory for this version of the source, and delete the expired ones."""
    override = os.environ.get("NUMBA_CACHE_DIR")
    root = Path(override, "counterplay") if override else user_cache_path("counterplay")
    directory = root / compute_source_digest(Path(__file__).parents[1])
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        directory.touch()
        for sibling in root.glob("[0-9a-f]" * _DIGEST_LENGTH):
            if sibling.stat().st_mtime < time.time() - _EXPIRY_SECONDS:
                shutil.rmtree(sibling, ignore_errors=True)
    return directory


class Cache(NullCache):
    """One function's compiled code. An entry that cannot be read or written is compiled again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = f"{function.__module__}.{function.__qualname__}"

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        bounds_check = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        key = signature, codegen.magic_tuple(), bounds_check, numba.__version__, sys.version
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:_DIGEST_LENGTH]
        return get_cache_directory() / f"{self.name}-{digest}"

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            state = pickle.loads(self._get_path(signature, target_context.codegen()).read_bytes())
        except OSError, EOFError, pickle.UnpicklingError:
            return None
        rtsys.initialize(target_context)
        return CompileResult._rebuild(target_context, *state)

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        if compile_result.library.has_dynamic_globals:
            return  # it embeds addresses, which are invalid in another process
        path = self._get_path(signature, compile_result.codegen)
        with suppress(InputError), write_atomically(path) as temporary_path:
            temporary_path.write_bytes(dumps(compile_result._reduce()))

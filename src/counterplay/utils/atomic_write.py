"""Validation of output paths, and atomic replacement of files by write-then-rename."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from counterplay.utils.errors import InputError

type PathLike = str | os.PathLike[str]


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds.

    A symbolic link is followed, and an existing file's permissions are kept.

    Raises:
        InputError: `path` cannot be written. An existing file is then unchanged.
    """
    check_output(path)
    target = Path(path).resolve()
    temporary_path = target.with_name(f".{uuid4().hex}{target.suffix}")
    with translate_write_errors(path):
        try:
            yield temporary_path
            if target.exists():
                temporary_path.chmod(target.stat().st_mode)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)


def write_text_atomically(path: PathLike, text: str) -> None:
    """Replace the file at `path` with `text`, encoded as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


@contextmanager
def translate_write_errors(path: PathLike) -> Iterator[None]:
    """Convert an OSError in the block to an InputError that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}") from error


def validate_path(path: object) -> Path:
    """Return `path` as a Path. Raise InputError unless it is a path-like object without NUL."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"{path!r} is not the path of a file")
    return Path(path)


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Raise InputError if `path` cannot be a regular file, or is the same file as an input."""
    target = validate_path(path)
    # os.path.islink, like the other os.path predicates, is false for a name that is too long.
    directory = (target.resolve() if os.path.islink(target) else target).parent
    if not os.path.isdir(directory):
        raise InputError(f"Cannot write {path}: there is no directory {directory}")
    if not os.path.exists(target):
        return
    if not os.path.isfile(target):
        raise InputError(f"Cannot write {path}: it is not a regular file")
    if any(os.path.exists(source) and target.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input of this command. Choose another name for the output")


def check_outputs(paths: Iterable[PathLike | None], inputs: Sequence[PathLike] = ()) -> None:
    """Apply `check_output` to each path that is not None, and require distinct folded names."""
    canonical_paths = set()
    for path in filter(None, paths):
        check_output(path, inputs)
        canonical_path = fold_file_name(os.path.realpath(path))
        if canonical_path in canonical_paths:
            raise InputError(f"Two outputs would be written to {path}. Give each its own name")
        canonical_paths.add(canonical_path)


def fold_file_name(name: str) -> str:
    """Remove differences of case and Unicode normalization, which Windows or macOS ignore."""
    return unicodedata.normalize("NFC", name).casefold()

"""Reading and writing one record as versioned JSON.

A file is {"format": "counterplay", "version": 2, "model": record}. Version 2 added only optional
keys and longer lists, for samples and general games, so the same records describe version 1.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, overload

import msgspec

from counterplay.models.records import TaggedRecord
from counterplay.utils.atomic_write import PathLike, validate_path, write_atomically
from counterplay.utils.errors import InputError

FORMAT_VERSION = 2
MAX_FILE_BYTES = 512 * 2**20
"""Decoding needs several times a file's size in memory."""


class _FileHeader(msgspec.Struct):
    format: Literal["counterplay"]
    version: int


class _RecordFile[R](_FileHeader, forbid_unknown_fields=True):
    model: R


def write_record(record: TaggedRecord, path: PathLike) -> None:
    """Write `record` to `path` atomically."""
    content = msgspec.json.encode(_RecordFile("counterplay", FORMAT_VERSION, record))
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content + b"\n")


@overload
def read_record[R: TaggedRecord](path: PathLike, record_type: type[R]) -> R: ...
@overload
def read_record(path: PathLike, record_type: object) -> Any: ...
def read_record(path: PathLike, record_type: Any) -> Any:
    """Return the record in the file at `path`.

    Args:
        path: A file written by `write_record`.
        record_type: The expected record class, or a union of record classes.

    Raises:
        InputError: The file is unreadable, too large, of a later version or of another type.
    """
    file = validate_path(path)
    with translate_file_errors(path):
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
        text = file.read_text("utf-8-sig")
        # The header is decoded first, because a later version may have unknown keys.
        version = msgspec.json.decode(text, type=_FileHeader).version
        if not 1 <= version <= FORMAT_VERSION:
            raise InputError(f"its format is version {version}. Upgrade counterplay to read it")
        return msgspec.json.decode(text, type=_RecordFile[record_type]).model


@contextmanager
def translate_file_errors(path: PathLike) -> Iterator[None]:
    """Re-raise I/O, decoding and validation errors as an InputError that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is not a usable model file: {error}") from error

"""Files as tables. A format is a function, registered by its signature or by its suffix."""

import gzip
import io
import zlib
from collections.abc import Callable
from pathlib import Path

from bs4.dammit import UnicodeDammit

from counterplay.files.logs.formats.delimited import read_delimited
from counterplay.files.logs.formats.frames import read_arrow_file, read_arrow_stream, read_parquet
from counterplay.files.logs.formats.json_records import read_json
from counterplay.files.logs.formats.statistical import read_rdata, read_stata
from counterplay.files.logs.formats.workbook import read_workbook
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.table import Table
from counterplay.utils.errors import InputError

MAX_BYTES = 4 * 2**30
_GZIP_BLOCK_BYTES = 2**24
_UTF16_ENCODINGS = {0: ["utf-16-be"], 1: ["utf-16-le"]}
"""By the index of the zero byte in an initial ASCII character."""

type Format = Callable[[bytes, str, ReadOptions], Table]
"""A function of a file's content, its name for messages, and the options."""

# Signatures take precedence over suffixes: z-Tree gives the suffix .xls to plain text.
SIGNATURES: dict[bytes, Format] = {
    b"PK\x03\x04": read_workbook,
    b"\xd0\xcf\x11\xe0": read_workbook,
    b"PAR1\x15": read_parquet,
    b"ARROW1\0\0": read_arrow_file,
    b"\xff\xff\xff\xff": read_arrow_stream,
}
BINARY_FORMATS: dict[str, Format] = {
    ".parquet": read_parquet,
    ".dta": read_stata,
    ".rda": read_rdata,
    ".rdata": read_rdata,
    ".rds": read_rdata,
}
# These receive UTF-8. Any other suffix is delimited text.
TEXT_FORMATS: dict[str, Format] = {".json": read_json, ".jsonl": read_json, ".ndjson": read_json}


def read_file(path: Path, options: ReadOptions) -> Table:
    """Read the file at `path`, in any registered format, optionally compressed with gzip."""
    is_compressed = path.suffix.lower() == ".gz"
    try:
        _validate_size(path, path.stat().st_size)
        data = _decompress_gzip(path) if is_compressed else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}") from error
    suffix = Path(path.stem if is_compressed else path).suffix.lower()
    for signature, read_format in SIGNATURES.items():
        if data.startswith(signature):
            return read_format(data, str(path), options)
    if suffix in BINARY_FORMATS:
        return BINARY_FORMATS[suffix](data, str(path), options)
    data = _convert_to_utf8(data)
    return TEXT_FORMATS.get(suffix, read_delimited)(data, str(path), options)


def _convert_to_utf8(data: bytes) -> bytes:
    # Without a byte-order mark, UTF-16 is also valid UTF-8, in which every other character is NUL.
    encodings = _UTF16_ENCODINGS.get(data[:2].find(0), ["utf-8", "windows-1252"])
    decoded = UnicodeDammit(data, user_encodings=encodings)
    if decoded.original_encoding == "utf-8" and not decoded.contains_replacement_characters:
        return decoded.markup  # `data` without any byte-order mark, which saves a copy
    return (decoded.unicode_markup or "").encode(errors="backslashreplace")


def _decompress_gzip(path: Path) -> bytes:
    """Read in blocks, because a single read would reserve MAX_BYTES of memory."""
    buffer = io.BytesIO()
    with gzip.open(path) as file:
        while buffer.write(file.read(_GZIP_BLOCK_BYTES)):
            _validate_size(path, buffer.tell())
    return buffer.getvalue()


def _validate_size(path: Path, byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GB")

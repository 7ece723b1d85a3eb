"""Stata and R data files. Their libraries are optional extras."""

import io
import warnings
from collections import Counter
from importlib import import_module
from typing import Any

from counterplay.files.logs.formats.frames import read_frame
from counterplay.files.logs.formats.table_choice import choose_table
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.table import Table
from counterplay.utils.errors import InputError


def read_stata(data: bytes, source: str, options: ReadOptions) -> Table:
    """Read a .dta file, with value labels in place of their codes."""
    pandas = _import_extra("pandas", "stata", source)
    try:
        with pandas.io.stata.StataReader(io.BytesIO(data)) as reader:
            for labels in reader.value_labels().values():
                _make_labels_unique(labels)
            frame = reader.read()
    except Exception as error:  # a damaged file raises exceptions of many types
        raise InputError(f"{source} is not a readable Stata file: {error}") from error
    return read_frame(frame, source)


def _make_labels_unique(labels: dict[int, str]) -> None:
    """Append the code to each repeated label, in place: Stata allows those, and pandas does not."""
    counts = Counter(labels.values())
    labels.update({code: f"{text} ({code})" for code, text in labels.items() if counts[text] > 1})


def read_rdata(data: bytes, source: str, options: ReadOptions) -> Table:
    """Read the data frame of an .rds file, or the one in an .rda file that holds moves."""
    rdata = _import_extra("rdata", "r", source)
    try:
        with warnings.catch_warnings(action="ignore"):  # about subclasses, such as tibbles
            content = rdata.read_rda(io.BytesIO(data), default_encoding="utf-8")
    except Exception as error:  # a damaged file raises exceptions of many types
        raise InputError(f"{source} is not a readable R data file: {error}") from error
    objects = content if isinstance(content, dict) else {"data": content}
    frames = {str(name): value for name, value in objects.items() if hasattr(value, "columns")}
    if not frames:
        raise InputError(f"{source} holds no data frame. Save one with saveRDS or save")
    headers = {name: list(map(str, frame.columns)) for name, frame in frames.items()}
    name = choose_table(headers, "a data frame", source, options)
    return read_frame(frames[name], source).mark_as_chosen()


def _import_extra(module: str, extra: str, source: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{source}: this format needs {module}. Run: pip install 'counterplay[{extra}]'"
        ) from error

"""The kinds of file that commands write, each with a predicate that recognizes it by content.

A false negative costs the user a `--force`, and a false positive costs them a file. The predicates
therefore match only what a command writes, not everything that is equivalent to it.
"""

import csv
import re
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from counterplay.files.writing import list_headers
from counterplay.utils.text_format import escape_formula

# Enough for every signature, so that a large file of another kind is rejected without a full read.
_PREFIX_SIZE = 2**14
_LATEX_ENDING = re.compile(
    r"\nsubjects & .*\nmoves & .*\nlog-likelihood & .*\n\\bottomrule\n\\end\{tabular\}\n\Z"
)


class OutputKind(NamedTuple):
    description: str
    """A noun phrase for error messages."""
    matches: Callable[[Path], bool]
    """Whether an existing, non-empty file is of this kind."""


def _read_prefix(path: Path) -> str:
    """Return the start of the file as text, with the line endings of Windows normalized."""
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(_PREFIX_SIZE)


def _has_prefix(pattern: str, path: Path) -> bool:
    return re.match(pattern, _read_prefix(path), re.DOTALL) is not None


# Model files


class _RecordSummary(msgspec.Struct):
    """The fields of a saved record that tell which command wrote it."""

    kind: str
    name: str | None = None
    usage: msgspec.Raw = msgspec.Raw()
    seats: list[_RecordSummary] = []

    @property
    def is_fitted(self) -> bool:
        if self.kind == "seated":
            return all(seat.is_fitted for seat in self.seats)
        return self.kind == "population" or (self.kind == "machine" and len(self.usage) > 0)


class _FileSummary(msgspec.Struct):
    model: _RecordSummary


def _has_record(predicate: Callable[[_RecordSummary], bool], path: Path) -> bool:
    if not _read_prefix(path).startswith('{"format":"counterplay","version":'):
        return False
    try:
        return predicate(msgspec.json.decode(path.read_bytes(), type=_FileSummary).model)
    except ValueError, RecursionError, msgspec.DecodeError:
        return False


FITTED_MODEL = OutputKind("a fitted model", partial(_has_record, lambda record: record.is_fitted))
POPULATION = OutputKind(
    "a saved population", partial(_has_record, lambda record: record.kind == "population")
)
BEST_RESPONSE = OutputKind(
    "a saved best response", partial(_has_record, lambda record: record.name == "best-response")
)
AGENT = OutputKind("a saved agent", partial(_has_record, lambda record: record.kind == "adaptive"))


# Documents and images


def _is_report(marker: str, path: Path) -> bool:
    if not _read_prefix(path).startswith("<!doctype html>\n"):
        return False
    page = path.read_text("utf-8", errors="replace")
    return marker in page and "<footer>Made with counterplay." in page


def _has_creator(creator: str, path: Path) -> bool:
    # The `Creator` metadata as Matplotlib encodes it in PNG, SVG and PDF.
    markers = (f"tEXtCreator\0{creator}", f"<dc:title>{creator}<", f"/Creator ({creator})")
    if not _has_prefix(r".PNG|<\?xml|%PDF", path):
        return False
    image = path.read_bytes()
    return any(marker.encode() in image for marker in markers)


def _is_heat_map(path: Path) -> bool:
    from counterplay.report.heat_map import CREATOR

    return _has_creator(CREATOR, path)


def _is_summary_chart(path: Path) -> bool:
    from counterplay.descriptive.results import CHART_CREATOR

    return _has_creator(CHART_CREATOR, path)


def _is_reproduction(path: Path) -> bool:
    from counterplay.reproduce.runner import is_earlier_output

    return is_earlier_output(path)


# Graphviz's SVG, without the XML prolog that Graphviz and editors write, in our text color.
_SVG_DIAGRAM = r'<svg width="[^>]*>\n<g id="graph0" class="graph".*fill="#1d2733"'
_DOT_DIAGRAM = r"digraph machine \{\ngraph \[bgcolor=white, pad=0\.15,"

FIT_REPORT = OutputKind("a report of fit", partial(_is_report, ">Strategy report</p>"))
SHARES_REPORT = OutputKind("a report of shares", partial(_is_report, "<h1>Strategy shares</h1>"))
DIAGRAM = OutputKind("a diagram of a model", partial(_has_prefix, f"{_SVG_DIAGRAM}|{_DOT_DIAGRAM}"))
HEAT_MAP = OutputKind("a heat map of a tournament", _is_heat_map)
SUMMARY_CHART = OutputKind("a chart of summarize", _is_summary_chart)
REPRODUCTION = OutputKind("an output of reproduce", _is_reproduction)


# Tables


def _is_prediction_table(path: Path) -> bool:
    probability_column = r'(p_[^,\n]*|"p_([^"]|"")*")'
    return _has_prefix(rf"match,player,seat,round,move,state(,{probability_column})+\n", path)


def _is_shares_table(path: Path) -> bool:
    from counterplay.strategy_frequency.formatting import CSV_HEADER

    return _read_prefix(path).startswith(f"{CSV_HEADER}\n")


def _is_posterior_table(path: Path) -> bool:
    from counterplay.strategy_frequency.formatting import POSTERIORS_HEADER

    return _read_prefix(path).startswith(f"{POSTERIORS_HEADER}\n")


def _is_latex_table(path: Path) -> bool:
    if not _read_prefix(path).startswith(r"\begin{tabular}{lc"):
        return False
    return _LATEX_ENDING.search(path.read_text("utf-8", errors="replace")) is not None


def _is_summary_table(path: Path) -> bool:
    from counterplay.descriptive.formatting import CSV_HEADER

    return _read_prefix(path).startswith(f"{CSV_HEADER}\n")


def _is_summary_latex(path: Path) -> bool:
    from counterplay.descriptive.formatting import LATEX_ENDING, LATEX_HEADER

    if not _read_prefix(path).startswith(f"{LATEX_HEADER}\n"):
        return False
    return path.read_text("utf-8", errors="replace").endswith(LATEX_ENDING)


def _is_tournament_table(path: Path) -> bool:
    from counterplay.core.games import MAX_SEATS
    from counterplay.tournaments.results import list_table_columns

    headers = [",".join(list_table_columns(n_seats)) for n_seats in range(2, MAX_SEATS + 1)]
    prefix = _read_prefix(path)
    if not prefix.startswith("PAR1"):
        return prefix.startswith(tuple(f"{header}\n" for header in headers))
    import polars as pl

    try:
        with path.open("rb") as file:  # Polars would expand a path as a glob pattern
            return ",".join(pl.read_parquet_schema(file)) in headers
    except pl.exceptions.PolarsError:
        return False


def _is_checkpoint(path: Path) -> bool:
    from counterplay.tournaments.checkpoint import is_checkpoint

    return is_checkpoint(path)


PREDICTIONS = OutputKind("a table of predictions", _is_prediction_table)
SHARES_TABLE = OutputKind("a CSV table of shares", _is_shares_table)
POSTERIORS = OutputKind("a table of posteriors", _is_posterior_table)
LATEX_TABLE = OutputKind("a LaTeX table of shares", _is_latex_table)
SUMMARY_TABLE = OutputKind("a CSV table of summarize", _is_summary_table)
SUMMARY_LATEX = OutputKind("a LaTeX file of summarize", _is_summary_latex)
TOURNAMENT_TABLE = OutputKind("a table of tournament results", _is_tournament_table)
CHECKPOINT = OutputKind("a tournament's checkpoint", _is_checkpoint)


# Logs


def make_play_log_kind(names: Collection[str]) -> OutputKind:
    """Return the kind that `play --log` writes for the players `names`."""

    def is_play_log(path: Path) -> bool:
        if _read_prefix(path).startswith(list_headers("play")):
            content = path.read_bytes()  # other matches may have been appended
            return content.count(b"\n1,1,") == 1 and b"\n2,1," not in content
        return _count_matches_among(names, path) == 1

    return OutputKind("a log of play", is_play_log)


def make_tournament_log_kind(names: Collection[str]) -> OutputKind:
    """Return the kind that `tournament --log` writes for the players `names`."""

    def is_tournament_log(path: Path) -> bool:
        if _read_prefix(path).startswith(list_headers("tournament")):
            return path.read_bytes().count(b"\n1,1,") == 1
        return _count_matches_among(names, path) > 1

    return OutputKind("a log of tournament", is_tournament_log)


def _count_matches_among(names: Collection[str], path: Path) -> int:
    """Count the matches in a log with the plain header, or return 0 unless its players are `names`.

    The header does not tell who wrote such a log, so only its players identify it as the output of
    an earlier run of the same command.
    """
    if not _read_prefix(path).startswith(list_headers()):
        return 0
    expected_names = set(map(escape_formula, names))
    logged_names: set[str] = set()
    match_count = 0
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        try:
            for row in csv.DictReader(file):
                logged_names |= {name for key, name in row.items() if str(key).startswith("player")}
                if not logged_names <= expected_names:
                    return 0
                if row["round"] == "1":
                    match_count += 1
        except csv.Error:
            return 0
    return match_count if logged_names == expected_names else 0

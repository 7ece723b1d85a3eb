"""A dictionary-encoded column: an array of values, and a code for each row.

Text operations run once per distinct value, and everything else is arithmetic on the codes.
Unlike a Polars categorical, a column merges spellings, and indexes at NumPy's speed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from counterplay.files.logs.keys import count_codes, mark_run_starts
from counterplay.utils.arrays import Bools, Floats, Ints, get_min_int_dtype

MISSING_MARKERS = ("", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "missing", "?", "-", ".")

PREVIEW_ROWS = 1000
"""This many leading rows stand for a column wherever testing all would be slow."""
_LEADING_TEXT_ROWS = 200

_TEXT = pl.col("cell").cast(pl.String).fill_null("")
_NORMALIZED_TEXT = (
    _TEXT.str.normalize("NFKC")
    .str.strip_chars(" \t\r\n\u200b\ufeff")
    .str.replace(r"^'('*[=+\-@\t\r])", "$1")  # the inverse of `escape_formula`
)
_LOWERCASE_TEXT = _NORMALIZED_TEXT.str.to_lowercase()
_IS_BLANK = _LOWERCASE_TEXT.is_in(MISSING_MARKERS)
_CANONICAL_TEXT = _NORMALIZED_TEXT.str.replace(r"^(-?\d+)[.,]00?$", "$1")
_CASELESS_RANK = pl.col("cell").str.to_lowercase().rank("dense")


@dataclass(frozen=True, eq=False)
class Column:
    codes: Ints
    """Shape (n_rows,). Indices into `values`."""
    values: pl.Series
    """These may repeat, be unused, or differ only in spelling. See `distinct`."""

    @staticmethod
    def from_values(cells: pl.Series | Iterable[object]) -> Column:
        """Encode `cells` in the cheapest way for their type."""
        if not isinstance(cells, pl.Series):
            cells = pl.Series([format_text(cell) for cell in cells], dtype=pl.String)
        if cells.null_count() == len(cells):
            return Column.from_constant("", len(cells))
        if cells.dtype in (pl.String, pl.Float64) and _has_repeats(cells):
            cells = cells.cast(pl.String).cast(new_categorical_dtype())
        if isinstance(cells.dtype, pl.Categorical):
            return Column._from_codes(cells.to_physical(), cells.dtype.categories.to_series())
        if cells.dtype in (pl.Int32, pl.Int64):
            low = int(str(cells.min()))
            high = int(str(cells.max()))
            if high - low < len(cells):
                return Column._from_codes(cells - low, pl.Series(np.arange(low, high + 1)))
        return Column.from_series(cells)

    @staticmethod
    def from_series(cells: pl.Series) -> Column:
        """Wrap `cells` without encoding them: row i has code i."""
        return Column(np.arange(len(cells), dtype=np.int32), cells)

    @staticmethod
    def _from_codes(codes: pl.Series, values: pl.Series) -> Column:
        if codes.has_nulls():
            codes = codes.fill_null(len(values))
            values = values.extend_constant(None, 1)
        return Column(codes.to_numpy().astype(get_min_int_dtype(len(values))), values)

    @staticmethod
    def from_constant(text: str, row_count: int) -> Column:
        return Column(np.broadcast_to(np.int8(0), row_count), pl.Series([format_text(text)]))

    @staticmethod
    def from_parts(parts: Sequence[Column]) -> Column:
        """Concatenate `parts`."""
        offsets = np.cumsum([0, *(len(part.values) for part in parts)]).tolist()
        dtype = get_min_int_dtype(offsets[-1])
        codes = [np.add(part.codes, offsets[i], dtype=dtype) for i, part in enumerate(parts)]
        values = pl.concat([part.values.cast(pl.String) for part in parts])
        return Column(np.concatenate(codes), values)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Ints | Bools | slice) -> Column:
        codes = self.codes[rows]
        if len(codes) < len(self.values) // 4:  # so that text operations on a few rows are cheap
            return Column.from_series(self.values[codes])
        return Column(codes, self.values)

    def replace_where(self, mask: Bools, other: Column) -> Column:
        """Return this column with the cells of `other` in the rows where `mask` is true."""
        return Column.from_parts([self, other])[np.arange(len(self)) + np.where(mask, len(self), 0)]

    def get_text(self, row: int) -> str:
        return _apply_expression(
            _NORMALIZED_TEXT, self.values.slice(int(self.codes[row]), 1)
        ).item()

    def list_leading_texts(self) -> list[str]:
        """Return the different spellings among the leading cells, without blank ones."""
        values = self.values[np.unique(self.codes[:_LEADING_TEXT_ROWS])].cast(pl.String)
        texts = dict.fromkeys(text.strip() for text in values.to_list() if text)
        return [text for text in texts if text.lower() not in MISSING_MARKERS]

    @cached_property
    def counts(self) -> Ints:
        """The number of rows that have each of `values`."""
        return count_codes(self.codes, len(self.values))

    @cached_property
    def distinct(self) -> Column:
        """The same cells, with one value for all that differ only in case, spaces or a final `.0`.

        That value is the most frequent spelling. Values are sorted, numbers before text.
        """
        used = np.flatnonzero(self.counts)
        values = self.values if len(used) == len(self.values) else self.values[used]
        if values.dtype.is_integer() and not values.has_nulls():  # one spelling each
            if (np.diff(values.to_numpy()) > 0).all():
                return self._replace_codes(used, np.arange(len(used)), values)
            integers, new_codes = np.unique(values.to_numpy(), return_inverse=True)
            return self._replace_codes(used, new_codes, pl.Series(integers))
        # Equal values are counted together first, since they may repeat.
        spellings = Column.from_values(values.cast(pl.String).cast(new_categorical_dtype()))
        counts = np.bincount(spellings.codes, self.counts[used], len(spellings.values))
        new_codes, texts = _merge_spellings(spellings.values, counts)
        return self._replace_codes(used, new_codes[spellings.codes], texts)

    def _replace_codes(self, old_codes: Ints, new_codes: Ints, values: pl.Series) -> Column:
        if np.array_equal(old_codes, new_codes):
            return Column(self.codes, values)
        lookup = np.zeros(len(self.values), get_min_int_dtype(len(values)))
        lookup[old_codes] = new_codes
        return Column(lookup[self.codes], values)

    @property
    def ids(self) -> Ints:
        """Dense codes that are equal for equal cells, and sort as the cells do."""
        return self.distinct.codes

    @property
    def n_distinct(self) -> int:
        return len(self.distinct.values)

    @cached_property
    def levels(self) -> Column:
        """One row for each distinct value."""
        return Column.from_series(self.distinct.values)

    @property
    def level_texts(self) -> list[str]:
        """The distinct values as text, indexed by `ids`."""
        return self.distinct.values.cast(pl.String).to_list()

    def is_in(self, lowercase_texts: Iterable[str]) -> Bools:
        texts = list(lowercase_texts)
        if not texts:
            return np.zeros(len(self), dtype=bool)
        return self._test_values(_LOWERCASE_TEXT.is_in(texts))

    def is_equal(self, text: str) -> Bools:
        """Return which cells equal `text`, in any letter case or as a number."""
        expected = Column.from_values([text])
        is_same_text = self.is_in([expected.get_text(0).lower()])
        return is_same_text | (self.to_numbers() == expected.to_numbers())

    def matches_pattern(self, pattern: str) -> Bools:
        return self._test_values(_TEXT.str.contains(pattern))

    def _test_values(self, predicate: pl.Expr) -> Bools:
        return self._expand_to_rows(_apply_expression(predicate, self.values).to_numpy())

    def _expand_to_rows(self, results: Bools) -> Bools:
        """Return each row's element of `results`, which has one for each of `values`."""
        return results[self.codes] if results.any() else np.zeros(len(self), dtype=bool)

    @property
    def has_only_integers(self) -> bool:
        """Whether the type of `values` rules out text and empty cells."""
        return self.values.dtype.is_integer() and not self.values.has_nulls()

    def is_empty(self) -> Bools:
        if self.has_only_integers:
            return np.zeros(len(self), dtype=bool)
        return self.matches_pattern(r"^\s*$")

    def is_blank(self) -> Bools:
        """Return which cells are empty or hold one of MISSING_MARKERS."""
        return self._expand_to_rows(self._is_blank_value)

    @cached_property
    def _is_blank_value(self) -> Bools:
        if self.has_only_integers:
            return np.zeros(len(self.values), dtype=bool)
        return _apply_expression(_IS_BLANK, self.values).to_numpy()

    def is_unidentified(self) -> Bools:
        """Return which cells are not identifiers. Among words, `NA` or `none` may be a name."""
        is_blank = self.is_blank()
        if not is_blank.any():
            return is_blank
        is_numbered = not is_blank.all() and np.isfinite(self.to_numbers()[~is_blank]).all()
        return is_blank if is_numbered else self.is_empty()

    def to_numbers(self, *, as_integers: bool = False) -> Floats:
        """Parse the cells, giving NaN where one is not a finite number or is ambiguous.

        `1,250` is 1250 if `as_integers` is true or other cells have a decimal point, and 1.25 if
        other cells have a decimal comma.
        """
        if self.values.dtype.is_integer():
            return self.values.cast(pl.Float64).to_numpy()[self.codes]
        if self.values.dtype == pl.Float64 and not as_integers:
            floats = self.values.to_numpy()
            return np.where(np.isfinite(floats), floats, np.nan)[self.codes]
        text = self.values.cast(pl.String)
        numbers = text.cast(pl.Float64, strict=False).to_numpy(writable=True)
        has_decimal_point = bool((numbers > np.floor(numbers)).any())
        is_unparsed = np.isnan(numbers) | (as_integers and has_decimal_point)
        if is_unparsed.any():
            unparsed = text.filter(is_unparsed)
            numbers[is_unparsed] = _parse_localized(unparsed, as_integers, has_decimal_point)
        return np.where(np.isfinite(numbers), numbers, np.nan)[self.codes]

    def is_integer(self) -> Bools:
        numbers = Column.from_series(self.values).to_numbers()
        return (numbers == np.floor(numbers))[self.codes]


def _has_repeats(cells: pl.Series) -> bool:
    """Return whether `cells` are numerous and repetitive enough to gain from a dictionary."""
    preview = cells.head(PREVIEW_ROWS)
    return len(preview) > PREVIEW_ROWS // 2 > preview.n_unique()


def _merge_spellings(spellings: pl.Series, counts: Floats | Ints) -> tuple[Ints, pl.Series]:
    """Return a code for each of `spellings`, and the most frequent spelling of each code."""
    texts = _apply_expression(_CANONICAL_TEXT, spellings)
    if len(texts) == 1:
        return np.zeros(1, np.int32), texts
    text_ranks = _apply_expression(
        pl.col("cell").str.to_lowercase().rank("dense"), texts
    ).to_numpy()
    numbers = texts.cast(pl.Float64, strict=False).to_numpy()  # NaN, for words, sorts last
    order = np.lexsort((-counts, text_ranks, numbers))
    is_first = mark_run_starts(text_ranks[order])
    codes = np.empty(len(texts), np.int32)
    codes[order] = is_first.cumsum() - 1
    return codes, texts[order[is_first]]


def _parse_localized(text: pl.Series, as_integers: bool, has_decimal_point: bool) -> Floats:
    """Parse numbers that have currency signs, thousands separators or decimal commas."""
    if not text.str.contains(r"^\PL*\d(\PL|[eE])*$").any():  # only words
        return np.full(len(text), np.nan)
    text = _apply_expression(_NORMALIZED_TEXT.str.replace_all(r"[$€£¥' ]", ""), text)
    text = text.str.replace("\N{MINUS SIGN}", "-")
    if as_integers:
        text = text.str.replace_all(r"[.,](\d{3})", "$1")
    has_decimal_comma = text.str.contains(r"^-?([\d.]+,(\d\d?|\d{4,})|0,\d+)$").any()
    if has_decimal_comma:
        text = text.str.replace_all(r"\.(\d{3})", "$1").str.replace(",", ".")
    elif has_decimal_point or text.str.contains(r"^[-\d,]+\.\d+$").any():
        text = text.str.replace_all(r",(\d{3})", "$1")
    return text.cast(pl.Float64, strict=False).to_numpy()


def format_text(value: object) -> str:
    """Return `value` as text. Lone surrogates, which Polars cannot store, are escaped."""
    text = "" if value is None else str(value)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def new_categorical_dtype() -> pl.Categorical:
    """Return a categorical type whose dictionary is shared with no other column."""
    return pl.Categorical(pl.Categories.random())


def _apply_expression(expression: pl.Expr, values: pl.Series) -> pl.Series:
    return values.to_frame("cell").select(expression).to_series()

"""Projections applied to games and logs. `core.statistics` defines them."""

import math
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.core.game_tables import MAX, MIN, SUM
from counterplay.core.games import BaseGame, Labels, SeatView, find_cooperative_label
from counterplay.core.history_features import lag_moves
from counterplay.core.log import MISSING, Log
from counterplay.core.ordinal_actions import parse_label_values, parse_number, parse_numbers
from counterplay.core.statistics import Projection, Statistic
from counterplay.utils.arrays import Floats, Ints, freeze_array
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list
from counterplay.utils.validation import make_unknown_name_error, validate_int

MAX_SYMBOLS = 10_000
"""The limit on signals, and on contexts, so that each has an int16 code."""
MAX_LOG_SYMBOLS = 30_000
"""The limit on pairs of an action and a symbol in a log, which learners encode as int16."""
NO_SIGNAL = "any"
"""The label of the only signal of a player that responds to nothing."""
UNKNOWN_CONTEXT = "start"
"""The label of the last context, in which a move that the context needs has not been seen."""

_UNUSED = -1
_MEAN_RESOLUTION = 10_000
"""Numeric actions are rounded to this many steps of their range, so that sums index a table."""


class ObservationSpace(NamedTuple):
    """What one seat can observe. Its *factors* are each other seat's move, and then the state."""

    own: Labels
    others: tuple[Labels, ...]
    states: Labels
    seat: int | None
    """None if the space applies to any seat."""
    named: bool
    cooperative_label: str | None
    game: BaseGame | None

    @staticmethod
    def from_game(game: BaseGame, seat: int) -> ObservationSpace:
        seat = validate_int("seat", seat, maximum=game.n_seats - 1)
        others = game.actions[:seat] + game.actions[seat + 1 :]
        cooperation = game.find_cooperative_label(seat)
        return ObservationSpace(
            game.actions[seat], others, game.states, seat, game.named, cooperation, game
        )

    @staticmethod
    def from_log(log: Log, seat: int | None = None) -> ObservationSpace:
        """By default, the space of the described seats. Raises InputError if they differ."""
        is_one_seat = seat is not None or len(log.seats) == 1
        seat = log.get_single_seat() if seat is None else seat
        own = log.actions[seat]
        return ObservationSpace(
            own,
            log.actions[:seat] + log.actions[seat + 1 :],
            log.observations.state_labels if log.observations else ("0",),
            seat if is_one_seat else None,
            log.named,
            log.game.find_cooperative_label(seat) if log.game else find_cooperative_label(own),
            log.game,
        )

    def build_view(self, projection: Projection) -> SeatView:
        """Return the two-player view in which the other's actions are the signals."""
        contexts = _build_symbols(projection.context, self.others, self.states)[1]
        if any(statistic.kind != "state" for statistic in projection.context):
            contexts += (UNKNOWN_CONTEXT,)
        return SeatView(
            self.own,
            _build_symbols(projection.signal, self.others, self.states)[1],
            seat=self.seat,
            named=self.named,
            projection=projection,
            contexts=contexts if projection.context else (),
            cooperative_label=self.cooperative_label,
            full_game=self.game,
        )

    def list_labels(self, statistic: Statistic) -> Labels:
        """Return the labels of the values of `statistic`. Raise InputError if it is undefined."""
        return _build_symbols((statistic,), self.others, self.states)[1]

    def build_tables(self, statistics: tuple[Statistic, ...]) -> SymbolTables:
        return _build_symbols(statistics, self.others, self.states)[0]

    def choose_default_projection(self, n_inputs: int | None = None) -> Projection:
        """Return the projection with which a two-player strategy plays here.

        It responds to the only other seat, or else to the least cooperative or lowest move. With
        `n_inputs` equal to the number of the others' joint actions, it responds to all of them.
        """
        indices = range(len(self.others))
        if len(self.others) == 1 or n_inputs == math.prod(map(len, self.others)):
            return Projection(tuple(Statistic("other", index) for index in indices))
        if len(set(self.others)) > 1:
            return Projection()
        labels = self.others[0]
        if len(labels) == 2:
            is_known = self.cooperative_label in labels
            return Projection(
                (Statistic("all", self.cooperative_label if is_known else labels[0]),)
            )
        is_numeric = None not in map(parse_number, labels)
        return Projection((Statistic("min"),) if is_numeric else ())


class SymbolTables(NamedTuple):
    """Several statistics in compiled form. A symbol is the sum of their `lookups`.

    Attributes:
        reductions: SUM, MIN or MAX for each statistic, of shape (n_statistics,).
        codes: Shape (n_statistics, n_factors, max_factor_size), with -1 for an unused factor.
        lookups: Each statistic's part of the symbol, by its reduced codes.
    """

    reductions: Ints
    codes: Ints
    lookups: Ints


@jit_inline
def compute_symbol(tables: SymbolTables, factors: Ints) -> int:
    """Return the symbol for `factors`, or MISSING if one that it depends on is MISSING."""
    symbol = 0
    for i in range(len(tables.reductions)):
        total = _UNUSED
        for factor in range(len(factors)):
            if tables.codes[i, factor, 0] == _UNUSED:
                continue
            if factors[factor] == MISSING:
                return MISSING
            code = tables.codes[i, factor, factors[factor]]
            if total == _UNUSED:
                total = code
            elif tables.reductions[i] == SUM:
                total += code
            else:
                total = min(total, code) if tables.reductions[i] == MIN else max(total, code)
        symbol += tables.lookups[i, total]
    return symbol


@jit_inline
def _fill_symbols(tables: SymbolTables, factors: Ints, symbols: Ints) -> None:
    for row in range(len(symbols)):
        symbols[row] = compute_symbol(tables, factors[row])


def compute_symbols(tables: SymbolTables, factors: Ints) -> Ints:
    """Return `compute_symbol` for each row of `factors`, of shape (n_rows, n_factors)."""
    symbols = np.empty(len(factors), dtype=np.int16)
    _fill_symbols(tables, np.array(factors, np.int32, order="C"), symbols)
    return symbols


def project_log(log: Log, projection: Projection) -> Log:
    """Return `log` as a two-player log, whose `other` holds the signals.

    The result has the contexts in `context` and a `view`, and can be projected again.

    Raises:
        InputError: If the seats differ, a statistic is undefined for the actions, or there are too
            many symbols.
    """
    if log.projected_view and log.projected_view.projection == projection:
        return log
    space = ObservationSpace.from_log(log)
    view = space.build_view(projection)
    symbol_count = len(view.own) * max(len(view.other), view.n_contexts)
    if symbol_count > MAX_LOG_SYMBOLS:
        raise InputError(
            f"This projection has {symbol_count:,} pairs of an action and a symbol, and the limit "
            f"is {MAX_LOG_SYMBOLS:,}"
        )
    observations = log.get_observations()
    before, after = log.get_latest_moves()

    def project_moves(statistics: tuple[Statistic, ...], moves: Ints) -> Ints:
        return compute_symbols(space.build_tables(statistics), np.c_[moves, observations.states])

    context = None
    if projection.context:
        context = project_moves(projection.context, before)
        context[context == MISSING] = view.n_contexts - 1
    signals = project_moves(projection.signal, after)
    return replace(
        log, other=signals, context=context, projected_view=view, observations=observations
    )


def compute_inputs(log: Log, statistic: Statistic, is_context: bool) -> Ints:
    """Return the value of `statistic` that precedes each move, as a context or else as a signal.

    The result has shape (n_moves,), and is MISSING where the value is unknown.
    """
    if not is_context:
        return lag_moves(log, project_log(log, Projection((statistic,))).other)
    factors = np.c_[log.get_latest_moves()[0], log.get_observations().states]
    return compute_symbols(ObservationSpace.from_log(log).build_tables((statistic,)), factors)


class _CompiledStatistic(NamedTuple):
    reduction: int
    codes: dict[int, Ints]
    """The code of each value of each factor that is used."""
    lookup: Ints
    """An index into `labels` for each reduced code."""
    labels: Labels


@lru_cache(maxsize=256)
def _build_symbols(
    statistics: tuple[Statistic, ...], others: tuple[Labels, ...], states: Labels
) -> tuple[SymbolTables, Labels]:
    """Return the tables and labels of the product of `statistics`, the first varying slowest."""
    parts = [_apply_cuts(_compile_statistic(item, others, states), item) for item in statistics]
    sizes = [len(part.labels) for part in parts]
    if math.prod(sizes) > MAX_SYMBOLS:
        raise InputError(
            f"This projection has {math.prod(sizes):,} symbols, and the limit is {MAX_SYMBOLS:,}"
        )
    codes = np.full((len(parts), len(others) + 1, max(map(len, (*others, states)))), _UNUSED)
    lookups = np.zeros((len(parts), max((len(part.lookup) for part in parts), default=1)))
    for i, part in enumerate(parts):
        for factor, factor_codes in part.codes.items():
            codes[i, factor, : len(factor_codes)] = factor_codes
        lookups[i, : len(part.lookup)] = part.lookup * math.prod(sizes[i + 1 :])
    reductions = [part.reduction for part in parts]
    tables = SymbolTables(
        *(freeze_array(table, np.int64) for table in (reductions, codes, lookups))
    )
    labels = tuple(", ".join(item) for item in product(*(part.labels for part in parts)))
    return tables, labels if parts else (NO_SIGNAL,)


def _compile_statistic(
    statistic: Statistic, others: tuple[Labels, ...], states: Labels
) -> _CompiledStatistic:
    kind, argument, _ = statistic
    if kind in ("other", "state"):
        factor = len(others)
        if kind == "other":
            factor = validate_int("the other seat's index", argument, maximum=len(others) - 1)
        labels = (*others, states)[factor]
        indices = np.arange(len(labels))
        return _CompiledStatistic(SUM, {factor: indices}, indices, labels)
    if len(set(others)) > 1:
        raise InputError(f"The statistic {kind} needs the other seats to have the same actions")
    labels = others[0]
    n_others = len(others)
    if kind in ("count", "all"):
        is_counted = np.array([label.casefold() == str(argument).casefold() for label in labels])
        if not is_counted.any():
            raise make_unknown_name_error("action", str(argument), labels)
        codes = dict.fromkeys(range(n_others), is_counted.astype(np.int64))
        counts = np.arange(n_others + 1)
        if kind == "count":
            return _CompiledStatistic(SUM, codes, counts, tuple(map(str, counts)))
        if len(labels) != 2:
            raise InputError(f"The statistic all needs two actions, not {len(labels)}")
        lookup = np.where(counts == n_others, is_counted.argmax(), is_counted.argmin())
        return _CompiledStatistic(SUM, codes, lookup, labels)
    if kind not in ("min", "max", "mean"):
        raise InputError(f"There is no statistic {kind!r}")
    values = parse_values(labels, kind)
    order = np.argsort(values)
    if kind != "mean":
        codes = dict.fromkeys(range(n_others), np.argsort(order))
        return _CompiledStatistic(MIN if kind == "min" else MAX, codes, order, labels)
    steps = _quantize_values(values)
    # A mean halfway between two actions is rounded up.
    midpoints = n_others * (steps[order][1:] + steps[order][:-1]) / 2
    lookup = order[np.searchsorted(midpoints, np.arange(n_others * steps.max() + 1), side="right")]
    return _CompiledStatistic(SUM, dict.fromkeys(range(n_others), steps), lookup, labels)


def _quantize_values(values: Floats) -> Ints:
    """Map `values` to integers from 0: exactly if they lie on a grid, and otherwise finely."""
    offsets = values - values.min()
    spacing = np.diff(np.unique(offsets)).min(initial=np.inf)
    multiples = offsets / spacing
    if np.allclose(multiples, multiples.round()) and multiples.max() <= _MEAN_RESOLUTION:
        return multiples.round().astype(np.int64)
    return (offsets / offsets.max() * _MEAN_RESOLUTION).round().astype(np.int64)


def _apply_cuts(compiled: _CompiledStatistic, statistic: Statistic) -> _CompiledStatistic:
    cuts = statistic.cuts
    if not cuts:
        return compiled
    if not (np.diff(cuts) > 0).all():
        raise InputError(f"cuts must ascend, not {format_list(cuts)}")
    intervals = np.searchsorted(cuts, parse_values(compiled.labels, "cuts"), side="right")
    inner = (f"{low:g} to under {high:g}" for low, high in pairwise(cuts))
    labels = (f"under {cuts[0]:g}", *inner, f"{cuts[-1]:g} or more")
    return compiled._replace(lookup=intervals[compiled.lookup], labels=labels)


def parse_values(labels: Labels, purpose: str) -> Floats:
    """Return the number of each label, or raise an InputError that names `purpose`."""
    if (ordinal_values := parse_label_values(labels)) is not None:
        return ordinal_values
    values = parse_numbers(labels)
    if values is None:
        raise InputError(f"{purpose} needs numeric labels, not: {format_list(labels)}")
    return np.array(values, dtype=float)

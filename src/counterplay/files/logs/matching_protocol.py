"""The matching protocol of an experiment, which determines what a player's history is.

partners     A match lasts while two players stay together. This is the usual case.
strangers    Partners are drawn anew each round. The history is each person's own sequence.
interleaved  A player alternates between several lasting matches, under one round counter.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from counterplay.files.logs.column import Column
from counterplay.files.logs.keys import (
    combine_sets,
    count_distinct,
    count_previous_occurrences,
    find_predecessors,
    is_function_of,
    mark_run_starts,
)
from counterplay.files.logs.options import ReadOptions
from counterplay.files.logs.rounds import Rounds
from counterplay.files.logs.schema import Schema
from counterplay.files.logs.table import Table
from counterplay.utils.arrays import Bools, Ints, combine_keys, rank_dense
from counterplay.utils.errors import InputError

_FIXED_PAIR_SHARE = 0.9
"""Partners are fixed if this share of rounds belongs to pairs that played the first round."""
_MIN_CHANGING_SHARE = 0.4
"""Partners are fixed if a smaller share of moves is by players who have several."""
_MAX_RETENTION = 0.7
"""Partners are fixed if they are kept for the next round this often, whatever chance would give."""
_MAX_CHANCE_Z = 3.0
"""Retention is random up to this z-score."""
_MIN_DESIGN_Z = 4.5
"""Retention is by design above this z-score. Between the two, the log is refused."""
_CONTINUATION_PROBABILITIES = (0.5, 0.75)
"""The usual chances that a supergame of random length has another round."""
_MIN_SUPERGAME_LOG_ODDS = np.log(100)
_MAX_STRANGER_LOG_ODDS = np.log(1 / 10)
"""Between these two Bayes factors for such supergames, the log is refused."""
_MAX_FREE_GROUPS = 3
"""A large session may be rematched within blocks, so more groups are no further evidence."""
_MAX_UNTESTABLE_TRANSITIONS = 3
"""With no more round-to-round transitions a person, the test of retention has no power."""
_MIN_MEETINGS = 3
"""Interleaved partners meet at least this many times on average."""
_MIN_ATTENDANCE = 0.8
"""Under stranger matching, a player's next round is the following one at least this often."""
_MAX_CONFLICT_SHARE = 0.03
"""A player with two partners in up to this share of rounds is a conflict, and not the design."""
_MAX_STOCK_OPPONENTS = 4
"""More numbered partners than this are participants."""
_MAX_COMPARED_ACTIONS = 10
"""With more actions, the moves are too sparse to show which history they follow."""
_MIN_LOG_LIKELIHOOD_GAIN = 5.0
_LOG_LIKELIHOOD_Z = 3.0
"""One history predicts better if it gains the minimum, and this many standard deviations more."""


@dataclass(frozen=True, eq=False)
class _Appearances:
    """One entry for each named player in each round."""

    round_indices: Ints
    seats: Ints
    """Indices into `Rounds.seats`."""
    person: Ints
    """The player, numbered within `scope`."""
    pairing: Ints
    """The person, their partner, and any match column that names the pair."""
    times: Ints
    clock: Ints
    """Equal for the appearances in one round of one `scope`."""
    scope: tuple[str, ...]
    """The columns within which each person has one round of each number."""

    @cached_property
    def previous(self) -> Ints:
        """The person's previous appearance, or -1."""
        return find_predecessors(self.person, self.times)

    @cached_property
    def previous_meeting(self) -> Ints:
        """The person's previous appearance with the same partner, or -1."""
        return find_predecessors(self.pairing, self.times)

    @cached_property
    def partner_counts(self) -> Ints:
        """The number of partners, by person."""
        return np.bincount(self.person[self.previous_meeting < 0])

    @property
    def has_both_seats(self) -> bool:
        return bool(np.ptp(self.seats))


def apply_matching_protocol(rounds: Rounds, schema: Schema, options: ReadOptions) -> Rounds:
    """Return `rounds`, with the keys and numbers under which each match is a player's history."""
    protocol = options.matching
    if protocol == "partners" or (not protocol and _has_fixed_pairs(rounds, schema, options)):
        return rounds
    # Stock opponents meet many subjects in one round, so only the other seat has a clock.
    all_seats = list(range(len(rounds.seats)))
    candidates = (_list_appearances(rounds, schema, seats) for seats in (all_seats, [0], [1]))
    appearances = next(filter(None, candidates), None) if schema.own.player else None
    if appearances is None:
        if protocol:
            raise InputError(
                f"{rounds.table.title}: --matching {protocol} needs each player to have one row in "
                "each round. Name the players with --players, and the supergames with --match"
            )
        return rounds
    protocol = protocol or _infer_protocol(rounds, appearances)
    if protocol == "strangers":
        return _follow_persons(rounds, appearances, options).with_notes(
            "Partners change from round to round, so each person's rounds form one match. "
            "--matching partners or --matching interleaved reads them otherwise."
        )
    if protocol == "interleaved" and rounds.numbers is not None:
        return _renumber_rounds(rounds, rounds.compute_match_key()).with_notes(
            "Matches with different partners are interleaved, so each pair's rounds form one "
            "match. --matching strangers follows each person instead."
        )
    return rounds


def _has_fixed_pairs(rounds: Rounds, schema: Schema, options: ReadOptions) -> bool:
    """A cheap test that settles most logs."""
    if not (rounds.has_named_partner or schema.group):
        return True
    key = rounds.compute_match_key()
    if rounds.numbers is None:
        is_contiguous = mark_run_starts(key).mean() <= 1 - _FIXED_PAIR_SHARE
        return schema.has_match_key or bool(is_contiguous)
    is_opening = rounds.numbers == rounds.numbers.min()
    if is_opening[mark_run_starts(key)].all():  # the usual case of the next test, and faster
        return True
    if np.isin(key, key[is_opening]).mean() >= _FIXED_PAIR_SHARE:
        return True
    # In a row per round, --match can only mean the matches. Beside --round, it may make them short.
    return bool(options.match) and not schema.needs_pairing and count_distinct(key) == len(key)


def _list_appearances(
    rounds: Rounds, schema: Schema, listed_seats: list[int]
) -> _Appearances | None:
    """Return None unless the round numbers are a clock that all of a person's matches share."""
    table = rounds.table
    first, second, *further = rounds.seats
    is_listed = np.zeros((len(rounds), len(rounds.seats)), dtype=bool)
    for seat in listed_seats:
        is_listed[:, seat] = rounds.seats[seat].is_described
    if schema.is_relative and first.rows is second.rows:
        # Of a partner who has no rows, only some rounds are known.
        is_listed[:, 1] &= np.isin(second.player, first.player)
    if not is_listed.any(axis=1).all():
        return None
    round_indices, seats = np.nonzero(is_listed)
    players_by_seat = rounds.stack_players()
    players = players_by_seat[seats, round_indices]
    if further:  # the group stands for the partners
        partners = combine_sets(players_by_seat)[round_indices]
    else:
        partners = players_by_seat[1 - seats, round_indices]
    rows = np.stack([seat.rows for seat in rounds.seats])[seats, round_indices]
    if not rounds.has_named_partner:
        partners = table.compute_key(schema.group, rows)
    numbers = np.arange(len(rounds)) if rounds.numbers is None else rounds.numbers
    times = (numbers - numbers.min())[round_indices].astype(np.int64)

    scope = _find_clock_scope(table, schema, rows, combine_keys(players, times))
    if _splits_turns(partners, combine_keys(table.compute_key(scope, rows), players, times)):
        return None
    couple = partners if further else combine_sets(np.stack([players, partners]))
    for name in schema.match:
        if name in scope:
            continue
        scope_key = table.compute_key(scope, rows)
        values = table[name].ids[rows]
        if _marks_blocks_of_rounds(scope_key, times, values):
            scope.append(name)
        elif is_function_of(couple, combine_keys(scope_key, values)):
            partners = combine_keys(partners, values)
    scope_key = table.compute_key(scope, rows)
    person = rank_dense(combine_keys(scope_key, players))
    pairing = combine_keys(person, partners)
    clock = combine_keys(scope_key, times)
    return _Appearances(round_indices, seats, person, pairing, times, clock, tuple(scope))


def _find_clock_scope(table: Table, schema: Schema, rows: Ints, turns: Ints) -> list[str]:
    """Return the sessions, and the keys that tell equal `turns` (a player and a time) apart."""
    scope = [*schema.session, *table.find_columns("file")]
    turns = combine_keys(table.compute_key(scope, rows), turns)
    conditions = [name for name in schema.optional_keys if table.get_role(name).kind == "condition"]
    others = [name for name in schema.optional_keys if name not in (*conditions, *scope)]
    for name in (*conditions, *schema.match, *schema.group, *others):
        values = table[name].ids[rows]
        if _splits_turns(values, turns):
            scope.append(name)
            turns = combine_keys(turns, values)
    return scope


def _splits_turns(values: Ints, turns: Ints) -> bool:
    """Return whether equal `turns` have different `values` more often than errors would explain."""
    return count_distinct(turns, values) > (1 + _MAX_CONFLICT_SHARE) * count_distinct(turns)


def _marks_blocks_of_rounds(scope: Ints, times: Ints, values: Ints) -> bool:
    """Return whether `values` number supergames: consecutive rounds, the same for everyone."""
    clock = combine_keys(scope, times)
    blocks = combine_keys(scope, values)
    run_count = np.count_nonzero(mark_run_starts(blocks[np.argsort(clock, kind="stable")]))
    return run_count == count_distinct(blocks) < count_distinct(clock)


def _infer_protocol(rounds: Rounds, appearances: _Appearances) -> str:
    """Return the protocol that the sequence of partners shows, checked against the moves."""
    if _keeps_partners_by_design(rounds, appearances):
        return "partners"
    if len(appearances.person) < _MIN_MEETINGS * appearances.partner_counts.sum():
        return "strangers"
    advantage = _compare_histories(rounds, appearances)
    if rounds.numbers is None:  # the order of rows cannot show a shared clock
        return "strangers" if advantage > 1 else "interleaved"
    is_population = _do_partners_attend(rounds, appearances) and _has_consecutive_times(
        appearances.person, appearances.times
    )
    is_contradicted = advantage < -1 if is_population else advantage > 1
    if is_contradicted:
        raise _make_protocol_error(rounds, "strangers", "interleaved")
    return "strangers" if is_population else "interleaved"


def _keeps_partners_by_design(rounds: Rounds, appearances: _Appearances) -> bool:
    """Test the retention of partners against random rematching. Refuse a borderline result."""
    partner_counts = appearances.partner_counts[appearances.person]
    # Where few players meet several partners, the others are those partners.
    changes_partners = partner_counts > 1
    if changes_partners.mean() < _MIN_CHANGING_SHARE:
        return True
    previous = appearances.previous
    is_transition = (previous >= 0) & (appearances.times > appearances.times[previous])
    is_transition &= changes_partners
    if not is_transition.any():
        return True
    is_retained = previous == appearances.previous_meeting
    retention = is_retained[is_transition].mean()
    chance = (1 / partner_counts[is_transition]).mean()
    # The members of a group keep each other together, so they count as one trial.
    member_count = count_distinct(appearances.seats)
    trial_count = is_transition.sum() / member_count
    z_score = (retention - chance) / np.sqrt(chance * (1 - chance) / trial_count)
    never_returns = is_retained[appearances.previous_meeting >= 0].all()
    if retention >= _MAX_RETENTION or z_score > _MIN_DESIGN_Z:
        return True
    if never_returns and retention > chance:
        return True
    person_count = np.count_nonzero(appearances.partner_counts > 1)
    if is_transition.sum() <= _MAX_UNTESTABLE_TRANSITIONS * person_count:
        # Supergames then show as a round in which nobody is rematched.
        clock = appearances.clock
        is_rematching_round = np.isin(clock[is_transition], clock[is_transition & ~is_retained])
        return bool(retention >= chance or not is_rematching_round.all())
    clock = rank_dense(appearances.clock[is_transition])
    log_odds = _compare_supergames(clock, is_retained[is_transition], chance, member_count)
    if log_odds > _MIN_SUPERGAME_LOG_ODDS:
        return True
    if z_score > _MAX_CHANCE_Z or log_odds > _MAX_STRANGER_LOG_ODDS:
        raise _make_protocol_error(rounds, "partners", "strangers")
    return False


def _compare_supergames(clock: Ints, is_retained: Bools, chance: float, member_count: int) -> float:
    """Return the log Bayes factor for supergames of random length against stranger matching.

    Within a supergame all keep their partners at once, which in a large session is rare by chance.

    Args:
        clock: The round of each transition, numbered densely.
        is_retained: Whether the person keeps their partners in it.
        chance: The probability of that under random rematching.
        member_count: The number of transitions of each group in a round.
    """
    counts = np.bincount(clock)
    is_continued = np.bincount(clock, is_retained) == counts
    if not is_continued.any():
        return -np.inf
    free_groups = np.clip(counts / member_count - 1, 1, _MAX_FREE_GROUPS)  # the last has no choice
    by_chance = chance**free_groups
    continuation = np.array(_CONTINUATION_PROBABILITIES)[:, None]
    ratios = np.where(is_continued, continuation / by_chance + 1 - continuation, 1 - continuation)
    return float(np.logaddexp.reduce(np.log(ratios).sum(axis=1)) - np.log(len(continuation)))


def _do_partners_attend(rounds: Rounds, appearances: _Appearances) -> bool:
    """Return whether the partners are participants too, and not a few stock opponents."""
    first, second, *_ = rounds.seats
    if not rounds.has_named_partner or np.isin(second.player, first.player).any():
        return True
    if appearances.has_both_seats:  # two roles, each with its own participants
        return True
    # A filter may have kept only one participant, whose partners are numbered.
    is_numbered = Column.from_values(rounds.names).matches_pattern(r"\d")
    partners = rounds.seats[1 - appearances.seats[0]].player
    return bool(is_numbered[partners].all()) and count_distinct(partners) > _MAX_STOCK_OPPONENTS


def _compare_histories(rounds: Rounds, appearances: _Appearances) -> float:
    """Return how much better a move is predicted by the previous round than by the last meeting.

    The unit is the least difference in log-likelihood that chance does not explain.
    """
    if len(rounds.seats) > 2 or any("move" not in seat.moves for seat in rounds.seats):
        return 0.0
    moves = Column.from_parts([seat.moves["move"] for seat in rounds.seats])
    if moves.n_distinct > _MAX_COMPARED_ACTIONS:
        return 0.0
    by_seat = moves.ids.reshape(2, -1)
    own = by_seat[appearances.seats, appearances.round_indices]
    joint = combine_keys(own, by_seat[1 - appearances.seats, appearances.round_indices])
    rows = np.flatnonzero(appearances.previous_meeting >= 0)
    log_likelihoods = []
    context_count = 0
    for history in (appearances.previous, appearances.previous_meeting):
        contexts = rank_dense(combine_keys(appearances.person[rows], joint[history[rows]]))
        cells = rank_dense(combine_keys(contexts, own[rows]))
        frequencies = np.bincount(cells)[cells] / np.bincount(contexts)[contexts]
        log_likelihoods.append(np.log(frequencies).sum())
        context_count += int(cells.max()) + 1
    threshold = _MIN_LOG_LIKELIHOOD_GAIN + _LOG_LIKELIHOOD_Z * np.sqrt(context_count)
    return float((log_likelihoods[0] - log_likelihoods[1]) / threshold)


def _make_protocol_error(rounds: Rounds, first: str, second: str) -> InputError:
    readings = {
        "partners": "a new match begins with each new partner",
        "strangers": "each person's rounds form one history",
        "interleaved": "each pair's rounds form one match",
    }
    return InputError(
        f"{rounds.table.title}: partners change often, so either {readings[first]}, or "
        f"{readings[second]}. Choose with --matching {first} or --matching {second}"
    )


def _follow_persons(rounds: Rounds, appearances: _Appearances, options: ReadOptions) -> Rounds:
    """Return a one-sided round for each appearance, with the person in the first of `seats`."""
    rounds = rounds[appearances.round_indices]
    own = rounds.seats[0]
    others = []
    for index, seat in enumerate(rounds.seats[1:], 1):
        own = own.replace_where(appearances.seats == index, seat)
        other = seat.replace_where(appearances.seats >= index, rounds.seats[index - 1])
        is_described = np.zeros(len(rounds), dtype=bool)
        others.append(replace(other, player=np.zeros_like(other.player), is_described=is_described))
    key = appearances.person
    is_swapped = None
    if len(others) == 1:
        is_second = appearances.seats == 1
        is_swapped = is_second if rounds.is_swapped is None else is_second ^ rounds.is_swapped
    elif options.sequential:
        raise InputError(
            f"{rounds.table.title}: --sequential with changing partners works only with two "
            "players. Read each group as a match with --matching partners"
        )
    if is_swapped is not None and not is_function_of(is_swapped.astype(np.int8), key):
        if not options.sequential and _do_seats_share_actions(own.moves["move"], is_swapped):
            is_swapped = np.zeros_like(is_swapped)
        else:  # people change seats, and have a match in each
            others = [replace(others[0], player=is_swapped.astype(np.int8))]
            key = combine_keys(key, others[0].player)
    rounds = replace(
        rounds,
        seats=(own, *others),
        keys=appearances.scope,
        is_swapped=is_swapped,
        has_named_partner=False,
        follows_person=True,
    )
    # A few skipped rounds are missing. Many mean that the counter also counts others' rounds.
    if rounds.numbers is None or _has_consecutive_times(key, appearances.times):
        return rounds
    return _renumber_rounds(rounds, key)


def _do_seats_share_actions(moves: Column, is_second_seat: Bools) -> bool:
    shared_moves = np.intersect1d(moves.ids[is_second_seat], moves.ids[~is_second_seat])
    return not moves.levels.is_blank()[shared_moves].all()


def _has_consecutive_times(person: Ints, times: Ints) -> bool:
    """Return whether a `person`'s next round is usually the following one."""
    previous = find_predecessors(person, times)
    steps = (times - times[previous])[previous >= 0]
    return not len(steps) or bool((steps <= 1).mean() >= _MIN_ATTENDANCE)


def _renumber_rounds(rounds: Rounds, key: Ints) -> Rounds:
    """Number the rounds of each `key` consecutively, in the order of their present numbers."""
    assert rounds.numbers is not None
    # Rounds with equal numbers stay equal, so that copies and conflicts are still found.
    slots = combine_keys(key, rounds.numbers - rounds.numbers.min())
    _, representatives, indices = np.unique(slots, return_index=True, return_inverse=True)
    return replace(rounds, numbers=count_previous_occurrences(key[representatives])[indices] + 1)

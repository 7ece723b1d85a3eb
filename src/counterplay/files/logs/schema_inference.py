"""The schema of a table: from the options, or else from column names that the values confirm."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations

from counterplay.files.logs import role_checks
from counterplay.files.logs.column_names import ColumnRole
from counterplay.files.logs.keys import count_distinct
from counterplay.files.logs.options import COLUMN_OPTIONS, NO_COLUMN, SEAT_OPTIONS, ReadOptions
from counterplay.files.logs.schema import PlayerColumns, Schema
from counterplay.files.logs.seat_series import list_further_seats, resolve_seat_series
from counterplay.files.logs.table import Table
from counterplay.utils.errors import InputError
from counterplay.utils.name_matching import find_column, normalize_name
from counterplay.utils.text_format import format_list

_ACTIONS_HINT = "--actions A or --actions A,B"
_OFFERS = ("offer", "proposal")
"""The names of a move that precedes the other in a sequential game."""
_EXCLUSIVE_OPTIONS = (
    *combinations(("actions", "players", "round"), 2),
    ("actions", "match"),
    ("actions", "state"),
)

type _BySeat = list[str | None]


def infer_schema(table: Table, options: ReadOptions) -> tuple[Table, Schema]:
    """Return `table`, with the roles that its values contradict corrected, and its schema."""
    table = _assign_offer_roles(table, options)
    explicit = _Resolver(table, options).explicit_columns
    has_player_name = any(table.get_role(name).rank == 0 for name in table.find_columns("player"))
    table = role_checks.correct_roles_by_column(table, explicit)
    schema = propose_schema(table, options)
    while corrected := role_checks.correct_one_role(table, schema, options, explicit):
        table = corrected
        schema = propose_schema(table, options)
    if schema.is_relative and has_player_name and not schema.own.player:
        # The rows are individuals' records, although the column fails to identify them.
        schema = replace(schema, describes_other=False)
    if len(options.actions) == 1 and _has_inferred_other_move(table, schema, explicit):
        table = table.with_notes(
            f"{schema.other.move} is taken for the other player's {schema.own.move}. If it is not, "
            f"use --actions {schema.own.move},{NO_COLUMN}."
        )
    return table, schema


def _assign_offer_roles(table: Table, options: ReadOptions) -> Table:
    """In a sequential game, a `response` is the second move, after the `offer` beside it."""
    names = {normalize_name(name): name for name in table.columns}
    offer = next((names[name] for name in _OFFERS if name in names), None)
    response = names.get("response")
    if options.actions or not (offer and response):
        return table
    if options.sequential:
        roles = {offer: ColumnRole("move", owner="first")}
        return table.with_roles(roles | {response: ColumnRole("move", owner="second")})
    is_only_move = table.find_columns("move") == [response]
    if is_only_move and not (options.match or table.find_columns("match", "group")):
        raise InputError(
            f"{table.title}: if each {response} answers the {offer} of its row, use --sequential. "
            "Otherwise name the moves with --actions"
        )
    return table


def _has_inferred_other_move(table: Table, schema: Schema, explicit: Collection[str]) -> bool:
    """Return whether the other's move is in a column that no option or shared noun implies."""
    if not schema.other.move or schema.other.move in explicit:
        return False
    return table.get_role(schema.other.move).noun != table.get_role(schema.own.move or "").noun


def propose_schema(table: Table, options: ReadOptions) -> Schema:
    """Return the schema that `options` and the roles of `table` imply."""
    resolver = _Resolver(table, options)
    seats = resolver.resolve_seats()
    own, other, *_ = seats
    players = [seat.player for seat in seats]
    round_column = resolver.find_round()
    needs_pairing = not (other.move or other.previous)
    match = list(filter(None, resolver.get_explicit("match"))) or resolver.find_unassigned("match")
    # The groups of an export are certainly its pairs. Any other group column yields to --match.
    group = [n for n in resolver.find_unassigned("group") if not options.match or n in table.roles]
    if needs_pairing and not (options.actions or match or group):
        resolver.validate_single_move_column(own.move or "")
    if not (match or needs_pairing):
        match = resolver.find_unassigned("record")
    optional_keys = resolver.find_unassigned(
        "file", "condition", "match", "round", "player", "index"
    )
    optional_keys += resolver.find_unassigned("record") if needs_pairing else []
    own_owner = table.get_role(own.move or "").owner
    other_owner = table.get_role(other.move).owner if other.move else "other"
    roles = [name for name in resolver.find_unassigned("seat") if table[name].n_distinct <= 2]
    states = resolver.get_explicit("state") or resolver.find_unassigned("state")
    schema = Schema(
        seats=seats,
        is_relative=other_owner == "other" or not (other_owner or other.player),
        is_reversed=resolver.is_reversed and own_owner not in ("", "other"),
        describes_other=bool(other.move) and bool(own.player) == bool(other.player),
        round=round_column,
        match=tuple(match),
        group=tuple(group),
        seat=max(roles, key=lambda name: table[name].n_distinct, default=None),
        session=tuple(resolver.find_unassigned("session")),
        optional_keys=tuple(n for n in optional_keys if n not in (round_column, *match, *players)),
        states=tuple(filter(None, states)),
    )
    if len(seats) > 2:
        return replace(schema, is_relative=False, is_reversed=False, seat=None)
    return _order_two_seats(resolver, schema) if own.move and other.move else schema


def _order_two_seats(resolver: _Resolver, schema: Schema) -> Schema:
    """Apply the order of a sequential game, and make the only named player the row's own."""
    options = resolver.options
    own, other = schema.seats
    is_relative = resolver.table.get_role(other.move or "").owner == "other"
    if options.sequential and len(options.actions) == 2:
        first, second = resolver.get_explicit("actions")
        is_reversed = own.move != (second if normalize_name(second or "") in _OFFERS else first)
        schema = replace(schema, is_reversed=is_reversed, is_relative=is_relative)
    elif options.sequential and is_relative and not schema.seat:
        raise InputError(
            f"{resolver.table.title}: with --sequential, either {own.move} or {other.move} could "
            "come first. Name them in their order with --actions, or add a column named seat"
        )
    if options.sequential and not is_relative and _is_players_seat_open(resolver, schema):
        # A person's row records what they saw, and then what they did.
        seats = other._replace(player=own.player), own._replace(player=None)
    elif other.player and not own.player and (options.players or options.sequential):
        seats = other, own
    else:
        return schema
    return replace(schema, seats=seats, is_reversed=not schema.is_reversed)


def _is_players_seat_open(resolver: _Resolver, schema: Schema) -> bool:
    """Return whether a row names one player, and no column or option gives their seat."""
    player = schema.own.player
    if not player or schema.other.player or schema.seat or len(resolver.options.players) == 2:
        return False
    return not (schema.is_reversed or resolver.table.get_role(player).owner)


class _Resolver:
    """Finds the column for each role among those that no option has assigned."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table = table
        self.options = options
        self.explicit_columns = {
            name for option in COLUMN_OPTIONS for name in self.get_explicit(option) if name
        }
        self._reject_contradictory_options()
        # Sessions and players keep their roles when they also help to identify a match.
        shared = table.find_columns("session", *(["player"] if len(options.match) > 1 else []))
        self.assigned = self.explicit_columns - (set(shared) & set(self.get_explicit("match")))
        self.assigned |= set(filter(None, self.get_explicit("players")))
        self.is_zero_based = any(
            table.get_role(name).owner == "0" for name in table.find_columns("move", "player")
        )
        # After --players player2, the columns of the second seat are the row's own.
        leading = filter(None, self.get_explicit("players")[:1] + self.get_explicit("actions")[:1])
        owners = [table.get_role(name).owner for name in leading if table.get_role(name).owner]
        self.is_reversed = bool(owners) and self._get_marked_seat(owners[0]) == 1
        self._reverses_unmarked = owners[:1] == ["other"]

    def _reject_contradictory_options(self) -> None:
        for first, second in _EXCLUSIVE_OPTIONS:
            for name in filter(None, self.get_explicit(first)):
                if name in self.get_explicit(second):
                    raise InputError(
                        f"{self.table.title}: --{first} and --{second} both name {name}. A column "
                        "has one role"
                    )

    def get_explicit(self, option: str) -> _BySeat:
        """Return the columns that `option` names. A column of lists has been split by seat."""
        given = getattr(self.options, option)
        names: _BySeat = []
        for name in given:
            parts = [f"{name}.1", f"{name}.2"]
            if name.lower() == NO_COLUMN and not find_column(name, self.table.columns):
                names.append(None)
            elif parts[0] not in self.table.columns:
                names.append(self.table.resolve_column(name))
            elif len(given) > 1 and option in SEAT_OPTIONS:
                raise InputError(
                    f"{self.table.title}: --{option} names a column that holds both seats. "
                    "Name it alone"
                )
            else:
                names += [*parts, *list_further_seats(self.table, *parts)]
        return [*names, None] if len(names) == 1 else names

    def resolve_seats(self) -> tuple[PlayerColumns, ...]:
        """Return the columns about each of a row's players."""
        explicit = {option: self.get_explicit(option) for option in SEAT_OPTIONS}
        if len(explicit["actions"]) > 2:
            return resolve_seat_series(self.table, self.options, explicit["actions"], explicit)
        moves, intended, previous = self.resolve_moves()
        if not self.options.actions:
            series = [*moves, *list_further_seats(self.table, *moves)]
            self._reject_stray_seats(series)
            if len(series) > 2:
                return resolve_seat_series(self.table, self.options, series, explicit)
        for option, names in explicit.items():
            if len(names) > 2:
                raise InputError(
                    f"{self.table.title}: --{option} names {len(names)} seats, so --actions must "
                    f"name as many columns, not {format_list(filter(None, moves))}"
                )
        players = explicit["players"] or [self.find_player(seat, moves[0]) for seat in (0, 1)]
        payoffs = [self.find_payoffs(seat) for seat in (0, 1)]
        return tuple(map(PlayerColumns, players, moves, intended, previous, payoffs, strict=True))

    def _reject_stray_seats(self, moves: _BySeat) -> None:
        """Refuse a move of a seat beyond those of `moves`, as `move5` is beside `move2`."""
        candidates = self.find_unassigned("move")
        strays = [name for name in candidates if self.get_seat(name) >= len(moves)]
        if not all(self.table[name].is_blank().all() for name in strays):
            self.choose_only(candidates, "moves of the players", "--actions A,B,...")

    def find_unassigned(self, *kinds: str) -> list[str]:
        return [name for name in self.table.find_columns(*kinds) if name not in self.assigned]

    def get_seat(self, name: str) -> int:
        """Return 0 for a column about the row's own player, 1 for the other, and 2 for a third."""
        owner = self.table.get_role(name).owner
        is_reversed = self.is_reversed if owner else self._reverses_unmarked
        seat = self._get_marked_seat(owner)
        return 1 - seat if is_reversed and seat in (0, 1) else seat

    def _get_marked_seat(self, owner: str) -> int:
        if owner.isdecimal():
            return int(owner) if self.is_zero_based else int(owner) - 1
        return 1 if owner in ("other", "second") else 0

    def choose_only(self, names: Sequence[str], role: str, hint: str) -> str | None:
        if len(names) > 1:
            raise InputError(
                f"{self.table.title}: the {role} could be in {format_list(names)}. "
                f"Choose with {hint}"
            )
        return names[0] if names else None

    def find_move(self, seat: int, stage: str, reference: str | None) -> str | None:
        """Return the column of a `seat`'s move at a `stage`, with a name like `reference`."""
        roles = {name: self.table.get_role(name) for name in self.find_unassigned("move")}
        names = [n for n in roles if self.get_seat(n) == seat and roles[n].stage == stage]
        if reference:
            expected = self.table.get_role(reference)
            same_noun = [name for name in names if roles[name].noun in (expected.noun, "")]
            # Another noun must be as specific: `choice` goes with `opponent_move`.
            names = same_noun or [
                name
                for name in names
                if roles[name].rank <= expected.rank and self._may_be_same_game(name, reference)
            ]
        return self.choose_only(self.table.keep_best_ranked(names), "moves", _ACTIONS_HINT)

    def _may_be_same_game(self, name: str, reference: str) -> bool:
        """Beside a column that only `actions` makes a move, another must share a value with it."""
        if self.table.get_role(reference).kind == "move":
            return True
        values = self.table[name].levels
        labels = (label.lower() for label in self.table[reference].level_texts)
        return bool((values.is_in(labels) & ~values.is_blank()).any())

    def resolve_moves(self) -> tuple[_BySeat, _BySeat, _BySeat]:
        """Return each seat's realized move, intended move, and move of the previous round."""
        moves = self.get_explicit("actions") or [None, None]
        first, second = moves
        if self.is_reversed and first and second and self.get_seat(first) > self.get_seat(second):
            moves.reverse()
        previous = self.get_explicit("previous") or [None, None]
        if previous[1] is None:  # a single column is the other's
            previous.reverse()
        if moves[1] and self.table.get_role(moves[1]).stage == "previous":
            previous[1] = moves[1]
            moves[1] = None
        intended: _BySeat = [None, None]
        lacks_other = len(self.options.actions) == 2 and not moves[1]
        for seat in (0,) if previous[1] or lacks_other else (0, 1):
            if not moves[seat]:
                moves[seat], intended[seat] = self._find_realized_and_intended(seat, moves[0])
        if not moves[0]:
            raise InputError(
                f"{self.table.title}: no column has a usual name for moves. Name one, or one for "
                f"each seat, with --actions A,B, from: {format_list(self.table.columns, 40)}"
            )
        if not moves[1]:
            previous[1] = previous[1] or self.find_move(1, "previous", moves[0])
            if previous[1]:
                previous[0] = previous[0] or self.find_move(0, "previous", moves[0])
        return moves, self.get_explicit("intended") or intended, previous

    def _find_realized_and_intended(
        self, seat: int, reference: str | None
    ) -> tuple[str | None, str | None]:
        """A plain `move` is the realized one beside `intended`, and the reverse beside `actual`."""
        stages = ("intended", "", "realized")
        names = list(filter(None, (self.find_move(seat, stage, reference) for stage in stages)))
        return names[-1] if names else None, names[0] if len(names) > 1 else None

    def validate_single_move_column(self, move: str) -> None:
        """Refuse to pair rows on the round alone if another column may be the other's move."""
        table = self.table
        noun = table.get_role(move).noun
        labels = [label.lower() for label in table[move].level_texts]
        similar = [
            name
            for name in table.columns
            if noun in normalize_name(name)
            and not table.get_role(name).kind
            and table[name].is_in(labels).all()
        ]
        self.choose_only([move, *similar], "moves", _ACTIONS_HINT)

    def find_player(self, seat: int, move: str | None) -> str | None:
        table = self.table
        names = [
            name
            for name in self.find_unassigned("player")
            if self.get_seat(name) == seat and not self._is_row_id(name)
        ]
        names = table.keep_best_ranked([n for n in names if table.get_role(n).owner] or names)
        if len(names) > 1 and move:  # in an event log, another kind of event may have its own
            has_move = ~table[move].is_blank()
            names = [name for name in names if not table[name].is_empty()[has_move].all()] or names
        if len(names) > 1 and _are_equivalent(table, names):  # prefer a name to a number
            return min(names, key=lambda name: bool(table[name][:1].is_integer()[0]))
        return self.choose_only(names, "player", "--players P or --players P,Q")

    def _is_row_id(self, name: str) -> bool:
        """Return whether `name` is a bare `id` that numbers rows or matches, and not people."""
        table = self.table
        if table.get_role(name).noun != "id":
            return False
        has_second_seat = any(
            self.get_seat(move) and table.get_role(move).owner != "other"
            for move in table.find_columns("move")
        )
        return has_second_seat or table[name].n_distinct == len(table) > 2

    def find_payoffs(self, seat: int) -> tuple[str, ...]:
        if self.options.payoffs:
            return tuple(filter(None, [self.get_explicit("payoffs")[seat]]))
        names = self.find_unassigned("cost") if self.options.costs else []
        roles = {
            name: self.table.get_role(name) for name in names or self.find_unassigned("payoff")
        }
        names = [name for name in roles if not roles[name].stage and self.get_seat(name) == seat]
        return tuple(sorted(names, key=lambda name: (roles[name].rank, roles[name].noun)))

    def find_round(self) -> str | None:
        if self.options.round or self.options.uses_row_order:
            return (self.get_explicit("round") or [None])[0]
        names = self.table.keep_best_ranked(self.find_unassigned("round"))
        if len(names) > 1 and _are_equivalent(self.table, names):
            return names[0]
        return self.choose_only(
            names, "round", "--round, and name any that counts matches with --match"
        )


def _are_equivalent(table: Table, names: Sequence[str]) -> bool:
    """Return whether each of the columns `names` determines the others."""
    joint_count = count_distinct(table.compute_key(names))
    return all(table[name].n_distinct == joint_count for name in names)

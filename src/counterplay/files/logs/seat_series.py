"""A row per round with more than two seats, whose columns form series: `price_a`, `price_b`, ..."""

import re
from collections.abc import Mapping, Sequence

from counterplay.core.games import MAX_SEATS
from counterplay.files.logs.column_names import ColumnRole, parse_column_name
from counterplay.files.logs.options import NO_COLUMN, ReadOptions
from counterplay.files.logs.schema import PlayerColumns
from counterplay.files.logs.table import Table
from counterplay.utils.errors import InputError
from counterplay.utils.name_matching import normalize_name
from counterplay.utils.text_format import format_list

_NAME_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")

type _BySeat = Sequence[str | None]


def _split_name(name: str | None) -> list[str]:
    return [token.lower() for token in _NAME_TOKEN.findall(name or "")]


def _find_marker_position(names: Sequence[list[str]]) -> int | None:
    """Return the position of the only token in which the split `names` differ, if there is one."""
    if len(set(map(len, names))) > 1:
        return None
    positions = [i for i, tokens in enumerate(zip(*names, strict=True)) if len(set(tokens)) > 1]
    return positions[0] if len(positions) == 1 else None


def list_further_seats(table: Table, first: str | None, second: str | None) -> list[str]:
    """Return the columns that continue two names, as `price_c` does `price_a` and `price_b`."""
    names = [_split_name(first), _split_name(second)]
    position = _find_marker_position(names)
    if position is None:
        return []
    columns = {normalize_name(name): name for name in table.columns}
    tokens = max(names)
    further: list[str] = []
    while len(marker := tokens[position]) == 1 or marker.isdecimal():
        tokens[position] = str(int(marker) + 1) if marker.isdecimal() else chr(ord(marker) + 1)
        if (name := columns.get("".join(tokens))) is None:
            break
        further.append(name)
    while further and table[further[-1]].is_blank().all():  # the seats of larger groups
        further.pop()
    return further


def resolve_seat_series(
    table: Table, options: ReadOptions, moves: _BySeat, explicit: Mapping[str, _BySeat]
) -> tuple[PlayerColumns, ...]:
    """Return the columns of each seat: those in `explicit`, or else those marked like its move.

    Args:
        table: The rows.
        options: The reading options.
        moves: The column of each seat's move.
        explicit: The columns that each of SEAT_OPTIONS names, padded to two if it names one.
    """
    if len(moves) > MAX_SEATS or None in moves or options.previous:
        raise InputError(
            f"{table.title}: {format_list(filter(None, moves))} would be {len(moves)} seats. A log "
            f"has up to {MAX_SEATS}, and with more than two, each needs a column in --actions and "
            "--previous does not apply"
        )
    names = [_split_name(name) for name in moves]
    position = _find_marker_position(names)
    roles_by_seat = [
        {} if position is None else _parse_marked_columns(table, tokens[position])
        for tokens in names
    ]
    sole_players = _assign_sole_player(table, options, moves, explicit["players"], roles_by_seat[0])
    explicit = {**explicit, "players": sole_players or explicit["players"]}
    for option, columns in explicit.items():
        if columns and len(columns) != len(moves):
            raise InputError(
                f"{table.title}: --{option} needs a column, or {NO_COLUMN}, for each of "
                f"{len(moves)} seats: {format_list(moves)}"
            )
    seats = []
    for seat, roles in enumerate(roles_by_seat):
        given = {option: columns[seat] for option, columns in explicit.items() if columns}
        roles = {name: role for name, role in roles.items() if name not in moves}
        costs = _find_columns(roles, "cost") if options.costs else []
        payoffs = (
            [given["payoffs"]] if "payoffs" in given else costs or _find_columns(roles, "payoff")
        )
        player = given.get("players", next(iter(_find_columns(roles, "player")), None))
        intended = given.get("intended", next(iter(_find_columns(roles, "move", "intended")), None))
        seats.append(PlayerColumns(player, moves[seat], intended, None, (*filter(None, payoffs),)))
    return tuple(seats)


def _parse_marked_columns(table: Table, marker: str) -> dict[str, ColumnRole]:
    """Return the role of each column whose name has a seat's `marker`, such as `c` or `alice`."""
    roles = {}
    for name in table.columns:
        tokens = _split_name(name)
        if marker in tokens:
            roles[name] = parse_column_name(" ".join("1" if t == marker else t for t in tokens))
    return roles


def _find_columns(roles: Mapping[str, ColumnRole], kind: str, stage: str = "") -> list[str]:
    """Return the columns of `kind` and `stage`, best name first."""
    names = [name for name, role in roles.items() if (role.kind, role.stage) == (kind, stage)]
    return sorted(names, key=lambda name: (roles[name].rank, roles[name].noun))


def _assign_sole_player(
    table: Table,
    options: ReadOptions,
    moves: _BySeat,
    players: _BySeat,
    first_roles: Mapping[str, ColumnRole],
) -> _BySeat:
    """Return the player column of each seat if a row has only one, and otherwise nothing."""
    unnamed = [None] * (len(moves) - 1)
    if len(options.players) == 1 and players[1] is None:
        return [*unnamed, players[0]] if options.sequential else [players[0], *unnamed]
    if players or options.actions or _find_columns(first_roles, "player"):
        return []
    for name in table.find_columns("player"):
        role = table.get_role(name)
        is_person = role.rank == 0 or role.noun in ("subject", "participant")
        if not role.owner and (is_person or not table.find_columns("round")):
            raise InputError(
                f"{table.title}: {format_list(moves)} could be the moves of {len(moves)} seats, or "
                f"the rounds of one {name}. If they are seats, name them with --actions. If they "
                "are rounds, give each a row"
            )
    return []

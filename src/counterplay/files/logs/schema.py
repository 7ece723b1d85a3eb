"""The role of each column of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from counterplay.utils.text_format import format_list

MOVE_FIELDS = ("move", "intended", "previous")


class PlayerColumns(NamedTuple):
    """The columns about one of a row's players."""

    player: str | None
    move: str | None
    intended: str | None
    previous: str | None
    payoffs: tuple[str, ...]
    """Candidates, best name first. `payoff_inference` chooses among them by their values."""

    @property
    def move_columns(self) -> dict[str, str]:
        """The columns of moves, by their field in MOVE_FIELDS."""
        return {field: getattr(self, field) for field in MOVE_FIELDS if getattr(self, field)}


@dataclass(frozen=True)
class Schema:
    seats: tuple[PlayerColumns, ...]
    """At least two. With more, each has a `move`, and they are in the order of the game."""
    is_relative: bool
    """Whether the columns mean own and other, so that the other player may have rows too."""
    is_reversed: bool
    """Whether `own` is the second seat."""
    describes_other: bool
    """Whether a row describes its other player as well."""
    round: str | None
    match: tuple[str, ...]
    group: tuple[str, ...]
    seat: str | None
    session: tuple[str, ...]
    optional_keys: tuple[str, ...]
    """Columns such as the file or the treatment, used only if round numbers repeat without them."""
    states: tuple[str, ...]
    """Candidates for the state. `states` chooses among them by their values."""

    @property
    def own(self) -> PlayerColumns:
        """The row's own player, or the first seat. It always has a `move`."""
        return self.seats[0]

    @property
    def other(self) -> PlayerColumns:
        return self.seats[1]

    @property
    def needs_pairing(self) -> bool:
        """Whether the other player's move is in another row."""
        return not (self.other.move or self.other.previous)

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that, with the players, identify a match."""
        return (*self.session, *self.match, *self.group)

    @property
    def has_match_key(self) -> bool:
        """Whether a column identifies matches or pairs."""
        return bool(self.match or self.group)

    @property
    def player_columns(self) -> list[str]:
        return [seat.player for seat in self.seats if seat.player]

    @property
    def move_columns(self) -> list[str]:
        return [name for seat in self.seats for name in seat.move_columns.values()]

    @property
    def required_columns(self) -> list[str]:
        names = [self.round, *self.match, *self.player_columns, *self.move_columns]
        return list(filter(None, names))

    @property
    def used_columns(self) -> set[str]:
        payoffs = [name for seat in self.seats for name in seat.payoffs]
        return {*self.required_columns, *self.keys, *payoffs, *filter(None, [self.seat])}

    def format_columns(self, payoff_columns: Sequence[str], state_column: str | None) -> str:
        """List the columns in use, each with its role unless its name states that."""
        names_by_role: dict[str, Sequence[str | None]] = {
            field: [getattr(seat, field) for seat in self.seats]
            for field in ("player", *MOVE_FIELDS)
        }
        names_by_role |= {
            "payoff": payoff_columns,
            "state": (state_column,),
            "match": self.match + self.group,
            "round": (self.round,),
        }
        parts = []
        for role, names in names_by_role.items():
            visible = [name for name in names if name and not name.startswith("(")]
            if visible:
                is_evident = all(role in name.lower() for name in visible)
                parts.append(
                    format_list(visible) if is_evident else f"{role} in {format_list(visible)}"
                )
        return "; ".join(parts)

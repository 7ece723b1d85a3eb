"""English names for what a player observes, such as "the lowest rival price"."""

import re
from typing import NamedTuple

from counterplay.core.games import SeatView
from counterplay.core.log import Log
from counterplay.core.statistics import Statistic

_NOUNS = {
    r"pric(e|ing)": "price",
    r"contrib|public-goods": "contribution",
    r"effort": "effort",
    r"quantit": "quantity",
    r"harvest": "harvest",
    r"\bbid": "bid",
}
"""The word for a move, by a pattern in the name of the move's column or of the game."""
_AGGREGATES = {"min": "lowest", "max": "highest", "mean": "mean"}


class Wording(NamedTuple):
    """The terms in which one seat's observations are described.

    Attributes:
        noun: The word for another seat's move, such as "price".
        other_names: The name of each other seat's player, or None if it has none.
        moves_earlier: Whether each other seat moves earlier in the round.
        state_name: The name of the state's column, if that says more than "state".
    """

    noun: str
    other_names: tuple[str | None, ...]
    moves_earlier: tuple[bool, ...]
    state_name: str = ""

    @staticmethod
    def from_log(log: Log) -> Wording:
        """Return the terms for the described players, who must have a single view."""
        seat = log.get_single_seat()
        game_name = log.game.name if log.game else ""
        noun = _find_noun(log.actions[seat], f"{_find_columns(log, 'move')} {game_name}")
        names: list[str | None] = [None] * (log.n_seats - 1)
        if len(log.seats) == 1 and log.observations:
            seat_names = log.get_seat_names()
            is_unique = [name is not None and seat_names.count(name) == 1 for name in seat_names]
            names = [
                name if is_unique[index] else f"player{index + 1}"
                for index, name in enumerate(seat_names)
                if index != seat and (log.n_seats > 2 or is_unique[index])
            ] or names
        moves_earlier = log.get_observations().moves_earlier.any(axis=0)
        return Wording(
            noun, tuple(names), tuple(moves_earlier.tolist()), _find_columns(log, "state")
        )

    @staticmethod
    def from_view(view: SeatView) -> Wording:
        """Return the terms for a model without its log, which know no player's name."""
        game = view.game
        return Wording(_find_noun(view.own, game.name if game else ""), (), ())

    def name_player(self, index: int) -> str:
        """Return the name of the other seat with `index`, not counting the own seat."""
        name = self.other_names[index] if self.other_names else None
        return name or ("the other" if len(self.other_names) == 1 else f"other player {index + 1}")

    def name_statistic(self, statistic: Statistic) -> str:
        """Return a noun phrase for `statistic`, apart from its cuts."""
        kind, argument, _ = statistic
        if kind == "state":
            return self.state_name or "the state"
        if kind == "count":
            return f"how many others played {argument}"
        if kind == "all":
            return f"whether all others played {argument}"
        if isinstance(argument, int):
            return self._name_move(argument)
        if self.noun == "price":
            return f"the {_AGGREGATES[kind]} rival price"
        if kind == "mean":
            return "the others' mean"
        return f"the others' {_AGGREGATES[kind]} {self.noun}"

    def _name_move(self, index: int) -> str:
        if self.noun == "offer" and len(self.other_names) <= 1:
            return "the offer"
        if self.other_names == (None,):
            return f"the other's {self.noun}"
        is_earlier = self.moves_earlier and self.moves_earlier[index]
        return f"the {'latest' if is_earlier else 'last'} {self.noun} of {self.name_player(index)}"


def _find_columns(log: Log, role: str) -> str:
    """Return the columns with `role`, which `log.source` lists unless their names are the role."""
    match = re.search(rf"[:;] {role} in ([^;]*)", log.source)
    return match[1] if match else ""


def _find_noun(own_labels: tuple[str, ...], text: str) -> str:
    if sorted(label.casefold() for label in own_labels) == ["accept", "reject"]:
        return "offer"
    nouns = (noun for pattern, noun in _NOUNS.items() if re.search(pattern, text, re.IGNORECASE))
    return next(nouns, "move")

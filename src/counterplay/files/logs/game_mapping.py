"""The final actions of a log: named and ordered by convention, or matched to a given game's."""

from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from counterplay.core.games import (
    COOPERATE_LABELS,
    DEFECT_LABELS,
    BaseGame,
    Game,
    Labels,
    have_same_ranking,
)
from counterplay.files.logs.column import Column
from counterplay.files.logs.payoff_inference import InferredGame, find_cooperation
from counterplay.utils.errors import InputError
from counterplay.utils.text_format import format_list

_TRUE = {"1", "true", "yes", "y"}
_FALSE = {"0", "false", "no", "n"}
_MAX_PERMUTED_ACTIONS = 4


def name_indicator_values(labels: Labels, noun: str) -> dict[str, str]:
    """Return C or D for each of `labels` if they answer a column whose `noun` is, say, `coop`."""
    if noun not in COOPERATE_LABELS | DEFECT_LABELS:
        return {}
    if_true, if_false = ("C", "D") if noun in COOPERATE_LABELS else ("D", "C")
    meanings = dict.fromkeys(_TRUE, if_true) | dict.fromkeys(_FALSE, if_false)
    names = {label: meanings[label.lower()] for label in labels if label.lower() in meanings}
    return names if len(set(names.values())) == len(labels) else {}


def rename_actions(inferred: InferredGame, names: dict[str, str]) -> InferredGame:
    actions = tuple(tuple(names[label] for label in labels) for labels in inferred.actions)
    game = inferred.game and Game(inferred.game.payoffs, actions)
    return inferred._replace(actions=actions, game=game)


def order_actions(inferred: InferredGame) -> InferredGame:
    """Put cooperation first, or else the first seat's preferred way to coordinate."""
    leading = inferred.cooperation
    game = inferred.game
    if not leading and game and game.payoffs.shape == (2, 2, 2) and not game.symmetric:
        has_shared_words = (
            inferred.actions[0] == inferred.actions[1] and inferred.actions[0][0].isalpha()
        )
        if has_shared_words and game.payoffs[0, 1, 1] > game.payoffs[0, 0, 0]:
            leading = (1, 1)
    if not leading:
        return inferred
    orders = [slice(None, None, -1 if action else 1) for action in leading]
    actions = tuple(labels[order] for labels, order in zip(inferred.actions, orders, strict=True))
    game = game and Game(game.payoffs[:, *orders], actions)
    return inferred._replace(actions=actions, game=game)


def map_labels_to_game(
    inferred: InferredGame, game: BaseGame, seat: int, labels: Labels
) -> dict[str, str]:
    """Return the action of `game` for each of the `labels` that a `seat` uses."""
    for candidate in _propose_mappings(inferred, game, seat, labels):
        mapping = {label: candidate[label] for label in labels if label in candidate}
        if len(set(mapping.values())) == len(labels):
            return mapping
    actions = game.actions[seat]
    example = ",".join(f"{action}=..." for action in actions[:3])
    raise InputError(
        f"its moves are {format_list(labels)}, but those of {game.name} are "
        f"{format_list(actions)}. Say which is which with --labels {example}"
    )


def match_by_spelling_or_value(labels: Sequence[str], targets: Labels) -> dict[str, str]:
    """Return the one of `targets` that equals each of `labels`, for those that have one."""
    numbers = Column.from_values([*labels, *targets]).to_numbers()
    # The tolerance covers numbers that were stored in single precision.
    is_equal = np.isclose(numbers[: len(labels), None], numbers[len(labels) :], rtol=1e-6, atol=0)
    by_value = {labels[i]: targets[j] for i, j in np.argwhere(is_equal)}
    by_word = {target.casefold(): target for target in targets}
    return by_value | {x: by_word[x.casefold()] for x in labels if x.casefold() in by_word}


def _propose_mappings(
    inferred: InferredGame, game: BaseGame, seat: int, labels: Labels
) -> Iterator[dict[str, str]]:
    """Yield mappings by spelling or value, role in a dilemma, initials, and ranking of outcomes."""
    actions = game.actions[seat]

    def look_up(actions_by_word: dict[str, str]) -> dict[str, str]:
        return {x: actions_by_word[x.casefold()] for x in labels if x.casefold() in actions_by_word}

    yield match_by_spelling_or_value(labels, actions)
    if roles := find_cooperation(game.actions, game):
        cooperate = actions[roles[seat]]
        defect = actions[1 - roles[seat]]
        if own_roles := inferred.cooperation:
            cooperative_label = inferred.actions[seat][own_roles[seat]]
            yield {label: cooperate if label == cooperative_label else defect for label in labels}
        yield look_up(
            dict.fromkeys(COOPERATE_LABELS, cooperate) | dict.fromkeys(DEFECT_LABELS, defect)
        )
    by_initial = {action[0].casefold(): action for action in actions}
    if len(by_initial) == len(actions) and all(label.isalpha() for label in labels):
        yield look_up(by_initial)
    orders = _find_equivalent_orders(inferred.game, game) if inferred.game else []
    if len(orders) == 1:
        yield {inferred.actions[seat][a]: actions[i] for i, a in enumerate(orders[0][seat])}


def _find_equivalent_orders(
    observed: BaseGame, game: BaseGame
) -> list[tuple[Sequence[int], Sequence[int]]]:
    """Return the orders of each seat's `observed` actions that rank the outcomes as `game` does."""
    _, row_count, column_count = observed.payoffs.shape
    if (
        observed.payoffs.shape != game.payoffs.shape
        or max(row_count, column_count) > _MAX_PERMUTED_ACTIONS
    ):
        return []
    has_shared_actions = observed.actions[0] == observed.actions[1]
    return [
        (rows, columns)
        for rows in permutations(range(row_count))
        for columns in ([rows] if has_shared_actions else permutations(range(column_count)))
        if have_same_ranking(observed.payoffs[:, rows][:, :, columns], game.payoffs)
    ]

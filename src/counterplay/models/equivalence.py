"""Behavioral equivalence, by breadth-first search of the product of two machines' beliefs."""

import math
from collections import deque
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from counterplay.core import named_games
from counterplay.core.games import BaseGame, Game, SeatView, make_index_labels, require_game
from counterplay.core.projection import ObservationSpace
from counterplay.models.flattening import compute_input_symbols, flatten_machine, uses_game_state
from counterplay.models.machine import Machine
from counterplay.models.model import Model, require_model
from counterplay.models.operators import compute_next_beliefs, make_belief_key
from counterplay.utils.arrays import Floats, combine_keys
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_float

type History = tuple[tuple[int, Any], ...]
"""The (own action, other's action) of each round. With several others, the latter is a tuple."""

MAX_BELIEF_PAIRS = 20_000
"""Hidden states can give infinitely many beliefs. This many are searched, plus the state pairs."""
_MAX_JOINT_ACTIONS = 1_000_000
"""Of the other seats. Each is listed, before those that neither model tells apart are merged."""
_BELIEF_DECIMALS = 3
"""Beliefs that are equal to this precision count as one node, which keeps the search finite."""
DEFAULT_TOLERANCE = 0.1
_ROUNDING_ERROR = 1e-9
"""Added to the tolerance, so that a difference of exactly the tolerance counts as equal."""
_MIN_RATIO_TO_MODE = 0.5
"""An action this probable relative to the mode is never a slip, however many actions there are."""


@dataclass(frozen=True, eq=False)
class EquivalenceResult:
    """The result of `compare`.

    Attributes:
        history: A shortest sequence of (own action, other's action) after which the two models
            play differently, or None if they are equivalent.
        probabilities: Each model's action probabilities after `history`, of shape (n_own,).
        after_slip: For equivalent models, a shortest distinguishing history that contains an
            action that neither would choose, if there is one.
        exhaustive: False if the search reached its limit on beliefs without finding a difference.
    """

    history: History | None
    probabilities: tuple[Floats, Floats] | None
    after_slip: History | None = None
    exhaustive: bool = True

    @property
    def equivalent(self) -> bool:
        """Whether no history without a slip distinguishes the models."""
        return self.history is None


class _SearchNode(NamedTuple):
    history: History
    first_belief: Floats
    second_belief: Floats


def compare(
    a: Model,
    b: Model,
    game: BaseGame | None = None,
    seat: int | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> EquivalenceResult:
    """Compare two models on every history that the other player could produce.

    Grim and Grudger, for example, are equivalent: only a slip of their own distinguishes them.

    Args:
        a: The first model.
        b: The second model.
        game: By default, the game that a model was fitted in, or else the prisoner's dilemma.
        seat: By default, the seat that a model was fitted in, or else 0.
        tolerance: Action probabilities within this distance count as equal, and an action with
            a lower probability counts as a slip.

    Returns:
        Whether the models are equivalent and, if not, a shortest distinguishing history.

    Raises:
        InputError: An argument is not a model, a model's actions do not fit `game`, `game` has
            turns, or a model responds to its state.
    """
    tolerance = validate_float("tolerance", tolerance) + _ROUNDING_ERROR
    game, seat = resolve_game_and_seat(a, b, game, seat)
    if require_game(game).is_matrix_game:
        view = game.get_view(seat)
        return compare_machines(a.to_machine(view), b.to_machine(view), tolerance)
    first, second, inputs = _flatten_models(a, b, game, seat)
    result = compare_machines(first, second, tolerance)

    def decode_history(history: History | None) -> History | None:
        return history and tuple((own, inputs[other]) for own, other in history)

    return replace(
        result, history=decode_history(result.history), after_slip=decode_history(result.after_slip)
    )


def _flatten_models(
    a: Model, b: Model, game: BaseGame, seat: int
) -> tuple[Machine, Machine, list[int | tuple[int, ...]]]:
    """Return both models with common inputs, and one joint action of the others for each input."""
    machines = [model.to_seated_machine(game, seat) for model in (a, b)]
    if game.has_turns or any(map(uses_game_state, machines)):
        raise InputError(
            "compare works only with players who move at once and ignore the game's state. To "
            "compare others, score both on the same log"
        )
    space = ObservationSpace.from_game(game, seat)
    action_counts = list(map(len, space.others))
    if math.prod(action_counts) > _MAX_JOINT_ACTIONS:
        raise InputError(
            f"The other seats of {game.name} have {math.prod(action_counts):,} joint actions, and "
            f"the limit for compare is {_MAX_JOINT_ACTIONS:,}"
        )
    others = np.indices(action_counts).reshape(len(action_counts), -1).T
    symbols = [compute_input_symbols(machine, space, others) for machine in machines]
    _, indices = np.unique(combine_keys(*np.hstack(symbols).T), return_index=True)
    indices.sort()
    view = SeatView(space.own, make_index_labels(len(indices)))
    first, second = (
        flatten_machine(machine, table[indices], view)
        for machine, table in zip(machines, symbols, strict=True)
    )
    rows = others[indices].tolist()
    return first, second, [tuple(row) if game.n_seats > 2 else row[0] for row in rows]


def compare_machines(first: Machine, second: Machine, tolerance: float) -> EquivalenceResult:
    result = _find_difference(first, second, tolerance, include_slips=False)
    if not result.equivalent:
        return result
    after_slip = _find_difference(first, second, tolerance, include_slips=True).history
    return replace(result, after_slip=after_slip)


def resolve_game_and_seat(
    a: Model, b: Model, game: BaseGame | None, seat: int | None
) -> tuple[BaseGame, int]:
    """Return `game` and `seat`, with the defaults of `compare` in place of None."""
    models = [
        model
        for model in map(require_model, (a, b))
        if not (isinstance(model, Machine) and model.is_portable)
    ]
    if seat is None:
        seats = (_get_default_seat(model, game) for model in models)
        seat = next((candidate for candidate in seats if candidate is not None), 0)
    game = game or next((model.game for model in models if model.game), None)
    if game:
        return game, seat
    if any(machine.projection for model in models for _, machine in model.list_components()):
        raise InputError(
            "This model has several other seats, a state or turns, but no game. Say in which game "
            "to compare it"
        )
    view = next((model.view for model in models if isinstance(model, Machine)), None)
    if view is None:
        return named_games.game("pd"), seat
    # A comparison does not use the payoffs, so a machine's actions define the game.
    labels = (view.other, view.own) if seat else (view.own, view.other)
    return Game(np.zeros((2, *map(len, labels))), labels if view.named else None), seat


def _get_default_seat(model: Model, game: BaseGame | None) -> int | None:
    # Unlabeled actions fit either seat, unless the machine's own payoffs will be used.
    if isinstance(model, Machine) and model.game and not game:
        return model.view.seat
    return model.seat


def _find_difference(
    first: Machine, second: Machine, tolerance: float, *, include_slips: bool
) -> EquivalenceResult:
    queue = deque([_SearchNode((), first.opening, second.opening)])
    visited: set[tuple[bytes, bytes]] = set()
    max_visited = MAX_BELIEF_PAIRS + first.n_states * second.n_states
    while queue:
        node = queue.popleft()
        first_prediction = node.first_belief @ first.outputs
        second_prediction = node.second_belief @ second.outputs
        if abs(first_prediction - second_prediction).max() > tolerance:
            return EquivalenceResult(node.history, (first_prediction, second_prediction))
        if len(visited) > max_visited:
            continue
        first_beliefs = compute_next_beliefs(first, node.first_belief)
        second_beliefs = compute_next_beliefs(second, node.second_belief)
        own_actions = list(range(len(first.view.own)))
        if not include_slips:
            probabilities = np.maximum(first_prediction, second_prediction)
            own_actions = _list_intended_actions(probabilities, tolerance)
        for joint_action in product(own_actions, range(len(first.view.other))):
            first_belief = first_beliefs[joint_action]
            second_belief = second_beliefs[joint_action]
            key = (
                make_belief_key(first_belief, _BELIEF_DECIMALS),
                make_belief_key(second_belief, _BELIEF_DECIMALS),
            )
            if key not in visited:
                visited.add(key)
                history = (*node.history, joint_action)
                queue.append(_SearchNode(history, first_belief, second_belief))
    return EquivalenceResult(None, None, exhaustive=len(visited) <= max_visited)


def _list_intended_actions(probabilities: Floats, tolerance: float) -> list[int]:
    is_near_mode = probabilities >= _MIN_RATIO_TO_MODE * probabilities.max()
    return np.flatnonzero((probabilities > tolerance) | is_near_mode).tolist()

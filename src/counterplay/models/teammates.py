"""Markov teammates (Chakraborty and Stone, 2013): mixed actions that depend only on features."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from counterplay.core.games import BaseGame, SeatView, require_game
from counterplay.core.named_games import make_symmetric_game
from counterplay.core.projection import ObservationSpace
from counterplay.core.statistics import Projection, Statistic
from counterplay.models.feature_space import build_feature_space
from counterplay.models.features import (
    Count,
    Features,
    GameState,
    Lag,
    Seating,
    parse_features,
    validate_state_count,
)
from counterplay.models.machine import Machine
from counterplay.models.minimization import minimize_machine
from counterplay.models.portable_machine import PortableMachine
from counterplay.utils.arrays import Floats, Ints, validate_distributions
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_float, validate_int

HEADS = 0
TAILS = 1
TEAM_GAME = make_symmetric_game(np.diag([1, 0.6]), ["H", "T"], "stakes")
"""A coordination game in which H pays more, so that leading a memory-2 teammate to H is optimal."""


def markov_teammate(
    features: Features, policy: Callable[..., Any], game: BaseGame, seat: int = 1
) -> Machine:
    """Build the machine of a player whose action depends only on features of the history.

    Args:
        features: Feature objects or names, or one string of names joined by "+". `own` and
            `other` are from the teammate's seat. With several other seats, `other` is a tuple. With
            turns, a round lasts from one of the teammate's turns to the next.
        policy: Called with one value per feature. It returns the index of an action, or a
            probability for each action.
        game: The game that the teammate plays.
        seat: The teammate's seat.

    Returns:
        The minimal machine with that behavior.

    Raises:
        InputError: A feature is unknown, there are too many states, or `policy` returns an
            invalid action or distribution.
    """
    features = parse_features(features)
    is_matrix_game = require_game(game).is_matrix_game
    seating = Seating.from_game(game, seat, None if is_matrix_game else features)
    n_own = game.action_counts[seat]
    shape = n_own, math.prod(seating.other_counts)
    n_contexts = game.n_states if GameState() in features else 1
    validate_state_count(features, shape, seating, n_contexts)
    labeled_space = build_feature_space(features, shape, seating)
    table, node_cells, initial_node = labeled_space.space.get_level(len(features))
    pure_actions = np.eye(n_own)

    def evaluate_policy(cell: int, state: int) -> Any:
        pairs = zip(features, labeled_space.get_values(cell), strict=True)
        result = policy(*(state if item == GameState() else value for item, value in pairs))
        if not isinstance(result, Integral | np.bool_):
            return result
        return pure_actions[validate_int("the policy's move", int(result), maximum=n_own - 1)]

    cells, cell_indices = np.unique(node_cells, return_inverse=True)
    results = [evaluate_policy(cell, state) for cell in cells for state in range(n_contexts)]
    outputs = validate_distributions("the policy's answers", results, ndim=2)
    outputs = outputs.reshape(len(cells), n_contexts, -1)[cell_indices]
    if not is_matrix_game:
        return build_group_machine(game, seating, outputs, table, initial_node)
    return _build_minimal_machine(game.get_view(seat), outputs, table, initial_node)


def build_group_machine(
    game: BaseGame, seating: Seating, outputs: Floats, table: Ints, initial_state: int
) -> Machine:
    """Return the minimal machine of a general game that observes the other seats of `seating`.

    Args:
        game: The game.
        seating: The machine's seat, and the seats whose moves are its signal.
        outputs: Shape (n_states, n_game_states, n_own). The second axis may have length 1.
        table: Next states, by the state, the own action and then each observed seat's action.
        initial_state: The machine's first state.
    """
    indices = [seat - (seat > seating.seat) for seat in seating.other_seats]
    signal = tuple(Statistic("other", index) for index in indices)
    context = (Statistic("state"),) if outputs.shape[1] > 1 else ()
    view = ObservationSpace.from_game(game, seating.seat).build_view(Projection(signal, context))
    return _build_minimal_machine(view, outputs, table, initial_state)


def _build_minimal_machine(
    view: SeatView, outputs: Floats, table: Ints, initial_state: int
) -> Machine:
    machine = Machine.from_table(
        outputs if view.contexts else outputs[:, 0],
        table.reshape(-1, *view.shape),
        np.eye(1, len(table), initial_state)[0],
        view=view,
    )
    return minimize_machine(machine)


def make_strong_teammate(q: float = 0.9) -> Machine:
    """Play H with probability `q` after two H by the other player, and otherwise 1 - `q`."""
    return _make_follower("strong-teammate", q)


def make_weak_teammate(q: float = 0.7) -> Machine:
    """Like the strong teammate, with a lower default `q`."""
    return _make_follower("weak-teammate", q)


def make_parity_teammate() -> Machine:
    """Play H if the other player has played H an even number of times."""
    return _make_parity_player("parity-teammate", 0.0)


def make_noisy_parity_teammate(flip: float = 0.1) -> Machine:
    """Like the parity teammate, but play the other action with probability `flip`."""
    return _make_parity_player("noisy-parity-teammate", flip)


def _make_follower(name: str, q: float) -> Machine:
    q = validate_float("q", q)
    features = [Lag(rounds, "other", padding=TAILS) for rounds in (1, 2)]
    return _make_teammate(name, features, lambda *moves: q if moves == (HEADS, HEADS) else 1 - q)


def _make_parity_player(name: str, flip: float) -> Machine:
    flip = validate_float("flip", flip)
    features = [Count(2, "other", HEADS)]
    return _make_teammate(name, features, lambda is_odd: flip if is_odd else 1 - flip)


def _make_teammate(
    name: str, features: Features, get_heads_probability: Callable[..., float]
) -> Machine:
    def get_distribution(*values: Any) -> list[float]:
        probability = get_heads_probability(*values)
        return [probability, 1 - probability]

    machine = replace(markov_teammate(features, get_distribution, TEAM_GAME), name=name)
    return PortableMachine.from_machine(machine, partial(_relabel_actions, machine))


def _relabel_actions(machine: Machine, view: SeatView) -> Machine:
    """Return the same tables for any 2 by 2 game, whatever its labels."""
    if view.shape != (2, 2):
        raise InputError(f"Cannot play {machine.name}: it needs two actions each")
    return replace(machine, view=view)

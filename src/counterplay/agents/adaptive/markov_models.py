"""Order-k Markov models of the opponent, each solved online by Gauss-Seidel value iteration.

A model's state is the context of the last k own, opponent's or joint actions, and the opponent's
actions are counted in each state. The states of all models share one table. The last model is
reserved for the best hypothesis of the beam search, so that the same code plans on it.
"""

from typing import NamedTuple

import numpy as np

from counterplay._jit.indirect_call import jit_internal
from counterplay.agents.bellman import EmpiricalMDP, backup_action_value
from counterplay.agents.count_table import count_action, make_count_table, predict_action
from counterplay.models.features import Shape, build_context_table, encode_joint_actions
from counterplay.utils.arrays import Floats, Ints

_MAX_ORDERS = {"own": 5, "other": 3, "joint": 3}
_MAX_STATES = 81
"""A larger model of order 2 or more has too many contexts to learn in a typical match."""
_MAX_TRANSITIONS = 2**16
"""Bounds the time of one sweep in games with many actions."""
_TRANSITIONS_PER_ROUND = 128
"""A model with fewer transitions than this gets several sweeps in each round."""
_TOTAL_PSEUDO_COUNT = 0.2
"""Small, because most opponents are nearly deterministic."""
_COUNT_DECAY = 0.995
"""Applied at each visit, so a state forgets after about 200 visits."""
_MAX_DISCOUNT = 0.97


class MarkovModels(NamedTuple):
    mdp: EmpiricalMDP
    """The disjoint union of the models. Each state is its own context in `mdp.table`."""
    values: Floats
    """Shape (n_states,)."""
    offsets: Ints
    """The first state of each model, shape (n_models + 1,)."""
    current_states: Ints
    """Shape (n_models,)."""
    max_own_order: int
    """Model k conditions on the last k own actions, for k up to this."""

    def copy_initial(self) -> MarkovModels:
        """Return models with no observations, which share no mutable array with these."""
        table = make_count_table(*self.mdp.table.counts.shape)
        return self._replace(
            mdp=self.mdp._replace(table=table, successors=self.mdp.successors.copy()),
            values=np.zeros_like(self.values),
            current_states=self.offsets[:-1].copy(),
        )


def make_markov_models(payoffs: Floats, n_reserved_states: int, stop: float) -> MarkovModels:
    """Return the models for a game.

    Args:
        payoffs: Own payoffs in [0, 1], shape (n_own, n_other).
        n_reserved_states: The size of the last model, whose transitions the caller writes.
        stop: The probability that the match ends after each round.
    """
    n_own, n_other = payoffs.shape
    tables_of = {of: _build_successor_tables(of, (n_own, n_other)) for of in _MAX_ORDERS}
    tables = [
        np.zeros((1, payoffs.size), dtype=np.int64),
        *tables_of["own"],
        *tables_of["other"],
        *tables_of["joint"],
        np.zeros((n_reserved_states, payoffs.size), dtype=np.int64),
    ]
    offsets = np.cumsum([0, *map(len, tables)])
    successors = [table + offset for table, offset in zip(tables, offsets[:-1], strict=True)]
    mdp = EmpiricalMDP(
        table=make_count_table(offsets[-1], n_other),
        pseudo_count=_TOTAL_PSEUDO_COUNT / n_other,
        successors=np.concatenate(successors),
        payoffs=payoffs,
        discount=min(_MAX_DISCOUNT, 1 - stop),
    )
    values = np.zeros(offsets[-1])
    return MarkovModels(mdp, values, offsets, offsets[:-1].copy(), len(tables_of["own"]))


def _build_successor_tables(of: str, shape: Shape) -> list[Ints]:
    """Return a table of shape (n_contexts, n_joint_actions) for each order that is small enough."""
    symbols = encode_joint_actions(of, shape).ravel()
    n_symbols = int(symbols.max()) + 1
    if n_symbols == 1:
        return []
    return [
        build_context_table(symbols, n_symbols, order)
        for order in range(1, _MAX_ORDERS[of] + 1)
        if order == 1 or n_symbols**order <= _MAX_STATES
        if n_symbols**order * len(symbols) <= _MAX_TRANSITIONS
    ]


@jit_internal
def update_markov_model(models: MarkovModels, model: int, own: int, other: int) -> float:
    """Update one model with a round. Return the probability that it had given to `other`."""
    mdp = models.mdp
    state = models.current_states[model]
    likelihood = predict_action(mdp.table, state, other, mdp.pseudo_count)
    count_action(mdp.table, state, other, _COUNT_DECAY)
    models.current_states[model] = mdp.successors[state, own * mdp.payoffs.shape[1] + other]
    return likelihood


@jit_internal
def sweep_values(models: MarkovModels, model: int, noise: float) -> None:
    """Improve one model's values, given that `noise` replaces the own action by another."""
    mdp = models.mdp
    n_own = len(mdp.payoffs)
    first_state = models.offsets[model]
    end_state = models.offsets[model + 1]
    error_probability = noise / max(n_own - 1, 1)
    n_transitions = (end_state - first_state) * mdp.successors.shape[1]
    for _ in range(1 + _TRANSITIONS_PER_ROUND // n_transitions):
        for state in range(first_state, end_state):
            best = 0.0  # no value is negative
            total = 0.0
            for action in range(n_own):
                q = backup_action_value(mdp, models.values, state, state, action, 0.0)
                best = max(best, q)
                total += q
            models.values[state] = (1 - noise) * best + error_probability * (total - best)


@jit_internal
def add_markov_forecast(
    models: MarkovModels, model: int, weight: float, forecast: Floats, continuation_values: Floats
) -> None:
    """Add one model's predictions, times `weight`, to the two outputs.

    Args:
        forecast: The distribution of the opponent's next action, shape (n_other,).
        continuation_values: Each own action's value from the next round on, shape (n_own,).
    """
    mdp = models.mdp
    state = models.current_states[model]
    for other in range(len(forecast)):
        probability = weight * predict_action(mdp.table, state, other, mdp.pseudo_count)
        forecast[other] += probability
        for own in range(len(continuation_values)):
            next_state = mdp.successors[state, own * len(forecast) + other]
            continuation_values[own] += probability * mdp.discount * models.values[next_state]


@jit_internal
def compute_novelty(models: MarkovModels, action: int) -> float:
    """Return the sum of 1 / (1 + visits)^2 over the own sequences that `action` completes."""
    mdp = models.mdp
    novelty = 0.0
    for model in range(1, 1 + models.max_own_order):
        next_state = mdp.successors[models.current_states[model], action * mdp.payoffs.shape[1]]
        novelty += 1 / (1 + mdp.table.visits[next_state]) ** 2
    return novelty

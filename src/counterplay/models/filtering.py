"""The forward algorithm (Rabiner, 1989) over a whole log, with missing moves marginalized.

This is the batch form of the belief update in `operators`. It visits only the support of the
belief, so the cost per move for a deterministic machine is independent of its size.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from counterplay._jit import jit_kernel
from counterplay.core.log import MISSING, Log
from counterplay.models.action_mapping import (
    ABSENT,
    make_mismatch_error,
    map_actions,
    select_policy,
)
from counterplay.models.model import Forecast
from counterplay.utils.arrays import Floats, Ints, freeze_array

if TYPE_CHECKING:
    from counterplay.models.machine import Machine

_MIN_STATE_PROBABILITY = 1e-280
"""Smaller probabilities are dropped before they become subnormal numbers, which are slow."""


class FilterResult(NamedTuple):
    forecast: Forecast
    usage: Floats
    """Expected transition counts, of shape (n_states, n_own, n_other)."""


def filter_log(machine: Machine, log: Log) -> FilterResult:
    """Run the forward algorithm on each trajectory of `log`, which must have a single view.

    Raises:
        InputError: The log contains an action that `machine` lacks.
    """
    log = machine.project_log(log)
    if machine.is_portable:
        machine = machine.to_machine(log.view)
    own_map, other_map = map_actions(log.view, machine.view)
    if not machine.inputs.other:
        other_map = np.maximum(other_map, 0)

    def remap_moves(moves: Ints, action_map: Ints) -> Ints:
        if ABSENT in action_map and np.isin(moves, np.flatnonzero(action_map == ABSENT)).any():
            raise make_mismatch_error(machine, log.view)
        if (action_map == np.arange(len(action_map))).all():
            return moves
        return freeze_array(np.r_[action_map, MISSING][moves], np.int16)

    chosen = remap_moves(log.chosen, own_map)
    probabilities = np.zeros((log.n_moves, len(machine.view.own)))
    states = np.zeros(log.n_moves, dtype=np.int32)
    usage = np.zeros((machine.n_states, *machine.view.shape))
    _run_forward(
        machine.opening,
        freeze_array(select_policy(machine, log.view), np.float64),
        machine.successors,
        machine.chances,
        log.get_contexts(),
        chosen,
        remap_moves(log.own, own_map),
        remap_moves(log.other, other_map),
        log.offsets,
        probabilities,
        states,
        usage,
    )
    return FilterResult(Forecast(probabilities, states, chosen, machine.view.own), usage)


@jit_kernel
def _run_forward(
    opening: Floats,
    policy: Floats,
    successors: Ints,
    chances: Floats,
    contexts: Ints,
    chosen: Ints,
    own: Ints,
    other: Ints,
    offsets: Ints,
    probabilities: Floats,
    states: Ints,
    usage: Floats,
) -> None:
    """Fill `probabilities`, `states` and `usage`, which must be zero on entry.

    A missing own move is distributed as the machine's outputs, and a missing move of the other
    player uniformly.
    """
    n_states, n_own, n_other = usage.shape
    uses_own = successors.shape[1] > 1
    uses_other = successors.shape[2] > 1
    # belief[i] is the probability of state support[current, i], for i < size.
    belief = np.zeros(n_states, np.float64)
    support = np.zeros((2, n_states), np.int64)
    next_belief = np.zeros(n_states, np.float64)  # indexed by state
    for trajectory in range(len(offsets) - 1):
        current = 0
        size = 0
        for state in range(n_states):
            if opening[state] > 0:
                support[current, size] = state
                belief[size] = opening[state]
                size += 1
        for t in range(offsets[trajectory], offsets[trajectory + 1]):
            # Predict the action.
            context = contexts[t]
            mode = 0
            for i in range(size):
                if belief[i] > belief[mode]:
                    mode = i
                for action in range(n_own):
                    probabilities[t, action] += (
                        belief[i] * policy[support[current, i], context, action]
                    )
            states[t] = support[current, mode]
            if t + 1 == offsets[trajectory + 1]:
                break

            # Condition on the chosen action, unless every state rules it out.
            if size == 1:
                belief[0] = 1.0
            elif chosen[t] != MISSING and probabilities[t, chosen[t]] > 0:
                evidence = probabilities[t, chosen[t]]
                for i in range(size):
                    belief[i] *= policy[support[current, i], context, chosen[t]] / evidence

            # Propagate along every joint action that is consistent with the log.
            played = chosen[t] if own[t] == MISSING else own[t]
            own_start = 0 if played == MISSING else played
            own_stop = n_own if played == MISSING else played + 1
            other_start = 0 if other[t] == MISSING else other[t]
            other_stop = n_other if other[t] == MISSING else other[t] + 1
            next_size = 0
            for i in range(size):
                state = support[current, i]
                for own_action in range(own_start, own_stop):
                    weight = belief[i] * (
                        policy[state, context, own_action] if played == MISSING else 1.0
                    )
                    if other[t] == MISSING:
                        weight /= n_other
                    elif played != MISSING:
                        usage[state, own_action, other[t]] += weight
                    for other_action in range(other_start, other_stop):
                        for branch in range(successors.shape[3]):
                            edge = (state, own_action * uses_own, other_action * uses_other, branch)
                            mass = weight * chances[edge]
                            target = successors[edge]
                            if mass > _MIN_STATE_PROBABILITY:
                                if next_belief[target] == 0:
                                    support[1 - current, next_size] = target
                                    next_size += 1
                                next_belief[target] += mass
            current = 1 - current
            size = next_size
            for i in range(size):
                belief[i] = next_belief[support[current, i]]
                next_belief[support[current, i]] = 0.0

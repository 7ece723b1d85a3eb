"""A model's impulse response: its expected actions after one deviation by the other player.

The other plays its baseline action throughout a burn-in, deviates in one round, and then returns.
"""

from typing import NamedTuple

import numpy as np

from counterplay.analysis.punishment import compute_baseline
from counterplay.core.log import Log, count_actions
from counterplay.core.ordinal_actions import get_ordinal_scale
from counterplay.learn.marginal_likelihood import MAX_SLIP
from counterplay.models.machine import Machine
from counterplay.models.operators import propagate_weights
from counterplay.utils.arrays import Floats, normalize_rows

ROUNDS_BEFORE = 2
"""The number of rounds reported before the deviation."""
ROUNDS_AFTER = 12
"""The number of rounds reported after it."""
_BURN_IN_ROUNDS = 20
"""Long enough for a small machine to leave its transient states."""
_EFFECT_DECIMALS = 6
"""Effects that agree to this many decimals are tied, and the first deviation is reported."""


class ImpulseResponse(NamedTuple):
    """The result of `compute_impulse_response`."""

    baseline_action: int
    """The other's action in every round but one."""
    deviation_action: int
    """The other's action in that round."""
    reported_action: int | None
    """The player's action whose probability is reported, or None for its mean numeric value."""
    with_deviation: Floats
    """That quantity in each reported round, including the round of the deviation."""
    without_deviation: Floats
    """The same if the other does not deviate."""


def compute_impulse_response(machine: Machine, log: Log) -> ImpulseResponse | None:
    """Return the largest response to any deviation that occurs in `log`, or None if none does."""
    view = log.view
    action_values = get_ordinal_scale(view)
    counts = count_actions(log.other, len(view.other))
    if view.cooperation:
        baseline = view.cooperation[1]
    elif action_values:
        level = np.median(compute_baseline(log, log.other, action_values.other))
        baseline = int(abs(action_values.other - level).argmin())
    else:
        baseline = int(counts.argmax())
    if action_values:
        is_deviation = action_values.other < action_values.other[baseline]
    else:
        is_deviation = np.arange(len(counts)) != baseline
    deviations = np.flatnonzero(is_deviation & (counts > 0)).tolist()
    if not deviations:
        return None

    belief = _run_burn_in(machine, baseline)
    if action_values:
        reported_action = view.cooperation[0] if view.cooperation else None
        outcome = action_values.own
    else:
        reported_action = int((belief @ machine.outputs).argmax())
        outcome = np.eye(len(view.own))[reported_action]

    def compute_path(impulse: int) -> Floats:
        beliefs = [belief]
        for action in [baseline] * ROUNDS_BEFORE + [impulse] + [baseline] * (ROUNDS_AFTER - 1):
            beliefs.append(_predict_state(machine, machine.outputs, beliefs[-1], action))
        return np.array(beliefs) @ machine.outputs @ outcome

    control = compute_path(baseline)
    paths = {action: compute_path(action) for action in deviations}
    deviation = max(
        paths, key=lambda action: abs(paths[action] - control).sum().round(_EFFECT_DECIMALS)
    )
    return ImpulseResponse(baseline, deviation, reported_action, paths[deviation], control)


def _run_burn_in(machine: Machine, other_action: int) -> Floats:
    """Return the state distribution after the burn-in, without slips, which would trigger Grim."""
    is_intended = machine.outputs > MAX_SLIP * machine.outputs.max(axis=1, keepdims=True)
    outputs = normalize_rows(np.where(is_intended, machine.outputs, 0))
    belief = machine.opening
    for _ in range(_BURN_IN_ROUNDS):
        belief = _predict_state(machine, outputs, belief, other_action)
    return belief


def _predict_state(machine: Machine, outputs: Floats, belief: Floats, other_action: int) -> Floats:
    """Return the next state's distribution, marginalized over the machine's own action."""
    support = np.flatnonzero(belief)
    weights = belief[support, None] * outputs[support]
    return propagate_weights(machine, support, weights)[:, other_action].sum(axis=0)

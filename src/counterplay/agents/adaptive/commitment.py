"""Stackelberg leadership: temporary commitment to one action, so that a learner adapts to it.

A learning opponent can take longer to adapt than any of the agent's models looks ahead. Only an
opponent that explores can be such a learner, so a commitment ends early once the opponent has
become predictable.
"""

import math

from counterplay._jit.indirect_call import jit_internal
from counterplay.agents.adaptive.agent_state import AgentState

_PREDICTABLE_LIKELIHOOD = 0.92
_LIKELIHOOD_LOSS_PER_NOISE = 4
"""An opponent is predictable at a mean likelihood of 0.92 - 4 * noise, which noise alone allows."""
_MIN_GAIN = 0.1
"""The payoff per round, in [0, 1], that a successful commitment must add."""
_ROUND_OFFSET = 50
"""Gives an early commitment a useful length."""
_BACKOFF_FACTOR = 4
"""A commitment in round t rules out another before 4 t, so failures cost O(sqrt(t)) in all."""
_MIN_HORIZON_RATIO = 4
"""The rest of the match must be this many times the length of a commitment, to repay it."""
_GRACE_ROUNDS = 30
"""A commitment ends in round 2 t + 30 if the opponent has been predictable since round t."""


@jit_internal
def update_commitment(state: AgentState, rounds_left: float) -> bool:
    """Start a commitment if one is due. Return whether this round is part of one."""
    status = state.status[0]
    t = status["round_index"]
    threshold = _PREDICTABLE_LIKELIHOOD - _LIKELIHOOD_LOSS_PER_NOISE * state.rules.noise
    if status["mean_likelihood"] < threshold:
        status["last_unpredictable_round"] = t
        can_gain = status["mean_payoff"] < state.game.commitment_payoff - _MIN_GAIN
        if can_gain and t >= status["next_commitment_round"]:
            length = state.settings.commitment_scale * math.sqrt(t + _ROUND_OFFSET)
            can_repay = rounds_left > _MIN_HORIZON_RATIO * length
            status["commitment_end_round"] = t + length if can_repay else t
            status["next_commitment_round"] = _BACKOFF_FACTOR * t
    early_end_round = 2 * status["last_unpredictable_round"] + _GRACE_ROUNDS
    return t < status["commitment_end_round"] and t < early_end_round

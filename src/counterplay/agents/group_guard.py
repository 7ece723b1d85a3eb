"""The safety guard in general games. `safety_wrapper` has the two-player case.

Let v be the long-run payoff that the maximin strategy guarantees, and h a potential on the states.
A step in state s with the own action a and the coalition's column c is credited with

    x(s, a, c) = payoff(s, a, c) + E[h(next state)] - h(s).

The potential is the bias of the maximin strategy, so that strategy earns x >= v against every
column. The guard plays it whenever the chosen action could violate

    sum of x over t steps >= (v - margin) * t - slack,

or could lead to a state from which v is no longer guaranteed. The potentials telescope, so the
expected total payoff is at least that bound minus the span of h. With one state, h is 0.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from counterplay._jit import jit_inline
from counterplay.agents.coalition import ColumnEncoding, build_unit_game, compute_column
from counterplay.agents.wrapper import make_runnable
from counterplay.core.games import BaseGame
from counterplay.core.group_player import GroupPlayer, GroupState, observe_step, select_move
from counterplay.core.rng import compute_cdf, sample_categorical
from counterplay.plan.security import CoalitionGame
from counterplay.utils.arrays import Bools, Floats, Ints, apply_tremble

_GAIN_TOLERANCE = 1e-9
"""Gains that differ by less than this differ only by rounding."""


class SafetyPolicy(NamedTuple):
    """The maximin strategy and the credits x, for payoffs in [0, 1].

    Attributes:
        value: v, the lowest gain of any state that the maximin strategy can reach.
        bias_span: The span of h over the states that the guard can reach.
        maximin_cdf: Shape (n_states, n_own).
        credits: Shape (n_states, n_own + 1, n_columns), by the intended action. The last row is
            that of the maximin strategy.
        worst_credits: The minimum over columns, of shape (n_states, n_own). It is -inf for an
            action that risks an irreversible loss.
    """

    value: float
    bias_span: float
    maximin_cdf: Floats
    credits: Floats
    worst_credits: Floats


class GroupGuardState(NamedTuple):
    inner: GroupState
    policy: SafetyPolicy
    encoding: ColumnEncoding
    required_payoff: float
    """v - margin."""
    surplus: Floats
    """The sum of the credits minus its lower bound, of shape (1,)."""
    credit_row: Ints
    """The row of `policy.credits` for this step, of shape (1,)."""

    @jit_inline
    def select_move(self, game_state: int, u: float) -> int:
        action = select_move(self.inner, game_state, u)
        if self.surplus[0] + self.policy.worst_credits[game_state, action] < self.required_payoff:
            return sample_categorical(self.policy.maximin_cdf[game_state], u)
        self.credit_row[0] = action
        return action

    @jit_inline
    def observe_step(self, game_state: int, moves: Ints, payoff: float) -> None:
        column = compute_column(self.encoding, moves)
        credit = self.policy.credits[game_state, self.credit_row[0], column]
        self.surplus[0] += credit - self.required_payoff
        self.credit_row[0] = -1
        observe_step(self.inner, game_state, moves, payoff)


class GuardedGroupPlayer(GroupPlayer):
    """A player inside the guard. Other attributes, such as `model()`, are those of `inner`."""

    def __init__(self, inner: GroupPlayer, noise: float, margin: float, slack: float) -> None:
        policy = solve_safety_policy(inner.game, inner.seat, float(noise))
        self.inner = inner
        self.wrapper_state = GroupGuardState(
            inner.state,
            policy,
            ColumnEncoding.from_game(inner.game, inner.seat),
            required_payoff=policy.value - margin,
            surplus=np.array([float(slack)]),
            credit_row=np.full(1, -1, dtype=np.int64),
        )
        super().__init__(make_runnable(self.wrapper_state), inner.game, inner.seat, inner.seed)

    def __getattr__(self, name: str) -> Any:
        # `self.inner` would recurse while a copy or a pickle is being restored.
        return getattr(object.__getattribute__(self, "inner"), name)

    @property
    def surplus(self) -> float:
        """The sum of the credits minus its lower bound."""
        return float(self.wrapper_state.surplus[0])

    def get_rounds_until_update(self) -> int | None:
        return self.inner.get_rounds_until_update()

    def update_from_steps(self, states: Ints, moves: Ints) -> None:
        self.inner.update_from_steps(states, moves)
        if self.inner.state is not self.wrapper_state.inner:
            self.wrapper_state = self.wrapper_state._replace(inner=self.inner.state)
            self.state = make_runnable(self.wrapper_state)

    def close(self) -> None:
        self.inner.close()


@lru_cache(maxsize=16)  # solving the game takes longer than most matches
def solve_safety_policy(game: BaseGame, seat: int, noise: float) -> SafetyPolicy:
    """Return the guard's tables for `seat`, whose moves are replaced with probability `noise`."""
    tables = build_unit_game(game, seat)
    tremble = apply_tremble(np.eye(game.action_counts[seat]), noise)
    mix = tables._replace(payoffs=tremble @ tables.payoffs).solve_maximin().mix
    # The distribution of the realized action after each intended one, and then after `mix`.
    realized = np.concatenate([np.tile(tremble, (len(mix), 1, 1)), (mix @ tremble)[:, None]], 1)
    gain, potential = _solve_gain_and_potential(tables, realized[:, -1])
    is_safe = _find_safe_states(tables, realized[:, -1], gain)
    next_potentials = _compute_expectation(tables, potential)
    credits = realized @ (tables.payoffs + next_potentials) - potential[:, None, None]
    is_risky = (realized @ _compute_expectation(tables, ~is_safe)).any(axis=2)
    return SafetyPolicy(
        value=float(gain[is_safe].min()),
        bias_span=float(np.ptp(potential[is_safe])),
        maximin_cdf=compute_cdf(mix),
        credits=credits,
        worst_credits=np.where(is_risky, -np.inf, credits.min(axis=2))[:, :-1].copy(),
    )


def _compute_expectation(tables: CoalitionGame, values: Floats | Bools) -> Floats:
    """Return the expected `values` of the next state, of shape (n_states, n_own, n_columns)."""
    return (tables.chances * values[tables.successors]).sum(axis=-1)


def _solve_gain_and_potential(tables: CoalitionGame, mix: Floats) -> tuple[Floats, Floats]:
    """Return the gain g of `mix` in each state, and h such that payoff + E[h'] - h >= g."""
    from counterplay.plan.mdp import compute_optimal_policy  # slow to import

    mdp = tables.build_adversary_mdp(mix)
    policy = compute_optimal_policy(mdp, 1.0)
    gain, bias = np.negative(mdp.apply_policy(policy).solve_gain_and_bias())
    # The bias satisfies the inequality only for columns that keep the gain. A multiple of the gain
    # extends it to those that raise the gain (Puterman, 1994, proposition 9.1.1).
    violations = (gain + bias)[:, None] + mdp.rewards - mdp.compute_expectation(bias)
    increases = mdp.compute_expectation(gain) - gain[:, None]
    is_increase = increases > _GAIN_TOLERANCE
    multiple = (violations[is_increase] / increases[is_increase]).max(initial=0.0)
    return gain, bias + multiple * gain


def _find_safe_states(tables: CoalitionGame, mix: Floats, gain: Floats) -> Bools:
    """Return the states from which `mix` reaches no lower gain than it can from the start."""
    is_possible = tables.chances * mix[:, :, None, None] > 0
    lowest_gain = gain
    while True:
        reached = lowest_gain[tables.successors].min((1, 2, 3), where=is_possible, initial=np.inf)
        if (reached >= lowest_gain - _GAIN_TOLERANCE).all():
            return lowest_gain >= lowest_gain[tables.initial > 0].min() - _GAIN_TOLERANCE
        lowest_gain = np.minimum(lowest_gain, reached)

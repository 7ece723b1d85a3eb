"""Ablations: each component that `Settings` can disable raises the payoff against some opponents.

Each required gain is about half of the measured one, or less.
"""

import numpy as np
from support.machines import PD

import counterplay as cp
from counterplay.agents.adaptive.settings import Settings


def measure_gain(setting, opponents, game, rounds, noise=0.0, warmup=0):
    """Return the mean payoff with default settings minus that with `setting` at 0."""

    def measure_payoff(settings):
        agent = cp.strategy("adaptive", settings=settings)
        matches = (
            cp.play(agent, opponent, game, rounds, noise, seed)
            for seed, opponent in enumerate(opponents)
        )
        return np.mean([match.payoffs[warmup:, 0].mean() for match in matches])

    return measure_payoff(Settings()) - measure_payoff(Settings(**{setting: 0}))


def play_combination_lock(own, other):
    """Cooperate only directly after the other's sequence C, D, C."""
    return 0 if other[-3:] == [0, 1, 0] else 1


def test_prior_avoids_triggering_a_permanent_punishment():
    assert measure_gain("prior_weight", [cp.strategy("grudger")], PD, 200) > 1


def test_markov_models_learn_opponents_that_react_to_joint_actions():
    rng = np.random.default_rng(0)
    opponents = [
        cp.markov_teammate("joint-1+joint-2", lambda *_: int(rng.integers(2)), PD)
        for _ in range(40)
    ]
    assert measure_gain("markov_weight", opponents, PD, 600, noise=0.05) > 0.15


def test_beam_search_learns_permutation_automata():
    """Their state depends on the entire history, so no Markov model of finite order fits."""
    rng = np.random.default_rng(0)
    opponents = [
        cp.Machine.deterministic(
            [0, 1, *rng.integers(2, size=n_states - 2)],
            np.column_stack([rng.permutation(n_states), rng.permutation(n_states)]),
        )
        for n_states in (4, 5, 6) * 12
    ]
    assert measure_gain("search_weight", opponents, cp.game("pennies"), 500, noise=0.05) > 0.04


def test_context_mixing_exploits_an_opponent_that_predicts_the_agent():
    def beat_order_2_prediction(own, other):
        if len(other) < 3:
            return 0
        moves = np.array(other)
        is_same_context = (moves[:-2] == moves[-2]) & (moves[1:-1] == moves[-1])
        prediction = np.bincount(moves[2:][is_same_context], minlength=3).argmax()
        return (prediction + 1) % 3

    opponents = [beat_order_2_prediction]
    assert measure_gain("context_mixing_weight", opponents, cp.game("rps"), 500) > 0.3


def test_fixed_share_recovers_after_the_opponent_changes():
    def play_parity_then_lock(own, other):
        return sum(other) % 2 if len(own) < 1000 else play_combination_lock(own, other)

    opponents = [play_parity_then_lock] * 20
    assert measure_gain("switch_probability", opponents, PD, 1400, noise=0.05, warmup=1100) > 0.25


def test_exploration_bonus_discovers_a_rewarded_sequence():
    assert measure_gain("exploration_bonus", [play_combination_lock], PD, 600) > 0.6


def test_commitment_moves_a_learner_to_the_preferred_equilibrium():
    """The learner starts with the values of its own preferred equilibrium."""
    opponents = [cp.strategy("q-learning", initial=[0, 30])] * 4
    assert measure_gain("commitment_scale", opponents, cp.game("bos"), 5000) > 0.4

"""Prisoner's dilemma opponents from outside Axelrod's library. No prior is trained on them.

A policy is a generator that yields its move and receives (own move, other's move). It draws its
parameters from `parameter_rng`, which is the same in every match, and its moves from `move_rng`.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from support.machines import make_random_deterministic, make_random_stochastic

import counterplay as cp

C = 0
D = 1
PAYOFFS = cp.game("pd").get_payoffs(0).tolist()


def play_reputation_threshold(move_rng, parameter_rng):
    """Cooperate while a moving average of the other's defections is below a threshold."""
    smoothing = parameter_rng.uniform(0.05, 0.4)
    threshold = parameter_rng.uniform(0.15, 0.6)
    defection_rate = 0.0
    while True:
        _, other = yield int(defection_rate > threshold)
        defection_rate += smoothing * (other - defection_rate)


def play_payoff_deficit(move_rng, parameter_rng):
    """Defect while the other's total payoff is too far ahead."""
    max_deficit = parameter_rng.randrange(5, 40)
    deficit = 0
    while True:
        own, other = yield int(deficit > max_deficit)
        deficit += PAYOFFS[other][own] - PAYOFFS[own][other]


def play_counting_trigger(move_rng, parameter_rng):
    """Cooperate until the other has defected several times, then punish for a fixed period."""
    threshold = parameter_rng.randint(1, 4)
    punishment_rounds = parameter_rng.randint(2, 8)
    while True:
        defection_count = 0
        while defection_count < threshold:
            _, other = yield C
            defection_count += other
        for _ in range(punishment_rounds):
            yield D


def play_aspiration_learning(move_rng, parameter_rng):
    """Tend to switch after a payoff below the aspiration level, a moving average of payoffs."""
    aspiration = parameter_rng.uniform(1.5, 3.5)
    smoothing = parameter_rng.uniform(0.01, 0.2)
    move = C
    while True:
        move, other = yield move
        shortfall = aspiration - PAYOFFS[move][other]
        if move_rng.random() < shortfall:
            move = 1 - move
        aspiration -= smoothing * shortfall


def play_roth_erev(move_rng, parameter_rng):
    """Play each move in proportion to its decayed total payoff."""
    decay = parameter_rng.uniform(0.8, 0.99)
    propensities = [parameter_rng.uniform(3, 20), 3.0]
    while True:
        own, other = yield int(move_rng.random() * sum(propensities) > propensities[C])
        propensities = [decay * propensity + 0.01 for propensity in propensities]
        propensities[own] += PAYOFFS[own][other]


def play_moody_conditional_cooperation(move_rng, parameter_rng):
    """Reciprocate after cooperating, but return to cooperation slowly after defecting."""
    cooperation_probabilities = [
        [parameter_rng.uniform(0.9, 1), parameter_rng.uniform(0.1, 0.6)],
        [parameter_rng.uniform(0.2, 0.6), 0.1],
    ]
    own = C
    other = C
    while True:
        own, other = yield int(move_rng.random() > cooperation_probabilities[own][other])


def play_delayed_tit_for_tat(move_rng, parameter_rng):
    """Copy the other's move of two to four rounds ago."""
    queue = [C] * parameter_rng.randint(2, 4)
    while True:
        _, other = yield queue.pop(0)
        queue.append(other)


def play_periodic_probe(move_rng, parameter_rng):
    """Play tit for tat, but defect periodically and continue until the other retaliates."""
    period = parameter_rng.randint(8, 30)
    while True:
        other = C
        for _ in range(period):
            _, other = yield other
        yield D
        other = C
        while other == C:
            _, other = yield D
        yield C


STATIONARY_POLICIES = {
    "reputation threshold": play_reputation_threshold,
    "payoff deficit": play_payoff_deficit,
    "counting trigger": play_counting_trigger,
    "aspiration learning": play_aspiration_learning,
    "Roth-Erev": play_roth_erev,
    "moody conditional cooperation": play_moody_conditional_cooperation,
    "delayed tit for tat": play_delayed_tit_for_tat,
    "periodic probe": play_periodic_probe,
}


def play_policy_switch(move_rng, parameter_rng):
    """Play one of the stationary policies for 30 to 120 rounds, and then another."""
    policies = parameter_rng.sample(list(STATIONARY_POLICIES.values()), 2)
    first, second = (policy(move_rng, parameter_rng) for policy in policies)
    move = next(first)
    for _ in range(parameter_rng.randint(30, 120)):
        move = first.send((yield move))
    yield from second


@dataclass(frozen=True)
class GeneratorStrategy:
    policy: Callable
    parameter_seed: int

    def start(self, game, seat, seed, **settings):
        return GeneratorPlayer(self.policy(random.Random(seed), random.Random(self.parameter_seed)))


class GeneratorPlayer:
    def __init__(self, generator):
        self.generator = generator
        self.move = next(generator)

    def act(self):
        return self.move

    def observe(self, own, other):
        self.move = self.generator.send((own, other))


def draw_families(family_size, seed):
    """Return a dict from each family's name to `family_size` random members."""
    rng = np.random.default_rng(seed)

    def draw_generator_strategy(policy):
        return GeneratorStrategy(policy, int(rng.integers(2**32)))

    policies = {**STATIONARY_POLICIES, "policy switch": play_policy_switch}
    factories = {
        **{name: partial(draw_generator_strategy, policy) for name, policy in policies.items()},
        "machine": lambda: make_random_deterministic(rng, rng.integers(2, 7)),
        "hidden Markov": lambda: make_random_stochastic(rng, rng.integers(2, 5), joint=True),
        "Q-learner": lambda: cp.strategy(
            "q-learning",
            alpha=rng.uniform(0.1, 0.5),
            epsilon=rng.uniform(0.02, 0.1),
            initial=rng.uniform(0, 40),
        ),
    }
    return {name: [draw() for _ in range(family_size)] for name, draw in factories.items()}

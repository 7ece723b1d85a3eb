"""A small mixed tournament, and a strategy that makes it fail once."""

import os

import numpy as np

import counterplay as cp
from support.machines import PD

STRATEGIES = [
    cp.strategy("random"),
    cp.strategy("grim"),
    cp.strategy("q-learning"),
    lambda own, other: sum(other) % 2,
]


def run_tournament(*extra_strategies, **options):
    strategies = [*STRATEGIES, *extra_strategies]
    return cp.tournament(strategies, PD, 40, 4, 0.1, seed=3, stop=0.02, **options)


def assert_same_results(actual, expected):
    np.testing.assert_array_equal(actual.payoffs, expected.payoffs)
    np.testing.assert_array_equal(actual.rounds, expected.rounds)


def make_failing_strategy(flag_path, fail=lambda: os._exit(9)):
    """Return a strategy that cooperates, but calls `fail` if it can delete `flag_path`."""

    def choose_move(own, other):
        try:
            os.remove(flag_path)
        except FileNotFoundError:
            return 0
        return fail()

    return choose_move

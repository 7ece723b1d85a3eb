import pytest
from support.rule_players import make_memoryless_rule, simulate_log

import counterplay as cp
from counterplay.analysis.frequency_traits import (
    describe_insistence,
    describe_opening,
    describe_repetition,
)
from counterplay.analysis.trait_text import INSUFFICIENT_DATA


def simulate_memoryless(rate, n_matches=40, game="bos"):
    """The player takes action 1 at `rate`, against a uniformly random partner."""
    player = make_memoryless_rule(rate)
    return simulate_log(player, make_memoryless_rule(0.5), n_matches, 20, game=cp.game(game))


@pytest.mark.parametrize(
    ("rate", "n_matches", "expected"),
    [(1, 40, "D"), (0.5, 40, "various moves"), (1, 4, INSUFFICIENT_DATA)],
)
def test_opening_requires_a_significant_majority(rate, n_matches, expected):
    assert describe_opening(simulate_memoryless(rate, n_matches, "pd")).answer == expected


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_repetition_rate_matches_independent_draws(rate):
    estimate = describe_repetition(simulate_memoryless(rate)).estimate
    assert estimate.value == pytest.approx(rate**2 + (1 - rate) ** 2, abs=0.05)


@pytest.mark.parametrize(("rate", "expected"), [(0.1, "yes"), (0.9, "no")])
def test_insistence_follows_the_preferred_equilibrium(rate, expected):
    assert describe_insistence(simulate_memoryless(rate)).answer == expected


def test_insistence_is_undefined_without_conflicting_equilibria():
    assert describe_insistence(simulate_memoryless(0.5, game="pennies")) is None

import numpy as np
import pytest
from support.rule_players import (
    add_slips,
    concatenate_logs,
    make_memoryless_rule,
    make_reciprocator,
    simulate_log,
)

from counterplay.analysis.permutation_test import run_permutation_test


def compare_logs(first, second, n_players=None):
    log = concatenate_logs(first, second, n_players=n_players)
    return run_permutation_test(log, log.columns["treatment"].tolist())


def simulate_reciprocator(forgiveness, seed, n_matches=10, n_rounds=30):
    player = make_reciprocator(forgiveness, slip=0.02)
    return simulate_log(player, make_memoryless_rule(0.3), n_matches, n_rounds, seed)


def simulate_tit_for_two_tats(partner_defection_rate, seed):
    player = add_slips(lambda own, other, rng: other[:, -2:].sum(axis=1) == 2, 0.03)
    return simulate_log(player, make_memoryless_rule(partner_defection_rate), 10, 30, seed)


def compare_equal_groups(seed):
    return compare_logs(simulate_reciprocator(0.3, seed), simulate_reciprocator(0.3, seed + 1))


def compare_with_unequal_partners(seed):
    first = simulate_tit_for_two_tats(0.2, seed)
    return compare_logs(first, simulate_tit_for_two_tats(0.6, seed + 1))


def compare_heterogeneous_players(seed):
    """Each group has 12 players, who keep their own forgiveness for three matches."""
    logs = []
    for group_seed in (seed, seed + 1):
        forgiveness = np.random.default_rng([group_seed, 1]).uniform(0, 0.7, 12).repeat(3)
        logs.append(simulate_reciprocator(forgiveness, group_seed, n_matches=36, n_rounds=15))
    return compare_logs(*logs, n_players=24)


def compare_single_matches(seed):
    logs = [simulate_reciprocator(0.3, seed + i, n_matches=1, n_rounds=200) for i in range(2)]
    return compare_logs(*logs)


def test_different_forgiveness_is_detected_and_located():
    result = compare_logs(simulate_reciprocator(0.1, seed=0), simulate_reciprocator(0.5, seed=1))
    assert max(result.p_value, result.reaction_p_value) < 0.01
    assert "the other's D" in result.widest
    assert abs(result.rates[0] - result.rates[1]) == pytest.approx(0.4, abs=0.15)


@pytest.mark.parametrize(
    ("unit", "compare_groups"),
    [
        ("matches", compare_equal_groups),
        ("matches", compare_with_unequal_partners),
        ("players", compare_heterogeneous_players),
        ("stretches of time", compare_single_matches),
    ],
)
def test_false_positive_rate_is_at_most_nominal(unit, compare_groups):
    results = [compare_groups(seed) for seed in range(0, 80, 2)]
    assert {result.unit for result in results} == {unit}
    p_values = np.array([result.p_value for result in results])
    # The 99th percentile of Binomial(40, 0.05) is 6.
    assert np.count_nonzero(p_values <= 0.05) <= 5
    assert 0.3 < p_values.mean() < 0.75


def test_different_biases_do_not_imply_different_reactions():
    logs = [
        simulate_log(make_memoryless_rule(bias), make_memoryless_rule(0.5), 10, 30, seed)
        for seed, bias in enumerate([0.2, 0.7])
    ]
    result = compare_logs(*logs)
    assert result.p_value < 0.01
    assert result.reaction_p_value > 0.05


def test_too_few_units_give_no_p_value():
    first = simulate_reciprocator(0, seed=0, n_matches=1)
    result = compare_logs(first, simulate_reciprocator(0.9, seed=1, n_matches=1))
    assert result.p_value is None
    assert result.format_sentences()[0].startswith("Too little data to tell")

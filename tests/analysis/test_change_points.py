import pytest
from support.rule_players import (
    make_memory_one_rule,
    make_memoryless_rule,
    make_reciprocator,
    make_switching_rule,
    simulate_log,
)
from support.traits import estimate_traits


def test_end_game_is_detected_and_excluded_from_other_traits():
    player = make_switching_rule(make_reciprocator(slip=0.01), make_memoryless_rule(0.95), 13)
    traits = estimate_traits(simulate_log(player, make_memoryless_rule(0.2), 40, 15))
    assert "last 2 rounds" in traits["end_game"].detail
    assert traits["forgiveness"].estimate.value > 0.95


@pytest.mark.parametrize(
    "first_rule",
    [make_memoryless_rule(0.02), make_reciprocator(slip=0.02)],
    ids=["cooperator", "reciprocator"],
)
def test_change_point_is_located(first_rule):
    player = make_switching_rule(first_rule, make_memoryless_rule(0.98), 120)
    traits = estimate_traits(simulate_log(player, make_memoryless_rule(0.5), 1, 200))
    assert "round 121" in traits["change"].detail


def test_change_in_the_partner_is_not_attributed_to_the_player():
    player = make_memory_one_rule(0.1, 0.8, 0.3, 0.9)
    partner = make_switching_rule(make_memoryless_rule(0.1), make_memoryless_rule(0.8), 50)
    results = [estimate_traits(simulate_log(player, partner, 6, 100, seed)) for seed in range(20)]
    assert sum("change" in traits or "end_game" in traits for traits in results) <= 1

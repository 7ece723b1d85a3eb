import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import counterplay as cp
from counterplay.models.feature_space import build_feature_space
from counterplay.models.features import build_context_table, parse_features


def count_feature_values(features, shape=(2, 2)):
    return build_feature_space(parse_features(features), shape).space.sizes


def count_trailing_zeros(moves):
    return next((index for index, move in enumerate(reversed(moves)) if move), len(moves))


EVER_HIGHER = cp.Feature(
    "ever", ("no", "yes"), "no", lambda value, own, other: "yes" if own > other else value
)
DEFINITIONS = {
    "joint-1": lambda own, other: ([0, *own][-1], [0, *other][-1]),
    "joint-3": lambda own, other: ([0, 0, 0, *own][-3], [0, 0, 0, *other][-3]),
    "own-2": lambda own, other: [0, 0, *own][-2],
    "other-1": lambda own, other: [0, *other][-1],
    "own-parity": lambda own, other: own.count(0) % 2,
    "other-count-3": lambda own, other: other.count(0) % 3,
    "own-streak-3": lambda own, other: min(count_trailing_zeros(own), 3),
    EVER_HIGHER: lambda own, other: "yes" if any(np.greater(own, other)) else "no",
}


@given(
    st.lists(st.sampled_from(list(DEFINITIONS)), max_size=4),
    st.lists(st.tuples(st.integers(0, 1), st.integers(0, 2)), max_size=12),
)
def test_every_level_matches_the_definitions_in_any_feature_order(features, history):
    labeled_space = build_feature_space(parse_features(features), (2, 3))
    own_moves = [own for own, _ in history]
    other_moves = [other for _, other in history]
    expected = tuple(DEFINITIONS[feature](own_moves, other_moves) for feature in features)
    for k in range(len(features) + 1):
        table, cells, node = labeled_space.space.get_level(k)
        for own, other in history:
            node = table[node, 3 * own + other]
        assert labeled_space.get_values(cells[node]) == expected[:k]


@given(st.lists(st.integers(0, 2), max_size=8), st.integers(1, 4))
def test_context_encodes_the_last_symbols_with_the_latest_lowest(symbols, depth):
    table = build_context_table(np.arange(3), n_symbols=3, depth=depth)
    context = 0
    for symbol in symbols:
        assert table[context, symbol] == build_context_table(0, 3, depth)[context] + symbol
        context = table[context, symbol]
    assert context == int("".join(map(str, [0, *symbols[-depth:]])), base=3)


def test_only_reachable_values_are_counted():
    assert count_feature_values("own-parity+joint-1+joint-2") == [1, 2, 8, 32]
    assert count_feature_values("joint-2+joint-1", (3, 3)) == [1, 9, 81]
    assert count_feature_values("joint-1+own-1") == [1, 4, 4]


def test_state_limit_error_reports_the_state_count():
    with pytest.raises(cp.InputError, match="1,099,511,627,776 states"):
        cp.strategy("lcm", memory=20).start(cp.game("coordination"))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("parity", "Names look like"),
        ("mine-1", "Choose from: own, other, joint"),
        ("joint-0", "from 1 to"),
        (3, "must be a list"),
        (
            [cp.Feature("sum", [0, 1], 0, lambda value, own, other: value + own)],
            "sum takes the value 2",
        ),
    ],
)
def test_invalid_features_are_rejected(features, message):
    with pytest.raises(cp.InputError, match=message):
        count_feature_values(features)

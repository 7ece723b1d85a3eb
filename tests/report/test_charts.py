import pytest

from counterplay.report.charts import compute_ticks


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0, 1, [0, 0.2, 0.4, 0.6, 0.8, 1]),
        (0.1 + 0.2, 0.6, [0.3, 0.4, 0.5, 0.6]),
        (-3, 12, [-5, 0, 5, 10, 15]),
        (2, 2, [2, 2.2]),
    ],
)
def test_ticks_are_round_numbers_that_cover_the_range(low, high, expected):
    assert compute_ticks(low, high, max_intervals=5) == pytest.approx(expected)

import pytest
from support.machines import PD

import counterplay as cp

STRATEGIES = ["TFT", "ALLD", "ALLC"]
COOPERATIVE_PARTNER_LOG = cp.Log.from_moves([[0, 0, 0]] * 6 + [[1, 1, 1]] * 4, [[0, 0, 0]] * 10, PD)


@pytest.mark.parametrize("bootstrap", [0, 50])
def test_indistinguishable_strategies_have_one_share(bootstrap):
    (group,) = cp.shares(COOPERATIVE_PARTNER_LOG, STRATEGIES, bootstrap=bootstrap).groups
    assert group.shares == pytest.approx({"TFT+ALLC": 0.6, "ALLD": 0.4})
    assert group.indistinguishable == [["TFT", "ALLC"]]


def test_standard_error_is_binomial_when_strategies_are_known():
    (group,) = cp.shares(COOPERATIVE_PARTNER_LOG, STRATEGIES).groups
    assert group.standard_errors["ALLD"] == pytest.approx((0.4 * 0.6 / 10) ** 0.5)

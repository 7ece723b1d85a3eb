import numpy as np
import pytest
from support.machines import PD

import counterplay as cp
from counterplay.plan.pomdp import POMDP
from counterplay.responses.standard_error import estimate_standard_error


def test_the_error_against_a_coin_is_binomial():
    opponent = cp.Machine.from_table([[0.7, 0.3]], [[0, 0]]).to_machine(PD.get_view(1))
    opponent = opponent.with_metadata(usage=np.full((1, 2, 2), 100.0))
    always_defect = cp.strategy("always-defect").to_machine(PD.get_view(0))
    error = estimate_standard_error(POMDP.from_opponent(opponent, PD, 0, 0.0), always_defect, 1)
    assert error == pytest.approx((5 - 1) * np.sqrt(0.7 * 0.3 / 401))

import math

import pytest

import counterplay as cp
from counterplay.agents.adaptive.settings import Settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prior_weight": 0}, "settings must be"),
        (Settings(exploration_bonus=math.nan), "exploration_bonus"),
        (Settings(commitment_scale=math.inf), "commitment_scale"),
        (Settings(markov_weight=-1), "markov_weight"),
        (Settings(switch_probability=2), "switch_probability"),
        (Settings(prior_weight=0, markov_weight=0, search_weight=0), "must not all be 0"),
    ],
)
def test_invalid_settings_raise_input_error(settings, message):
    with pytest.raises(cp.InputError, match=message):
        cp.strategy("adaptive", settings=settings)

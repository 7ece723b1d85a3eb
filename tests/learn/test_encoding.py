import counterplay as cp
from counterplay.core.input_encoding import MissingInput
from counterplay.learn.encoding import encode_log
from counterplay.models.machine import Inputs

LOG = cp.Log.from_moves([[0, -1, 1, 0], [1]], [[1, 0, -1, 0], [0]])


def test_a_missing_input_ends_a_segment_and_a_missing_action_does_not():
    encoded = encode_log(LOG, Inputs.OTHER)
    assert encoded.start_indices.tolist() == [0, 3, 4]
    assert encoded.is_match_start.tolist() == [True, False, True]


def test_holding_the_state_keeps_each_match_in_one_segment():
    assert encode_log(LOG, Inputs.OTHER, MissingInput.HOLD).start_indices.tolist() == [0, 4]

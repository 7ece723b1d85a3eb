import counterplay as cp
from counterplay.learn.moving_average import moving_average


def test_the_window_does_not_cross_matches():
    log = cp.Log.from_moves([[1, 0, 0, 0], [1, -1, 0]], [[0] * 4, [0] * 3])
    assert moving_average(log, window=2)[:, 1].tolist() == [0.5, 1, 0.5, 0, 0.5, 1, 1]

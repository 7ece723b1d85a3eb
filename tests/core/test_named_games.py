import numpy as np
import pytest

import counterplay as cp


def test_parameters_set_the_payoffs():
    game = cp.game("PD: r=8, S=0,T=10,P=5")
    assert game.payoffs.tolist() == [[[8, 0], [10, 5]], [[8, 10], [0, 5]]]


def test_toml_file_defines_an_asymmetric_game(tmp_path):
    path = tmp_path / "entry.toml"
    path.write_text(
        'actions = [["in", "out"], ["a", "b", "c"]]\n'
        "payoffs = [[[1,2,3],[4,5,6]], [[0,1,0],[2,0,2]]]"
    )
    game = cp.game(path)
    assert game.name == "entry"
    assert game.get_view(1).shape == (3, 2)
    assert game.get_payoffs(1).tolist() == [[0, 2], [1, 0], [0, 2]]


def test_single_matrix_defines_a_symmetric_game(tmp_path):
    path = tmp_path / "dilemma.toml"
    path.write_text("payoffs = [[3, 0], [5, 1]]")
    assert np.array_equal(cp.game(path).payoffs, cp.game("pd").payoffs)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("prisoner", "no game"),
        ("pd:X=1", "X=1"),
        ("pd:R=high", "R=high"),
        ("pd:R=1,R=2", "each parameter once"),
        ("pd:R=nan", "not a finite"),
        ("rps:R=1", "parameter"),
        ("absent.toml", "No such file"),
    ],
)
def test_invalid_spec_is_rejected(spec, message):
    with pytest.raises(cp.InputError, match=message):
        cp.game(spec)

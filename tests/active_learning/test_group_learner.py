"""Probing with a state, with turns and with fixed other seats."""

import numpy as np
import pytest

import counterplay as cp

COUNT = cp.Statistic("count", "1")


def assert_same_play(model, truth, game, seat):
    """Compare the likeliest moves after the first, among random players."""
    strategies = [
        truth if other == seat else cp.strategy("random") for other in range(game.n_seats)
    ]
    log = cp.play_match(strategies, game, 600, seed=9).log.select(seat=seat)
    assert (model.predict(log).argmax(axis=1) == log.chosen)[1:].all()


def test_rule_of_the_state_and_the_last_move():
    game = cp.game("stochastic-pd")
    truth = cp.Machine.from_rule(
        lambda state, other: "C" if state == "poor" and other == "C" else "D",
        game,
        ["state", cp.Statistic("other", 0)],
        seat=1,
        opening="C",
    )
    result = cp.probe(truth, game)
    assert_same_play(result.model, truth, game, 1)
    assert result.rounds <= 500


def test_conditional_cooperator_among_fixed_seats():
    game = cp.game("public-goods")
    truth = cp.Machine.from_rule(lambda count: count >= 2, game, [COUNT], seat=2, opening=1)
    result = cp.probe(truth, game, 1000, seat=2, prober_seat=3)
    assert result.settled
    assert result.rounds < 1000
    assert_same_play(result.model, truth, game, 2)

    # These seats never vary, so their effect is untested.
    others = [cp.Machine.deterministic([action], [[0, 0]]) for action in (0, 1)]
    result = cp.probe(truth, game, seat=2, others=others)
    untested = "\n".join(result.not_ruled_out)
    assert "after seat 1 played 1" in untested
    assert "after seat 3 played 0" in untested


def test_threshold_of_a_second_mover_and_an_experiment():
    game = cp.game("ultimatum")
    truth = cp.Machine.from_rule(
        lambda offer: "accept" if offer >= 4 else "reject", game, [cp.Statistic("other", 0)], seat=1
    )
    result = cp.probe(truth, game, experiment=cp.best_response(truth, game).strategy)
    assert result.experiment == (200, 3.0)
    assert result.rounds >= 2 * result.log.n_moves
    assert_same_play(result.model, truth, game, 1)
    reply = cp.best_response(result.model, game)
    assert reply.description == "always play 4"
    assert reply.is_supported


def test_exploration_reaches_a_state_that_random_play_does_not():
    # Only one sequence of 12 moves of seat 0 leads to the last state.
    n_states = 13
    code = np.random.default_rng(0).integers(2, size=n_states)
    transitions = np.zeros((n_states, 2, 2, n_states))
    transitions[..., 0] = 1
    for state in range(n_states - 1):
        transitions[state, code[state]] = np.eye(n_states)[state + 1]
    game = cp.MarkovGame(np.zeros((n_states, 2, 2, 2)), transitions)
    truth = cp.Machine.from_rule(lambda state: state == n_states - 1, game, ["state"], seat=1)
    result = cp.probe(truth, game, 800)
    assert np.count_nonzero(result.log.chosen) >= 5


@pytest.mark.parametrize("name", ["ultimatum:total=3", "public-goods:players=3"])
def test_log_resumes_after_a_cut_at_any_byte(tmp_path, name):
    game = cp.game(name)
    player = cp.Machine.deterministic([0], [[0]], name="bot")
    path = tmp_path / "probe.csv"
    first = cp.probe(player, game, 20, log=path)
    content = path.read_bytes()
    saved = cp.read_log(path)
    assert "probe" not in saved.players
    assert saved.select("bot").n_moves == first.log.n_moves
    last_row_start = content.rindex(b"\n", 0, -1) + 1
    for end in range(last_row_start, len(content), 3):
        path.write_bytes(content[:end])
        assert cp.probe(player, game, 21, log=path, resume=True).rounds == 21
        assert path.read_bytes().startswith(content[:last_row_start])
        assert path.read_bytes().count(b"\n") == 22
    with pytest.raises(cp.InputError, match="Cannot resume"):
        cp.probe(player, game, 30, log=path, resume=True, name="another")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("pd", {"others": [cp.strategy("random")]}, "must hold 0 strategies"),
        ("public-goods", {"others": [cp.strategy("random")] * 3}, "must hold 2 strategies"),
        ("public-goods", {"prober_seat": 1}, "must differ from seat"),
    ],
)
def test_invalid_seats_are_refused(name, options, message):
    with pytest.raises(cp.InputError, match=message):
        cp.probe(cp.strategy("random"), cp.game(name), **options)

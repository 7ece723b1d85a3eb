import pickle

import numpy as np
import pytest
from support.machines import PD, make_random_stochastic

import counterplay as cp
from counterplay.agents.monitored_response import MonitoredResponse

TFT = cp.strategy("tit-for-tat")
TF2T = cp.strategy("tit-for-2-tat")
COOPERATOR = cp.strategy("always-cooperate")


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(
    ("model", "game"),
    [
        (TF2T, PD),
        (cp.strategy("generous-tit-for-tat"), PD),
        (make_random_stochastic(np.random.default_rng(3), 3), PD),
        (cp.strategy("beat-last"), cp.game("rps")),
    ],
)
def test_a_correct_model_is_kept(model, game, noise):
    reply = cp.best_response(model, game, noise=noise)
    for seed in range(3):
        match = cp.play(reply.agent, model, game, 1000, noise, seed)
        expected = cp.play(reply.strategy, model, game, 1000, noise, seed)
        assert np.array_equal(match.moves, expected.moves)
        assert match.players[0].rejection_round is None


def test_a_deterministic_model_is_rejected_at_its_first_error_and_cooperation_resumes():
    match = cp.play(cp.best_response(COOPERATOR, PD).agent, TFT, PD, seed=0)
    assert match.players[0].rejection_round == 2
    assert match.moves[:4, 0].tolist() == [1, 1, 0, 0]
    assert match.mean_payoffs[0] > 2.9


def test_a_late_change_is_detected_quickly():
    def choose_action(own, other):
        return other[-1] if len(own) >= 1000 else 0

    agent = cp.best_response(cp.strategy("random", p=0.99), PD).agent
    assert 1000 < cp.play(agent, choose_action, PD, 1020, seed=0).players[0].rejection_round < 1012


def test_errors_that_raise_the_payoff_are_tolerated():
    agent = cp.best_response(cp.strategy("always-defect"), PD).agent
    assert cp.play(agent, COOPERATOR, PD, seed=0).mean_payoffs[0] == 5


def test_a_payoff_below_the_promise_rejects_the_model():
    agent = cp.best_response(cp.strategy("random", p=0.65), PD).agent
    # The likelihood-ratio test is disabled, so only the payoff can reject the model.
    guard = agent.start(PD, 0, 0)
    state = guard.inner.wrapper_state._replace(threshold=np.inf)
    for t in range(200):
        state.observe(state.act(0.5), t % 2)
    assert 100 < guard.rejection_round < 200


def test_an_unsupported_response_is_abandoned_sooner():
    model = cp.strategy("random", p=0.8)
    response = cp.best_response(model, PD).strategy
    supported, unsupported = (
        cp.play(MonitoredResponse(response, model, is_supported), TFT, PD, seed=0).players[0]
        for is_supported in (True, False)
    )
    assert unsupported.rejection_round < supported.rejection_round


def test_it_adapts_in_the_second_seat_of_a_rectangular_game():
    game = cp.Game([np.zeros((2, 3)), [[4, 0, 1], [0, 3, 1]]])
    model, opponent = (
        cp.Machine.deterministic([action], [[0, 0, 0]], view=game.get_view(0)) for action in (0, 1)
    )
    agent = cp.best_response(model, game, seat=1).agent
    assert cp.play(model, agent, game, seed=0).mean_payoffs[1] == 4
    assert cp.play(opponent, agent, game, seed=0).mean_payoffs[1] > 2.7


def test_a_pickled_agent_played_by_hand_repeats_the_match():
    agent = cp.best_response(TF2T, PD).agent
    moves = cp.play(agent, TFT, PD, 30, seed=0).moves
    player = pickle.loads(pickle.dumps(agent)).start(PD, 0, seed=0)
    for own, other in moves:
        assert player.act() == own
        player.observe(own, other)
    assert player.rejection_round == 2


def test_parallel_workers_give_the_same_tournament():
    agent = cp.best_response(TF2T, PD).agent
    serial, parallel = (
        cp.tournament([agent], PD, jobs=jobs, against=[TFT, TF2T]) for jobs in (1, 2)
    )
    assert np.array_equal(serial.payoffs, parallel.payoffs, equal_nan=True)


def test_a_game_with_other_actions_is_refused():
    with pytest.raises(cp.InputError):
        cp.best_response(TF2T, PD).agent.start(cp.game("rps"))

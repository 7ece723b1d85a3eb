"""Support for responses in general games."""

import pytest

import counterplay as cp

RANDOM = cp.strategy("random")


def fit_seat(strategies, game, seat, rounds=3000, noise=0.0, **options):
    log = cp.play_match(strategies, game, rounds, noise, seed=1).log
    return cp.fit(log, seat=seat, **options)


def test_varied_log_supports_the_response_also_after_saving(tmp_path):
    game = cp.game("stochastic-pd")
    truth = cp.strategy("tit-for-tat")
    fit_seat([RANDOM, truth], game, 1).save(tmp_path / "model.json")
    reply = cp.best_response(cp.load(tmp_path / "model.json"))
    assert reply.is_supported
    assert not reply.relies_on_unknown
    assert reply.best_supported is reply
    low, high = reply.interval
    assert low <= cp.play_match([reply.strategy, truth], game, 1000).mean_payoffs[0] <= high
    assert high - low < 0.3


def test_input_that_never_varied_is_untested():
    game = cp.game("public-goods:players=3")
    cooperator = cp.strategy("always-cooperate")
    reply = cp.best_response(fit_seat([cooperator, cp.strategy("grim"), cooperator], game, 1), game)
    assert reply.description == "always play 0"
    assert reply.reason == "the log has no move of seat 1 after the partner played 0"
    assert reply.interval[0] <= 1
    assert reply.best_supported.description == "always play 1"
    assert reply.upper_bound >= reply.mean_payoff


def test_model_that_misses_an_input_supports_nothing():
    game = cp.game("stochastic-pd")
    log = cp.play_match([RANDOM, cp.strategy("tit-for-tat")], game, 3000, seed=1).log.select(seat=1)
    view = cp.build_view(game, seat=1)
    coin = cp.Machine.from_table([[0.5, 0.5]], [[0]], view=view).with_sample(log)
    reply = cp.best_response(coin, game)
    assert "its errors depend on" in reply.reason
    assert reply.best_supported is None


@pytest.mark.parametrize(
    ("fitted_game", "game"), [("pd", "stochastic-pd"), ("public-goods:players=3", "public-goods")]
)
def test_log_of_another_game_supports_nothing(fitted_game, game):
    fitted_game = cp.game(fitted_game)
    model = fit_seat([RANDOM] * fitted_game.n_seats, fitted_game, 1, rounds=500)
    assert "other seats or states" in cp.best_response(model, cp.game(game)).reason

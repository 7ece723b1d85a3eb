from support.machines import play_against_random
from support.rule_players import make_price_game

import counterplay as cp
from counterplay.analysis.impulse_response import ROUNDS_BEFORE, compute_impulse_response


def test_mean_price_drops_for_the_duration_of_the_punishment():
    game = make_price_game()
    table = [[1] * 8 + [0] * 2, [2] * 10, [3] * 10, [0] * 10]
    machine = cp.Machine.deterministic([8, 1, 1, 1], table, view=game.get_view(0))
    response = compute_impulse_response(machine, play_against_random(machine, 1500, game=game))
    assert response.with_deviation[ROUNDS_BEFORE : ROUNDS_BEFORE + 6].tolist() == [9, 2, 2, 2, 9, 9]

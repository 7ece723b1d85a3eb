import numpy as np
import pytest
from support.general_games import make_random_markov_game
from support.teams import RulePlayer

import counterplay as cp
from counterplay.agents.group_guard import solve_safety_policy
from counterplay.core.player import is_compiled


def compute_worst_total(player, game, n_steps):
    """Return the lowest expected total that seat 1 can cause, by search over the game tree.

    The guarded strategy always intends action 0, and seat 1 sees the guard's state.
    """
    state = player.wrapper_state

    def search_tree(game_state, surplus, steps_left):
        if steps_left == 0:
            return 0.0
        state.surplus[0] = surplus
        state.credit_row[0] = -1
        mix = np.eye(2)[0]
        if game.active[game_state, 0]:
            player.state.select_move(game_state, 0.5)
            if state.credit_row[0] == -1:
                mix = np.diff(state.policy.maximin_cdf[game_state], prepend=0)
        credit_row = state.credit_row[0]
        totals = []
        for other in range(2 if game.active[game_state, 1] else 1):
            state.surplus[0] = surplus
            state.credit_row[0] = credit_row
            player.state.observe_step(game_state, np.array([0, other], np.int16), 0.0)
            next_surplus = player.surplus
            total = mix @ game.payoffs[game_state, 0, :, other]
            for next_state, chance in enumerate(mix @ game.transitions[game_state, :, other]):
                if chance:
                    total += chance * search_tree(next_state, next_surplus, steps_left - 1)
            totals.append(total)
        return min(totals)

    return search_tree(0, player.surplus, n_steps)


@pytest.mark.parametrize("seed", range(4))
def test_expected_total_meets_the_bound_against_the_worst_opponent(seed):
    game = make_random_markov_game(np.random.default_rng(seed), 2, 2, has_turns=seed % 2 == 1)
    player = cp.Guarded(lambda own, other: 0, margin=0, slack=0).start(game, 0, seed)
    bias_span = player.wrapper_state.policy.bias_span * np.ptp(game.payoffs[:, 0])
    assert compute_worst_total(player, game, 6) >= 6 * cp.security(game).value - bias_span - 1e-6


@pytest.mark.parametrize("seed", range(12))
def test_maximin_credit_is_at_least_the_value_in_multichain_games(seed):
    rng = np.random.default_rng(seed)
    transitions = np.eye(5)[
        np.maximum(rng.integers(5, size=(5, 2, 2)), np.arange(5)[:, None, None])
    ]
    game = cp.MarkovGame(rng.random((5, 2, 2, 2)), transitions)
    policy = solve_safety_policy(game, 0, 0.0)
    payoffs = game.payoffs[:, 0]
    assert policy.value * np.ptp(payoffs) + payoffs.min() <= cp.security(game).value + 1e-9
    mix = np.diff(policy.maximin_cdf, prepend=0)
    is_allowed = np.isfinite(policy.worst_credits) | (mix > 0)
    reached = {0}
    for state in range(5):  # No transition leads to a lower state.
        if state in reached:
            assert policy.credits[state, -1].min() >= policy.value - 1e-7
            reached |= set(np.nonzero(transitions[state, is_allowed[state]])[-1].tolist())


def test_move_with_an_irreversible_loss_is_overridden_despite_the_slack():
    payoffs = np.zeros((2, 2, 2, 2))
    payoffs[0, 0] = [[0.5, 0.5], [1, 1]]
    game = cp.MarkovGame(payoffs, np.eye(2)[[[[0, 0], [0, 1]], [[1, 1], [1, 1]]]])
    match = cp.play(cp.Guarded(lambda own, other: 1), cp.strategy("random"), game, 200, seed=0)
    assert match.mean_payoffs[0] == 0.5


@pytest.mark.parametrize("game_name", ["public-goods", "stochastic-pd"])
def test_compiled_and_external_players_are_held_at_the_bound(game_name):
    game = cp.game(game_name)
    cooperation = game.actions[0].index(game.find_cooperative_label(0))
    defectors = [cp.strategy("always-d")] * (game.n_seats - 1)
    compiled, external = (
        cp.play_match([strategy, *defectors], game, 2000, seed=0)
        for strategy in (
            cp.strategy("guarded:always-c", slack=2),
            cp.Guarded(RulePlayer(lambda *_: cooperation), slack=2),
        )
    )
    assert is_compiled(compiled.players[0].state)
    assert (compiled.moves == external.moves).all()
    payoff_range = np.ptp(game.payoffs[0] if game.n_states == 1 else game.payoffs[:, 0])
    bounds = (cp.security(game).value - 0.05 * payoff_range) * np.arange(1, 2001) - 2 * payoff_range
    surpluses = compiled.payoffs[:, 0].cumsum() - bounds
    assert surpluses.min() > -1e-6
    assert surpluses[-1] < payoff_range


def test_strategy_above_the_bound_is_never_overridden():
    game = cp.game("sequential-pricing")
    inner = cp.strategy("q-learning")
    unguarded, guarded = (
        cp.play(strategy, cp.strategy("random"), game, 2000, noise=0.05, seed=1).moves
        for strategy in (inner, cp.Guarded(inner))
    )
    assert (unguarded == guarded).all()

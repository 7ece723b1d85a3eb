import pickle
import threading

import pytest
from support.axelrod_matches import play_axelrod_match

import counterplay as cp

pytestmark = [pytest.mark.peer, pytest.mark.xdist_group("axelrod")]


def make_constant_machine(action):
    return cp.Machine.deterministic([action], [[0, 0]])


def make_constant_rule(action):
    return lambda own, other: action


class UnpicklableRule:
    def __init__(self):
        self.lock = threading.Lock()

    def __call__(self, own, other):
        return 0


STRATEGY_FACTORIES = {
    "options": lambda k: cp.strategy("q-learning", epsilon=0.2 + k / 10),
    "array options": lambda k: cp.strategy("q-learning", initial=[k, 1]),
    "classic options": lambda k: cp.strategy("random", p=0.2 + k / 10),
    "wrapped options": lambda k: cp.strategy("guarded:q-learning", memory=2 + k),
    "wrapper options": lambda k: cp.strategy("guarded:q-learning", slack=2 + k),
    "Axelrod options": lambda k: cp.strategy("axelrod:Random", p=k),
    "unnamed machines": make_constant_machine,
    "closures": make_constant_rule,
    "wrapped closures": lambda k: cp.Guarded(make_constant_rule(k)),
}


@pytest.mark.parametrize("make_strategy", STRATEGY_FACTORIES.values(), ids=STRATEGY_FACTORIES)
def test_entrants_share_a_name_only_if_their_strategies_are_equal(adapter, make_strategy):
    first, second, first_again = (adapter.Entrant(make_strategy(k)) for k in (0, 1, 0))
    assert str(first) == str(first_again) != str(second)
    name = str(second)
    second.reset()
    for copy in (second, second.clone(), pickle.loads(pickle.dumps(second))):
        assert str(copy) == name


def test_names_show_non_default_options(adapter):
    assert str(adapter.Entrant(cp.strategy("hyper-q"))) == "hyper-q"
    assert str(adapter.Entrant(cp.strategy("q-learning", alpha=0.5))) == "q-learning: alpha=0.5"


def test_entrant_options_distinguish_names(adapter):
    strategy = cp.strategy("fictitious-play")
    variants = [{}, {"tell_length": True}, {"seat": 1}]
    assert len({str(adapter.Entrant(strategy, **options)) for options in variants}) == 3


def test_unpicklable_strategies_are_distinguished_by_identity(adapter):
    first, second = (adapter.Entrant(UnpicklableRule()) for _ in range(2))
    assert str(first) == str(first.clone()) != str(second)


@pytest.mark.parametrize("converter", ["export", "Entrant"])
def test_the_deterministic_cache_distinguishes_unnamed_machines(axl, adapter, converter):
    cache = axl.DeterministicCache()
    players = [getattr(adapter, converter)(make_constant_machine(k)).clone() for k in (0, 1)]
    for action, player in enumerate(players):
        match = axl.Match((player, axl.Cooperator()), 3, deterministic_cache=cache)
        assert play_axelrod_match(match)[:, 0].tolist() == [action] * 3
        assert str(player).startswith("machine")
    assert len(cache) == len(set(map(str, players))) == 2


def test_a_moran_process_and_a_log_distinguish_entrants(axl, adapter):
    players = [adapter.Entrant(cp.strategy("q-learning", epsilon=e)) for e in (0.1, 0.1, 0.9, 0.9)]
    populations = axl.MoranProcess(players, turns=5, seed=1).play()
    assert sorted(populations[0].values()) == [2, 2]
    assert list(populations[-1].values()) == [4]
    log = adapter.log(axl.Tournament(players[1:3], turns=5, repetitions=1, seed=1))
    assert set(log.players) == set(populations[0])

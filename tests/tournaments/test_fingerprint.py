import importlib
import os
import subprocess
import sys

import cloudpickle
import pytest
from support.machines import PD

import counterplay as cp
from counterplay.adapters.subprocess_player import Program
from counterplay.tournaments.fingerprint import compute_fingerprints

# Each defines `strategy` without a source file, as a notebook does. MOVE is edited from 0 to 1.
DEFINITIONS = {
    "constant": "strategy = lambda own, other: MOVE",
    "nested code": "strategy = lambda own, other: (lambda: MOVE)()",
    "default": "strategy = lambda own, other, move=MOVE: move",
    "keyword default": "strategy = lambda own, other, *, move=MOVE: move",
    "closure": "strategy = (lambda f: lambda own, other: f())(lambda: MOVE)",
    "global": "move = MOVE\nstrategy = lambda own, other: move",
    "global function": "def f(): return MOVE\nstrategy = lambda own, other: f()",
    "recursion": "def strategy(own, other): return strategy(own[1:], other) if own else MOVE",
    "guarded": "strategy = cp.Guarded(cp.Guarded(lambda own, other: MOVE))",
    "guard option": "strategy = cp.Guarded(cp.strategy('grim'), margin=MOVE)",
    "learner option": "strategy = cp.strategy('adversary:q-learning', memory=1 + MOVE)",
    "machine": "strategy = cp.Guarded(cp.Machine.deterministic([MOVE], [[0, 0]]))",
    "partial function": "strategy = functools.partial(lambda _, own, other: MOVE, 0)",
    "partial argument": "strategy = functools.wraps(max)(functools.partial(max, MOVE))",
    "lru_cache": "f = functools.cache(lambda: MOVE)\nstrategy = lambda own, other: f()",
    "containers": "strategy = Wrapper({'rules': [(collections.deque([lambda: MOVE]),)]})",
    "set": "strategy = Wrapper({'a', 'b', MOVE})",
    "array": "strategy = Wrapper(np.eye(2000)[1000 + MOVE])",
    "object array": "strategy = Wrapper(np.array([lambda: MOVE]))",
    "beside a lock": "strategy = Wrapper((threading.Lock(), lambda: MOVE))",
    "cycle": "strategy = Wrapper([lambda: MOVE])\nstrategy.inner.append(strategy)",
    "bound method": "strategy = Wrapper(MOVE).__init__",
    "slots": "class A: __slots__ = ['move']\nstrategy = A()\nstrategy.move = MOVE",
    "class attribute": "class A: move = MOVE\nstrategy = A()",
    "base class": "class A:\n def __call__(self): return MOVE\nclass B(A): pass\nstrategy = B()",
    "property": "class A: move = property(lambda self: MOVE)\nstrategy = A()",
    "classmethod": "class A: start = classmethod(lambda cls: MOVE)\nstrategy = A()",
    "player class": "class A:\n def act(self): return MOVE\nstrategy = Wrapper(lambda: A())",
}
PREAMBLE = """
import collections, functools, threading
import numpy as np
import counterplay as cp

class Wrapper:
    def __init__(self, inner):
        self.inner = inner
"""


def compute_fingerprint(strategy):
    return compute_fingerprints([strategy], PD)[0]


def define_strategy(definition, move):
    namespace = {"__name__": "notebook"}
    exec(PREAMBLE + definition.replace("MOVE", str(move)), namespace)
    return namespace["strategy"]


@pytest.mark.parametrize("definition", DEFINITIONS.values(), ids=DEFINITIONS)
def test_fingerprint_changes_if_and_only_if_the_definition_does(definition):
    original = compute_fingerprint(define_strategy(definition, 0))
    assert compute_fingerprint(define_strategy(definition, 0)) == original
    assert compute_fingerprint(define_strategy(definition, 1)) != original


def test_edit_to_an_indirectly_imported_module_changes_the_fingerprint(tmp_path, monkeypatch):
    (tmp_path / "edited_bot.py").write_text(
        "import edited_rules\nstrategy = lambda own, other: edited_rules.choose_move()"
    )
    (tmp_path / "edited_rules.py").write_text("from edited_moves import choose_move")
    (tmp_path / "edited_moves.py").write_text("def choose_move(): return 0")
    monkeypatch.syspath_prepend(tmp_path)
    strategy = cp.Guarded(importlib.import_module("edited_bot").strategy)
    original = compute_fingerprint(strategy)
    (tmp_path / "edited_moves.py").write_text("def choose_move(): return 1")
    assert compute_fingerprint(strategy) != original


def test_edit_to_a_wrapped_program_changes_the_fingerprint(tmp_path):
    script = tmp_path / "bot.py"
    script.write_text("print('C')")
    strategy = cp.Guarded(Program([sys.executable, str(script)]))
    original = compute_fingerprint(strategy)
    script.write_text("print('C', flush=True)")
    assert compute_fingerprint(strategy) != original


@pytest.mark.parametrize("name", ["tit-for-tat", "guarded:q-learning", "adaptive", "lcm"])
def test_playing_and_pickling_do_not_change_the_fingerprint(name):
    strategy = cp.strategy(name)
    original = compute_fingerprint(strategy)
    strategy.start(PD, 0, 0)
    cloudpickle.dumps(strategy)
    assert compute_fingerprint(strategy) == original


def test_fingerprints_are_equal_in_another_process():
    generator_user = "rng = np.random.default_rng()\nstrategy = lambda *_: rng.integers(2)"
    script = "from counterplay.tournaments.fingerprint import compute_fingerprints\n" + PREAMBLE
    for definition in [*DEFINITIONS.values(), generator_user]:
        script += definition.replace("MOVE", "0")
        script += "\nprint(compute_fingerprints([strategy], cp.game('pd')))\n"
    outputs = [
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": hash_seed}
        )
        for hash_seed in ("1", "2")
    ]
    assert outputs[0].splitlines() == outputs[1].splitlines()
    assert len(set(outputs[0].splitlines())) == len(DEFINITIONS) + 1

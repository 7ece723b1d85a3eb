import subprocess
import sys

import numpy as np
import pytest
from support.machines import PD

import counterplay as cp
from counterplay._jit import jit_inline, jit_kernel
from counterplay._jit.cache import Cache
from counterplay._jit.indirect_call import jit_internal
from counterplay.core.match import play_rounds


def test_all_machines_share_one_specialization_of_the_loop():
    cp.play(cp.strategy("grim"), cp.strategy("random"), PD)
    signature_count = len(play_rounds.signatures)
    cp.play(cp.strategy("beat-last"), cp.strategy("copycat"), cp.game("rps"), noise=0.1)
    cp.play(lambda own, other: 0, cp.Machine.deterministic([1], [[0, 0]]), PD)
    assert len(play_rounds.signatures) == signature_count


def test_jit_inline_disables_reference_counting():
    def sum_zeros(size):
        return np.zeros(size).sum()

    with pytest.raises(Exception, match=r"NRT required|Only accept returning of array"):
        jit_inline(sum_zeros)(3)


@pytest.mark.parametrize("decorate", [jit_inline, jit_kernel])
def test_fastmath_is_not_inherited_from_the_first_caller(decorate, monkeypatch):
    monkeypatch.setattr(Cache, "save_overload", lambda *arguments: None)
    round_off = decorate(lambda x: (x + 1e20) - 1e20)  # fastmath would simplify this to x
    call_with_fastmath = jit_internal(lambda x: 2 * round_off(x))
    jit_kernel(lambda x: 2 * call_with_fastmath(x))(1.0)
    assert round_off(1.0) == 0


def test_help_imports_no_slow_library():
    script = """
import sys
from counterplay.cli import COMMANDS, main
for command in COMMANDS:
    main([command, "--help"])
print(sorted({"numba", "numpy", "scipy", "polars", "matplotlib"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("[]\n")

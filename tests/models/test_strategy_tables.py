"""Each strategy's table against its definition, on every history of six rounds."""

from itertools import pairwise, product

import numpy as np
import pytest
from support.machines import PD

import counterplay as cp
from counterplay.models.strategy_tables import ABBREVIATIONS, STRATEST_NAMES


def merge_defections(own, other):
    """Return "D" for each round in which either player defected, and otherwise "C"."""
    return "".join("D" if "D" in pair else "C" for pair in zip(own, other, strict=True))


def is_trigger_2_punishing(own, other):
    remaining_rounds = 0
    for move in merge_defections(own, other):
        if remaining_rounds:
            remaining_rounds -= 1
        elif move == "D":
            remaining_rounds = 2
    return remaining_rounds > 0


def is_perfect_2_punishing(own, other):
    last_rounds = ["".join(pair) for pair in zip("CC" + own, "CC" + other, strict=True)][-2:]
    return last_rounds not in (["CC", "CC"], ["DD", "DD"], ["DD", "CC"])


def make_suspicious(name):
    return lambda own, other: not own or DEFECTION_RULES[name]("C" + own[1:], other)


DEFECTION_RULES = {
    "ALLC": lambda own, other: False,
    "ALLD": lambda own, other: True,
    "TFT": lambda own, other: other.endswith("D"),
    "TF2T": lambda own, other: other.endswith("DD"),
    "TF3T": lambda own, other: other.endswith("DDD"),
    "T2FT": lambda own, other: "D" in other[-2:],
    "T2F2T": lambda own, other: ("D", "D") in pairwise(other[-3:]),
    "GRIM": lambda own, other: "D" in merge_defections(own, other),
    "GRIM2": lambda own, other: "DD" in merge_defections(own, other),
    "GRIM3": lambda own, other: "DDD" in merge_defections(own, other),
    "WSLS": lambda own, other: own[-1:] != other[-1:],
    "T2": is_trigger_2_punishing,
    "PT2FT": is_perfect_2_punishing,
    "FC": lambda own, other: bool(own),
    "DC": lambda own, other: len(own) % 2 == 0,
    **{f"D{name}": make_suspicious(name) for name in ("TFT", "TF2T", "TF3T", "GRIM2", "GRIM3")},
}
STRATEST_RULES = {
    "DGRIM2": lambda own, other: not own or DEFECTION_RULES["GRIM2"](own, other),
    "DGRIM3": lambda own, other: not own or DEFECTION_RULES["GRIM3"](own, other),
    "PT2FT": lambda own, other: own[-2:] != other[-2:],
    # A punishment starts with DD, and ends with CC.
    "T2F2T": lambda own, other: other.rfind("DD") > other.rfind("CC"),
}
DEFECTION_RULES |= {
    f"stratest:{name}": rule for name, rule in (DEFECTION_RULES | STRATEST_RULES).items()
}


@pytest.mark.parametrize("name", DEFECTION_RULES)
def test_table_matches_the_definition(name):
    histories = np.array(list(product(range(2), repeat=12))).reshape(-1, 2, 6)
    log = cp.Log.from_moves(histories[:, 0], histories[:, 1], PD)
    texts = [map("".join, pair) for pair in np.array(["C", "D"])[histories].tolist()]
    rule = DEFECTION_RULES[name]
    expected = [rule(own[:t], other[:t]) for own, other in texts for t in range(6)]
    assert cp.strategy(name).predict(log)[:, 1].tolist() == expected


def test_mixed_strategies_randomize_only_after_unequal_moves():
    log = cp.Log.from_moves([[0, 0, 1, 1, 0]], [[0, 1, 0, 1, 0]], PD)
    assert cp.strategy("SGRIM", p=0.25).predict(log)[:, 0].tolist() == [1, 1, 0.25, 0.25, 0]
    assert cp.strategy("m1bf", cd=0.25, dc=0.5).predict(log)[:, 0].tolist() == [1, 1, 0.25, 0.5, 0]


def test_every_stratest_name_is_saved_and_loaded(tmp_path):
    assert len(STRATEST_NAMES) == 24
    for name in STRATEST_NAMES:
        cp.strategy(f"stratEst:{name}").save(tmp_path / "strategy.json")
        expected = f"stratest:{name.lower()}" if name in STRATEST_RULES else cp.strategy(name).name
        assert cp.load(tmp_path / "strategy.json").name == expected
    with pytest.raises(cp.InputError, match=r"stratEst strategy.*GTFT"):
        cp.strategy("stratest:GTFT")


def test_stratest_dgrim2_counts_its_own_opening_defection(run):
    log = cp.Log.from_moves([[1, 0, 0]], [[0, 1, 0]], PD)
    assert cp.strategy("DGRIM2").predict(log)[:, 1].tolist() == [1, 0, 0]
    assert cp.strategy("stratest:DGRIM2").predict(log)[:, 1].tolist() == [1, 0, 1]
    assert "stratest:dgrim2" in run("play", "stratest:DGRIM2", "TFT", "--game", "pd")


def test_abbreviations_are_case_insensitive_and_saved_in_full(tmp_path):
    for abbreviation, name in ABBREVIATIONS.items():
        cp.strategy(abbreviation.lower()).save(tmp_path / "strategy.json")
        assert cp.load(tmp_path / "strategy.json").name == name
    assert cp.strategy("D-Grim2").name == "suspicious-grim-2"

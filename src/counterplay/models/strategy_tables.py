"""The prisoner's-dilemma strategies of the experimental literature, as tables.

They follow Dal Bó and Fréchette (2011), Fudenberg, Rand and Dreber (2012) and Breitmoser (2015).
"""

from typing import Any

C = 0
D = 1

type StrategyTable = tuple[list[int], list[Any]]
"""Each state's action, and each state's successors by [other] or [own][other]. Starts in 0."""


def _branch_on_defection(after_cooperation: int, after_defection: int) -> list[list[int]]:
    """Return a row that separates mutual cooperation from a defection by either player."""
    return [[after_cooperation, after_defection], [after_defection, after_defection]]


def _branch_on_agreement(after_cc: int, after_dd: int, after_mismatch: int) -> list[list[int]]:
    return [[after_cc, after_mismatch], [after_mismatch, after_dd]]


def _build_grim(n: int) -> StrategyTable:
    """Defect permanently after `n` consecutive rounds in which either player defected."""
    rows = [_branch_on_defection(0, state + 1) for state in range(n)]
    return [C] * n + [D], [*rows, _branch_on_defection(n, n)]


def build_tit_for_n_tat_table(n: int) -> StrategyTable:
    """Defect if the other player's last `n` actions were all defections."""
    return [C] * n + [D], [[0, min(state + 1, n)] for state in range(n + 1)]


def _make_suspicious(table: StrategyTable, counts_opening: bool = False) -> StrategyTable:
    """Open with a defection, which `table` takes for cooperation unless `counts_opening`."""
    actions, rows = table
    first_row = rows[0]
    if isinstance(first_row[C], list) and not counts_opening:
        first_row = [first_row[C]] * 2
    return [D, *actions], _increment_states([first_row, *rows])


def _increment_states(entry: Any) -> Any:
    return [_increment_states(item) for item in entry] if isinstance(entry, list) else entry + 1


COMMON_TABLES: dict[str, StrategyTable] = {
    "grudger": ([C, D], [[0, 1], [1, 1]]),
    "grim": _build_grim(1),
    "win-stay-lose-shift": ([C, D], [_branch_on_agreement(0, 0, 1)] * 2),
    "suspicious-tit-for-tat": ([D, C], [[1, 0], [1, 0]]),
    "two-tits-for-tat": ([C, D, D], [[0, 1], [2, 1], [0, 1]]),
}
RARE_TABLES: dict[str, StrategyTable] = {
    "grim-2": _build_grim(2),
    "grim-3": _build_grim(3),
    "trigger-2": (
        [C, D, D],
        [_branch_on_defection(0, 1), _branch_on_defection(2, 2), _branch_on_defection(0, 0)],
    ),
    "two-tits-for-2-tat": ([C, C, D, D], [[0, 1], [0, 2], [3, 2], [0, 1]]),
    "perfect-two-tits-for-tat": (
        [C, D, D, D, C],
        [
            _branch_on_agreement(0, 3, 1),
            _branch_on_agreement(2, 3, 1),
            _branch_on_agreement(0, 3, 1),
            _branch_on_agreement(0, 4, 1),
            _branch_on_agreement(0, 4, 1),
        ],
    ),
    "suspicious-tit-for-2-tat": _make_suspicious(build_tit_for_n_tat_table(2)),
    "suspicious-tit-for-3-tat": _make_suspicious(build_tit_for_n_tat_table(3)),
    "suspicious-grim-2": _make_suspicious(_build_grim(2)),
    "suspicious-grim-3": _make_suspicious(_build_grim(3)),
    "suspicious-alternator": ([D, C], [[1, 1], [0, 0]]),
    "false-cooperator": ([C, D], [[1, 1], [1, 1]]),
}

STRATEST_PREFIX = "stratest:"
STRATEST_NAMES = (
    *("ALLC", "ALLD", "DC", "DGRIM2", "DGRIM3", "DTF2T", "DTF3T", "DTFT", "FC", "GRIM", "GRIM2"),
    *("GRIM3", "M1BF", "PT2FT", "PTFT", "RAND", "SGRIM", "T2", "T2F2T", "T2FT", "TF2T", "TF3T"),
    *("TFT", "WSLS"),
)
"""The list `strategies.PD` of the R package stratEst."""
STRATEST_TABLES: dict[str, StrategyTable] = {
    "stratest:dgrim2": _make_suspicious(_build_grim(2), counts_opening=True),
    "stratest:dgrim3": _make_suspicious(_build_grim(3), counts_opening=True),
    "stratest:pt2ft": ([C, D, D], [_branch_on_agreement(state, state, 1) for state in (0, 2, 0)]),
    "stratest:t2f2t": ([C, C, D, D], [[0, 1], [0, 2], [3, 2], [0, 2]]),
}
"""Those whose matrices, in the appendix of stratEst's vignette, differ from the tables above."""

ABBREVIATIONS = {
    "ALLC": "always-cooperate",
    "ALLD": "always-defect",
    "TFT": "tit-for-tat",
    "TF2T": "tit-for-2-tat",
    "TF3T": "tit-for-3-tat",
    "T2FT": "two-tits-for-tat",
    "2TFT": "two-tits-for-tat",
    "T2F2T": "two-tits-for-2-tat",
    "2TF2T": "two-tits-for-2-tat",
    "GRIM2": "grim-2",
    "GRIM3": "grim-3",
    "WSLS": "win-stay-lose-shift",
    "PTFT": "win-stay-lose-shift",
    "PT2FT": "perfect-two-tits-for-tat",
    "2PTFT": "perfect-two-tits-for-tat",
    "T2": "trigger-2",
    "DTFT": "suspicious-tit-for-tat",
    "STFT": "suspicious-tit-for-tat",
    "DTF2T": "suspicious-tit-for-2-tat",
    "DTF3T": "suspicious-tit-for-3-tat",
    "DGRIM2": "suspicious-grim-2",
    "DGRIM3": "suspicious-grim-3",
    "DC": "suspicious-alternator",
    "FC": "false-cooperator",
    "GTFT": "generous-tit-for-tat",
    "RAND": "random",
    "SGRIM": "semi-grim",
    "M1BF": "belief-free",
}

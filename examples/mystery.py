"""Write mystery.csv: Tit-for-2-Tat against a random player, with 3% noise."""

from dataclasses import replace
from pathlib import Path

import counterplay as cp
from counterplay.files.writing import write_match

mystery = replace(cp.strategy("tit-for-2-tat"), name="mystery")
match = cp.play(mystery, cp.strategy("random"), cp.game("pd"), rounds=400, noise=0.03, seed=1)
write_match(match, Path(__file__).with_suffix(".csv"))

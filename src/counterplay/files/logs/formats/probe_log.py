"""The log of `counterplay probe`, in which one seat made the experiments and is not a subject."""

import re

from counterplay.files.logs.column import Column
from counterplay.files.logs.table import PROBER, Table

_HEADER = re.compile(
    rb"match,round,(state,)?((?:player\d+,){2,})(move\d+,)+(payoff\d+,)+payoff\d+\n"
)
"""That of `files.writing`, which is slow to import. `play` and `tournament` quote one field."""


def mark_prober(table: Table, data: bytes) -> Table:
    """Add the column PROBER if `table`, which was parsed from `data`, is a probe's log."""
    header = _HEADER.match(data)
    if not (header and len(table)):
        return table
    columns = [name for name in header[2].decode().split(",") if name in table.columns]
    for name in columns:
        others = [table[other].get_text(0).casefold() for other in columns if other != name]
        prober = "prober" if "probe" in others else "probe"
        if table[name].get_text(0) == prober and table[name].n_distinct == 1:
            return table.with_columns({PROBER: Column.from_constant(name, len(table))})
    return table

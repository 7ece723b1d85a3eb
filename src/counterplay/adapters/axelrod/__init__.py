"""Adapters for the Axelrod library: strategies, players and machines, in both directions."""

from counterplay.adapters.optional_imports import require_extra

with require_extra("axelrod"):
    from counterplay.adapters.axelrod.conversion import export, machine
    from counterplay.adapters.axelrod.exported_player import Entrant, game, log
    from counterplay.adapters.axelrod.imported_strategy import names, partition_strategies, strategy

__all__ = [
    "Entrant",
    "export",
    "game",
    "log",
    "machine",
    "names",
    "partition_strategies",
    "strategy",
]

"""Logs as short strings, for comparison with known play."""

import numpy as np


def format_trajectories(log):
    """Return each trajectory as (player, own moves, other's moves), a move being its initial."""

    def format_moves(moves, seat):
        return "".join("?" if move < 0 else log.actions[seat][move][0] for move in moves)

    own_moves = np.split(log.own, log.offsets[1:-1])
    other_moves = np.split(log.other, log.offsets[1:-1])
    return [
        (player, format_moves(own, seat), format_moves(other, 1 - seat))
        for player, seat, own, other in zip(
            log.player, log.seat, own_moves, other_moves, strict=True
        )
    ]


def is_same_log(a, b):
    fields = ("chosen", "own", "other", "lengths", "player", "seat")
    return a.actions == b.actions and all(
        np.array_equal(getattr(a, name), getattr(b, name)) for name in fields
    )

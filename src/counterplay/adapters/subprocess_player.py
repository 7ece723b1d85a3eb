"""Any program as a player, through a line protocol on its standard input and output.

Each round the program reads one request and prints one line, the label of its action:

    {"round": 2, "own": "C", "other": "D"}

`own` and `other` are the previous round's moves after noise, and null in round 1, whose request
also describes the match. Each match has its own process, and ends by closing the process's input.

In a general game there is a request for each of the program's own turns. See `_GroupProgramPlayer`.
"""

import json
import os
import shutil
import subprocess
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

import msgspec

from counterplay.adapters import DEFAULT_TIMEOUT
from counterplay.adapters.process_control import (
    join_command,
    kill_process_tree,
    make_nonblocking_reader,
    spawn_process,
    split_command,
)
from counterplay.core.game_definition import GameDefinition
from counterplay.core.game_tables import INACTIVE
from counterplay.core.games import BaseGame, require_game
from counterplay.core.rng import resolve_player_seed
from counterplay.core.turns import join_moves
from counterplay.utils.errors import InputError, PlayerError
from counterplay.utils.text_format import format_list
from counterplay.utils.validation import validate_float, validate_int

_MIN_TIMEOUT_SECONDS = 1e-3
_MAX_TIMEOUT_SECONDS = 1e6
"""Below `threading.TIMEOUT_MAX`, which is 4.3e6 on Windows."""
_EXIT_TIMEOUT_SECONDS = 1.0
"""The time that a program has to exit after its input is closed, in addition to its latency."""
_MAX_LINE_BYTES = 4096
"""Bounds the memory used by a program that never prints a newline."""
_MAX_QUOTED_CHARACTERS = 80
_MAX_GAME_ENTRIES = 100_000
"""The tables of a larger general game, over 2 MB of JSON, are not sent."""


@dataclass(frozen=True, init=False)
class Program:
    """A strategy that runs a program for each match. See docs/adapters.md for the protocol.

    Args:
        command: The executable and its arguments, as a sequence or as one string. A string is
            split at unquoted spaces, and is never passed to a shell.
        timeout: The seconds that the program may take per move.
        name: The name in results and errors. By default, the command.

    Raises:
        InputError: If `command` cannot be parsed or its executable does not exist.
    """

    command: tuple[str, ...]
    timeout: float
    name: str

    def __init__(
        self,
        command: str | Sequence[str | os.PathLike[str]],
        timeout: float = DEFAULT_TIMEOUT,
        name: str | None = None,
    ) -> None:
        try:
            parts = split_command(command) if isinstance(command, str) else command
        except ValueError as error:
            raise InputError(f"Cannot parse the command {command}: {error}") from error
        arguments = tuple(map(str, parts))
        command_line = join_command(arguments)
        if not arguments or not shutil.which(arguments[0]):
            raise InputError(f"Cannot run '{command_line}': there is no such executable file")
        timeout = validate_float("timeout", timeout, _MIN_TIMEOUT_SECONDS, _MAX_TIMEOUT_SECONDS)
        object.__setattr__(self, "command", arguments)
        object.__setattr__(self, "timeout", timeout)
        object.__setattr__(self, "name", name or command_line)

    def start(
        self,
        game: BaseGame,
        seat: int = 0,
        seed: int | None = None,
        *,
        noise: float = 0.0,
        rounds: int | None = None,
        stop: float = 0.0,
    ) -> ProgramPlayer:
        """Start the program for one match.

        Args:
            game: The stage game.
            seat: The index of the program's seat.
            seed: The seed from which the program's own is derived. None draws a random one.
            noise: The probability that a move is replaced by a different one.
            rounds: The length of the match or, with `stop`, its cap. None if undisclosed.
            stop: The disclosed probability that the match ends after each round.

        Returns:
            The player. Call its `close()` at the end of the match.
        """
        seat = validate_int("seat", seat, maximum=require_game(game).n_seats - 1)
        match_fields = {
            **_describe_game(game, seat),
            "seat": seat,
            "seed": int(resolve_player_seed(seed, seat)),
            "noise": noise,
            "rounds": rounds,
            "stop": stop,
        }
        player_type = ProgramPlayer if game.is_matrix_game else _GroupProgramPlayer
        return player_type(self, game, seat, match_fields)


def _describe_game(game: BaseGame, seat: int) -> dict[str, Any]:
    """Return the fields of the first request that depend on the game."""
    fields: dict[str, Any] = {
        "actions": game.actions[seat],
        "other_actions": _select_other_seats(game.actions, seat),
    }
    if game.is_matrix_game:
        payoffs = game.get_view(seat).payoffs
        assert payoffs is not None
        return fields | {"payoffs": payoffs[0].tolist(), "other_payoffs": payoffs[1].tolist()}
    size = game.tables.payoffs.size + game.tables.chances[..., 0].size * game.n_states
    definition = GameDefinition.from_game(game) if size <= _MAX_GAME_ENTRIES else None
    return fields | {
        "seats": game.n_seats,
        "states": game.states,
        "game": msgspec.to_builtins(definition),
    }


def _select_other_seats[T](values: Sequence[T], seat: int) -> T | list[T]:
    """Return the entry of the only other seat, or else a list of the entries of all others."""
    others = [*values[:seat], *values[seat + 1 :]]
    return others[0] if len(others) == 1 else others


class ProgramPlayer:
    """A running program.

    Responses carry no round number, so an extra line would shift all later moves. Unrequested
    output is therefore checked before each request, after each response and, because it may be
    delayed beyond those checks, once more when the program has exited.
    """

    def __init__(
        self, program: Program, game: BaseGame, seat: int, match_fields: dict[str, Any]
    ) -> None:
        self.name = program.name
        self.game = game
        self.seat = seat
        self.timeout = program.timeout
        self._action_by_label = {
            label.casefold(): index for index, label in enumerate(game.actions[seat])
        }
        self._request: dict[str, Any] = {"round": 1, "own": None, "other": None, **match_fields}
        self._action: int | None = None
        self._is_synchronized = True
        """False during a request and after a failed one, when unread output is no new error."""
        self._max_latency = 0.0
        self._connection = _Connection(program.command)
        self._finalizer = weakref.finalize(self, self._connection.close, _EXIT_TIMEOUT_SECONDS)

    def act(self) -> int:
        if self._action is None:
            self._is_synchronized = False
            self._action = self._parse_action(self._request_response())
            self._reject_extra_output(self._connection.buffer)
            self._is_synchronized = True
        return self._action

    def observe(self, own: int, other: int) -> None:
        self.act()  # The program receives every round, even if its action was not requested.
        self._request = {
            "round": self._request["round"] + 1,
            "own": self.game.actions[self.seat][own],
            "other": self.game.actions[1 - self.seat][other],
        }
        self._action = None

    def close(self) -> None:
        """End the process. Raise PlayerError if it printed more lines than were requested."""
        if not self._finalizer.detach():
            return
        # A slow program that has fallen behind needs this long to print its next line.
        latency = 2 * self._max_latency if self._is_synchronized else 0.0
        unread_output = self._connection.close(_EXIT_TIMEOUT_SECONDS + latency)
        if self._is_synchronized:
            self._reject_extra_output(unread_output, f"{self.name} failed after the last round: ")

    def _request_response(self) -> str:
        self._reject_extra_output(self._connection.read_available())
        start_time = time.monotonic()
        try:
            line = self._connection.exchange_line(json.dumps(self._request), self.timeout)
        except TimeoutError:
            raise PlayerError(
                f"no answer in {self.timeout:g} s. It must flush each line; if it is only slow, "
                "raise the timeout"
            ) from None
        self._max_latency = max(self._max_latency, time.monotonic() - start_time)
        if not line:
            self.close()
            status = self._connection.process.returncode
            raise PlayerError(f"it ended without answering (status {status})")
        return _decode_output(line)

    def _parse_action(self, response: str) -> int:
        action = self._action_by_label.get(response.casefold())
        if action is None:
            with suppress(ValueError, RecursionError):  # The label may be a JSON value.
                action = self._action_by_label.get(str(json.loads(response)).casefold())
        if action is None:
            quoted = response[:_MAX_QUOTED_CHARACTERS]
            labels = format_list(self.game.actions[self.seat])
            raise PlayerError(f"it answered {quoted!r}, not {labels}")
        return action

    def _reject_extra_output(self, output: bytes, message_prefix: str = "") -> None:
        if output.strip():
            quoted = _decode_output(output).partition("\n")[0][:_MAX_QUOTED_CHARACTERS]
            raise PlayerError(
                f"{message_prefix}it printed more lines than it was asked for, such as {quoted!r}, "
                "so its moves in this match may be misaligned. It must print exactly one line per "
                "request, and anything else to standard error"
            )


class _GroupProgramPlayer(ProgramPlayer):
    """A running program in a general game.

    `round` counts all steps, and `own` and `other` are each seat's latest move, or null. `state` is
    the present state, and `payoff` the sum of the own payoffs since the previous request.
    """

    def __init__(
        self, program: Program, game: BaseGame, seat: int, match_fields: dict[str, Any]
    ) -> None:
        super().__init__(program, game, seat, match_fields)
        self._latest_moves: list[str | None] = [None] * game.n_seats
        self._state = int(game.tables.initial.argmax())
        self._request |= {
            "other": _select_other_seats(self._latest_moves, seat),
            "state": game.states[self._state],
            "payoff": 0.0,
        }

    def observe_context(self, state: int) -> None:
        self._state = state
        self._request["state"] = self.game.states[state]

    def observe(self, own: int, other: int | Sequence[int]) -> None:
        moves = join_moves(self.game, self.seat, own, other)
        if own != INACTIVE:
            self.act()
            self._action = None
            self._request = {"round": self._request["round"], "payoff": 0.0}
        for seat, move in enumerate(moves.tolist()):
            if move != INACTIVE:
                self._latest_moves[seat] = self.game.actions[seat][move]
        payoff = float(self.game.tables.compute_payoffs(self._state, moves)[self.seat])
        self._request |= {
            "round": self._request["round"] + 1,
            "own": self._latest_moves[self.seat],
            "other": _select_other_seats(self._latest_moves, self.seat),
            "state": self.game.states[self._state],
            "payoff": self._request["payoff"] + payoff,
        }


def _decode_output(output: bytes) -> str:
    return output.decode("utf-8-sig", errors="replace").strip()


class _Connection:
    """The pipes to a process. `buffer` holds output that has been read but not consumed."""

    def __init__(self, command: Sequence[str]) -> None:
        process: Any = spawn_process(command)
        self.process = process
        self.buffer = b""
        self._output = process.stdout.raw
        self._read_nonblocking = make_nonblocking_reader(self._output)
        self._is_blocked = False
        self._requests: SimpleQueue[str | None] = SimpleQueue()
        self._responses: SimpleQueue[bytes] = SimpleQueue()
        # Pipes have no portable timeout, and a write can block too, so a thread does both.
        Thread(target=self._serve_requests, daemon=True).start()

    def exchange_line(self, request: str, timeout: float) -> bytes:
        """Send one line and return the next line of output, or b"" at the end of the output."""
        self._requests.put(request)
        try:
            return self._responses.get(timeout=timeout)
        except BaseException as error:  # A timeout or Ctrl-C.
            self._is_blocked = True
            kill_process_tree(self.process)
            if isinstance(error, Empty):
                raise TimeoutError from None
            raise

    def read_available(self) -> bytes:
        """Add the output that is already in the pipe to `buffer`, and return `buffer`."""
        if not self._is_blocked:
            self.buffer += self._read_nonblocking(_MAX_LINE_BYTES)
        return self.buffer

    def close(self, exit_timeout: float) -> bytes:
        """Close the input, kill whatever outlives `exit_timeout`, and return unconsumed output."""
        try:
            with suppress(OSError):
                self.process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(exit_timeout)
        finally:  # Also on Ctrl-C, which does not reach the program's process group.
            kill_process_tree(self.process)
            self.process.wait()
        unread_output = self.read_available()
        self._requests.put(None)
        self.process.stdout.close()
        return unread_output

    def _serve_requests(self) -> None:
        for request in iter(self._requests.get, None):
            try:
                line = self._write_and_read(request)
            except OSError, ValueError:  # The pipes were closed after a timeout.
                line = b""
            self._responses.put(line)

    def _write_and_read(self, request: str) -> bytes:
        # The program may have exited. That is EPIPE on POSIX, and may be EINVAL on Windows.
        with suppress(OSError):
            self.process.stdin.write(request.encode() + b"\n")
            self.process.stdin.flush()
        while b"\n" not in self.buffer and len(self.buffer) < _MAX_LINE_BYTES:
            chunk = self._output.read(_MAX_LINE_BYTES)
            if not chunk:
                break
            self.buffer += chunk
        line, newline, self.buffer = self.buffer.partition(b"\n")
        return line + newline

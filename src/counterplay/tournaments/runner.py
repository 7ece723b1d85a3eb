"""The `tournament` function, which schedules, resumes, plays and writes a tournament."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from counterplay.core.games import BaseGame
from counterplay.core.match import MatchRules
from counterplay.core.player import Playable, get_strategy_name
from counterplay.core.rng import resolve_seed
from counterplay.files.writing import write_matches
from counterplay.tournaments.batches import BatchFactory
from counterplay.tournaments.checkpoint import (
    Checkpoint,
    check_checkpoint_path,
    get_checkpoint_path,
    open_checkpoint,
)
from counterplay.tournaments.executor import BatchExecutor, open_executor, run_until_complete
from counterplay.tournaments.results import Tournament, validate_table_path
from counterplay.tournaments.schedule import BatchResult, build_schedule, make_names_unique
from counterplay.utils import progress
from counterplay.utils.arrays import Ints
from counterplay.utils.atomic_write import PathLike, check_outputs
from counterplay.utils.errors import InputError, PlayerError

type StrategyCollection = Iterable[Playable] | Mapping[str, Playable]

MAX_LOGGED_ROUNDS = 10_000_000  # a logged match is held in memory and stored as one SQLite value


class TournamentError(PlayerError):
    """A player failed during a tournament.

    Attributes:
        finished: The tournament with the matches that were completed.
    """

    finished: Tournament


def tournament(
    strategies: StrategyCollection,
    game: BaseGame,
    rounds: int | None = None,
    repetitions: int = 10,
    noise: float = 0.0,
    seed: int | None = 0,
    jobs: int = 1,
    *,
    against: StrategyCollection | None = None,
    groups: int | None = None,
    stop: float = 0.0,
    tell_length: bool = False,
    scheduler: str | None = None,
    out: PathLike | None = None,
    log: PathLike | None = None,
) -> Tournament:
    """Play a round robin of `strategies`, or each of them against a pool.

    With more than two seats, every player joins the same groups, whose other seats are drawn
    with replacement from the pool or else from `strategies`. In an asymmetric game a player takes
    each seat in turn. With `out` or `log`, finished matches are checkpointed at once, and the same
    call resumes an interrupted run.

    Args:
        strategies: The players to rank, each as `play` accepts it. A mapping gives their names.
        game: Any game.
        rounds: The length of each match, 200 by default. With `stop`, a cap on the length.
        repetitions: How many times each pair meets, or each player joins its groups.
        noise: The probability that each move is replaced by a uniformly drawn other action.
        seed: Determines every match's seed. None draws one.
        jobs: The number of threads or processes, or -1 for one per core. It affects no result.
        against: A pool of opponents, which the players meet instead of each other.
        groups: With more than two seats, the most groups per player, seat and repetition, 128 by
            default. If more are possible, each repetition draws a balanced sample, whose size is
            rounded down to a positive multiple of the number of opponents.
        stop: The probability that a match ends after each round.
        tell_length: Whether players are told `rounds` and `stop`, as in `play`.
        scheduler: The address of a Dask scheduler, whose workers replace `jobs`.
        out: A .csv or .parquet file for one row per match.
        log: A CSV file for one row per round, which `read_log` reads.

    Returns:
        The payoffs of every match, with the payoff matrix and the ranking.

    Raises:
        InputError: If an argument is invalid, or the checkpoint's path holds another file.
        TournamentError: If a player fails.
    """
    rules = MatchRules(game, rounds, noise, stop, bool(tell_length))
    players = _name_strategies("strategies", strategies)
    pool = {} if against is None else _name_strategies("against", against)
    all_strategies = [*players.values(), *pool.values()]
    schedule = build_schedule(
        [*players, *pool], len(players), game, repetitions, resolve_seed(seed), groups
    )
    _check_outputs(out, log, rules)
    keep_moves = bool(log)
    factory = BatchFactory(all_strategies, schedule, rules, keep_moves)
    result = Tournament(
        schedule,
        rules,
        rounds=np.zeros(schedule.n_matches, np.int32),
        payoffs=np.full((schedule.n_matches, game.n_seats), np.nan),
    )
    with ExitStack() as stack:
        executor = stack.enter_context(open_executor(jobs, scheduler))
        if not executor.is_in_process:
            factory.pickle_strategies()  # joblib and Dask would obscure the error
        checkpoint = None
        if path := get_checkpoint_path(out, log):
            check_checkpoint_path(path, [out, log])
            checkpoint = stack.enter_context(
                open_checkpoint(path, all_strategies, schedule, rules, keep_moves)
            )
            result = _restore_results(result, checkpoint)
        try:
            _play_remaining_matches(result, factory, executor, checkpoint)
        except PlayerError as error:
            tournament_error = TournamentError(error)
            tournament_error.finished = result
            raise tournament_error from error
        if out:
            result.save(out)
        if log and checkpoint:
            write_matches(game, checkpoint.iter_matches(), log)
    return result


def _name_strategies(parameter: str, strategies: StrategyCollection) -> dict[str, Playable]:
    """Return `strategies` by unique name. Errors name `parameter`."""
    if isinstance(strategies, str) or not isinstance(strategies, Iterable):
        raise InputError(f"{parameter} must be a list of strategies, not {strategies!r}")
    if isinstance(strategies, Mapping):
        values = list(strategies.values())
        names = list(map(str, strategies))
    else:
        values = list(strategies)
        names = list(map(get_strategy_name, values))
    if not values:
        raise InputError(f"{parameter} must hold at least one strategy")
    return dict(zip(make_names_unique(names), values, strict=True))


def _check_outputs(out: PathLike | None, log: PathLike | None, rules: MatchRules) -> None:
    if out:
        validate_table_path(out)
    check_outputs([out, log])
    if log and rules.expected_rounds > MAX_LOGGED_ROUNDS:
        raise InputError(f"With log, a match may have at most {MAX_LOGGED_ROUNDS:,} rounds")


def _restore_results(result: Tournament, checkpoint: Checkpoint) -> Tournament:
    for batch_result in checkpoint.iter_results():
        _store_batch_result(result, batch_result)
    return replace(result, resumed=result.n_matches)


def _store_batch_result(result: Tournament, batch_result: BatchResult) -> None:
    result.rounds[batch_result.match_indices] = batch_result.rounds
    result.payoffs[batch_result.match_indices] = batch_result.payoffs


def _play_remaining_matches(
    result: Tournament,
    factory: BatchFactory,
    executor: BatchExecutor,
    checkpoint: Checkpoint | None,
) -> None:
    """Fill in the unplayed matches of `result`, or raise the error of the first that fails."""
    failures = []
    with progress.report_task("Playing matches", len(result.rounds)) as advance:
        advance(result.resumed)
        for batch_result in _run_batches(factory, executor, result.rounds):
            _store_batch_result(result, batch_result)
            if checkpoint and len(batch_result.match_indices):
                checkpoint.append_result(batch_result)
            advance(len(batch_result.match_indices))
            if batch_result.failure:
                failures.append(batch_result.failure)
    if failures:
        match_index, error = min(failures, key=lambda failure: failure.match_index)
        raise type(error)(f"{result.schedule.describe_match(match_index)}: {error}") from error


def _run_batches(
    factory: BatchFactory, executor: BatchExecutor, rounds: Ints
) -> Iterator[BatchResult]:
    """Yield results until no entry of `rounds`, which the caller updates, is 0."""
    # The batch kernel releases the GIL. A sequential task holds it, at least between matches.
    list_packed_tasks = partial(factory.iter_packed_tasks, rounds, executor.n_workers)
    yield from run_until_complete(executor, list_packed_tasks, prefer="threads")
    list_sequential_tasks = partial(factory.iter_sequential_tasks, rounds, executor.n_workers)
    yield from run_until_complete(executor, list_sequential_tasks, prefer="processes")

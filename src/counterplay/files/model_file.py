"""Loading a model file of any kind. Each class saves itself, through `models.record_io`."""

from typing import Any

from counterplay.core.games import MAX_SEATS
from counterplay.models.per_seat import restore_model
from counterplay.models.record_io import read_record, translate_file_errors
from counterplay.models.records import AgentRecord, ModelRecord, TrackingPolicyRecord, iter_views
from counterplay.utils.atomic_write import PathLike
from counterplay.utils.errors import InputError


def load(path: PathLike) -> Any:
    """Read a model or a trained agent. Loading validates every table and runs no code.

    Args:
        path: A JSON file written by a `save` method or by the option `--out`.

    Returns:
        A `Machine`, a `Population`, a model with a machine for each seat, a best response in a
        general game, or a trained agent.

    Raises:
        InputError: The file is unreadable, invalid, or of a later format version.
    """
    record = read_record(path, ModelRecord | TrackingPolicyRecord | AgentRecord)
    with translate_file_errors(path):
        # A name of a few bytes can stand for 400 MB of payoffs.
        names = {view.game for view in iter_views(record) if isinstance(view.game, str)}
        if len(names) > MAX_SEATS:
            raise InputError(f"it names {len(names):,} games, and the limit is {MAX_SEATS}")
        if isinstance(record, TrackingPolicyRecord):
            from counterplay.models.tracking_policy import TrackingPolicy  # slow to import

            return TrackingPolicy.from_record(record)
        if not isinstance(record, AgentRecord):
            return restore_model(record)
        from counterplay.agents.adaptive.agent import Adaptive  # slow to import

        return Adaptive.from_record(record)

"""The schema of model files, as plain structs. Field names are the JSON keys.

Decoding checks types only. Each class's `from_record` validates the values.
"""

from collections.abc import Iterator
from typing import Annotated

import msgspec

from counterplay.core.game_definition import GameDefinition
from counterplay.core.games import MAX_SEATS, Labels, SeatView, validate_labels
from counterplay.core.named_games import build_named_game, is_named_game
from counterplay.core.projection import MAX_SYMBOLS, ObservationSpace
from counterplay.core.statistics import Projection, Statistic, StatisticKind
from counterplay.utils.arrays import validate_finite
from counterplay.utils.errors import InputError
from counterplay.utils.validation import validate_int

_MAX_STATISTICS = 16
"""More statistics of two values each would exceed `MAX_SYMBOLS` several times over."""

type Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]
type Count = Annotated[int, msgspec.Meta(ge=1, le=2**53)]


class _StrictRecord(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A record that rejects unknown keys and omits default values."""


class TaggedRecord(_StrictRecord, tag_field="kind"):
    """A record that can be the content of a file. The key "kind" identifies its type."""


class StatisticRecord(_StrictRecord):
    kind: StatisticKind
    argument: int | str | None = None
    cuts: list[float] = []

    @staticmethod
    def from_statistic(statistic: Statistic) -> StatisticRecord:
        kind, argument, cuts = statistic
        if not isinstance(argument, str | None):
            argument = int(argument)
        return StatisticRecord(kind, argument, list(map(float, cuts)))

    def to_statistic(self) -> Statistic:
        if self.kind == "other":
            validate_int("the other seat's index", self.argument, maximum=MAX_SEATS - 2)
        return Statistic(self.kind, self.argument, tuple(self.cuts))


type _StatisticRecords = Annotated[list[StatisticRecord], msgspec.Meta(max_length=_MAX_STATISTICS)]


class ProjectionRecord(_StrictRecord):
    signal: _StatisticRecords = []
    context: _StatisticRecords = []

    @staticmethod
    def from_projection(projection: Projection) -> ProjectionRecord:
        parts = (list(map(StatisticRecord.from_statistic, part)) for part in projection)
        return ProjectionRecord(*parts)

    def to_projection(self) -> Projection:
        parts = self.signal, self.context
        return Projection(*(tuple(map(StatisticRecord.to_statistic, part)) for part in parts))


class ViewRecord(_StrictRecord):
    """A `SeatView`. The fields from `projection` on occur only for a general game."""

    own: list[str]
    other: Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_SYMBOLS)]
    named: bool
    seat: Annotated[int, msgspec.Meta(ge=0, lt=MAX_SEATS)] | None = None
    payoffs: list[list[list[float]]] | None = None
    projection: ProjectionRecord | None = None
    contexts: Annotated[list[str], msgspec.Meta(max_length=MAX_SYMBOLS + 1)] = []
    cooperation: str | None = None
    game: str | GameDefinition | None = None
    """A named game is stored as its name and parameters."""

    @staticmethod
    def from_view(view: SeatView) -> ViewRecord:
        seat = None if view.seat is None else int(view.seat)
        payoffs = None if view.payoffs is None else view.payoffs.tolist()
        record = ViewRecord(list(view.own), list(view.other), view.named, seat, payoffs)
        if view.projection is not None:
            record.projection = ProjectionRecord.from_projection(view.projection)
            record.contexts = list(view.contexts)
            record.cooperation = view.cooperative_label
            if game := view.full_game:
                record.game = game.name if is_named_game(game) else GameDefinition.from_game(game)
        return record

    def to_view(self) -> SeatView:
        own = validate_labels(self.own, len(self.own))
        if self.projection is not None:
            return self._to_projected_view(own, self.projection.to_projection())
        if self.contexts or self.cooperation is not None or self.game is not None:
            raise InputError("contexts, cooperation and game need a projection")
        validate_int("seat", self.seat or 0, maximum=1)
        other = validate_labels(self.other, len(self.other))
        payoffs = None if self.payoffs is None else validate_finite("payoffs", self.payoffs, ndim=3)
        expected_shape = (2, len(own), len(other))
        if payoffs is not None and payoffs.shape != expected_shape:
            raise InputError(f"payoffs must have shape {expected_shape}, not {payoffs.shape}")
        return SeatView(own, other, payoffs, self.seat, self.named)

    def _to_projected_view(self, own: Labels, projection: Projection) -> SeatView:
        if self.payoffs is not None:
            raise InputError("With a projection, the payoffs belong in game")
        if bool(self.contexts) != bool(projection.context):
            raise InputError("contexts must be given exactly if the projection has a context")
        if self.cooperation is not None and self.cooperation not in own:
            raise InputError(f"cooperation must be an own action, not {self.cooperation!r}")
        game = None
        if self.game is not None:
            game = (
                build_named_game(self.game) if isinstance(self.game, str) else self.game.to_game()
            )
            # The signals may differ, because a log can have a state that its game lacks.
            if ObservationSpace.from_game(game, self.seat or 0).build_view(projection).own != own:
                raise InputError(f"The actions are not those of {game.name}")
        return SeatView(
            own,
            tuple(self.other),
            seat=self.seat,
            named=self.named,
            projection=projection,
            contexts=tuple(self.contexts),
            cooperative_label=self.cooperation,
            full_game=game,
        )


class ScoreRecord(_StrictRecord):
    log_loss: float | None
    """None stands for infinity, which JSON cannot represent."""
    accuracy: Probability
    moves: int


class GroupSampleRecord(_StrictRecord):
    """What the player observed in a general game. `actions` has its own labels first."""

    actions: Annotated[list[list[str]], msgspec.Meta(min_length=2, max_length=MAX_SEATS)]
    named: bool
    others: bytes
    states: list[Annotated[int, msgspec.Meta(ge=0, lt=2**31)]]
    """Empty if there is one state."""
    state_labels: Annotated[list[str], msgspec.Meta(min_length=1)]
    moves_earlier: bytes


class SampleRecord(_StrictRecord):
    """Moves are signed bytes, which JSON holds in base64."""

    lengths: Annotated[list[Count], msgspec.Meta(min_length=1)]
    own: bytes
    other: bytes
    matches: Count
    players: Count
    complete: bool
    chosen: bytes | None = None
    """None if it equals `own`."""
    group: GroupSampleRecord | None = None


class MachineRecord(TaggedRecord, tag="machine"):
    view: ViewRecord = msgspec.field(name="side")
    opening: list[float]
    outputs: list[list[float | list[float]]]
    successors: list[list[list[list[int]]]]
    chances: list[list[list[list[float]]]]
    usage: list[list[list[float]]] | None = None
    name: str | None = None
    aliases: list[str] = []
    slip: Probability | None = None
    held_out: ScoreRecord | None = None
    sample: SampleRecord | None = None
    description: str | None = None


class ClassicRecord(TaggedRecord, tag="classic"):
    """A classic strategy by name, because tables would tie it to one game."""

    name: str
    options: dict[str, float | None] = {}


class HabitsRecord(_StrictRecord):
    weights: list[float]
    biases: list[list[float]]
    treatments: list[str] = []


class PopulationRecord(TaggedRecord, tag="population"):
    types: list[MachineRecord | ClassicRecord]
    shares: list[float]
    persistence: Probability = 1.0
    habits: HabitsRecord | None = None
    held_out: ScoreRecord | None = None
    sample: SampleRecord | None = None
    ordinal_habits: list[float] | None = None


class PerSeatRecord(TaggedRecord, tag="seated"):
    seats: Annotated[list[ModelRecord], msgspec.Meta(min_length=2, max_length=MAX_SEATS)]


type ModelRecord = MachineRecord | ClassicRecord | PopulationRecord | PerSeatRecord


def iter_views(value: object) -> Iterator[ViewRecord]:
    """Yield the views in a record, at any depth."""
    if isinstance(value, ViewRecord):
        yield value
    elif isinstance(value, msgspec.Struct):
        for field_value in msgspec.structs.astuple(value):
            yield from iter_views(field_value)
    elif isinstance(value, list) and value and isinstance(value[0], msgspec.Struct):
        for item in value:
            yield from iter_views(item)


class TrackerRecord(_StrictRecord):
    seat: int
    projection: ProjectionRecord
    table: list[list[list[list[int]]]]
    start: int


class TrackingPolicyRecord(TaggedRecord, tag="tracking-policy"):
    view: ViewRecord = msgspec.field(name="side")
    trackers: Annotated[list[TrackerRecord], msgspec.Meta(min_length=1, max_length=MAX_SEATS - 1)]
    default_actions: list[int]
    situations: list[Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]]
    actions: list[int]
    name: str


class PlanRecord(_StrictRecord):
    noise: Probability
    actions: list[int]
    table: list[list[list[int]]]


class PriorRecord(_StrictRecord):
    types: MachineRecord
    plans: Annotated[list[PlanRecord], msgspec.Meta(min_length=1)]


class AgentRecord(TaggedRecord, tag="adaptive"):
    guard: bool
    priors: list[PriorRecord]
    settings: dict[str, float] = {}
    """Only the settings that differ from their defaults."""
    name: str | None = None
    """None for the default name."""

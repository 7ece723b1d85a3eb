"""Logs with more than two seats, a state or turns."""

import json

import numpy as np
import polars as pl
import pytest
from support.general_games import make_random_markov_game

import counterplay as cp
from counterplay.cli.log_options import format_log_summary
from counterplay.core.turns import build_match_log
from counterplay.files.writing import write_matches

PEOPLE = "round,group,subject,choice / "


def simulate_match(game, rng, n_steps):
    """Return the moves, with -1 for an inactive seat, and the states of uniformly random play."""
    tables = game.tables
    state = rng.choice(game.n_states, p=tables.initial)
    moves = rng.integers(game.action_counts, size=(n_steps, game.n_seats))
    states = np.zeros(n_steps, dtype=int)
    for step in range(n_steps):
        states[step] = state
        moves[step, ~tables.active[state]] = -1
        outcome = tables.compute_outcomes(moves[step]) % tables.successors.shape[1]
        state = rng.choice(tables.successors[state, outcome], p=tables.chances[state, outcome])
    return moves, states


def normalize_label(label):
    return label.rstrip("0").rstrip(".") if "." in label else label


def list_turns(log):
    """Return each player's turns in labels, independent of the order of matches and seats."""
    others, states, state_labels, moves_earlier = log.get_observations()
    turns = {}
    for index, (player, seat) in enumerate(zip(log.player, log.seat, strict=True)):
        span = slice(*log.offsets[index : index + 2])
        labels = [np.array([*map(normalize_label, actions), "?"]) for actions in log.actions]
        own = labels.pop(seat)[log.own[span]].tolist()
        seen = sorted(
            (bool(moves_earlier[index, i]), labels[i][others[span, i]].tolist())
            for i in range(len(labels))
        )
        turns[player] = own, seen, [state_labels[state] for state in states[span]]
    return turns


def make_wide_rows(game, matches):
    rows = []
    for match, (names, moves, states) in enumerate(matches):
        payoffs = game.tables.compute_payoffs(states, moves)
        for step, state in enumerate(states):
            row = {"match": match, "round": step + 1, "state": game.states[state]}
            for seat, move in enumerate(moves[step]):
                row[f"player{seat + 1}"] = names[seat]
                row[f"move{seat + 1}"] = None if move < 0 else game.actions[seat][move]
                row[f"payoff{seat + 1}"] = payoffs[step, seat]
            rows.append(row)
    return pl.DataFrame(rows, infer_schema_length=None)


def to_long_rows(frame, n_seats):
    parts = [
        frame.select(
            "round", "state", group="match", subject=f"player{i}", move=f"move{i}", seat=i
        ).drop_nulls()
        for i in range(1, n_seats + 1)
    ]
    return pl.concat(parts)


def to_lists(frame, n_seats):
    lists = {
        f"{noun}s": pl.concat_list(f"{noun}{i + 1}" for i in range(n_seats))
        for noun in ("player", "move", "payoff")
    }
    return frame.select("match", "round", "state", **lists)


def to_events(frame, n_seats):
    moves = to_long_rows(frame, n_seats).drop("seat")
    events = [
        moves.drop("state").with_columns(event=pl.lit("move")),
        moves.drop("state", "move").with_columns(event=pl.lit("chat")),
        frame.select("round", "state", group="match", event=pl.lit("state")),
    ]
    return pl.concat(events, how="diagonal")


LAYOUTS = {
    "wide": lambda frame, _: frame,
    "lettered": lambda frame, _: frame.rename(
        lambda name: f"{name[:-1]}_{'abcde'[int(name[-1]) - 1]}" if name[-1].isdigit() else name
    ),
    "lists": to_lists,
    "long": to_long_rows,
    "long without seats": lambda frame, n_seats: to_long_rows(frame, n_seats).drop("seat"),
    "events": to_events,
}


@pytest.mark.parametrize("seed", range(12))
def test_a_random_match_is_read_back_from_each_shuffled_layout(seed):
    rng = np.random.default_rng(seed)
    n_seats = 2 + seed % 4
    has_turns = seed % 3 == 0
    game = make_random_markov_game(rng, 3, n_seats, 2 + seed % 2, has_turns)
    while not game.tables.active.any(axis=1).all():  # a step with no move is not a row of play
        game = make_random_markov_game(rng, 3, n_seats, 2 + seed % 2, has_turns)
    matches = [
        ([f"s{match}{seat}" for seat in range(n_seats)], *simulate_match(game, rng, 40))
        for match in range(3)
    ]
    expected = {}
    for match in matches:
        expected |= list_turns(build_match_log(game, *match))
    wide = make_wide_rows(game, matches)
    refused = []
    for name, layout in LAYOUTS.items():
        frame = layout(wide, n_seats).sample(fraction=1, shuffle=True, seed=seed)
        try:
            assert list_turns(cp.read_log(frame)) == expected, name
        except cp.InputError:
            refused.append(name)
    # In a row per player, groups whose size depends on the state may be faulty pairs instead.
    assert set(refused) <= ({"long", "long without seats", "events"} if has_turns else set())


@pytest.mark.parametrize(
    "name",
    [
        "public-goods:players=4,levels=5",
        "minimum-effort:players=5,levels=3",
        "stochastic-pd",
        "ultimatum:total=3",
        "sequential-pricing:prices=3",
        "logit-pricing:firms=2,prices=3,shock=0.1",
    ],
)
def test_a_written_match_gives_its_log_and_its_payoffs(tmp_path, name):
    game = cp.game(name)
    names = list("abcde")[: game.n_seats]
    moves, states = simulate_match(game, np.random.default_rng(0), 400)
    path = tmp_path / "match.csv"
    write_matches(game, [(names, moves, states)], path)
    expected = build_match_log(game, names, moves, states)

    log = cp.read_log(path, game=game)
    assert np.array_equal(log.own, expected.own)
    assert all(map(np.array_equal, log.observations, expected.observations, strict=True))

    log = cp.read_log(path)
    assert list_turns(log) == list_turns(expected)
    read_moves = [
        [
            -1 if move < 0 else log.actions[seat].index(normalize_label(labels[move]))
            for move in moves[:, seat]
        ]
        for seat, labels in enumerate(game.actions)
    ]
    read_states = np.array([log.game.states.index(game.states[state]) for state in states])
    payoffs = log.game.tables.compute_payoffs(read_states, np.transpose(read_moves))
    assert payoffs == pytest.approx(game.tables.compute_payoffs(states, moves), rel=1e-5)


def test_linear_payoffs_are_extrapolated_to_outcomes_that_never_occur():
    game = cp.game("public-goods:players=6,levels=11")
    match = (list("abcdef"), *simulate_match(game, np.random.default_rng(0), 40))
    frame = make_wide_rows(game, [match])
    log = cp.read_log(frame)
    all_in = log.game.tables.compute_payoffs(0, np.full(6, 10))
    assert all_in == pytest.approx([1.6] * 6)
    assert "extrapolated" in log.notes[-1]
    totals = cp.read_log(frame.with_columns(pl.col("^payoff.$").cum_sum()))
    assert totals.game is None
    assert "no payoff table" in totals.notes[-1]


def format_groups(sizes, n_rounds=4, skipped=()):
    rows = [
        f"{t},{group},s{group}{member},{'CD'[(t + member) % 2]}"
        for t in range(1, n_rounds + 1)
        for group, size in enumerate(sizes)
        for member in range(size)
        if (t, group, member) not in skipped
    ]
    return PEOPLE + " / ".join(rows)


@pytest.mark.parametrize("member", range(3))
def test_an_absent_member_keeps_their_seat(read_text, member):
    log = read_text(format_groups([3, 3], skipped=[(1, 0, member)]))
    assert log.players[:3] == ("s00", "s01", "s02")
    assert np.flatnonzero(log.own < 0).tolist() == [4 * member]
    assert np.count_nonzero(log.observations.others < 0) == 2


@pytest.mark.parametrize("sizes", [(2, 2, 3), (3, 3, 2), (4, 3), (3,) * 6 + (4,), (11,)])
def test_groups_that_differ_in_size_are_refused(read_text, sizes):
    with pytest.raises(cp.InputError, match=r"this group is not .*--match"):
        read_text(format_groups(sizes))


@pytest.mark.parametrize("size", [2, 4])
def test_a_stray_row_is_refused_or_its_match_skipped(read_text, size):
    text = format_groups([size] * 3) + " / 2,1,stray,C"
    with pytest.raises(cp.InputError, match=rf"{size + 1} rows have the same round, group"):
        read_text(text)
    log = read_text(text, skip_conflicts=True)
    assert (log.n_seats, log.n_matches, log.n_moves) == (size, 2, 8 * size)


def test_a_mistyped_member_is_refused(read_text):
    text = format_groups([3] * 6).replace("2,1,s11", "2,1,ss11")
    with pytest.raises(cp.InputError, match="'ss11' occurs only here"):
        read_text(text)


def test_an_empty_seat_in_wide_rows_is_refused_until_filtered(read_text):
    text = "match,round,move1,move2,move3 / 1,1,C,C,D / 1,2,C,D,D / 2,1,C,D, / 2,2,D,D,"
    with pytest.raises(cp.InputError, match=r"row 4: .*no move in move3"):
        read_text(text)
    assert [read_text(text, where=f"match={match}").n_seats for match in (1, 2)] == [3, 2]


def test_a_filter_keeps_the_other_members_moves(read_text):
    text = format_groups([4, 4])
    log = read_text(text, where="subject=s00,s02")
    expected = list_turns(read_text(text))
    assert list_turns(log) == {player: expected[player] for player in ("s00", "s02")}


def make_population(n_groups=1, size=4):
    rng = np.random.default_rng(0)
    rounds, people = np.indices((12, n_groups * size)).reshape(2, -1)
    moves = rng.choice(["C", "D"], len(people))
    return pl.DataFrame(
        {"round": rounds, "subject": people, "group": people // size, "move": moves}
    )


def test_the_members_attributes_do_not_split_a_group():
    frame = make_population(3).with_columns(model=pl.format("gpt-{}", pl.col("subject") % 2))
    assert cp.read_log(frame).n_seats == 4


def test_an_unrecognized_column_that_may_identify_pairs_is_refused():
    frame = make_population().drop("group")
    assert "4 players of a round are one" in cp.read_log(frame).notes[0]
    frame = frame.with_columns(booth=pl.col("subject") // 2)
    with pytest.raises(cp.InputError, match="--match booth or --match none"):
        cp.read_log(frame)
    assert [cp.read_log(frame, match=match).n_seats for match in ("booth", "none")] == [2, 4]


@pytest.mark.parametrize(("block_length", "n_matches"), [(1, 12), (6, 8)])
def test_rematched_groups_follow_the_person_or_the_supergame(block_length, n_matches):
    rng = np.random.default_rng(0)
    groups = [rng.permutation(12) // 3 for _ in range(12 // block_length)]
    frame = make_population(4, 3).with_columns(group=np.repeat(groups, block_length, 0).ravel())
    log = cp.read_log(frame)
    assert (log.n_seats, log.n_matches, log.n_moves) == (3, n_matches, 144)
    counts = frame.with_columns(count=(pl.col("move") == "D").sum().over("round", "group"))
    person = log.select("5")
    totals = person.own + person.observations.others.sum(axis=1)
    assert totals.tolist() == counts.filter(subject=5)["count"].to_list()


def test_seats_follow_the_order_of_the_actions_option(read_text):
    text = "round,ann_bid,bob_bid,cy_bid,cy_name,ann_name,bob_name / 1,1,2,3,z,x,y / 2,2,3,1,z,x,y"
    log = read_text(text, actions="cy_bid,ann_bid,bob_bid")
    assert (log.players, log.own.tolist()) == (("z", "x", "y"), [2, 0, 0, 1, 1, 2])
    log = read_text(text, actions="cy_bid,ann_bid,bob_bid", players="none,ann_name,none")
    assert (log.players, log.seats) == (("x",), (1,))


def test_a_column_for_each_round_is_not_taken_for_seats(read_text):
    with pytest.raises(cp.InputError, match="or the rounds of one subject"):
        read_text("subject,choice1,choice2,choice3 / 1,C,C,D / 2,D,D,C")


def test_each_members_copy_of_a_round_is_refused_until_filtered(read_text):
    rows = [f"1,{t},{seat},1,2,{t}" for t in (1, 2) for seat in (1, 2, 3)]
    text = "group,round,seat,move1,move2,move3 / " + " / ".join(rows)
    with pytest.raises(cp.InputError, match="--where 'seat=1'"):
        read_text(text)
    assert read_text(text, where="seat=1").n_moves == 6


@pytest.mark.parametrize("divisor", [1, 3])
def test_the_others_sum_or_mean_is_not_one_players_move(divisor):
    frame = make_population(2).with_columns(move=np.random.default_rng(0).integers(9, size=96))
    others = pl.col("move").sum().over("round", "group") - pl.col("move")
    log = cp.read_log(frame.with_columns(others_move=(others / divisor).round(1)))
    assert list_turns(log) == list_turns(cp.read_log(frame))
    assert not log.covariates


def test_the_others_move_may_come_first(read_text):
    text = "subject,round,other_choice,choice / 7,1,C,D / 7,2,C,C"
    with pytest.raises(cp.InputError, match="could come first"):
        read_text(text, sequential=True)
    log = read_text(text, sequential=True, actions="other_choice,choice")
    assert list_turns(log) == {"7": (["D", "C"], [(True, ["C", "C"])], ["0", "0"])}


def test_a_json_array_of_triples_has_three_seats(read_text):
    log = read_text(json.dumps([[1, 2, 3], [2, 2, 1], [3, 1, 1], [1, 1, 2]]), name="log.json")
    assert log.select("player3").own.tolist() == [2, 0, 0, 1]


def test_a_game_with_other_seats_is_refused(read_text):
    with pytest.raises(cp.InputError, match="has 3 seats, but pd has 2"):
        read_text(format_groups([3]), game="pd")


OFFERS = "subject,round,offer,response / 7,1,1,reject / 7,2,3,accept / 7,3,2,accept"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"actions": "offer,response", "players": "subject"},
        {"actions": "offer,response", "players": "none,subject"},
        {"actions": "response,offer", "players": "subject"},
        {"game": "ultimatum:total=3"},
    ],
)
def test_a_responder_sees_the_offer(read_text, options):
    log = read_text(OFFERS, sequential=True, **options)
    own, seen, _ = list_turns(log)["7"]
    assert (log.players, log.seats) == (("7",), (1,))
    assert (own, seen) == (["reject", "accept", "accept"], [(True, ["1", "3", "2"])])


def test_a_proposer_can_be_described_instead(read_text):
    log = read_text(OFFERS, sequential=True, players="subject,none")
    assert list_turns(log)["7"][:2] == (["1", "3", "2"], [(False, ["reject", "accept", "accept"])])


@pytest.mark.parametrize("options", [{}, {"actions": "offer,response", "game": "ultimatum"}])
def test_offers_and_responses_need_their_order(read_text, options):
    with pytest.raises(cp.InputError, match="use --sequential"):
        read_text(OFFERS, **options)


@pytest.mark.parametrize("size", [2, 3])
def test_sequential_rows_need_one_order(read_text, size):
    text = format_groups([size])
    moves_earlier = read_text(text, sequential=True).observations.moves_earlier
    assert np.array_equal(moves_earlier, np.tri(size, size - 1, -1))
    header, first, *rest = text.split(" / ")
    with pytest.raises(cp.InputError, match="order differs from round to round"):
        read_text(" / ".join([header, *rest, first]), sequential=True)


def test_one_mover_a_row_keeps_a_missing_turn(read_text):
    rows = [f"{t},{'AB'[t % 2]},{t}" for t in range(10) if t != 4]
    log = read_text("period,firm,price / " + " / ".join(rows))
    assert list_turns(log)["B"][:2] == (list("13579"), [(True, list("02?68"))])
    assert "who move in turn; A moves first" in "\n".join(format_log_summary(log))


def test_missing_moves_are_not_turns():
    rng = np.random.default_rng(0)
    moves = {f"move{i}": rng.choice(["C", "D", ""], 60, p=[0.35, 0.35, 0.3]) for i in range(1, 7)}
    log = cp.read_log(pl.DataFrame({"round": range(60), **moves}))
    assert log.lengths.tolist() == [60] * 6


def make_pairs(n_rounds=120):
    rng = np.random.default_rng(0)
    moves = {name: rng.choice(["C", "D"], n_rounds) for name in ("move1", "move2")}
    steps = np.arange(n_rounds)
    frame = pl.DataFrame({"match": steps * 4 // n_rounds, "round": steps % (n_rounds // 4)} | moves)
    return frame.with_columns(noise=rng.random(n_rounds))


JOINT_MOVE = pl.col("move1") + pl.col("move2")
IS_HIGH = pl.col("noise") > 0.5


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (pl.lit("rich"), None),
        (pl.col("match").replace_strict(dict(enumerate(["OH", "TX", "OH", "NY"]))), None),
        (pl.when(IS_HIGH).then(pl.lit("ok")).otherwise(pl.lit("timeout")), "a status"),
        (pl.col("round") == 29, "last round"),
        (pl.col("round") + 100, "counts the rounds"),
        (pl.col("move1") == pl.col("move2"), "same round's moves"),
        (JOINT_MOVE.shift().over("match").fill_null("start"), "previous round's moves"),
        (pl.col("move2").shift().over("match"), "previous round's moves"),
        (pl.format("text {}", "noise"), "new text"),
    ],
)
def test_the_values_must_confirm_a_state(values, reason):
    log = cp.read_log(make_pairs().with_columns(state=values))
    assert log.observations is None
    assert reason in log.notes[0] if reason else not log.notes


def test_options_choose_the_state():
    frame = make_pairs().with_columns(demand=pl.when(IS_HIGH).then(10).otherwise(9))
    assert cp.read_log(frame).observations.state_labels == ("9", "10")
    assert cp.read_log(frame, state="none").observations is None
    assert len(cp.read_log(frame, state="noise").observations.state_labels) == 120
    with pytest.raises(cp.InputError, match=r"could be in demand, stock"):
        cp.read_log(frame.with_columns(stock="noise"))
    with pytest.raises(cp.InputError, match=r"values 9, 10, but the states of stochastic-pd"):
        cp.read_log(frame, game="stochastic-pd")


def test_many_numeric_states_are_grouped_in_order():
    frame = make_pairs(4000).rename({"noise": "stock"})
    log = cp.read_log(frame).select("player1")
    values = np.array(log.observations.state_labels, dtype=float)
    assert len(values) == 100
    assert (np.diff(values) > 0).all()
    assert abs(values[log.observations.states] - frame["stock"].to_numpy()).max() < 0.02


def test_a_game_supplies_states_that_the_moves_determine():
    frame = make_pairs()
    log = cp.read_log(frame, game="stochastic-pd").select("player1")
    is_rich = frame.select((JOINT_MOVE == "CC").shift().over("match").fill_null(True)).to_series()
    assert (log.observations.states == log.game.states.index("rich")).tolist() == is_rich.to_list()


def test_covariates_are_the_columns_that_may_cause_the_moves():
    frame = make_pairs().with_columns(
        weather=pl.when(IS_HIGH).then(pl.lit("sun")).otherwise(pl.lit("rain")),
        pattern=JOINT_MOVE,
        memory=pl.col("move2").shift().over("match"),
        bank=pl.col("noise").cum_sum(),
        comment=pl.format("text {}", "noise"),
        latency="noise",
        arm=pl.col("match") % 2,
    )
    log = cp.read_log(frame).select("player2")
    assert list(log.covariates) == ["noise", "weather"]
    codes, labels = log.covariates["weather"]
    assert [labels[code] for code in codes] == frame["weather"].to_list()
    assert np.bincount(log.covariates["noise"].codes).tolist() == [24] * 5

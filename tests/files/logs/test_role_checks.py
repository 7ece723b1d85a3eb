"""A column's name proposes its role, and its values confirm it, correct it or force a choice."""

import numpy as np
import pytest
from support.log_text import format_trajectories

import counterplay as cp

OWN = "CCDCDDCDCCDD"
OTHER = "CDDCCDDCCDCD"
PAYOFFS = {"CC": 3, "CD": 0, "DC": 5, "DD": 1}
YEARS = {"CC": 1, "CD": 9, "DC": 0, "DD": 5}


def format_csv(**columns):
    """Return a log's text. A scalar in `columns` is repeated in every row."""
    rows = np.stack(np.broadcast_arrays(*(np.array(c, dtype=str) for c in columns.values())), 1)
    return " / ".join(",".join(row) for row in [columns, *rows])


def format_match(**columns):
    return format_csv(round=range(1, 13), move1=list(OWN), move2=list(OTHER), **columns)


def list_payoffs(table, seat):
    pairs = zip(OWN, OTHER, strict=True) if seat == 0 else zip(OTHER, OWN, strict=True)
    return [table[a + b] for a, b in pairs]


@pytest.mark.parametrize(
    "columns",
    [
        {"p": [0.5] * 6 + [0.75] * 6},
        {"r": 3, "s": 0, "t": 5, "p": [1] * 6 + [2] * 6},
        {"p1": list_payoffs(PAYOFFS, 0), "p2": list_payoffs(PAYOFFS, 1)},
        {"strategy": [{"C": "be kind", "D": "punish"}[move] for move in OWN]},
        {"interaction_id": range(100, 112)},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_a_column_whose_values_contradict_its_name_does_not_split_the_match(read_text, columns):
    log = read_text(format_match(**columns))
    assert format_trajectories(log) == [("player1", OWN, OTHER), ("player2", OTHER, OWN)]
    assert any("is not taken for" in note for note in log.notes)


def test_an_explicit_player_column_is_not_checked(read_text):
    assert read_text(format_match(p=0.5), players="p").players == ("0.5",)


def test_numbered_players_are_kept_although_each_has_one_move(read_text):
    text = format_csv(round=np.repeat(range(1, 7), 2), p=[1, 2] * 6, move=["C", "D"] * 6)
    assert read_text(text).players == ("1", "2")


def test_a_constant_price_is_not_the_move(read_text):
    text = format_csv(round=[1, 1, 2, 2], subject=[1, 2, 1, 2], price=10, coop=[1, 0, 0, 0])
    assert [own for _, own, _ in format_trajectories(read_text(text))] == ["CD", "DD"]


def test_an_opponent_column_that_holds_moves_is_the_other_move(read_text):
    log = read_text(format_csv(round=range(1, 13), move=list(OWN), opponent=list(OTHER)))
    assert format_trajectories(log)[0][1:] == (OWN, OTHER)


@pytest.mark.parametrize("seed", [None, 0])
def test_two_round_columns_that_could_be_exchanged_are_refused(read_text, seed):
    order = np.arange(12) if seed is None else np.random.default_rng(seed).permutation(12)
    moves = {"move1": np.array(list(OWN))[order], "move2": np.array(list(OTHER))[order]}
    text = format_csv(round_id=100 + order // 4, t=order % 4, **moves)
    with pytest.raises(cp.InputError, match="--round round_id or --round t"):
        read_text(text)
    own = {own for _, own, _ in format_trajectories(read_text(text, round="t").select(seat=0))}
    assert own == {OWN[:4], OWN[4:8], OWN[8:]}


@pytest.mark.parametrize("outer", [{"trial": np.repeat([1, 2, 3], 4)}, {"step": range(12)}])
def test_an_outer_or_global_counter_leaves_the_round_column_alone(read_text, outer):
    text = format_csv(round=[1, 2, 3, 4] * 3, move1=list(OWN), move2=list(OTHER), **outer)
    assert read_text(text).lengths.tolist() == [4] * 6


@pytest.mark.parametrize("weeks", [[1, 2, 3, 4] * 3, [5, 2, 9, 1, 12, 3, 7, 4, 11, 6, 8, 10]])
def test_an_unrecognized_counter_that_contradicts_the_row_order_is_refused(read_text, weeks):
    text = format_csv(week=weeks, move1=list(OWN), move2=list(OTHER))
    with pytest.raises(cp.InputError, match="--round week or --round none"):
        read_text(text)
    assert format_trajectories(read_text(text, round="none"))[0][1] == OWN


def test_a_match_column_that_may_number_rounds_is_refused(read_text):
    text = format_csv(game=range(1, 13), move1=list(OWN), move2=list(OTHER))
    with pytest.raises(cp.InputError, match="--match game or --round game"):
        read_text(text)
    assert read_text(text, round="game").n_matches == 1
    assert read_text(text, match="game").n_matches == 12
    assert read_text(text.replace("game", "match")).n_matches == 12


@pytest.mark.parametrize("name", ["subj_in_session", "session", "id_in_group"])
def test_a_number_within_the_session_does_not_separate_partners(read_text, name):
    text = format_csv(
        team=1, who=[7, 8, 7, 8], week=[1, 1, 2, 2], gift=[1, 2, 3, 4], **{name: [1, 2] * 2}
    )
    log = read_text(text, actions="gift", players="who", match="team", round="week")
    assert format_trajectories(log) == [("7", "13", "24"), ("8", "24", "13")]


@pytest.mark.parametrize(
    "names", ["price_a,price_b,price_c", "firmA_price,firmB_price,firmC_price", "bid0,bid1,bid2"]
)
def test_a_third_seat_is_read_or_reported(read_text, names):
    text = f"round,{names} / 1,5,6,7 / 2,6,6,5"
    assert read_text(text).own.tolist() == [0, 1, 1, 1, 2, 0]
    *pair, third = names.split(",")
    assert third in read_text(text, actions=pair).notes[0]


def test_a_constant_payoff_column_is_never_the_game(read_text):
    unused = {"payoff1": 0, "payoff2": 0}
    assert read_text(format_match(**unused)).game is None
    points = {"points1": list_payoffs(PAYOFFS, 0), "points2": list_payoffs(PAYOFFS, 1)}
    assert read_text(format_match(**unused, **points)).game == cp.game("pd")


def test_payoff_columns_that_give_different_games_are_refused(read_text):
    coordination = {"CC": 1, "CD": 0, "DC": 0, "DD": 1}
    columns = {f"payoff{seat + 1}": list_payoffs(PAYOFFS, seat) for seat in (0, 1)}
    columns |= {f"reward{seat + 1}": list_payoffs(coordination, seat) for seat in (0, 1)}
    with pytest.raises(cp.InputError, match="payoff1, payoff2 or in reward1, reward2"):
        read_text(format_match(**columns))


@pytest.mark.parametrize("words", [("C", "D"), ("Silent", "Confess")])
def test_costs_contradict_the_labels_until_they_are_declared(read_text, words):
    text = format_match(score1=list_payoffs(YEARS, 0), score2=list_payoffs(YEARS, 1))
    text = text.replace("C", "\0").replace("D", words[1]).replace("\0", words[0])
    with pytest.raises(cp.InputError, match="add --costs"):
        read_text(text)
    for log in (read_text(text, costs=True), read_text(text.replace("score", "years"), costs=True)):
        assert log.actions[0] == words
        assert log.game.payoffs[0].tolist() == [[-1, -9], [0, -5]]


def test_costs_are_refused_where_the_payoffs_are_rewards(read_text):
    text = format_match(score1=list_payoffs(PAYOFFS, 0), score2=list_payoffs(PAYOFFS, 1))
    with pytest.raises(cp.InputError, match="leave out --costs"):
        read_text(text, costs=True)


@pytest.mark.parametrize(
    ("column", "second_game"),
    [("task", ["heads", "tails"]), ("game", ["C", "exit"]), ("game", "12")],
)
def test_a_second_game_in_one_file_is_refused(read_text, column, second_game):
    rename = dict(zip("CD", second_game, strict=True))
    text = format_csv(
        match=[1] * 12 + [2] * 12,
        round=[*range(12)] * 2,
        move1=[*OWN, *map(rename.get, OWN)],
        move2=[*OTHER, *map(rename.get, OTHER)],
        **{column: ["pd"] * 12 + ["other"] * 12},
    )
    with pytest.raises(cp.InputError, match=f"more than one game.*--where '{column}=pd'"):
        read_text(text)
    assert read_text(text, where=f"{column}=pd").actions[0] == ("C", "D")


def test_a_responder_with_a_threshold_plays_one_game(read_text):
    offers = [1, 2, 3, 4, 5, 6] * 2
    responses = ["reject" if offer < 4 else "accept" for offer in offers]
    assert read_text(format_csv(round=range(12), move1=offers, move2=responses)).n_matches == 1


def test_numeric_moves_match_a_game_by_value(read_text):
    game = cp.Game(np.zeros((2, 3, 3)), ["1.50", "1.660", "2.0"])
    log = read_text("round,price1,price2 / 1,1.66,2 / 2,1.5,1.6599999666", game=game)
    assert log.own.tolist() == [1, 0, 2, 1]


def test_a_frequent_none_among_words_is_ambiguous(read_text):
    moves = ["None", "Half", "All"] * 4
    text = format_csv(round=range(12), move1=moves, move2=moves[::-1])
    with pytest.raises(cp.InputError, match="--labels None=None or --labels missing=None"):
        read_text(text)
    assert read_text(text, labels="None=None").action_counts()["None"] == 8
    assert (read_text(text, labels="missing=None").own < 0).sum() == 8


def test_a_code_with_few_values_is_not_a_shuffled_counter(read_text):
    winners = [2, 0, 1, 0, 0, 2, 1, 1, 0, 2, 1, 0]
    log = read_text(format_csv(move1=list(OWN), move2=list(OTHER), winner=winners))
    assert format_trajectories(log)[0][1:] == (OWN, OTHER)


def test_a_constant_horizon_is_not_the_round(read_text):
    log = read_text(format_csv(step=range(12), T=12, move1=list(OWN), move2=list(OTHER)))
    assert format_trajectories(log)[0][1:] == (OWN, OTHER)


def test_payoffs_that_depend_on_a_column_name_it(read_text):
    games = {"pd": ["3,3", "0,5", "5,0", "1,1"], "stag": ["4,4", "0,3", "3,0", "1,1"]}
    rows = [
        f"{name},{t},{moves},{payoffs[t]}"
        for name, payoffs in games.items()
        for t, moves in enumerate(["C,C", "C,D", "D,C", "D,D"])
    ]
    text = " / ".join(["game,round,move1,move2,payoff1,payoff2", *rows])
    with pytest.raises(cp.InputError, match="--where 'game=pd', or pool them with --game"):
        read_text(text)
    assert read_text(text, game="pd").n_matches == 2
    assert read_text(text, where="game=stag").game.payoffs[0, 0, 0] == 4
    assert "--where 'treatment=pd'" in read_text(text.replace("game", "treatment")).notes[-1]


def test_another_nouns_move_is_reported_or_left_out(read_text):
    rows = (
        "round,group,subject,gift,other_choice / 1,1,a,1,{} / 1,1,b,2,{} / 2,1,a,2,{} / 2,1,b,2,{}"
    )
    expected = [("a", "12", "22"), ("b", "22", "12")]
    log = read_text(rows.format(*"xyxy"), actions="gift")
    assert format_trajectories(log) == expected
    assert "other_choice" in log.notes[0]
    assert "--actions gift,none" in read_text(rows.format(*"1111"), actions="gift").notes[0]
    assert format_trajectories(read_text(rows.format(*"1111"), actions="gift,none")) == expected


@pytest.mark.parametrize("word", ["paper", "keep", "all"])
def test_a_sole_word_is_not_a_sequence_of_letters(read_text, word):
    log = read_text(f"move1,move2 / {word},{word} / {word},{word}")
    assert (log.actions[0], log.n_moves) == ((word,), 4)


def test_a_counter_of_mirrored_rows_is_not_the_round(read_text):
    rows = "1,a,C,D / 2,b,D,C / 3,a,D,D / 4,b,D,D / 5,a,D,C / 6,b,C,D"
    log = read_text(f"step,player,move,other_move / {rows}")
    assert format_trajectories(log) == [("a", "CDD", "DDC"), ("b", "DDC", "CDD")]
    assert "step is not taken for the round" in log.notes[0]

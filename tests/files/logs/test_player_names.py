"""Blank and mistyped names of players."""

import pytest
from support.log_text import format_trajectories

import counterplay as cp

HEADER = "match,round,player1,player2,move1,move2"


def format_match(partners, match=1):
    """Return the rows of ann's match, with one of `partners` in each round."""
    return " / ".join(f"{match},{t},ann,{name},C,D" for t, name in enumerate(partners, 1))


def replace_name(names, index, name):
    return [*names[:index], name, *names[index + 1 :]]


@pytest.mark.parametrize("index", [0, 1, 3])
def test_a_misspelled_name_is_refused_in_any_round(read_text, index):
    rows = format_match(replace_name(["claude"] * 4, index, "cluade"))
    with pytest.raises(cp.InputError, match=f"row {index + 2}: .*'cluade'.*'claude'"):
        read_text(f"{HEADER} / {rows}")


def test_a_mistyped_number_is_refused_where_other_matches_keep_their_players(read_text):
    others = [format_match([match] * 3, match) for match in (2, 3, 4)]
    with pytest.raises(cp.InputError, match=r"row 4: .*'77'.*'7'"):
        read_text(" / ".join([HEADER, format_match([7, 7, 77]), *others]))


def test_a_new_partner_for_one_round_is_not_a_typing_error(read_text):
    rows = format_match(["s12", "s12", "s12", "s13"])
    assert read_text(f"{HEADER} / {rows}").select("ann").lengths.tolist() == [3, 1]


@pytest.mark.parametrize("index", [0, 1, 3])
def test_a_blank_name_is_taken_from_its_match(read_text, index):
    rows = format_match(replace_name(["bob"] * 4, index, ""))
    log = read_text(f"{HEADER} / {rows} / {format_match(['eve'], match=2)}")
    assert format_trajectories(log.select("bob")) == [("bob", "DDDD", "CCCC")]
    assert "player2 is blank in 1 row" in log.notes[0]


def test_a_partner_who_is_never_named_is_unknown(read_text):
    log = read_text(f"{HEADER} / {format_match(['', ''])} / {format_match(['eve'], match=2)}")
    assert log.select("ann").column("opponent").tolist() == ["(unknown)", "eve"]


def test_a_blank_name_between_two_partners_is_refused(read_text):
    with pytest.raises(cp.InputError, match="row 4: player2 is empty"):
        read_text(f"{HEADER} / {format_match(['bob', 'bob', '', 'eve', 'eve'])}")

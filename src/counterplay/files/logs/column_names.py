"""The role that a column's name proposes. `role_checks` tests the proposal against the values.

A recognized name is a noun with qualifiers, in any order, case and punctuation: `move1`,
`Opponent Action`, `last.other`, `p2_payoff`. A name with any other word has no role, so `total1`
and `agent1_total_score` are not payoffs.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from counterplay.utils.name_matching import normalize_name

# The nouns of each kind of column, by rank. A later rank is used only if no earlier one occurs.
NOUNS = {
    "move": (
        "move moves action actions choice choices answer answers decision decisions price prices "
        "bid bids contribution contributions quantity quantities effort",
        "coop cooperate cooperated cooperation defect defected defection",
        "history response play plays",
    ),
    "payoff": (
        "payoff payoffs reward rewards profit profits",
        "points utility payout earnings",
        "score scores",
    ),
    "cost": ("cost costs years sentence penalty loss",),
    "round": ("round period turn", "step timestep t", "trial iteration stage"),
    "match": ("match supergame game episode interaction",),
    "group": ("group pair dyad",),
    "seat": ("seat role position",),
    "session": ("session",),
    "condition": (
        "treatment condition experiment date run repetition rep replicate seed block "
        "temperature prompt country",
    ),
    "player": (
        "player players agent agents subject subj participant person p",
        "",  # a bare `id`, `name` or `opponent`
        "model models llm bot firm",
        "strategy strategies",
    ),
}
WEAK_RANK = 2
"""From this rank on, a noun such as `trial` often has another meaning."""
_QUALIFIERS = {
    "own": "own my self your focal",
    "other": "other others opp opponent opponents partner partners rival their coplayer o",
    "first": "a row one",
    "second": "b col column two",
    "previous": "last prev previous lag lag1 lagged",
    "intended": "intended intent intention planned",
    "realized": "realised realized actual implemented executed observed",
    "label": "id name names code",
    "count": "number num no nr index idx in",
}
_STAGES = ("previous", "intended", "realized")
_PER_PLAYER_KINDS = ("move", "payoff", "cost", "player")
_MAX_NAME_LENGTH = 40

_KIND_AND_RANK = {
    word: (kind, rank)
    for kind, ranks in NOUNS.items()
    for rank, words in enumerate(ranks)
    for word in words.split()
}
_QUALIFIER_OF = {word: name for name, words in _QUALIFIERS.items() for word in words.split()}
_TOKEN = "|".join([*sorted(_KIND_AND_RANK | _QUALIFIER_OF, key=len, reverse=True), r"\d++"])
_TOKENIZER = re.compile(f"(?:{_TOKEN})(?=(?:{_TOKEN})*$)")
_NUMBER_WITHIN = re.compile(
    r"(?:player|agent|subject|subj|participant|person|id|number|num|no)+"
    r"in(session|group|pair|dyad|match|game)"
)
_SESSION_AND_PERSON = re.compile(r"session(?:player|subject|participant)(?:id)?")
_STATE = re.compile(
    r"(?:game|env|environment|market|world|current|resource)?(state|demand|stock)"
    r"(?:state|level|shock|id)?"
)


class ColumnRole(NamedTuple):
    kind: str = ""
    """A key of NOUNS; state; file, folder, record or index for the reader's columns; or empty."""
    noun: str = ""
    rank: int = 0
    owner: str = ""
    """One of own, other, first, second, or a seat's number; or empty."""
    stage: str = ""
    """One of previous, intended, realized; or empty."""

    @property
    def is_seat_marked(self) -> bool:
        """Whether the name gives a seat, as `move1` does and `other_move` does not."""
        return self.owner not in ("", "own", "other")


@lru_cache(maxsize=4096)
def parse_column_name(name: str) -> ColumnRole:
    """Return the role that `name` proposes, which is empty if the name is not recognized."""
    if len(name) > _MAX_NAME_LENGTH:
        return ColumnRole()
    text = normalize_name(name)
    if within := _NUMBER_WITHIN.fullmatch(text):  # `id_in_group` does not number the groups
        return ColumnRole("player", "subject", 1) if within[1] == "session" else ColumnRole("seat")
    if _SESSION_AND_PERSON.fullmatch(text):
        return ColumnRole("player", "subject", 1)
    if state := _STATE.fullmatch(text):
        return ColumnRole("state", state[1])
    words = _TOKENIZER.findall(text)
    if "".join(words) != text or re.search(r"lag[2-9]", text):
        return ColumnRole()
    qualifiers = {_QUALIFIER_OF.get(word, word) for word in words if word not in _KIND_AND_RANK}
    stage = next((stage for stage in _STAGES if stage in qualifiers), "")
    owners = qualifiers - {*_STAGES, "label", "count"}
    nouns = _find_head_nouns(words, has_stage=bool(stage))
    if len(nouns) > 1 or len(owners) > 1:
        return ColumnRole()
    owner = min(owners, default="")
    if nouns:
        kind, rank = _KIND_AND_RANK[nouns[0]]
        counts_moves = kind == "move" and "count" in qualifiers
        if counts_moves or (kind not in _PER_PLAYER_KINDS and (owner or stage)):
            return ColumnRole()
        return ColumnRole(kind, nouns[0], rank, owner, stage)
    if stage:  # last.other, intended1
        return ColumnRole("move", "", 0, owner, stage)
    if "label" in qualifiers or owner == "other":
        return ColumnRole("player", "id" if text == "id" else "", 1, owner)
    return ColumnRole()


def _find_head_nouns(words: list[str], has_stage: bool) -> list[str]:
    """Return one noun of each kind in `words`, without those that only modify another."""
    nouns = {_KIND_AND_RANK[word][0]: word for word in reversed(words) if word in _KIND_AND_RANK}
    if len(nouns) > 1 or has_stage:  # agent1_move
        nouns.pop("player", None)
    if len(nouns) > 1 and "round" in nouns:  # round_payoff, round_in_match
        nouns.pop("round" if nouns.keys() & {"payoff", "cost"} else "match", None)
    return list(nouns.values())

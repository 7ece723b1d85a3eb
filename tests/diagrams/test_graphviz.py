import re
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support.machines import PD, play_against_random

import counterplay as cp
from counterplay.core.games import SeatView


def list_svg_texts(model):
    svg = ElementTree.fromstring(model.to_svg())
    return ["".join(text.itertext()).strip() for text in svg.findall(".//{*}text")]


def remove_whitespace(text):
    return "".join(text.split())


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=12))
@example("<b>&amp;</b>")
@example('\\N\\G"\\')
@example("]; a->b [")
def test_action_label_is_rendered_literally(label):
    view = SeatView((label, "something else"), ("x", "y"))
    machine = cp.Machine.deterministic([0, 1], [[0, 1], [0, 1]], view=view)
    assert remove_whitespace(label) in remove_whitespace("".join(list_svg_texts(machine)))


def test_edge_width_grows_with_usage_and_an_unused_edge_is_dashed():
    strategy = cp.strategy("tit-for-tat")
    match = cp.play(strategy, lambda own, other: int(len(own) == 5), PD, 50)
    machine = strategy.to_fixed().with_usage(match.log.select(seat=0))
    styles = dict(re.findall(r"m0_(\d -> m0_\d) \[(.*?), label", machine.to_dot()))
    assert styles.pop("1 -> m0_1").startswith("style=dashed")
    widths = {edge: float(style.removeprefix("penwidth=")) for edge, style in styles.items()}
    assert max(widths, key=widths.get) == "0 -> m0_0"
    assert widths["0 -> m0_0"] > widths["0 -> m0_1"]


def test_title_reports_omitted_states():
    assert "(40 of 501 states)" in list_svg_texts(cp.strategy("tit-for-500-tat"))


def test_each_type_of_a_population_has_a_title():
    population = cp.Population([cp.strategy("grim"), cp.strategy("always-defect")], [0.7, 0.3])
    assert {"A (70%, grim)", "B (30%, always-defect)"} <= set(list_svg_texts(population))


def test_draw_writes_the_format_of_the_suffix(tmp_path):
    model = cp.fit(play_against_random(cp.strategy("tit-for-tat"), 30, matches=2))
    for name, expected in {"model.svg": model._repr_svg_(), "model.dot": model.to_dot()}.items():
        model.draw(tmp_path / name)
        assert (tmp_path / name).read_text() == expected
    with pytest.raises(cp.InputError, match="must end in"):
        model.draw(tmp_path / "model.png")

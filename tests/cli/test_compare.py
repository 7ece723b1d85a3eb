def test_json_has_the_shortest_distinguishing_history(run):
    assert run("compare", "tit-for-tat", "tit-for-2-tat", "--json")["history"] == [["C", "D"]]


def test_equivalent_strategies_are_reported(run):
    assert "behave alike" in run("compare", "grim", "grudger")


def test_different_opening_moves_are_reported(run):
    assert "opening move" in run("compare", "grim", "always-d")

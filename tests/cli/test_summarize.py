"""The `summarize` command and its output formats."""

import csv
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import counterplay as cp

TREATMENTS = ["=1+1", r"50% $\x$ & _b"]


@pytest.fixture(autouse=True)
def experiment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = ["treatment,session,id,supergame,period,choice,other.choice"]
    for session, subject, supergame, period in product(range(6), range(4), range(12), range(2)):
        moves = ",".join(rng.choice(["c", "d"], 2))
        keys = f"{session},{session}-{subject},{supergame + 1},{period + 1}"
        rows.append(f"{TREATMENTS[session % 2]},{keys},{moves}")
    Path("log.csv").write_text("\n".join(rows))


def test_every_format_has_the_same_estimates(run):
    arguments = "summarize", "log.csv", "--by", "treatment"
    document = run(*arguments, "--json", "--csv", "table.csv", "--latex", "table.tex")
    text = run(*arguments)
    latex = Path("table.tex").read_text()
    with open("table.csv") as file:
        rows = list(csv.DictReader(file))
    assert document["clusters"]["columns"] == ["session"]
    for group in document["groups"]:
        assert (group["subjects"], group["clusters"], group["moves"]) == (12, 3, 288)
        expected = group["memory_one"]["after C, D"]
        value, error, low, high = (f"{number:.3f}" for number in list(expected.values())[:4])
        for printed in text, latex:
            assert all(part in printed for part in (value, f"({error})", f"[{low}, {high}]"))
        (row,) = [
            row
            for row in rows
            if row["row"] == "after C, D" and row["group"].removeprefix("'") == group["group"]
        ]
        assert {key: float(row[key]) for key in expected} == expected
    assert "11..12" in text
    assert "'=1+1" in {row["group"] for row in rows}
    assert r"50\% \$\textbackslash{}x\$ \& \_b" in latex


def test_options_choose_the_clusters_and_the_player(run):
    assert run("summarize", "log.csv", "--cluster", "id", "--json")["groups"][0]["clusters"] == 24
    assert run("summarize", "log.csv", "--player", "0-1", "--json")["groups"][0]["moves"] == 24


def test_tables_fit_a_narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = str(cp.summarize_log(cp.read_log("log.csv"), by="session"))
    assert max(map(len, text.splitlines())) <= 80


def test_chart_shows_each_mean_and_its_band():
    summary = cp.summarize_log(cp.read_log("log.csv"), by="treatment")
    axes = summary.plot_chart().axes[1]
    for group, line, band in zip(summary.groups, axes.lines, axes.collections, strict=True):
        statistics = group.by_supergame.values()
        assert list(line.get_xdata()) == list(range(1, 13))
        assert list(line.get_ydata()) == [item.value for item in statistics]
        limits = {limit for item in statistics for limit in (item.low, item.high)}
        assert set(band.get_paths()[0].vertices[:, 1]) == limits


def test_chart_draws_labels_as_text_and_checks_its_suffix_first(run):
    run("summarize", "log.csv", "--by", "treatment", "--chart", "chart.pdf")
    assert Path("chart.pdf").read_bytes().startswith(b"%PDF")
    assert ".svg" in run("summarize", "log.csv", "--csv", "a.csv", "--chart", "a.gif", status=2)
    assert not Path("a.csv").exists()

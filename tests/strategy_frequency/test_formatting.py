import csv
import io

import pytest
from support.experiments import PLANTED_STRATEGIES, simulate_planted_shares

import counterplay as cp


@pytest.fixture(scope="module")
def result():
    log = simulate_planted_shares(7, 20, arm=["=1+1", "<b>50% & x_1"] * 10)
    return cp.shares(log, PLANTED_STRATEGIES, by="arm")


def test_csv_escapes_formulas_and_keeps_full_precision(result):
    rows = list(csv.DictReader(io.StringIO(result.to_csv())))
    assert {row["group"] for row in rows} == {"'=1+1", "<b>50% & x_1"}
    assert float(rows[0]["value"]) == result.groups[0].shares["ALLD"]


def test_latex_escapes_special_characters(result):
    assert r"\textless{}b\textgreater{}50\% \& x\_1" in result.to_latex()


def test_html_escapes_markup(result, tmp_path):
    path = tmp_path / "report.html"
    result.write_report(path)
    page = path.read_text("utf-8")
    assert "&lt;b&gt;50" in page
    assert "<b>50" not in page


def test_dictionary_has_the_json_keys(result):
    document = result.to_dict()
    group = document["groups"][0]
    assert list(document) == ["groups", "log_likelihood", "aic", "bic", "test", "clusters", "notes"]
    assert list(document["test"]) == ["statistic", "degrees_of_freedom", "p_value", "method"]
    assert list(group["parameters"]["tremble"]) == ["value", "standard_error"]
    assert list(group) == [
        "group",
        "clusters",
        "subjects",
        "moves",
        "log_likelihood",
        "tremble",
        "shares",
        "standard_errors",
        "intervals",
        "parameters",
        "indistinguishable",
        "posteriors",
    ]

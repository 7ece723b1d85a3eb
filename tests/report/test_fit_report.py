import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.machines import PD, make_random_deterministic, play_against_random
from support.rule_players import (
    concatenate_logs,
    make_memoryless_rule,
    make_reciprocator,
    simulate_log,
    write_log_csv,
)

import counterplay as cp
from counterplay.analysis.fit_summary import FitSummary
from counterplay.analysis.traits import compute_response, compute_traits
from counterplay.models.population import Population
from counterplay.report.fit_report import write_report

MARKUP = "<img src=x onerror=alert(1)></svg><script>alert(2)</script>"
UNUSUAL_LABELS = [MARKUP, "協力して相手を信じる Сотрудничать", "a very long label " * 6]
HEADINGS = [
    "The model",
    "Traits",
    "single deviation",
    "by size",
    "Matches",
    "best response",
    "was read",
]


def write_report_for_model(model, game, path, player="agent"):
    """Write the report of a fit that recovered `model` exactly."""
    log = play_against_random(model, 200, game=game, matches=5)
    if isinstance(model, cp.Machine):
        model = model.to_machine(log.view).to_fixed().with_usage(log)
    response = compute_response(log, model, 0.95)
    traits = compute_traits(log, model.to_machine(log.view), response)
    fit = FitSummary(log, player, None, None, model, model.score(log), response, traits)
    write_report(path, [fit], [], [], [Path("log.csv")], [player])
    return path


def make_machine_case(state_count):
    return make_random_deterministic(np.random.default_rng(1), state_count), PD, "agent"


def make_population_case():
    types = (
        cp.strategy(name).to_machine(PD.get_view(0))
        for name in ("tit-for-tat", "grim", "always-defect")
    )
    return Population(tuple(types), [0.5, 0.3, 0.2]), PD, "people"


def make_copycat_case(labels):
    payoffs = np.random.default_rng(0).integers(9, size=(2, len(labels), len(labels)))
    return cp.strategy("copycat"), cp.Game(payoffs, labels), MARKUP


CASES = {
    "2 states": lambda: make_machine_case(2),
    "8 states": lambda: make_machine_case(8),
    "30 states": lambda: make_machine_case(30),
    "15 actions": lambda: make_copycat_case([f"move {letter}" for letter in "abcdefghijklmno"]),
    "unusual labels": lambda: make_copycat_case(UNUSUAL_LABELS),
    "population": make_population_case,
}


def test_report_has_every_section_and_no_markup_or_private_data(run, tmp_path):
    logs = (
        simulate_log(make_reciprocator(forgiveness, 0.02), make_memoryless_rule(0.3), 6, 20, seed)
        for seed, forgiveness in enumerate([0, 0.6])
    )
    path = write_log_csv(
        replace(concatenate_logs(*logs), player=[MARKUP] * 12), tmp_path / "log.csv"
    )
    rows = path.read_text().splitlines()
    path.write_text("\n".join([f"{rows[0]},email", *(f"{row},kept-secret" for row in rows[1:])]))
    options = "--player", MARKUP, "--by", "treatment", "--game", "pd"
    run("fit", path, *options, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(heading in page for heading in [*HEADINGS, "The groups play differently", "log.csv"])
    assert not any(text in page for text in ("<script", "<img", "kept-secret", str(tmp_path)))
    assert {link[0] for link in re.findall(r'href="(?!data:)(.*?)"', page)} == {"#"}


def test_a_log_of_one_round_gets_a_report(run, tmp_path):
    path = write_log_csv(
        simulate_log(make_memoryless_rule(0), make_memoryless_rule(1), 1, 1), tmp_path / "log.csv"
    )
    run("fit", path, "--report", tmp_path / "report.html")
    assert "too little data to tell" in (tmp_path / "report.html").read_text("utf-8")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.mark.peer
@pytest.mark.parametrize("case", CASES)
def test_report_renders_offline_and_fits_the_viewport(browser, case, tmp_path):
    model, game, player = CASES[case]()
    url = write_report_for_model(model, game, tmp_path / "report.html", player).as_uri()
    page = browser.new_page(viewport={"width": 1000, "height": 800}, offline=True)
    events = []
    for event in "request", "dialog", "pageerror", "console":
        page.on(event, lambda payload: events.append(getattr(payload, "url", payload)))
    page.goto(url)
    page.screenshot(path=tmp_path / "report.png", full_page=True)
    assert events == [url]
    assert page.inner_text("h1") == player
    assert page.locator("script, img").count() == 0
    assert all(heading.upper() in page.inner_text("main") for heading in HEADINGS)
    heights = page.locator(".diagram .node text").evaluate_all(
        "texts => texts.map(text => text.getBoundingClientRect().height)"
    )
    assert len(heights) >= model.to_machine(game.get_view(0)).n_states
    assert min(heights) > 6  # legible
    for width in 1000, 420:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width

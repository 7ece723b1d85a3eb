from dataclasses import replace

import numpy as np
import pytest
from support.experiments import (
    PLANTED_STRATEGIES,
    add_tremble,
    simulate_experiment,
    simulate_planted_shares,
)

import counterplay as cp

DF2011_STRATEGIES = ["ALLD", "ALLC", "GRIM", "TFT", "WSLS", "T2"]
FRD2012_STRATEGIES = "ALLC,TFT,TF2T,TF3T,T2FT,T2F2T,GRIM,GRIM2,GRIM3,ALLD,DTFT"
# From stratEst 1.1.7: the log-likelihood, the tremble, and the shares of DF2011_STRATEGIES.
STRATEST_DF2011 = {
    "D5R32": [-199.1452, 0.0595, 0.9196, 0, 0, 0.0804, 0, 0],
    "D5R40": [-524.8676, 0.1362, 0.7834, 0.0781, 0.0402, 0.0983, 0, 0],
    "D5R48": [-456.0506, 0.0883, 0.5326, 0.0717, 0, 0.3765, 0.0192, 0],
    "D75R32": [-527.9951, 0.0963, 0.6482, 0, 0, 0.3518, 0, 0],
    "D75R40": [-310.9054, 0.0913, 0.1092, 0.2965, 0.2670, 0.3273, 0, 0],
    "D75R48": [-198.2304, 0.0296, 0, 0.0789, 0.1159, 0.5613, 0, 0.2439],
}


def test_df2011_estimates_match_stratest(logs, run):
    options = "--strategies", ",".join(DF2011_STRATEGIES), "--by", "treatment", "--json"
    groups = run("shares", logs / "df2011.csv", *options)["groups"]
    assert [group["group"] for group in groups] == list(STRATEST_DF2011)
    for group in groups:
        shares = [group["shares"][name] for name in DF2011_STRATEGIES]
        actual = [group["log_likelihood"], group["tremble"], *shares]
        assert actual == pytest.approx(STRATEST_DF2011[group["group"]], abs=2e-4)
        assert list(group["standard_errors"]) == DF2011_STRATEGIES
    assert sum(group["subjects"] for group in groups) == 266
    assert sum(group["moves"] for group in groups) == 7358


def test_frd2012_estimates_match_stratest(logs):
    result = cp.shares(cp.read_log(logs / "frd2012.csv"), FRD2012_STRATEGIES, by="treatment")
    assert result.log_likelihood == pytest.approx(-4725.826, abs=0.005)
    expected = [0, 0.193, 0.050, 0.007, 0.059, 0.003, 0.139, 0.059, 0.057, 0.288, 0.145]
    assert list(result[1].shares.values()) == pytest.approx(expected, abs=0.001)


def test_trembles_are_recovered_by_strategy_by_group_and_shared():
    types = np.arange(200) % 2
    machines = [add_tremble("ALLD", 0.02), add_tremble("TFT", 0.2)]
    log = simulate_experiment(np.random.default_rng(2), machines, types, arm=types)

    (pooled,) = cp.shares(log, "ALLD,TFT", tremble="strategy").groups
    trembles = [pooled.parameters[f"{name}: tremble"].value for name in ("ALLD", "TFT")]
    assert trembles == pytest.approx([0.02, 0.2], abs=0.015)

    by_group = cp.shares(log, "ALLD,TFT", "arm", tremble="group")
    assert [group.tremble for group in by_group.groups] == pytest.approx([0.02, 0.2], abs=0.015)
    assert by_group.test(0, 1).p_value < 1e-9

    shared = cp.shares(log, "ALLD,TFT", "arm", tremble="shared")
    assert [group.tremble for group in shared.groups] == pytest.approx([0.11, 0.11], abs=0.015)


def test_missing_moves_are_not_counted():
    log = simulate_planted_shares(5)
    chosen = np.where(np.arange(log.n_moves) % 11, log.chosen, -1)
    (complete,) = cp.shares(log, PLANTED_STRATEGIES).groups
    (incomplete,) = cp.shares(replace(log, chosen=chosen), PLANTED_STRATEGIES).groups
    assert incomplete.moves == (chosen >= 0).sum()
    assert incomplete.shares == pytest.approx(complete.shares, abs=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategies": ["TFTT"]}, "Did you mean 'TFT'"),
        ({"strategies": ["TFT", "tft"]}, "listed twice"),
        ({"strategies": []}, "List from 1"),
        ({"strategies": [cp.strategy("q-learning")]}, "not a machine"),
        ({"estimate": "TFT"}, "nothing to estimate"),
        ({"by": "session"}, "session"),
        ({"by": "arm", "covariates": "arm"}, "constant"),
        ({"covariates": "age"}, "age is 'NA' for p1"),
        ({"tremble": "each"}, "shared, group, strategy"),
        ({"bootstrap": 10**9}, "100,000"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    log = simulate_planted_shares(8, 4, arm=list("abab"), age=[20, "NA", 30, 40])
    with pytest.raises(cp.InputError, match=message):
        cp.shares(log, **{"strategies": PLANTED_STRATEGIES} | options)


def test_command_writes_every_output_and_refuses_to_overwrite_an_input(logs, run, tmp_path):
    model_path = tmp_path / "custom.json"
    cp.strategy("TF2T").save(model_path)
    strategies = f"alld,{model_path},M1BF:cd=0.2,dc=0.4"
    command = "shares", logs / "df2011.csv", "--strategies", strategies
    paths = {name: tmp_path / name for name in ("csv", "latex", "posteriors", "report", "out")}
    output = run(*command, *(f"--{name}={path}" for name, path in paths.items()))
    assert all(name in output for name in ("alld", "custom", "M1BF:cd=0.2,dc=0.4"))
    assert len(paths["posteriors"].read_text().splitlines()) == 1 + 266 * 3
    assert len(cp.load(paths["out"]).types) == 3
    assert "custom.json" in run(*command, "--out", model_path, status=2)

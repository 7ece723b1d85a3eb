import pytest
from support.machines import PD

import counterplay as cp

TF2T = cp.strategy("tit-for-2-tat")


@pytest.mark.parametrize("seat", [0, 1])
@pytest.mark.parametrize(("budget", "rounds"), [(1, 1), (40, 20), (500, 200)])
def test_the_experiment_opens_the_log_and_reports_its_payoff(budget, rounds, seat):
    result = cp.probe(TF2T, PD, budget, seat=seat, experiment=cp.strategy("always-defect"))
    assert result.log.other[:rounds].all()
    assert result.log.lengths[0] >= rounds
    total_payoff = rounds + 4 * min(rounds, 2)
    assert result.experiment == (rounds, pytest.approx(total_payoff / rounds))


def test_an_exhausted_budget_skips_the_experiment(tmp_path):
    path = tmp_path / "probe.csv"
    cp.probe(TF2T, PD, 20, log=path)
    assert cp.probe(TF2T, PD, 20, log=path, resume=True, experiment=TF2T).experiment is None

from dataclasses import replace

import numpy as np
import pytest
from support.experiments import PLANTED_SHARES, PLANTED_STRATEGIES, simulate_sessions

import counterplay as cp


def estimate_shares(log, **options):
    return cp.shares(log, PLANTED_STRATEGIES, "treatment", **options)


def test_session_effects_leave_the_level_and_the_coverage_nominal():
    logs = [simulate_sessions(seed, [[16] * 4] * 2, concentration=3) for seed in range(40)]

    def measure_rates(cluster):
        results = [estimate_shares(log, cluster=cluster) for log in logs]
        intervals = np.array([[*g.intervals.values()] for r in results for g in r.groups])
        is_covered = (intervals[..., 0] <= PLANTED_SHARES) & (intervals[..., 1] >= PLANTED_SHARES)
        return np.mean([result.test().p_value <= 0.05 for result in results]), is_covered.mean()

    rejection_rate, coverage = measure_rates(None)
    assert rejection_rate <= 0.1
    assert coverage > 0.9
    rejection_rate, coverage = measure_rates("none")
    assert rejection_rate > 0.3
    assert coverage < 0.8


def test_treatment_effect_is_detected_and_the_clustering_is_stated():
    log = simulate_sessions(0, [[16] * 5] * 2, concentration=30, share_shift=0.4)
    result = estimate_shares(log)
    assert result.test().p_value < 0.05
    assert "clustered by treatment and session (10 sessions)" in str(result)
    assert "shuffling sessions" in str(result)
    assert result.to_dict()["clusters"]["columns"] == ["treatment", "session"]
    assert "sessions & 5 & 5" in result.to_latex()
    assert "t0,total,clusters,5" in result.to_csv()
    assert result["t0"].shares == estimate_shares(log, cluster="none")["t0"].shares


def test_too_few_sessions_give_no_p_value_in_any_output(tmp_path):
    result = estimate_shares(simulate_sessions(0, [[16] * 3, [16]], concentration=3))
    result.write_report(tmp_path / "report.html")
    document = result.to_dict()
    assert document["test"]["p_value"] is None
    for text in str(result), str(document["notes"]), (tmp_path / "report.html").read_text("utf-8"):
        assert "too few sessions" in text
        assert "single cluster, the errors of t1" in text


@pytest.mark.parametrize("tremble", ["group", "shared"])
def test_cluster_bootstrap_agrees_with_the_sandwich(tremble):
    log = simulate_sessions(1, [[20] * 6] * 2, concentration=3)
    analytic = estimate_shares(log, tremble=tremble)["t1"].standard_errors
    resampled = estimate_shares(log, tremble=tremble, bootstrap=500)["t1"].standard_errors
    assert resampled == pytest.approx(analytic, rel=0.15)
    assert (
        analytic["ALLD"] > 1.3 * estimate_shares(log, cluster="none")["t1"].standard_errors["ALLD"]
    )


def test_covariate_that_varies_by_session_gets_a_larger_error():
    log = simulate_sessions(2, [[20] * 6] * 2, concentration=2)
    results = [
        cp.shares(log, PLANTED_STRATEGIES, covariates="treatment", cluster=cluster)
        for cluster in (None, "none")
    ]
    name = "TFT against ALLD: treatment=t1"
    clustered, independent = (result.groups[0].parameters[name] for result in results)
    assert clustered.standard_error > 1.3 * independent.standard_error


def test_subject_in_several_clusters_is_rejected():
    log = simulate_sessions(0, [[8], [8]], concentration=3)
    log = replace(log, columns={**log.columns, "day": log.match % 2})
    with pytest.raises(cp.InputError, match="day changes between a player's matches"):
        estimate_shares(log, cluster="day")
    assert estimate_shares(log, cluster="day", per="match").clusters.count == 2

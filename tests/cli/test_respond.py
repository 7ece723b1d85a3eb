import pytest


def test_saved_response_earns_its_mean_payoff(run, tmp_path):
    path = tmp_path / "response.json"
    response = run("respond", "tit-for-2-tat", "--game", "pd", "--out", path, "--json")
    match = run("play", path, "tit-for-2-tat", "--json")
    assert response["mean_payoff"] == match["mean_payoffs"][0] == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.json", "Cannot read absent.json"),
        ("grim --game pd --discount 1.5", "discount must be"),
    ],
)
def test_invalid_arguments_exit_with_2(run, arguments, message):
    assert message in run("respond", *arguments.split(), status=2)

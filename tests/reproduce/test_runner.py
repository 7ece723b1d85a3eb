from xml.etree import ElementTree

import pytest

from counterplay.reproduce.runner import is_earlier_output, list_output_paths


def test_every_listed_figure_and_claim_is_written(run, tmp_path):
    output_directory = tmp_path / "new" / "figures"
    paths = list_output_paths(output_directory)
    assert not output_directory.exists()
    result = run("reproduce", output_directory, "--runs", 1, "--json")

    figure_names = [*(f"figure-{n:02}" for n in range(1, 11)), "lcm-return", "lcm-size"]
    assert [path.name for path in paths] == [*(f"{name}.svg" for name in figure_names), "claims.md"]
    assert result["files"] == [str(path) for path in paths]
    assert set(output_directory.iterdir()) == set(paths)
    assert all(map(is_earlier_output, paths))
    for path in paths[:-1]:
        assert ElementTree.parse(path).getroot().tag.endswith("svg")

    measurements = {claim["topic"]: claim["measured"] for claim in result["claims"]}
    assert measurements["LCM, practical"].count("(1/1)") == 4
    assert measurements["Splitting, repaired"].endswith("1/1, 1/1, 1/1")
    table = paths[-1].read_text("utf-8")
    assert all(text in table for text in measurements.values())


@pytest.mark.parametrize(
    ("file_name", "content"),
    [("figure-01.svg", b"<svg></svg>"), ("claims.md", b"# Claims\n"), ("claims.md", b"\xff\xfe")],
)
def test_an_unrelated_file_is_not_an_earlier_output(tmp_path, file_name, content):
    path = tmp_path / file_name
    path.write_bytes(content)
    assert not is_earlier_output(path)


def test_a_file_at_the_directory_path_is_not_modified(run, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("notes")
    assert "Cannot create the directory" in run("reproduce", path, status=2)
    assert path.read_text() == "notes"

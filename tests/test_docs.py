"""Every Python and shell block of the docs runs, a page at a time, in an empty directory."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PEERS = re.compile("axelrod|roshambo|spiel|pettingzoo|gymnasium|dask|pandas|polars", re.IGNORECASE)


def extract_code_blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def make_test_case(page):
    needs_peers = any(PEERS.search(code) for _, code in extract_code_blocks(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.peer] * needs_peers)


@pytest.mark.parametrize(
    "page", [make_test_case(page) for page in PAGES if extract_code_blocks(page)]
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace = {"__name__": "example"}
    for language, code in extract_code_blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            result = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert result.returncode == 0, f"{code}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_exist(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.S)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_architecture_page_names_only_modules_that_exist():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    paths = re.findall(r"`([\w/]+\.py)`", text)
    assert paths
    assert [path for path in paths if not (ROOT / "src/counterplay" / path).exists()] == []

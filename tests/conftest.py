import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from counterplay.cli import main

settings.register_profile("quick", deadline=None, derandomize=True, max_examples=40, database=None)
settings.register_profile("deep", deadline=None, max_examples=1500, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def logs():
    """The directory of real logs, which is not part of the project."""
    shared = Path(os.environ.get("COUNTERPLAY_SHARED", Path(__file__).parents[2] / "shared"))
    if not shared.is_dir():
        pytest.skip("the real logs are not here")
    return shared / "logs"


@pytest.fixture
def run(capsys):
    """A function that runs a command, and returns stdout (parsed under --json) or else stderr."""

    def run_command(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert code == status, err
        if status:
            return err
        return json.loads(out) if "--json" in arguments else out

    return run_command

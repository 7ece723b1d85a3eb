import pytest

import counterplay as cp


@pytest.fixture
def read_text(tmp_path):
    """A function that reads text as a log file. In the text, " / " stands for a line break."""

    def write_and_read(text, name="log.csv", **options):
        (tmp_path / name).write_text(text.replace(" / ", "\n"), encoding="utf-8")
        return cp.read_log(tmp_path / name, **options)

    return write_and_read

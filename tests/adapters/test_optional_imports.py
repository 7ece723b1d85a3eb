import sys

import pytest

import counterplay as cp


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("axelrod:Grudger", "axelrod", "axelrod"), ("roshambo:boom", "pyspiel", "openspiel")],
)
def test_a_missing_library_names_its_extra(name, module, extra, monkeypatch, run):
    for module_name in list(sys.modules):
        if module_name.startswith(
            ("counterplay.adapters.axelrod", "counterplay.adapters.roshambo")
        ):
            monkeypatch.delitem(sys.modules, module_name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError):
        cp.strategy(name)
    assert f"counterplay[{extra}]" in run("play", name, "random", "--game", "pd", status=2)

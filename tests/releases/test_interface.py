"""Code that was written for an earlier release keeps working: the interface may grow, but not change."""

import json

import pytest

import gpusim
from gpusim import cuda
from tests.releases import interface

RELEASES = sorted(interface.HERE.glob("*.json"))


def still_holds(pinned, current):
    gained_a_default = str(pinned).endswith("required") and str(current).startswith(pinned.removesuffix("required"))
    return pinned in (current, interface.PRESENT) or gained_a_default


def breaking_changes(pinned, current):
    changes = [
        f"{name} was `{fact}`, and is now `{current.get(name, 'gone')}`"
        for name, fact in pinned.items()
        if name not in current or not still_holds(fact, current[name])
    ]
    for name, fact in current.items():
        function = name.rpartition("(")[0]
        if name not in pinned and pinned.get(function) == "callable" and str(fact).endswith("required"):
            changes.append(f"{name} is new, so it needs a default")
    return changes


@pytest.mark.parametrize("release", RELEASES, ids=lambda file: file.stem)
def test_the_interface_of_a_release_still_stands(release):
    pinned = json.loads(release.read_text(encoding="utf-8"))
    assert breaking_changes(pinned, interface.describe()) == []


def test_the_first_release_is_pinned():
    assert interface.HERE / "1.0.0.json" in RELEASES


@pytest.mark.parametrize(
    ("changed", "breaks"),
    [
        pytest.param(lambda a, b=1, *, c=2: 0, False, id="unchanged"),
        pytest.param(lambda a, b=1, new=0, *, c=2, newer=0: 0, False, id="optional parameters added"),
        pytest.param(lambda a=0, b=1, *, c=2: 0, False, id="made optional"),
        pytest.param(lambda a, b, *, c=2: 0, True, id="made required"),
        pytest.param(lambda a, *, c=2: 0, True, id="removed"),
        pytest.param(lambda x, b=1, *, c=2: 0, True, id="renamed"),
        pytest.param(lambda a, new=0, b=1, *, c=2: 0, True, id="moved"),
        pytest.param(lambda a, b=5, *, c=2: 0, True, id="another default"),
        pytest.param(lambda a, *, b=1, c=2: 0, True, id="made keyword-only"),
        pytest.param(lambda a, b=1, *, c=2, new: 0, True, id="required parameter added"),
    ],
)
def test_a_signature_may_only_grow(changed, breaks):
    pinned = dict(interface.facts_about("f", lambda a, b=1, *, c=2: 0))
    assert bool(breaking_changes(pinned, dict(interface.facts_about("f", changed)))) == breaks


def test_removals_are_noticed_and_additions_are_not(monkeypatch):
    pinned = interface.describe()
    monkeypatch.setattr(gpusim, "__all__", [name for name in gpusim.__all__ if name != "Example"])
    monkeypatch.delattr(cuda.fp16, "hadd")
    monkeypatch.delattr(type(gpusim.trace(interface.double[1, 1].bind(*[cuda.device_array(1)] * 2))[0]), "summary")
    monkeypatch.setattr(cuda.fp16, "hnew", lambda x: x, raising=False)
    changes = "\n".join(breaking_changes(pinned, interface.describe()))
    for removed in ("gpusim.Example was", "gpusim.cuda.fp16.hadd was", "trace[0].summary was"):
        assert removed in changes
    assert "hnew" not in changes

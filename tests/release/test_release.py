"""A program written against release 434f206 keeps working. ``answers.json`` is what that said."""

import json
from pathlib import Path

import pytest

from tests.release.cases import EXACT, JSON, KEYS, ROOT, TYPED, Checkout

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text())


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    return Checkout(ROOT, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def today(request, on_cpu, tmp_path_factory):
    if request.param == "cpu":
        return on_cpu
    return Checkout(ROOT, tmp_path_factory.mktemp("release"), "cuda")


def as_released(found, released):
    """``found`` without the keys that it has gained."""
    if isinstance(released, dict) and (isinstance(found, dict) or not released):
        return {key: as_released(found[key], released[key]) for key in released if key in found}
    if isinstance(released, list) and isinstance(found, list) and len(found) == len(released):
        return list(map(as_released, found, released))
    return found


def test_flags_and_signatures(on_cpu):
    released = {kind: ANSWERS[kind] for kind in ("commands", "python")}
    found = on_cpu.interface()
    assert as_released(found, released) == released
    for command, flags in released["commands"].items():
        added = found["commands"][command].keys() - flags.keys()
        assert not [flag for flag in added if found["commands"][command][flag]["needed"]]


@pytest.mark.parametrize("command", EXACT)
def test_exact_output(today, command):
    assert today.exact(command) == ANSWERS["exact"][command]


@pytest.mark.parametrize("command", JSON)
def test_json(today, command):
    assert as_released(today.json(command), ANSWERS["json"][command]) == ANSWERS["json"][command]


@pytest.mark.parametrize("command", KEYS)
def test_json_keys(on_cpu, command):
    assert as_released(on_cpu.keys(command), ANSWERS["keys"][command]) == ANSWERS["keys"][command]


@pytest.mark.parametrize("name", TYPED)
def test_typed_positions(on_cpu, name):
    assert on_cpu.typed(name) == ANSWERS["typed"][name]


def test_saved_text(on_cpu):
    assert on_cpu.saved() == ANSWERS["saved"]


def test_containers(today):
    assert today.containers() == ANSWERS["containers"]

"""The exported names, function signatures and command options of release 0.2.0. Later releases may only add to them."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import dgp_pipeline
from dgp_pipeline import authoring

EXPECTED = json.loads((Path(__file__).parents[1] / "data" / "released" / "interface.json").read_text("utf-8"))


def list_parameters(function):
    """Return the named parameters in order, each with its default."""
    parameters = inspect.signature(function).parameters.values()
    named = [parameter for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD]
    return [str(parameter.replace(annotation=parameter.empty)) for parameter in named]


def list_options(command):
    result = subprocess.run([sys.executable, "-m", "dgp_pipeline", command, "--help"], capture_output=True, text=True)
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", result.stdout.partition("Options:")[2])))


def test_exported_names_remain():
    assert set(EXPECTED["exports"]) <= set(dgp_pipeline.__all__)
    assert set(EXPECTED["authoring_exports"]) <= set(authoring.__all__)


@pytest.mark.parametrize("name", EXPECTED["signatures"])
def test_signature_starts_with_the_released_parameters(name):
    expected = EXPECTED["signatures"][name]
    assert list_parameters(getattr(dgp_pipeline, name))[: len(expected)] == expected


@pytest.mark.parametrize("command", EXPECTED["options"])
def test_command_keeps_its_options(command):
    assert set(EXPECTED["options"][command]) <= set(list_options(command))

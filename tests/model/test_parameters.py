"""Declaration and validation of a process's parameters."""

import dataclasses
import pickle
import re

import cloudpickle
import numpy as np
import pytest
from bare import Bare

from dgp_pipeline import generate
from dgp_pipeline.authoring import InputError, Params, param


class ExampleParams(Params):
    effect: float = param(2, "The effect.", low=-10, high=10)
    is_enabled: bool = param(True, "Whether the effect applies.")


@pytest.mark.parametrize(
    ("params", "expected_message"),
    [
        ({"steps": 1.5}, "steps must be an integer from 1 to 9; got 1.5"),
        ({"shape": "x"}, "shape must be one of linear, step; got x"),
    ],
)
def test_generate_rejects_an_invalid_value(params, expected_message):
    with pytest.raises(ValueError, match=re.escape(expected_message)):
        generate(Bare, **params)


@pytest.mark.parametrize("value", [0, 0.0, -0.0, " 0 ", "-0", np.int8(0), np.float32(0)], ids=repr)
def test_equal_inputs_have_one_canonical_value(value):
    assert repr(ExampleParams(effect=value).effect) == "0.0"


@pytest.mark.parametrize("values", [{"effect": True}, {"effect": np.True_}, {"is_enabled": 1}], ids=repr)
def test_booleans_and_numbers_are_not_interchangeable(values):
    with pytest.raises(InputError, match="must be"):
        ExampleParams(**values)


def test_class_attribute_is_the_canonical_default():
    assert repr(ExampleParams.effect) == "2.0"


def test_invalid_default_is_rejected_when_the_class_is_created():
    with pytest.raises(InputError, match="the default of rate must be a number from 0 to 1; got 2"):
        type("Invalid", (Params,), {"rate": param(2.0, "A rate.")})


@pytest.mark.parametrize("name", ["model_config", "copy", "schema", "values", "_private"])
def test_name_that_a_pydantic_model_reserves_is_allowed(name):
    params_class = type("Example", (Params,), {name: param(0.5, "A rate.")})
    assert params_class().with_values({name: "1"}).to_dict() == {name: 1.0}


def test_params_subclass_can_be_a_dataclass():
    @dataclasses.dataclass(frozen=True)
    class DataclassParams(Params):
        effect: float = param(2.0, "The effect.", low=-10, high=10)

    assert DataclassParams().with_values({"effect": "1"}) == DataclassParams(effect=1.0) != DataclassParams()
    with pytest.raises(ValueError, match="effect must be"):
        DataclassParams().with_values({"effect": 11})


def test_params_class_can_be_pickled_by_value():
    class LocalParams(Params):
        rate: float = param(0.5, "A rate.")

    restored = pickle.loads(cloudpickle.dumps(LocalParams(rate=0.25)))
    assert restored.rate == 0.25
    assert restored.with_values({"rate": "1"}).rate == 1.0


def test_plain_override_of_inherited_parameter_is_rejected():
    with pytest.raises(InputError, match=r"Override\.effect must be declared as param"):

        class Override(ExampleParams):
            effect = 3.0

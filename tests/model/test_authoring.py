"""User-defined processes in the Python API."""

import numpy as np
import pytest
from bare import Bare
from faults import replace_equations
from helpers import REPOSITORY_ROOT, run_python
from mine import Mine

from dgp_pipeline import certify, evaluate, generate, reference_estimators, true_effects
from dgp_pipeline.authoring import Bernoulli, Categorical, Estimand, Model, Role, column, sigmoid, weighted_difference
from dgp_pipeline.config import resolve_dataset
from dgp_pipeline.model.declarations import RESERVED_COLUMN_NAMES

PROCESS_SOURCE = (REPOSITORY_ROOT / "tests/mine.py").read_text()


def test_generate_returns_declared_and_derived_columns():
    frame = generate(Mine, seed=1)
    assert list(frame) == ["user_id", "y", "d", "x", "y0", "y1", "g0", "g1", "m", "cate"]
    assert len(frame) == 4000
    np.testing.assert_array_equal(frame.y, np.where(frame.d, frame.y1, frame.y0))
    np.testing.assert_allclose(frame.m, sigmoid(0.8 * frame.x.to_numpy()))


def test_true_effects_match_the_equations():
    assert true_effects(Mine).value.to_dict() == pytest.approx({"ate": 2, "att": 2})


def test_true_effects_do_not_require_conditional_means():
    ate = true_effects(Bare, shape="step", steps="3", size=0.5).loc["ate"]
    assert abs(ate.value - 1.5) < 5 * ate.error < 0.02


def test_valid_process_passes_certification():
    assert set(certify(Mine).verdict) == {"passed"}


def test_only_the_adjusted_reference_estimator_is_unbiased():
    bias = evaluate(reference_estimators(Mine), Mine, range(20)).bias
    assert abs(bias.regression_adjustment) < 0.03
    assert bias.difference_in_means > 0.9


def test_true_effects_reflect_mutated_closure_and_class_state():
    settings = {"effect": 2}
    process = replace_equations(
        Mine,
        y1=lambda block: block.y0 + settings["effect"] * block.scale,
        g1=lambda block: block.g0 + (block.y1 - block.y0),
    )
    process.scale = 1
    assert true_effects(process).value["ate"] == pytest.approx(2)
    settings["effect"] = 5
    assert true_effects(process).value["ate"] == pytest.approx(5)
    process.scale = 3
    assert evaluate(lambda frame: (15, 1), process, range(2)).bias.iloc[0] == pytest.approx(0, abs=1e-9)
    assert resolve_dataset(process).population is resolve_dataset(process).population


def test_class_defined_in_main_runs_in_worker_processes():
    evaluation_source = """
from dgp_pipeline import evaluate
summary = evaluate(lambda frame: (frame.y.mean(), 1), Mine, range(4), workers=2)
print(summary[["seeds", "failed"]].values)
"""
    assert run_python(PROCESS_SOURCE + evaluation_source) == "[[4 0]]"


def test_class_pickled_by_value_keeps_its_column_order_and_version_id():
    dump_source = "import cloudpickle; open('process.pickle', 'wb').write(cloudpickle.dumps(Mine))"
    load_source = "import pickle; Mine = pickle.load(open('process.pickle', 'rb'))"
    print_source = """
from dgp_pipeline.config import resolve_dataset
from dgp_pipeline.model.versioning import compute_version_id
dataset = resolve_dataset(Mine)
print(compute_version_id(dataset), list(dataset.population.columns))
"""
    expected = run_python(PROCESS_SOURCE + dump_source + print_source)
    assert run_python(load_source + print_source) == expected


def test_estimand_with_too_few_terms_is_rejected():
    estimand = Estimand("subgroup", "Has no weight term.", weighted_difference, lambda block: (block.y0, block.y1))
    process = replace_equations(Mine, estimands=classmethod(lambda cls: [estimand]))
    with pytest.raises(ValueError, match=r"the estimand subgroup has 2 terms, .*weighted_difference"):
        true_effects(process)


def test_estimators_get_indicators_for_a_text_column():
    class WithPlan(Mine):
        @column(Role.CATEGORY, "text", "The plan.", categories=["free", "Pro +", "team"])
        def plan(self):
            return Categorical([0.5, 0.3, 0.2])

    process = replace_equations(
        WithPlan,
        d=lambda block: Bernoulli(sigmoid(block.plan - 1.0)),
        y0=lambda block: block.g0 + block.noise,
        g0=lambda block: 3.0 * block.plan,
    )
    assert generate(process).attrs["confounders"] == ["x", "plan_pro", "plan_team"]
    assert abs(evaluate(reference_estimators(process), process, range(10)).bias.regression_adjustment) < 0.04


def test_every_public_attribute_of_model_is_a_reserved_name():
    """A new public attribute would break every user's process that has a column with its name."""
    population = resolve_dataset(Mine).population
    block = population.create_block(population.create_source(0, 0, 1))
    annotated_names = [name for base in Model.__mro__ for name in getattr(base, "__annotations__", ())]
    public_names = {name for name in [*dir(Model), *annotated_names, *vars(block)] if not name.startswith("_")}
    assert {"draw", "name", "p"} <= public_names <= RESERVED_COLUMN_NAMES

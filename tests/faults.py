"""Inject a fault into a process's own equations, so that the generator and the checks share it, as with a real bug."""

import dataclasses

from dgp_pipeline import certify
from dgp_pipeline.authoring import Column, shared
from dgp_pipeline.config import resolve_dataset
from dgp_pipeline.model.evaluation import get_state


def replace_equations(dataset, **equations):
    """Return a subclass of the dataset's process, named `Faulty`, in which these equations are replaced."""
    resolved = resolve_dataset(dataset)
    members = {"defaults": resolved.params}
    for name, equation in equations.items():
        if name in resolved.population.columns:
            members[name] = dataclasses.replace(resolved.population.columns[name], equation=equation)
        elif isinstance(equation, classmethod | property):
            members[name] = equation
        else:
            members[name] = shared(equation)
    return type("Faulty", (resolved.process,), members)


def evaluate_original(block, name):
    """Evaluate the equation that `replace_equations` replaced."""
    member = getattr(type(block).__base__, name)
    equation = member.equation if isinstance(member, Column) else member.function
    return equation(block)


def get_raw_stream(block, name):
    """Return a variable's random stream without marking it as used, so that two variables can share it."""
    return get_state(block).source.get_stream(name)


def misstate_estimand(dataset, name, factor=1.05):
    """Return a process whose only fault is that the stated value of one estimand is multiplied by `factor`."""
    estimands = {estimand.name: estimand for estimand in resolve_dataset(dataset).process.estimands()}
    original = estimands[name]

    def compute_scaled_terms(block):
        # Every estimand contrasts its second term with its first, so scaling their difference scales its value.
        first, second, *other_terms = original.compute_expected_terms(block)
        return (first, second + (factor - 1) * (second - first), *other_terms)

    estimands[name] = dataclasses.replace(original, expected=compute_scaled_terms)
    return replace_equations(dataset, estimands=classmethod(lambda cls: list(estimands.values())))


def find_failed_checks(process):
    """Return the names of the checks that fail in the process's certificate."""
    results = certify(process)
    return set(results.check[results.verdict == "failed"])

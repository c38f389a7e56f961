"""Every exported function and class documents its interface, and its example runs."""

import doctest
import inspect
import runpy
from annotationlib import Format

import docstring_parser
import pytest
from helpers import REPOSITORY_ROOT

import dgp_pipeline
from dgp_pipeline import authoring

list_documented_members = runpy.run_path(REPOSITORY_ROOT / "tools/generate_docs.py")["list_documented_members"]

EXPORTS = {
    name: member
    for module in (dgp_pipeline, authoring)
    for name in module.__all__
    if inspect.isfunction(member := getattr(module, name)) or inspect.isclass(member)
}
FUNCTIONS = {name: member for name, member in EXPORTS.items() if inspect.isfunction(member)}
METHODS_WITH_EXAMPLES = {
    f"{class_name}.{name}": member
    for class_name, cls in EXPORTS.items()
    if inspect.isclass(cls)
    for name, member in list_documented_members(cls)
    if ">>>" in member.__doc__
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_documents_each_parameter_and_its_result(name):
    docstring = docstring_parser.parse(FUNCTIONS[name].__doc__, docstring_parser.Style.NUMPYDOC)
    documented = {part.strip("* ") for field in docstring.params for part in field.arg_name.split(",")}
    parameters = inspect.signature(FUNCTIONS[name], annotation_format=Format.STRING).parameters
    assert documented == {parameter for parameter in parameters if not parameter.startswith("_")}
    assert docstring.returns


@pytest.mark.docs
@pytest.mark.parametrize("name", EXPORTS | METHODS_WITH_EXAMPLES)
def test_example_prints_the_documented_output(name, store_path):
    docstring = (EXPORTS | METHODS_WITH_EXAMPLES)[name].__doc__
    example = doctest.DocTestParser().get_doctest(docstring, {"__name__": "__main__"}, name, None, None)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted > 0
    assert results.failed == 0

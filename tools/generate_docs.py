"""Write the pages that are generated from the code: python tools/generate_docs.py"""

import functools
import inspect
import re
from annotationlib import Format
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import click
import docstring_parser

import dgp_pipeline
from dgp_pipeline import authoring
from dgp_pipeline.cli.main import command_group
from dgp_pipeline.reports.dictionary import render_data_dictionary
from dgp_pipeline.reports.markdown import escape_markdown, format_markdown_table

NOTICE = "<!-- Generated: python tools/generate_docs.py -->"
DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


def format_signature(name: str, function: object) -> str:
    """Return the signature without annotations, `self` or private parameters."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls") and not parameter.name.startswith("_")
    ]
    # The repr of a default function has its address, which differs between runs.
    return re.sub(r"<function .*? at 0x[0-9a-f]+>", "...", f"{name}{inspect.Signature(parameters)}")


def format_field(name: str | None, type_name: str | None, description: str | None) -> str:
    label = f"`{name}` ({type_name})" if name and type_name else f"`{name}`" if name else type_name
    return f"- {label}: {' '.join((description or '').split())}"


def render_docstring(docstring: str) -> Iterator[str]:
    """Yield the Markdown paragraphs of a NumPy-style docstring."""
    text, _, examples = docstring.partition("\nExamples\n--------\n")
    parsed = docstring_parser.parse(text, docstring_parser.Style.NUMPYDOC)
    yield parsed.description.strip()
    sections = {"Parameters": [], "Attributes": [], "Returns": [], "Raises": []}
    for field in parsed.params:
        title = "Attributes" if field.args[0] == "attribute" else "Parameters"
        sections[title].append(format_field(field.arg_name, field.type_name, field.description))
    for field in parsed.many_returns:
        sections["Returns"].append(format_field(field.return_name, field.type_name, field.description))
    for field in parsed.raises:
        sections["Raises"].append(format_field(None, field.type_name, field.description))
    for title, items in sections.items():
        if items:
            yield f"**{title}**"
            yield "\n".join(items)
    if examples:
        yield f"```pycon\n{examples.strip()}\n```"


def list_documented_members(cls: type) -> Iterator[tuple[str, object]]:
    """Yield the public methods and properties that have a NumPy-style docstring, which marks them as for users."""
    members = {}
    for base in reversed(cls.__mro__):
        is_documented_separately = base is not cls and base.__name__ in authoring.__all__
        if base.__module__.startswith("dgp_pipeline") and not is_documented_separately:
            members |= vars(base)
    for name, member in members.items():
        is_property = isinstance(member, property | functools.cached_property)
        if name.startswith("_") or not (is_property or inspect.isroutine(member)):
            continue
        if "\n---" in inspect.cleandoc(member.__doc__ or ""):
            yield name, member if is_property else getattr(cls, name)


def render_member(name: str, member: object, heading: str) -> Iterator[str]:
    yield f"{heading} {name}"
    if inspect.isfunction(member) or inspect.ismethod(member):
        yield f"`{format_signature(name, member)}`"
    yield from render_docstring(inspect.cleandoc(member.__doc__))
    if inspect.isclass(member):
        for method_name, method in list_documented_members(member):
            yield from render_member(f"{name}.{method_name}", method, f"{heading}#")


def render_module(module: ModuleType, heading: str) -> Iterator[str]:
    """Yield the reference of a module's exported functions, and then of its classes."""
    for name in sorted(module.__all__, key=lambda name: name[0].isupper()):
        member = getattr(module, name)
        if inspect.isfunction(member) or inspect.isclass(member):
            yield from render_member(name, member, heading)


def format_option_table(options: list[click.Parameter]) -> str:
    rows = ([", ".join(f"`{flag}`" for flag in option.opts), escape_markdown(option.help or "")] for option in options)
    return format_markdown_table(["option", "meaning"], rows)


def render_commands() -> Iterator[str]:
    global_options = [option for option in command_group.params if option.name != "version"]
    global_names = {option.name for option in global_options}
    yield "Every command takes these options, before or after its name."
    yield format_option_table(global_options)
    for name, command in command_group.commands.items():
        arguments = command.collect_usage_pieces(click.Context(command))[1:]
        yield f"### dgp {name}"
        yield f"`{' '.join(['dgp', name, *arguments])}`"
        yield inspect.cleandoc(command.help)
        options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
        yield format_option_table([option for option in options if option.name not in global_names])


def render_pages() -> dict[str, str]:
    """Return the content of each generated page, by file name."""
    reference = [
        "# Reference",
        NOTICE,
        "## Python",
        "All of these are imported from `dgp_pipeline`. The [authoring reference](authoring.md) has the rest.",
        *render_module(dgp_pipeline, "###"),
        "## Commands",
        *render_commands(),
    ]
    authoring_reference = [
        "# Authoring reference",
        NOTICE,
        inspect.cleandoc(authoring.__doc__),
        *render_module(authoring, "##"),
    ]
    return {
        "reference.md": "\n\n".join(reference) + "\n",
        "authoring.md": "\n\n".join(authoring_reference) + "\n",
        "dictionary.md": render_data_dictionary(NOTICE) + "\n",
    }


if __name__ == "__main__":
    for file_name, content in render_pages().items():
        (DOCS_DIRECTORY / file_name).write_text(content, "utf-8")

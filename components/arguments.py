"""What the components do with their arguments and options: validate them, and pass them on."""

import re
from collections.abc import Callable, Iterable
from inspect import isawaitable
from typing import TypeVar

import pulumi
from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_snake

from greenflag.settings.reading.explain import explain

M = TypeVar("M", bound=BaseModel)

Problems = Iterable[tuple[str, str]]
"""Pairs of an argument's name and what is wrong with it."""


def is_plain(value: object) -> bool:
    """Says whether an `Input` is a value already, and not an Output or an awaitable."""
    return not isinstance(value, pulumi.Output) and not isawaitable(value)


def refuse(component: str, problems: Problems) -> None:
    """Ends the program, with every problem and no traceback, if there is any problem."""
    if lines := [f"  {argument}: {message}" for argument, message in problems]:
        raise pulumi.RunError("\n".join([f"{component} has invalid arguments:", *lines]))


def validate(
    component: str, model: type[M], args: object, rules: Callable[[M], Problems] | None = None
) -> M:
    """Returns the attributes of `args` that `model` has, validated and normalised.

    The model's fields are plain values. One that has a default may be given an Output, and is then
    not checked. `rules` finds the problems that span several fields.
    """
    values, problems = {}, []
    for name, field in model.model_fields.items():
        value = getattr(args, name, None)
        if value is not None and is_plain(value):
            values[field.alias or name] = value
        elif value is not None and field.is_required():
            problems.append((name, "is an Output. Give a plain value."))
    refuse(component, problems)
    try:
        valid = model.model_validate(values)
    except ValidationError as error:
        found = [
            (".".join(map(str, each.location)), each.problem.message)
            for each in explain(model, error)
        ]
        refuse(component, _in_snake_case(model, found))
        raise
    if rules:
        refuse(component, _in_snake_case(model, rules(valid)))
    return valid


def require_plain(component: str, args: object, names: Iterable[str], reason: str) -> None:
    """Refuses an Output in any of the named arguments, which are needed before resources exist."""
    outputs = [name for name in names if not is_plain(getattr(args, name))]
    refuse(component, [(name, f"is an Output. Give a plain value: {reason}.") for name in outputs])


def child_options(
    component: pulumi.Resource, opts: pulumi.ResourceOptions | None
) -> pulumi.ResourceOptions:
    """Returns the options for a component's child: its parent, and the caller's `depends_on`.

    Older Pulumi CLIs do not pass a component's dependencies on to its children.
    """
    return pulumi.ResourceOptions(parent=component, depends_on=opts.depends_on if opts else None)


def _in_snake_case(model: type[BaseModel], problems: Problems) -> Problems:
    """Rewords the settings' keys, such as `maxNodes`, as the arguments are spelt."""
    keys = "|".join(field.alias or name for name, field in model.model_fields.items())
    pattern = re.compile(rf"\b({keys})\b")

    def reword(text: str) -> str:
        return pattern.sub(lambda match: to_snake(match[0]), text)

    return [(reword(argument), reword(message)) for argument, message in problems]

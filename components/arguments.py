"""What the components do with their arguments and options: validate them, and pass them on."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, fields
from inspect import isawaitable
from typing import Any, TypeVar

import pulumi
from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_snake

from greenflag.settings.reading.explain import explain

M = TypeVar("M", bound=BaseModel)

Problems = Iterable[tuple[str, str]]
"""Pairs of an argument's name and what is wrong with it."""

CLASS_KEYS = {"model_type": "class_name", "is_instance_of": "class"}
"""Pydantic's errors for a value of the wrong class, and where each names the right one."""


def is_plain(value: object) -> bool:
    """Says whether an `Input` is a value already, and not an Output or an awaitable."""
    return not isinstance(value, pulumi.Output) and not isawaitable(value)


def deferred(value: pulumi.Input[str]) -> Any:
    """Leaves a string as it is, and turns any other input into an Output."""
    return value if is_plain(value) else pulumi.Output.from_input(value)


def refuse(component: str, problems: Problems) -> None:
    """Ends the program, with every problem and no traceback, if there is any problem."""
    if lines := [f"  {argument}: {message}" for argument, message in problems]:
        raise pulumi.RunError("\n".join([f"{component} has invalid arguments:", *lines]))


def validate(
    component: str, model: type[M], args: Any, rules: Callable[[M], Problems] | None = None
) -> M:
    """Returns the fields of the dataclass `args` that `model` has, validated and normalised.

    The model's fields are plain values. One that has a default may be given an Output, and is then
    not checked. `rules` finds the problems that span several fields.
    """
    values = {}
    problems = [
        (each.name, "is None. Give a value.")
        for each in fields(args)
        if each.default is MISSING
        and each.default_factory is MISSING
        and getattr(args, each.name) is None
    ]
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
        refuse(component, _in_snake_case(model, _problems_of(model, error)))
        raise
    if rules:
        refuse(component, _in_snake_case(model, rules(valid)))
    return valid


def require_plain(component: str, args: object, names: Iterable[str], reason: str) -> None:
    """Refuses an Output in any of the named arguments, which are needed before resources exist."""
    outputs = [name for name in names if not is_plain(getattr(args, name))]
    refuse(component, [(name, f"is an Output. Give a plain value: {reason}.") for name in outputs])


def require_type(component: str, args: object, name: str, *classes: type) -> None:
    """Refuses the argument `name` unless it is an instance of one of `classes`."""
    if not isinstance(value := getattr(args, name), classes):
        wanted = " or ".join(each.__name__ for each in classes)
        refuse(component, [(name, _wrong_type(value, wanted))])


def own_provider(
    opts: pulumi.ResourceOptions | None, package: str
) -> pulumi.ProviderResource | None:
    """Returns the provider for `package` in `opts`, and never one inherited from a parent."""
    if opts is None:
        return None
    given = opts.providers or ()
    providers = [*(given.values() if isinstance(given, Mapping) else given), opts.provider]
    return next((each for each in providers if each and each.package == package), None)


def child_options(
    component: pulumi.Resource, opts: pulumi.ResourceOptions | None
) -> pulumi.ResourceOptions:
    """Returns the options for a component's child: its parent, and the caller's `depends_on`.

    Older Pulumi CLIs do not pass a component's dependencies on to its children.
    """
    return pulumi.ResourceOptions(parent=component, depends_on=opts.depends_on if opts else None)


def _wrong_type(value: object, wanted: str) -> str:
    return f"has the type {type(value).__name__}. Give an instance of {wanted}."


def _problems_of(model: type[BaseModel], error: ValidationError) -> Problems:
    """Words each error as for a setting, except that a program needs a class and not a map."""
    wrong_types = {
        each["loc"]: _wrong_type(each["input"], each["ctx"][CLASS_KEYS[each["type"]]])
        for each in error.errors()
        if each["type"] in CLASS_KEYS
    }
    for each in explain(model, error):
        message = wrong_types.get(each.location, each.problem.message)
        yield ".".join(map(str, each.location)), message


def _in_snake_case(model: type[BaseModel], problems: Problems) -> Problems:
    """Rewords the settings' keys, such as `maxNodes`, as the arguments are spelt."""
    keys = "|".join(field.alias or name for name, field in model.model_fields.items())
    pattern = re.compile(rf"\b({keys})\b")

    def reword(text: str) -> str:
        return pattern.sub(lambda match: to_snake(match[0]), text)

    return [(reword(argument), reword(message)) for argument, message in problems]

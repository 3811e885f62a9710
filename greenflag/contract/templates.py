"""Fills the placeholders, such as `{model}`, in the plan's commands and build arguments."""


def fill(template: str, **values: object) -> str:
    """Replaces `{name}` for the given names only, so that JSON in an argument keeps its braces."""
    for name, value in values.items():
        template = template.replace(f"{{{name}}}", str(value))
    return template

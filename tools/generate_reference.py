"""Writes the settings reference and the JSON Schema from the models. A test keeps them current."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from greenflag.settings.schema import stack_schema
from greenflag.settings.secrets import SECRETS

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = ROOT / "docs/reference/settings.md"
MARKER = "<!-- `make generate` writes the rest of this page from the models. -->\n"
Schema = dict[str, Any]
TYPE_NAMES = {
    "string": "text",
    "integer": "whole number",
    "boolean": "true or false",
    "object": "map",
}


def generated_files() -> dict[Path, str]:
    """Returns the text of each generated file. The reference keeps what precedes `MARKER`."""
    schema = stack_schema()
    introduction = REFERENCE.read_text().partition(MARKER)[0]
    return {
        ROOT / "docs/stack.schema.json": json.dumps(schema, indent=2) + "\n",
        REFERENCE: "\n".join([introduction + MARKER, *_reference(schema)]),
    }


def _reference(schema: Schema) -> Iterator[str]:
    pending = {"Stack": schema["properties"]["config"]}
    seen = list(pending)
    for name in seen:
        model = pending.get(name) or schema["$defs"][name]
        yield f"### {name}\n"
        if "description" in model:
            yield f"{model['description']}\n"
        yield "| Key | Value | Default | Meaning |\n|---|---|---|---|"
        required = model.get("required", ())
        for key in sorted(model["properties"], key=lambda key: key not in required):
            field = model["properties"][key]
            is_secret = key.removeprefix("greenflag:") in SECRETS and name == "Stack"
            value = "secret" if is_secret else _describe(field, seen)
            default = "required" if key in required else _default(field)
            meaning = " ".join(field.get("description", "").split()).replace("|", "\\|")
            yield f"| `{key}` | {value} | {default} | {meaning} |"
        yield ""


def _describe(field: Schema, seen: list[str]) -> str:
    """Describes a field's type in words. Linked models join `seen`, and so get a section."""
    if "$ref" in field:
        name = field["$ref"].rpartition("/")[2]
        if name not in seen:
            seen.append(name)
        return f"[{name}](#{name.lower()})"
    if options := field.get("anyOf") or field.get("oneOf"):
        return " or ".join(_describe(each, seen) for each in options if each.get("type") != "null")
    if choices := field.get("enum") or field.get("examples"):
        return ", ".join(f"`{choice}`" for choice in choices)
    if "items" in field:
        return f"list of {_describe(field['items'], seen)}"
    values = [*field.get("patternProperties", {}).values(), field.get("additionalProperties")]
    if isinstance(values[0], dict):
        return f"map of {_describe(values[0], seen)}"
    kind: str = field.get("type", "any")
    return "date" if field.get("format") == "date" else TYPE_NAMES.get(kind, kind)


def _default(field: Schema) -> str:
    value = field.get("default")
    if value in (None, [], {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text)

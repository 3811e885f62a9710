"""The JSON Schema of a stack file, for editors, made from the models."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import BeforeValidatorFunctionSchema

from greenflag.settings.problems import key_of
from greenflag.settings.secrets import SECRETS
from greenflag.settings.stack import Settings
from greenflag.settings.values import one_or_many

ENCRYPTED = {"type": "object", "properties": {"secure": {"type": "string"}}, "required": ["secure"]}


class _Generator(GenerateJsonSchema):
    def function_before_schema(self, schema: BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        result = super().function_before_schema(schema)
        if schema["function"]["function"] is one_or_many:
            return {"anyOf": [result["items"], result]}
        return result

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def stack_schema() -> dict[str, Any]:
    model = Settings.model_json_schema(schema_generator=_Generator)
    keys = {key_of((name,)): schema for name, schema in model["properties"].items()}
    for name, description in SECRETS.items():
        shape = {"type": "object", "additionalProperties": ENCRYPTED}
        keys[f"greenflag:{name}"] = {
            "description": description,
            **(shape if name == "tokens" else ENCRYPTED),
        }
    config = {
        "type": "object",
        "properties": keys,
        "required": [key_of((name,)) for name in model["required"] if name != "name"],
        # Other namespaces belong to providers and to the rest of the user's program.
        "propertyNames": {"anyOf": [{"enum": list(keys)}, {"not": {"pattern": "^greenflag:"}}]},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A greenflag stack file",
        "type": "object",
        "properties": {"config": config},
        "$defs": model["$defs"],
    }

"""Describes each key in a JSON Schema by the docstring under its field.

Pydantic's `use_attribute_docstrings` would do this as each model is defined, by reading its source. That is a quarter
of the start-up of every command, and few commands want a schema.
"""

import ast
import inspect
import sys
from collections.abc import Mapping
from functools import cache
from itertools import pairwise

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema


class DescribedSchema(GenerateJsonSchema):
    """Generates a schema in which the fields of every model and dataclass have their docstrings as descriptions."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        """Return one model's schema."""
        model = schema["cls"]
        keys = {name: field.alias or name for name, field in model.model_fields.items()}
        return self._described(super().model_schema(schema), model, keys)

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        """Return one dataclass's schema."""
        keys = {name: name for name in schema["fields"]}
        return self._described(super().dataclass_schema(schema), schema["cls"], keys)

    def _described(self, generated: JsonSchemaValue, model: type, keys: Mapping[str, str]) -> JsonSchemaValue:
        """Add the descriptions to a class's schema. `keys` gives each field's key in the document."""
        properties = generated["properties"]
        for name, key in keys.items():
            defined_in = next(base for base in model.__mro__ if name in inspect.get_annotations(base))
            docstring = _field_docstrings(defined_in.__module__).get((defined_in.__name__, name))
            if docstring:
                # This drops a description that only repeats that of the model to which the field refers.
                properties[key] = self.handle_ref_overrides(properties[key] | {"description": docstring})
        return generated


@cache
def _field_docstrings(module: str) -> dict[tuple[str, str], str]:
    """Return the string that follows each annotated field in a module, by the names of its class and itself."""
    docstrings = {}
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if not isinstance(node, ast.ClassDef):
            continue
        for pair in pairwise(node.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    docstrings[node.name, name] = inspect.cleandoc(text)
    return docstrings

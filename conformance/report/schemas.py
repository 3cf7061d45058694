"""JSON Schemas of the report and the target file: `python -m conformance.report.schemas DIR`."""

import ast
import inspect
import json
from itertools import pairwise
from pathlib import Path

import click
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from conformance.report.model import Report
from conformance.spec.target import Target

MODELS: dict[str, type[BaseModel]] = {"report.schema.json": Report, "target.schema.json": Target}


class _Described(GenerateJsonSchema):
    """pydantic's `use_attribute_docstrings` would parse the models' source at every start of the program."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        rendered, model = super().model_schema(schema), schema["cls"]
        for name, text in _field_docstrings(model).items():
            rendered["properties"][model.model_fields[name].alias or name]["description"] = text
        return rendered


def _field_docstrings(model: type[BaseModel]) -> dict[str, str]:
    found = {}
    for owner in reversed(model.mro()[: model.mro().index(BaseModel)]):
        [definition] = ast.parse(inspect.getsource(owner)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
    return {name: text for name, text in found.items() if name in model.model_fields}


def render(model: type[BaseModel]) -> str:
    schema = {"$schema": _Described.schema_dialect} | model.model_json_schema(schema_generator=_Described)
    return json.dumps(schema, indent=2, ensure_ascii=False) + "\n"


@click.command()
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
def main(directory: Path) -> None:
    """Write the schemas into DIRECTORY."""
    directory.mkdir(parents=True, exist_ok=True)
    for name, model in MODELS.items():
        (directory / name).write_bytes(render(model).encode())


if __name__ == "__main__":
    main()

"""JSON Schemas of the report and the target file: `python -m conformance.report.schemas DIR`."""

import json
from pathlib import Path

import click
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from conformance.report.model import Report
from conformance.spec.target import Target

MODELS: dict[str, type[BaseModel]] = {"report.schema.json": Report, "target.schema.json": Target}


def render(model: type[BaseModel]) -> str:
    schema = {"$schema": GenerateJsonSchema.schema_dialect} | model.model_json_schema()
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

"""The JSON Schema accepts what the loader does, and catches the mistakes of form."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from opsmith.codegen import build, loader, schema
from opsmith.codegen.errors import DefinitionError
from opsmith.codegen.function import standard_folder

ROOT = Path(__file__).parents[2]
VALIDATOR = jsonschema.Draft7Validator(json.loads(schema.schema_text()))


def test_the_committed_copy_is_current():
    VALIDATOR.check_schema(VALIDATOR.schema)
    committed = (ROOT / "docs" / "definitions.schema.json").read_text()
    assert committed == schema.schema_text(), "run `make schema`"


def test_every_standard_definition_conforms():
    files = loader.find_files([standard_folder()])
    assert files
    for path in files:
        VALIDATOR.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    "definition",
    [
        "{inputs: [x]}",
        "{forward: '1'}",
        "{inputs: [x], forward: x, gradeint: {x: grad}}",
        "{inputs: [out], forward: out}",
        "{inputs: [my-x], forward: '1'}",
        "{inputs: {x: {domain: [1]}}, forward: x}",
        "{inputs: {x: {default: many}}, forward: x}",
        "{inputs: {x: {dtype: real}}, forward: x}",
        "{inputs: [x], forward: x, dtypes: [double]}",
        "{inputs: [x], forward: x, attrs: {k: {type: str}}}",
        "{inputs: [x], forward: x, see_also: {matlab: f}}",
        "{inputs: [x], forward: x, reference: os.system}",
    ],
)
def test_the_schema_and_the_loader_refuse_the_same(tmp_path, definition):
    (tmp_path / "bad.yaml").write_text(f"op: {definition}")
    with pytest.raises(DefinitionError):
        build.compile_ops([tmp_path])
    assert not VALIDATOR.is_valid({"op": yaml.safe_load(definition)})

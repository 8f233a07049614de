import json

import jsonschema
import pytest

from goldenstore.files.yaml_file import load_yaml
from goldenstore.recorders.sources.listing import builtin_files
from tests.support import golden, write


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(golden("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_built_in_suites_fit(validator):
    for path in builtin_files().values():
        if path.suffix == ".yaml":
            validator.validate(load_yaml(path))


@pytest.mark.parametrize(
    "part", ["kwarg: {}", "grad: 3", "args: [[{shape: [2], unifrom: [0, 1]}]]", "args: [{shape: [-1]}]"]
)
def test_a_mistake_does_not(validator, tmp_path, part):
    assert not validator.is_valid(load_yaml(write(tmp_path / "s.yaml", f"cases: [{{name: a, op: torch.neg, {part}}}]")))

"""A YAML file with too many values is refused before it is parsed, and no other file is."""

import pytest
from ruamel.yaml import YAML
from ruamel.yaml.events import NodeEvent

from goldenstore.errors import SourceError
from goldenstore.files import limits
from goldenstore.files.yaml_file import load_documents, load_yaml
from goldenstore.files.yaml_size import count_values
from tests.support import ROOT

TEXTS = [
    "a: 1\nb:\n  - x\n  -\n  - - y\n    - k: v\n      l:\nc: {}\n",
    "a: [1, [2, 3], {b: 4, c}, d: 5, [], ]  # [6, 7]\n",
    '{"a":1,"b":[true,"x,\\"y]", \'it\'\'s, [\'],\n "c" : {"d":null}}',
    "a: [1,  # 2, 3]\n  http://x:1/#y, it's, b c]\nd: 1\n",
    "a: one, two [three] - four\n  - five, [six\n\n  - seven\nb: it's 1\n",
    'a: |\n  - x\n\n  k: [1, 2]\n  "\nb: >2\n     - y\n  - z\nc:\n- |\n  - x\n- 1\n',
    "a: \"x\n  - y: [1, 2]\"\n'b: c': 'd\n  - e'\n",
    "%YAML 1.2\n---\n# a: b\na: &x !!seq [1, &y 2]\nb: *x\n&z c: &w\n  d: [*x, *y]\n...\n",
    "\ufeff--- [1, 2]\r\n",
    "a:\r\n  - -1\r\n  - 名字, 二\r\n",
]


def parsed_count(text):
    return sum(isinstance(event, NodeEvent) for event in YAML(typ="safe", pure=True).parse(text))


@pytest.mark.parametrize("text", TEXTS)
def test_the_count_is_the_parsers(text):
    assert count_values(text, 1000) == parsed_count(text)


def test_the_count_is_the_parsers_for_the_built_in_suites():
    texts = [path.read_text() for path in sorted((ROOT / "datasets").glob("*/*.yaml"))[::4]]
    assert texts and [count_values(text, 10**6) for text in texts] == list(map(parsed_count, texts))


def test_two_million_and_one_values_are_refused_unparsed(tmp_path, monkeypatch):
    monkeypatch.setattr(YAML, "compose_all", lambda *_: pytest.fail("the file was parsed"))
    (tmp_path / "s.yaml").write_text("[" + "[a: 1]," * 500_000 + "]")
    with pytest.raises(SourceError, match=r"s\.yaml is over the limit of 2,000,000 values for a YAML file; split it$"):
        load_yaml(tmp_path / "s.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("form", [lambda n: "- 1\n" * n, lambda n: str([1] * n)], ids=["block", "flow"])
def test_the_limit_is_exact(tmp_path, monkeypatch, form, encoding):
    monkeypatch.setattr(limits, "MAX_YAML_NODES", 100)
    path = tmp_path / "s.yaml"
    path.write_text(form(99), encoding=encoding)
    assert load_yaml(path) == [1] * 99
    path.write_text(form(100), encoding=encoding)
    with pytest.raises(SourceError, match="limit of 100 values for a YAML file"):
        load_yaml(path)


def test_the_documents_of_a_file_share_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_YAML_NODES", 100)
    (tmp_path / "s.yaml").write_text(f"---\n- &a {[1] * 20}\n- *a\n- *a\n" * 2)
    with pytest.raises(SourceError, match="limit of 100 values, with any aliases expanded"):
        load_documents(tmp_path / "s.yaml")

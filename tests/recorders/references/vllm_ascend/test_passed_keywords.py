"""Which keywords the count of vllm-ascend's calls sees behind `**`."""

import ast

import pytest

from tests.recorders.references.vllm_ascend.passed_keywords import Hidden, Package


def passed(source):
    module = ast.parse(source)
    call = next(
        node for node in ast.walk(module) if isinstance(node, ast.Call) and ast.unparse(node.func) == "torch.op"
    )
    return {f"{name}={ast.unparse(value)}" for name, value in Package([module]).keywords(call)}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "def f():\n k = dict(a=1)\n if x: k = {'a': 2}\n k['b'] = 3\n k.update({'c': 4}, d=5)\n torch.op(**k)",
            "a=1 a=2 b=3 c=4 d=5",
        ),
        ("def f():\n torch.op(a=1, **({} if x else {'b': 2}))", "a=1 b=2"),
        (
            "def g():\n return {'a': 1}\nclass B:\n def g(self):\n  return {'b': 2}\ndef f():\n torch.op(**self.g())",
            "a=1 b=2",
        ),
        ("def f(own, **k):\n torch.op(**k)\nx.f(own=1, a=2)\nf(b=3)", "a=2 b=3"),
    ],
)
def test_every_path_counts(source, expected):
    assert passed(source) == set(expected.split())


@pytest.mark.parametrize(
    "source",
    [
        "def f(k):\n torch.op(**k)",
        "def f(**k):\n torch.op(**k)",
        "def f():\n torch.op(**self.k)",
        "def f():\n k = {}\n fill(k)\n torch.op(**k)",
        "def f():\n k = {}\n k[name] = 1\n torch.op(**k)",
        "def f():\n k = {}\n k.setdefault('a', 1)\n torch.op(**k)",
        "def f():\n k = {}\n alias = k\n torch.op(**k)",
        "def f():\n torch.op(**elsewhere())",
    ],
)
def test_what_cannot_be_followed_is_hidden(source):
    with pytest.raises(Hidden):
        passed(source)

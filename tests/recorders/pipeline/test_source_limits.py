"""Sources that would take hours are refused at once, naming the limit."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from goldenstore.execution.executor import is_expected_error
from goldenstore.execution.message_patterns import SlowPattern
from goldenstore.model.expectation import Raises
from goldenstore.recorders.sources.suites import grammar
from tests.support import golden, write

BACKTRACKING = "(.*)*(.*)*!$"


def run(command, source, folder):
    return golden(command, source, *(["-o", folder / "b.h5"] if command == "record" else []))


@pytest.mark.parametrize("command", ["record", "check"])
@pytest.mark.parametrize(
    ("files", "entries", "forms"), [(1, 300, "[call]"), (3, 100, "[call]"), (1, 101, "[call, out]")]
)
def test_too_many_cases_are_refused_before_any_is_expanded(tmp_path, monkeypatch, command, files, entries, forms):
    monkeypatch.setattr(grammar, "combinations", lambda entry: pytest.fail("a matrix was expanded"))
    axes = ", ".join(f"{name}: {list(range(10))}" for name in "abcde")
    cases = "".join(f"  - {{name: n{number}, matrix: *axes, forms: {forms}}}\n" for number in range(entries))
    for number in range(files):
        write(tmp_path / f"s{number}.yaml", f"op: torch.neg\nanchors: &axes {{{axes}}}\ncases:\n{cases}")
    outcome = run(command, tmp_path, tmp_path)
    assert (outcome.exit_code, "limit of 20,000,000" in outcome.stderr) == (2, True)


@pytest.mark.parametrize("command", ["record", "check"])
def test_a_backtracking_match_is_refused(tmp_path, command):
    tensor = "{shape: [2, 3], fill: 1}"
    case = f"{{name: n, op: torch.mm, args: [{tensor}, {tensor}], raises: {{match: '{BACKTRACKING}'}}}}"
    outcome = run(command, write(tmp_path / "s.yaml", f"cases: [{case}]"), tmp_path)
    assert (outcome.exit_code, "limit of 1 s" in outcome.stderr) == (2, True)


def test_the_search_is_given_up_in_any_thread():
    with ThreadPoolExecutor() as pool, pytest.raises(SlowPattern):
        pool.submit(is_expected_error, ValueError("word " * 20), Raises("ValueError", BACKTRACKING)).result()


@pytest.mark.parametrize(
    ("match", "found"),
    [
        (r"(\d+, )+7", True),
        (r"(\d+, )+8", False),
        (r"形状 \(\d", True),
        ("(3, 5", True),
        ("(4", False),
        ("a{9999999999}", False),
    ],
)
def test_plain_text_and_regular_expressions_are_found(match, found):
    assert is_expected_error(ValueError("形状 (3, 5, 7) \udc80"), Raises("ValueError", match)) is found

"""The pages lead to one another, and agree with the commands, the tree and the import contracts."""

import importlib
import re

import pytest
from importlinter.api import read_configuration

from goldenstore.cli import COMMANDS
from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
READMES = [ROOT / "README.md", ROOT / "README.zh-CN.md"]
ARCHITECTURE = ROOT / "docs/architecture.md"
SOURCE_FOLDERS = ["goldenstore", "recorders", "replay"]


def text_of(page):
    return page.read_text(encoding="utf-8")


def links(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", text_of(page))
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        file, _, anchor = target.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", text_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    assert [(to, at) for to, at in links(page) if not to.exists() or (at and at not in anchors(to))] == []


@pytest.mark.parametrize("readme", READMES, ids=lambda page: page.name)
def test_each_readme_links_to_every_other_page(readme):
    assert set(PAGES) - {to for to, _ in links(readme)} == {readme}


def commands(page):
    """Each line of the page's code blocks without its comment, and each piece of inline code."""
    block = r"(?s)```\w*\n(.*?)```"
    lines = [line.partition(" #")[0].strip() for code in re.findall(block, text_of(page)) for line in code.splitlines()]
    return lines, sorted(re.findall(r"`([^`\n]+)`", re.sub(block, "", text_of(page))))


def test_the_two_readmes_give_the_same_commands():
    english, chinese = map(commands, READMES)
    assert "make test" in english[0]
    assert chinese == english


def test_the_two_readmes_give_the_same_figures():
    english, chinese = (sorted(re.findall(r"\d+(?:\.\d+)?", text_of(page))) for page in READMES)
    assert chinese == english


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "CHANGELOG.md"], ids=lambda page: page.name)
def test_each_path_that_a_page_names_exists(page):
    folders = "|".join([*SOURCE_FOLDERS, "datasets", "tests", "benchmarks", "examples", "docs"])
    paths = re.findall(rf"[` ]((?:{folders})/[\w./-]*)(?=[` :])", text_of(page))
    # A capital N stands for any number, as in `format-N.h5`.
    assert [path for path in paths if not any(ROOT.glob(re.sub(r"(?<=[-_])N\b", "*", path)))] == []


def layers_on_the_architecture_page():
    """For each container, the number of each package's layer."""
    tables = re.findall(r"(?m)^### `([\w.]+)`\n\n((?:\|.*\n)+)", text_of(ARCHITECTURE))
    return {
        container: {name: int(number) for number, name in re.findall(r"(?m)^\| (\d+) \| `(\w+)` \|", table)}
        for container, table in tables
    }


def test_the_architecture_page_has_the_layers_of_the_import_contracts():
    contracts = read_configuration(str(ROOT / "pyproject.toml"))["contracts_options"]
    assert layers_on_the_architecture_page() == {
        container: {
            name: number for number, layer in enumerate(contract["layers"], 1) for name in re.findall(r"\w+", layer)
        }
        for contract in contracts
        for container in contract.get("containers", [])
        # A contract for the inside of a deeper package is too fine for the page.
        if container.count(".") <= 1
    }


def test_the_architecture_page_describes_each_inner_folder():
    """The import contracts cover the folders at the top of each source folder. This covers those below them."""
    packages = [package for top in SOURCE_FOLDERS for package in (ROOT / top).iterdir() if not package.is_symlink()]
    inner = {f"{file.parent.relative_to(ROOT)}/" for package in packages for file in package.glob("*/**/__init__.py")}
    assert inner
    assert inner - set(re.findall(r"(?m)^\| `([\w/]+)` \|", text_of(ARCHITECTURE))) == set()


def test_each_flag_is_in_the_docs():
    written = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", "\n".join(map(text_of, PAGES))))
    options = [x for name in COMMANDS for x in importlib.import_module(f"goldenstore.cli.{name}").command.params]
    assert [x.opts for x in options if x.param_type_name == "option" and not written.intersection(x.opts)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_flag_of_a_command_line_exists(page):
    unknown = []
    for name, rest in re.findall(rf"\bgolden ({'|'.join(COMMANDS)}) ([^`#&|\n]*)", text_of(page).replace("\\\n", "")):
        command = importlib.import_module(f"goldenstore.cli.{name}").command
        known = {flag for option in command.params for flag in [*option.opts, *option.secondary_opts]}
        # What follows `--` belongs to the program that `capture` runs.
        written = re.findall(r"(?<!\S)--?[a-z][a-z-]*", rest.partition("-- ")[0])
        unknown += [(name, flag) for flag in written if flag not in known]
    assert unknown == []

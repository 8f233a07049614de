"""The pages lead to one another, and name what the commands take."""

import importlib
import re

import pytest

from goldenstore.cli import COMMANDS
from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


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


def test_the_readme_links_to_each_page():
    assert set(PAGES) - {to for to, _ in links(ROOT / "README.md")} == {ROOT / "README.md"}


def test_each_flag_is_in_the_docs():
    written = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", "\n".join(map(text_of, PAGES))))
    options = [x for name in COMMANDS for x in importlib.import_module(f"goldenstore.cli.{name}").command.params]
    assert [x.opts for x in options if x.param_type_name == "option" and not written.intersection(x.opts)] == []

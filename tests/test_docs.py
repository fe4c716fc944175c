"""Runs the manual's examples, each page in a fresh folder that holds a copy of examples/."""

import re
import shutil
from pathlib import Path

import attrs
import pytest

import ruledsl
from tests.pages import BLOCK, run_page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, write):
    shutil.copytree(ROOT / "examples", "examples")
    run_page(page)


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", re.sub(r"`[^`]*`", "", prose(page)))
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_table_of_limits_is_true():
    text = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    listed = re.findall(r"(?m)^\| `([a-z-]+)` \| ([\d,]+) \|", text)
    documented = {name.replace("-", "_"): int(value.replace(",", "")) for name, value in listed}
    assert documented == attrs.asdict(ruledsl.Limits())

"""Checks the manual's generated tables and its links."""

import importlib
import re

import pytest
from helpers import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def test_generated_tables_match_their_sources(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    for path, text in importlib.import_module("docs.render_pages").render_pages().items():
        assert path.read_text() == text, f"Run `make docs` to update {path.name}."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]

"""Reads README.md and the pages of docs/: their code blocks, code spans, links and headings."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from .machine import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]

_BLOCK = re.compile(
    r"(?:^ *```(?P<language>\w*)\n(?P<fenced>(?:.*\n)*?) *```$"
    r"|(?<=\n\n)(?P<indented>(?: {4}.*\n|\n(?= {4}))+))",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    code: str

    def __str__(self) -> str:
        return f"{self.page.name}:{self.line}"


def blocks_of(page: Path) -> list[Block]:
    """An indented block is shell, unless it shows the launcher's messages or a diagram."""
    text, found = page.read_text(), []
    for match in _BLOCK.finditer(text):
        part = "fenced" if match["indented"] is None else "indented"
        code = textwrap.dedent(match[part])
        language = match["language"]
        if language is None:
            language = "text" if code.startswith("ringrun: ") or "──" in code else "sh"
        line = text.count("\n", 0, match.start(part)) + 1
        found.append(Block(page, line, language, code))
    return found


def _prose(page: Path) -> str:
    return _BLOCK.sub("", page.read_text())


def spans_of(page: Path) -> list[str]:
    return re.findall(r"`([^`]+)`", _prose(page))


def links_of(page: Path) -> list[str]:
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", _prose(page)))


def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", _prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

"""A course's lessons as web pages. They have no scripts of their own; each interactive figure is in a frame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
_LEXERS = {"python": "python", "py": "python", "cpp": "cuda", "cu": "cuda"}
"""By a block's language, or a file's suffix."""
_TEMPLATE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · gpusim</title>
<link rel="icon" href="data:,">
<style>
{styles}</style>
</head>
<body>
{body}
</body>
</html>
"""


class Chapter(NamedTuple):
    number: int
    title: str
    page: str
    """Such as "03-reduction.html". The lesson's other files are in the folder "03-reduction"."""

    def address_of(self, file: str) -> str:
        return quote(f"{self.page.removesuffix('.html')}/{file}")


class Figure(NamedTuple):
    picture: str
    caption: str
    command: str
    """The one that draws it, in the block above. Empty if there is none."""


class LessonText:
    """A lesson's Markdown, parsed."""

    def __init__(self, markdown: str) -> None:
        self._tokens = _MARKDOWN.parse(markdown)
        self.code_blocks = [token.content for token in self._tokens if token.type == "fence"]
        self._figures: dict[int, Figure] = {}
        for index, token in enumerate(self._tokens):
            if token.children and [child.type for child in token.children] == ["image"]:
                image, above = token.children[0], self._tokens[index - 2]  # Between them, the paragraph opens.
                command = above.content if above.info == "sh" else ""
                self._figures[index] = Figure(str(image.attrs["src"]), image.content, command)
        self.figures = list(self._figures.values())

    def html(self, figures: Mapping[Figure, str], files: Mapping[str, str]) -> str:
        """Given the address of each figure, and of each file that a block of code is saved in."""
        tokens = list(self._tokens)
        for index, figure in self._figures.items():
            tokens[index - 1 : index + 2] = _raw(""), _raw(_figure(figure.caption, figures[figure])), _raw("")
        for index, token in enumerate(tokens):
            if token.type == "fence":
                name = token.content.partition("\n")[0].lstrip("#/ ")
                link = _download(name, files[name]) if name in files else ""
                tokens[index] = _raw(_code(token.content, token.info.partition(" ")[0], link))
        return str(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def _raw(html: str) -> Token:
    return Token("html_block", "", 0, content=html)


def _download(name: str, address: str) -> str:
    return f'<a class="download" href="{address}" download>Save {escape(name)}</a>'


def _code(code: str, language: str, link: str = "") -> str:
    if language in _LEXERS:
        html = highlight(code, get_lexer_by_name(_LEXERS[language]), HtmlFormatter(nowrap=True))
    else:
        html = escape(code)
    kind = {"sh": "command", "text": "printed"}.get(language, "source")
    return f'<div class="{kind}">{link}<pre>{html}</pre></div>\n'


def _figure(caption: str, address: str) -> str:
    caption = escape(caption)
    if not address.endswith(".html"):
        return f'<figure><img src="{address}" alt="{caption}"><figcaption>{caption}</figcaption></figure>\n'
    return (
        f'<figure class="live"><iframe src="{address}" title="{caption}" loading="lazy"></iframe>'
        f"<figcaption>{caption}. Click in it to give it the keys; <kbd>?</kbd> lists them. "
        f'<a href="{address}">Open it by itself</a></figcaption></figure>\n'
    )


def _link(chapter: Chapter, label: str) -> str:
    return f'<a href="{quote(chapter.page)}">{label}</a>'


def _document(title: str, body: str) -> str:
    folder = files(__package__) / "assets"
    styles = "\n".join((folder / name).read_text(encoding="utf-8") for name in ("colours.css", "lesson.css"))
    return _TEMPLATE.format(title=escape(title), styles=styles, body=body)


def lesson_page(
    chapter: Chapter,
    chapters: Sequence[Chapter],
    text: LessonText,
    figures: Mapping[Figure, str],
    saved: Sequence[str],
    starts: Mapping[str, str],
) -> str:
    """`figures` and `saved` name files in the chapter's folder. `starts` has the text of each starting file there."""
    body = text.html(
        {figure: chapter.address_of(name) for figure, name in figures.items()},
        {name: chapter.address_of(name) for name in saved},
    )
    for name, code in starts.items():
        suffix = PurePath(name).suffix[1:]
        summary = f"The starting file in {'CUDA C++' if suffix == 'cu' else 'Python'}"
        listing = _code(code, suffix, _download(name, chapter.address_of(name)))
        body += f"<details><summary>{summary}</summary>{listing}</details>\n"
    turn = chapters.index(chapter)
    previous = _link(chapters[turn - 1], f"← {escape(chapters[turn - 1].title)}") if turn else "<span></span>"
    following = "".join(_link(each, f"{escape(each.title)} →") for each in chapters[turn + 1 : turn + 2])
    top = f'<nav><a href="index.html">All lessons</a><span>Lesson {chapter.number}</span></nav>'
    return _document(chapter.title, f"{top}\n<main>\n{body}</main>\n<nav>{previous}{following}</nav>")


def index_page(course: str, chapters: Sequence[Chapter]) -> str:
    items = "".join(f'<li value="{each.number}">{_link(each, escape(each.title))}</li>\n' for each in chapters)
    title = f"The {course} course"
    about = (
        "These pages need no GPU, no install and no network. The lessons are listed in the suggested order. "
        "To have an exercise graded, install gpusim, and give its <code>learn</code> command the lesson's number."
    )
    return _document(title, f"<main>\n<h1>{escape(title)}</h1>\n<p>{about}</p>\n<ol>\n{items}</ol>\n</main>")

"""`gpusim learn --export` makes a folder that stands by itself."""

import re
from html import unescape
from pathlib import Path
from urllib.parse import unquote

import pytest

from gpusim.cli.course import Lesson, find_lesson
from gpusim.cli.course_export import export
from gpusim.diagnostics import InputError


def text_of(html):
    return unescape(re.sub(r"<[^>]*>", "", html))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Lessons with a stepper, a layout's page, and a plain picture."""
    folder = tmp_path_factory.mktemp("export") / "café course"
    export([find_lesson("gpusim", name) for name in ("reduction", "layouts", "halves")], folder)
    return folder


def test_every_link_leads_to_a_file_of_the_folder_and_every_file_has_a_link(site):
    pages = "".join(page.read_text("utf-8") for page in site.glob("*.html"))
    linked = {site / unquote(address) for address in re.findall(r'(?:href|src)="(?!data:)([^"]*)"', pages)}
    assert linked == {file for file in site.rglob("*") if file.is_file()}


def test_the_index_and_the_links_between_lessons_keep_the_given_order(site):
    assert re.findall(r'<li value="(\d+)"', (site / "index.html").read_text("utf-8")) == ["3", "5", "2"]
    foot = (site / "05-layouts.html").read_text("utf-8").rpartition("<nav>")[2]
    assert re.findall(r'href="(.*?)"', foot) == ["03-reduction.html", "02-halves.html"]


def test_a_lesson_has_its_code_its_stepper_and_its_starting_files_but_no_solution(site):
    lesson, page = find_lesson("gpusim", "reduction"), (site / "03-reduction.html").read_text("utf-8")
    for code in re.findall(r"```\w+\n(.*?)```", lesson.markdown, re.DOTALL):
        assert code in text_of(page)
    assert '<iframe src="03-reduction/03-butterfly.html"' in page
    assert '"kind":"step"' in (site / "03-reduction/03-butterfly.html").read_text("utf-8")
    assert (site / "03-reduction/ex03_reduction.cu").read_bytes() == lesson.exercise("start", ".cu").read_bytes()
    everything = "".join(text_of(file.read_text("utf-8")) for file in site.rglob("*.*"))
    assert "(4, 2, 1)" in lesson.exercise("solution").read_text("utf-8")
    assert "(4, 2, 1)" not in everything


def lesson_of(markdown, folder):
    (folder / "01-odd.md").write_text(markdown, "utf-8")
    return Lesson("other", 1, "odd", folder / "01-odd.md")


def test_a_lessons_text_stays_text(tmp_path):
    tag = "<script>alert(1)</script>"
    export([lesson_of(f"# {tag}\n\n{tag}\n\n```cpp\n{tag}\n```\n\n```text\n{tag}\n```\n", tmp_path)], tmp_path / "site")
    for name, count in (("index.html", 1), ("01-odd.html", 5)):
        page = (tmp_path / "site" / name).read_text("utf-8")
        assert ("<script" in page, text_of(page).count(tag)) == (False, count)


def test_a_lesson_whose_tools_are_missing_gets_its_picture(tmp_path, capsys):
    (tmp_path / "a.svg").write_text("<svg/>", "utf-8")
    markdown = "# A\n\n<!-- needs: no_such_module -->\n\n```sh\ngpusim step a.py\n```\n\n![A step](a.svg)\n"
    export([lesson_of(markdown, tmp_path)], tmp_path / "site")
    assert '<img src="01-odd/a.svg"' in (tmp_path / "site/01-odd.html").read_text("utf-8")
    assert "needs no_such_module" in capsys.readouterr().err


def test_a_failing_command_leaves_no_pages(tmp_path):
    with pytest.raises(InputError, match="absent.py"):
        export([lesson_of("# A\n\n```sh\ngpusim step absent.py\n```\n\n![A](a.svg)\n", tmp_path)], tmp_path / "site")
    assert list(tmp_path.glob("site/*")) == []


def test_the_command_never_overwrites(learn):
    assert learn("ascend", "--export", "site")[0] == 0
    Path("site/index.html").write_text("my changes", "utf-8")
    for folder in ("site", "site/index.html", "site/index.html/below"):
        assert learn("ascend", "--export", folder)[0] == 2
    assert Path("site/index.html").read_text("utf-8") == "my changes"

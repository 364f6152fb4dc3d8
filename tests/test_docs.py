"""The examples in the manual and the notebooks run as written."""

import re
import shlex
from dataclasses import fields

import nbclient
import nbformat
import pytest
from click.testing import CliRunner

import rsclassify as rs
from rsclassify import options
from rsclassify.cli.main import cli
from tests.builders import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def examples(page):
    """Blocks fenced as sh or python run, and those with a title are files. Other fences only illustrate."""
    return [block for block in BLOCK.findall(page.read_text("utf-8")) if block[0] in ("sh", "python") or block[1]]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, scratch):
    names = {}
    for language, title, text in examples(page):
        if title:
            (scratch / title).write_text(text, "utf-8")
        elif language == "python":
            exec(text, names)
        else:
            for line in re.findall(r"(?:^|bin/)rsclassify (.*)", text.replace("\\\n", " "), re.MULTILINE):
                result = CliRunner().invoke(cli, shlex.split(line, comments=True), catch_exceptions=False)
                assert result.exit_code == 0, f"{line}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_pages_name_every_command_option_and_public_name():
    commands, api = ((ROOT / "docs" / name).read_text("utf-8") for name in ("commands.md", "python.md"))
    groups = options.Reading, options.Labelling, options.Fitting, options.Deciding, options.Writing, options.Running
    flags = {options.flag_of(entry.name, entry.default) for group in groups for entry in fields(group)}
    assert [word for word in [*cli.list_commands(None), *flags] if not re.search(f"`{word}[` ]", commands)] == []
    assert [name for name in rs.__all__ if getattr(rs, name).__name__ not in api] == []


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.name)
def test_a_notebook_runs_and_is_saved_with_its_pictures(path, scratch):
    def pictures():
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        return sum("image/png" in output.get("data", {}) for output in outputs)

    notebook = nbformat.read(path, 4)
    saved = pictures()
    (scratch / "notebooks").mkdir()
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": scratch / "notebooks"}}).execute()
    assert pictures() == saved > 0

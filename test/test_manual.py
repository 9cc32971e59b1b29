"""The Python blocks of each page, in order, are a program that runs."""

import re
import runpy
from pathlib import Path

import pytest
from helpers import run_on_ranks, run_python

ROOT = Path(__file__).parents[1]
PAGES = {
    path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("doc/*.md")]
}
PROGRAMS = {
    name: "\n\n".join(blocks)
    for name, text in sorted(PAGES.items())
    if (blocks := re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
}


@pytest.fixture
def script(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "sample.py").write_text(PROGRAMS[page], "utf-8")
    return path


@pytest.mark.parametrize("page", sorted(PROGRAMS.keys() - {"mpi.md", "testing.md", "tutorial.md"}))
def test_samples(script):
    assert {"actx", "arrayctx"} & runpy.run_path(str(script), run_name="__main__").keys()


@pytest.mark.parametrize("page", ["tutorial.md"])
def test_the_tutorial_draws_one_picture_on_each_context(script, monkeypatch):
    pictures = set()
    for backend in ("lazy-cpu", "numpy", "lazy-jax"):
        monkeypatch.setenv("ARRAYCTX_BACKEND", backend)
        runpy.run_path(str(script), run_name="__main__")
        pictures.add(Path("drum.png").read_bytes())
    assert len(pictures) == 1


@pytest.mark.parametrize("page", ["mpi.md"])
def test_the_mpi_sample(script):
    done = run_on_ranks(2, script)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", ["testing.md"])
def test_the_pytest_samples(script):
    code = "import pytest; raise SystemExit(pytest.main(['-q', 'sample.py']))"
    assert "2 passed" in run_python(code, ARRAYCONTEXT_TEST="numpy")


def test_the_index_links_every_page():
    linked = set(re.findall(r"\]\((\w+\.md)\)", PAGES["index.md"]))
    assert linked == PAGES.keys() - {"README.md", "index.md"}


def test_the_source_files_that_the_manual_names_exist():
    named = re.findall(r"`((?:\w+/)+(?:\w+\.(?:py|c|h))?)`", "\n".join(PAGES.values()))
    assert "schedule/fusion.py" in named
    assert not {x for x in named if not any((at / x).exists() for at in (ROOT, ROOT / "arrayctx"))}

"""The manual is true: its samples run, its commands parse, and its links and names exist."""

import argparse
import os
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from benchmarks.__main__ import parse_arguments
from rushlight import cli
from rushlight._lazy import ABSENT

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "benchmarks/README.md"]
CONTRIBUTING = ROOT / "CONTRIBUTING.md"
DOWNLOADING = {"onnx-import.md", "pretrained.md"}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    line: int
    text: str


def blocks(page, *languages):
    text = page.read_text()
    return [
        Block(text.count("\n", 0, found.start(2)), found[2])
        for found in FENCE.finditer(text)
        if found[1] in languages
    ]


def prose(page):
    return FENCE.sub("", page.read_text())


def over(pages, slow=()):
    cases = [
        pytest.param(
            x, id=str(x.relative_to(ROOT)), marks=[pytest.mark.thorough] * (x.name in slow)
        )
        for x in pages
    ]
    return pytest.mark.parametrize("page", cases)


def run(*words, folder, **settings):
    command, environment = [sys.executable, *words], os.environ | settings
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write_script(page, folder):
    """The page's samples as one script, each on the lines that it has in the page."""
    script = ""
    for line, text in blocks(page, "python"):
        script += "\n" * (line - script.count("\n")) + text
    (folder / "samples.py").write_text(script)
    return "samples.py"


@pytest.fixture
def folder(tmp_path):
    """Holds the files that samples take for granted."""
    noise = np.random.default_rng(0).integers(256, size=(5, 40, 48, 3), dtype=np.uint8)
    names = ["cat.jpg", *(f"pets/{kind}/{n}.jpg" for kind in ("cat", "dog") for n in (1, 2))]
    for name, pixels in zip(names, noise, strict=True):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / name)
    return tmp_path


@over([x for x in PAGES if blocks(x, "python") and x != CONTRIBUTING], slow=DOWNLOADING)
def test_samples_run_and_print_what_is_shown(page, folder):
    printed = run(write_script(page, folder), folder=folder, MPLBACKEND="agg")
    for shown in blocks(page, "text"):
        assert shown.text in printed


@pytest.mark.thorough
def test_the_distributed_sample_runs_on_two_ranks(folder):
    script = write_script(ROOT / "docs/distributed.md", folder)
    assert run("-m", "rushlight", "run", "--ranks", "2", script, folder=folder).count("loss") == 1


@pytest.mark.thorough
def test_the_additions_in_contributing_pass_their_rows(tmp_path):
    for part in ("src", "tests"):
        shutil.copytree(ROOT / part, tmp_path / part)
    added = []
    for _, text in blocks(CONTRIBUTING, "python"):
        name, table = re.match(r"# ([\w/.]+)(?:, in (\w+))?\n", text).groups()
        old = (tmp_path / name).read_text()
        new = old.replace(f"{table} = [\n", f"{table} = [\n{text}", 1) if table else old + text
        if name.startswith("src"):
            added += re.findall(r"^(?:def |class )?([a-zA-Z]\w*)(?:\(| =)", text, re.MULTILINE)
            new += f"__all__.append({added[-1]!r})\n"
        (tmp_path / name).write_text(new)
    files = ["tests/ops", "tests/nn/test_layers.py", "tests/onnx_exchange/test_export_ops.py"]
    options = ["-v", "-o", "pythonpath=tests", "--import-mode=importlib", "-k", " or ".join(added)]
    printed = run("-m", "pytest", *files, *options, folder=tmp_path, PYTHONPATH="src")
    assert len(added) == 3 and all(re.search(rf"\[{name}.* PASSED", printed) for name in added)


def commands(page):
    """The words of each command in a block or in running text."""
    lines = [x for block in blocks(page, "sh") for x in block.text.replace("\\\n", "").splitlines()]
    lines += [x for block in blocks(page, "console") for x in re.findall(r"\$ (.*)", block.text)]
    for line in re.findall(r"`((?:make|pip|python|rushlight) [^`]+)`", prose(page)):
        lines.append(re.sub(r"(--weights|--ranks)$", r"\1 1", line))  # named without a value
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def parse_benchmark(words):
    """Run the benchmarks' command up to the point where it has read its arguments."""
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser, *arguments):
        parse(parser, *arguments)
        raise StopIteration(parser.prog)

    with (
        mock.patch("argparse.ArgumentParser.parse_args", parse_and_stop),
        mock.patch("sys.argv", ["benchmarks", *words]),
        pytest.raises(StopIteration) as stopped,
    ):
        runpy.run_path(ROOT / "benchmarks/__main__.py", run_name="__main__")
    if stopped.value.value == "python -m benchmarks":  # no subcommand, so the words name workloads
        parse_arguments(words)


@over(PAGES)
def test_commands_parse(page):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for words in commands(page):
        match words:
            case ["rushlight", "predict"]:  # the command's name, and no use of it
                pass
            case ["rushlight", *rest] | ["mpiexec", "-n", _, "rushlight", *rest]:
                cli.new_parser().parse_args(rest)
            case ["make", target, *_]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text()
            case ["python", "-m", "benchmarks", *rest]:
                parse_benchmark(rest)
            case ["python", script, *_] if "/" in script:
                assert (ROOT / script).exists()
            case ["pip", "install", *wanted]:
                assert not any(re.fullmatch(r"rushlight[^@]*", x) for x in wanted), "not on PyPI"
                named = ",".join(re.findall(r"\[(.*?)\]", " ".join(wanted)))
                assert {*filter(None, named.split(","))} <= project["optional-dependencies"].keys()


def test_the_command_lines_options_are_all_described(capsys):
    described = "".join(
        (ROOT / "docs" / name).read_text() for name in ("command-line.md", "run.md")
    )
    for command in ("train", "predict", "run", "info"):
        with pytest.raises(SystemExit):
            cli.main([command, "--help"])
    options = set(re.findall(r"--[a-z-]+[a-z]", capsys.readouterr().out)) - {"--help"}
    assert len(options) > 10 and not {option for option in options if option not in described}


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@over(PAGES)
def test_links_and_paths_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"
    for name in re.findall(r"`((?:benchmarks|docs|examples|src|tests)/[\w/.-]+)`", prose(page)):
        assert (ROOT / name).exists()


@over(PAGES)
def test_names_exist(page):
    for name in set(re.findall(r"`(rushlight(?:\.\w+)+)", prose(page))) - ABSENT.keys():
        pkgutil.resolve_name(name)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [x.name for x in ROOT.glob("docs/*.md") if f"(docs/{x.name})" not in readme]

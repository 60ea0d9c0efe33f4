"""What someone gets who installs rushlight: the command, the advice on extras, and the types."""

import ast
import importlib
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from rushlight._engine.core import extras

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src"
PACKAGES = {
    ".".join(path.parent.relative_to(SOURCE).parts): path
    for path in sorted(SOURCE.glob("rushlight/**/__init__.py"))
    if not any(part[0] == "_" or part == "cli" for part in path.parent.relative_to(SOURCE).parts)
}


def test_the_advice_lists_each_extras_requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = project["optional-dependencies"]
    for_users = declared.keys() - {"bench", "docs", "lint", "test"}
    assert {name: declared[name] for name in for_users} == extras.REQUIREMENTS


def test_a_missing_extra_gives_a_command_for_this_python(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my projects/.venv/bin/python")
    with pytest.raises(ModuleNotFoundError, match=r"^Plots need it\. Install") as caught:
        extras.require("no_such_package", "plot", "Plots need it")
    command = shlex.split(str(caught.value).partition(": ")[2])
    assert command == [sys.executable, "-m", "pip", "install", "matplotlib>=3.8"]


@pytest.mark.parametrize("name", [*PACKAGES, "rushlight._engine.api"])
def test_imported_names_are_marked_for_export(name):
    """To an editor, an installed package's imports are private unless they are marked."""
    module = importlib.import_module(name)
    nodes = list(ast.walk(ast.parse(Path(module.__file__).read_text())))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}  # and so not just passed on
    unmarked = [
        alias.name
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module  # `from . import x` is a mark
        for alias in node.names
        if (alias.asname or alias.name)[0] not in "_*"
        and alias.asname != alias.name
        and (alias.asname or alias.name) not in {*used, *getattr(module, "__all__", [])}
    ]
    assert not unmarked


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A new environment with nothing but the wheel and what that requires."""
    folder = tmp_path_factory.mktemp("installed")
    shutil.copytree(SOURCE / "rushlight", folder / "clone/src/rushlight")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder / "clone")
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([sys.executable, "-m", "venv", folder], env=clean, check=True)
    subprocess.run([folder / "bin/pip", "install", folder / "clone"], env=clean, check=True)
    shutil.rmtree(folder / "clone")
    return folder / "bin"


@pytest.mark.thorough
def test_it_trains_with_no_compiler_and_plots_once_its_advice_is_taken(installed, tmp_path):
    def train(*options):
        bare = {"PATH": str(installed), "HOME": str(tmp_path)}
        return subprocess.check_output(
            ["rushlight", "train", *options], env=bare, cwd=tmp_path, text=True
        )

    printed = train("--model", "mlp", "--epochs", "1")
    assert "Test accuracy" in printed and not list(tmp_path.glob("runs/*.png"))
    subprocess.run(shlex.split(printed.splitlines()[-2].partition(": ")[2]), check=True)
    train("--resume", "runs/mlp-1.pt")
    assert list(tmp_path.glob("runs/*.png"))


@pytest.mark.thorough
def test_strict_mypy_sees_every_public_name(installed, tmp_path):
    pytest.importorskip("mypy", reason="needs the lint extra")
    owners = {name: importlib.import_module(name) for name in PACKAGES}
    owners["rushlight.ones(1)"] = owners["rushlight"].Tensor
    lines = [
        f"{name}.{member}"
        for name, owner in owners.items()
        for member in getattr(owner, "__all__", dir(owner))
        if member[0] != "_" and member != "cli"
    ]
    wrong = "wrong: str = rushlight.nn.functional.relu(rushlight.ones(1)).exp_().sum(0)"
    (tmp_path / "use.py").write_text("\n".join(["import rushlight", wrong, *lines]))
    command = [sys.executable, "-m", "mypy", "--strict", "--python-executable"]
    done = subprocess.run(
        [*command, installed / "python", "use.py"],
        env={},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    *errors, _ = done.stdout.splitlines()
    assert len(lines) > 1500 and len(errors) == 1, done.stdout
    assert errors[0].startswith("use.py:2:") and '"Tensor"' in errors[0]

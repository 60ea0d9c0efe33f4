"""Runs code in a new interpreter, for what is settled once in the life of a process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

_TESTS = str(Path(__file__).parents[1])


def run(*arguments, **environment):
    """What the interpreter prints. It must succeed."""
    command, environment = [sys.executable, *arguments], os.environ | environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def python(code, **environment):
    """Run `code` with `rl` imported and the tests' own modules within reach."""
    start = f"import sys; sys.path.append({_TESTS!r}); import rushlight as rl\n"
    return run("-c", start + textwrap.dedent(code), **environment)

"""The tour of PyTorch's ways and the character-level GPT do what they say."""

import re
import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_pytorch_guide(capsys):
    runpy.run_path(str(EXAMPLES / "pytorch_guide.py"), run_name="__main__")
    out = capsys.readouterr().out
    trained, reloaded = map(float, re.findall(r"([\d.]+)%", out))
    assert trained == reloaded > 90
    assert "2.00 and -3.00" in out and "9, padded again to (4, 3, 8)" in out


def test_char_gpt_learns_a_sentence(tmp_path, capsys):
    (tmp_path / "text").write_text("the quick brown fox jumps over a lazy dog. " * 100)
    example = runpy.run_path(str(EXAMPLES / "char_gpt.py"))
    history = example["main"]([str(tmp_path / "text"), "--steps=300", "--width=32", "--depth=1"])
    assert history["valid_loss"][-1] < 0.2  # too low for a model that sees only one character
    assert "quick brown fox jumps" in capsys.readouterr().out
    assert len(example["python_reference"]()) > 100_000

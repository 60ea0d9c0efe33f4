"""The GPT-2 example on a small model in a folder."""

import json
import runpy
from pathlib import Path

import pytest

import rushlight as rl

example = runpy.run_path(str(Path(__file__).parents[2] / "examples/gpt2.py"))
SENTENCE = "the fox saw the dog and the dog saw a cat"
CONFIG = {
    "n_embd": 32,
    "n_head": 2,
    "n_layer": 2,
    "n_positions": 128,
    "vocab_size": 40,
    "attn_pdrop": 0,
    "embd_pdrop": 0,
    "resid_pdrop": 0,
    "layer_norm_epsilon": 1e-5,
    "bos_token_id": 39,
    "eos_token_id": 39,
}


@rl.no_grad()
def test_cache_gives_the_scores_of_one_whole_pass():
    model, ids = example["GPT2"](CONFIG).eval(), rl.randint(40, (2, 9))
    cache = model.new_cache(2, 9)
    pieces = [model(ids[:, start:end], cache, start) for start, end in ((0, 5), (5, 6), (6, 9))]
    rl.testing.assert_close(rl.cat(pieces, 1), model(ids), atol=1e-4, rtol=1e-4)


@pytest.mark.thorough
def test_fine_tuned_model_is_saved_and_has_learnt_the_text(tmp_path, capsys):
    rl.manual_seed(0)
    example["save"](example["GPT2"](CONFIG), first := tmp_path / "first")
    words = {word: number for number, word in enumerate(dict.fromkeys(SENTENCE.split()))}
    by_word = {"type": "WordLevel", "vocab": words, "unk_token": "the"}
    tokenizer = {"version": "1.0", "model": by_word, "pre_tokenizer": {"type": "Whitespace"}}
    (first / "tokenizer.json").write_text(json.dumps(tokenizer))
    (text := tmp_path / "text").write_text(f"{SENTENCE} " * 150)
    training = [f"--train={text}", "--steps=600", "--lr=0.01", f"--out={tmp_path / 'second'}"]
    example["main"]([f"--model={first}", *training])
    example["main"](["the fox", f"--model={tmp_path / 'second'}", "--tokens=9", "--temperature=0"])
    assert capsys.readouterr().out.splitlines()[-1] == SENTENCE
    with pytest.raises(SystemExit):
        example["main"]([f"--model={first}", "--tokens=128"])

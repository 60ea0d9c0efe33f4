"""Pretrained models at batch 1, against PyTorch and onnxruntime. Needs the Hugging Face Hub."""

import importlib
import runpy
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks.catalogue import RUSHLIGHT, Contender
from benchmarks.race import race
from benchmarks.report import print_table
from benchmarks.worker import Job

RESNET, GPT2 = "timm/resnet18.a1_in1k", "distilbert/distilgpt2"
# For GPT-2, how many tokens are in the cache and how many go in.
CASES = {"resnet18": None, "gpt2_token": (128, 1), "gpt2_16": (0, 16), "gpt2_128": (0, 128)}
TOLERANCE = 1e-3


def inputs_of(fw, case):
    """A picture, or the earlier tokens and the new ones."""
    rng = np.random.default_rng(0)
    if not CASES[case]:
        return fw.tensor(rng.standard_normal((1, 3, 224, 224), dtype=np.float32))
    return [fw.tensor(rng.integers(0, 50257, (1, count))) for count in CASES[case]]


def ours(fw, case):
    """The model as users get it, and its arguments."""
    if not CASES[case]:
        return fw.vision.models.resnet18(weights=RESNET).eval(), [inputs_of(fw, case)]
    model = runpy.run_path(str(Path(__file__).parents[1] / "examples/gpt2.py"))["load"](GPT2)
    (earlier, ids), cache = inputs_of(fw, case), model.new_cache(1, sum(CASES[case]))
    if earlier.numel():
        model(earlier, cache)
    return model, [ids, cache, earlier.numel()]


def twin(fw, case, channels_last):
    """The same in PyTorch."""
    from safetensors.torch import load_file

    from benchmarks import inference_twins
    from rushlight.pretrained import find_file, load_config

    path = find_file(GPT2 if CASES[case] else RESNET, "model.safetensors")
    weights = {key: x.clone() for key, x in load_file(path).items()}  # out of the mapped file
    if not CASES[case]:
        layout = fw.channels_last if channels_last else fw.contiguous_format
        picture = inputs_of(fw, case).contiguous(memory_format=layout)
        return inference_twins.ResNet18(weights, layout), [picture]
    model, (earlier, ids) = inference_twins.GPT2(weights, load_config(GPT2)), inputs_of(fw, case)
    return model, [ids, *(x.contiguous() for x in (model(earlier)[1:] if earlier.numel() else ()))]


def in_onnxruntime(torch, model, arguments):
    """Export for exactly these shapes. A session's defaults apply every optimisation."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()  # its default ignores affinity
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, tuple(arguments), f"{folder}/m", dynamo=False, opset_version=20)
        session = onnxruntime.InferenceSession(f"{folder}/m", options)
    feed = {slot.name: x.numpy() for slot, x in zip(session.get_inputs(), arguments, strict=True)}
    return lambda: session.run(None, feed)


class Inference(Job):
    """One forward pass."""

    checked_steps = 2

    def make_step(self, case, contender):
        fw = importlib.import_module("torch" if contender.is_peer else "rushlight")
        fw.set_grad_enabled(False)
        model, arguments = (
            twin(fw, case, contender.channels_last) if contender.is_peer else ours(fw, case)
        )
        if contender.framework == "onnxruntime":
            return in_onnxruntime(fw, model, arguments)
        model = fw.compile(model) if contender.compiled else model
        return lambda: model(*arguments)

    def timed(self, count):
        """The mean seconds of `count` passes, and about a thousand of the logits."""
        start = time.perf_counter()
        for _ in range(count):
            result = self.step()
        seconds = (time.perf_counter() - start) / count
        logits = np.asarray(result[0]).ravel()
        return seconds, logits[:: len(logits) // 1000].tolist()


def peers_for(case, families):
    found = [
        Contender("torch", compiled, channels_last, malloc=True)
        for compiled in (False, True)[: 1 + ("torch.compile" in families)]
        for channels_last in (False, True)[: 1 if CASES[case] else 2]
    ]
    return [*found, Contender("onnxruntime", False, malloc=True)]


def infer(options, case):
    """Print each contender's time for one pass, and how far its logits are from PyTorch's."""
    runners = race(Inference, case, [*RUSHLIGHT, *peers_for(case, options.peers)], options)
    if any(runner.failed for runner in runners):
        return False
    peers = runners[len(RUSHLIGHT) :]
    errors = [np.abs(np.subtract(x.losses, peers[0].losses)).max() for x in runners]
    rows = [
        (
            runner.contender.label.replace("onnxruntime eager", "onnxruntime"),
            f"{runner.seconds * 1e3:.2f}",
            f"{min(runner.rounds) * 1e3:.2f} - {max(runner.rounds) * 1e3:.2f}",
            f"{min(peer.seconds for peer in peers) / runner.seconds:.2f}x",
            f"{error:.0e}",
        )
        for runner, error in zip(runners, errors, strict=True)
    ]
    print_table(f"infer_{case}", ("contender", "ms", "range", "vs peer", "logit error"), rows)
    return all(error < TOLERANCE for error in errors)

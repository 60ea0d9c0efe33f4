"""An ONNX file loaded by rushlight, against onnxruntime. Needs the Hugging Face Hub."""

import numpy as np

from benchmarks.catalogue import RUSHLIGHT, Contender
from benchmarks.inference import TOLERANCE, Inference
from benchmarks.race import race
from benchmarks.report import milliseconds, print_table

SHAPES = {"1 x 16": (1, 16), "1 x 128": (1, 128), "16 x 64": (16, 64)}


class Embedding(Inference):
    """One forward pass of a sentence encoder."""

    def make_step(self, shape, contender):
        from huggingface_hub import hf_hub_download

        import rushlight

        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        ids = np.random.default_rng(0).integers(1000, 30000, SHAPES[shape])
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        if contender.is_peer:
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = rushlight.get_num_threads()
            session = onnxruntime.InferenceSession(path, options)
            return lambda: session.run(None, feed)[0]
        rushlight.set_grad_enabled(False)
        model = rushlight.compile(rushlight.onnx.load(path), disable=not contender.compiled)
        return lambda: model(**feed)


def onnx_minilm(options):
    """Print the time of one pass for each number and length of sentences."""
    rows, errors = [], []
    for shape in SHAPES:
        contenders = [*RUSHLIGHT, Contender("onnxruntime", False, malloc=True)]
        *ours, peer = runners = race(Embedding, shape, contenders, options)
        if any(runner.failed for runner in runners):
            return False
        errors.append(max(np.abs(np.subtract(x.losses, peer.losses)).max() for x in ours))
        times = [f"{milliseconds(x.seconds)} ({peer.seconds / x.seconds:.2f}x)" for x in ours]
        rows.append((shape, milliseconds(peer.seconds), *times, f"{errors[-1]:.0e}"))
    header = "tokens", "onnxruntime, ms", *[each.label for each in RUSHLIGHT], "difference"
    print_table("onnx_minilm", header, rows)
    return max(errors) < TOLERANCE

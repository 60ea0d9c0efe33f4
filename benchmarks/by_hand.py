"""Cross-entropy written from `exp`, `max`, `sum` and indexing, against the built-in one."""

import importlib

from benchmarks.catalogue import RUSHLIGHT, Contender
from benchmarks.race import race
from benchmarks.report import losses_agree, milliseconds, print_table
from benchmarks.worker import Job
from benchmarks.workloads import images

ROWS, CLASSES = 60_000, 10


class Loss(Job):
    def make_step(self, name, contender):
        fw = importlib.import_module(contender.framework)
        logits, labels = images(fw, (ROWS, CLASSES))
        logits.requires_grad_("backward" in name)

        def by_hand(logits, labels):
            shifted = logits - logits.max(1, keepdim=True).values
            log_p = shifted - shifted.exp().sum(1, keepdim=True).log()
            return -log_p[fw.arange(ROWS), labels].mean()

        def step():
            loss = (by_hand if "by hand" in name else fw.nn.functional.cross_entropy)(
                logits, labels
            )
            if logits.requires_grad:
                logits.grad = None
                loss.backward()
            return loss

        return fw.compile(step) if contender.compiled else step


def softmax_by_hand(options):
    """Print what the loss costs when written by hand, as a multiple of the built-in one's time."""
    contenders = [*RUSHLIGHT, Contender("torch", False, malloc=True)]
    rows = []
    for work in ("forward", "with backward"):
        ways = [
            race(Loss, f"{way}, {work}", contenders, options) for way in ("built in", "by hand")
        ]
        reference = ways[0][-1]
        for built_in, by_hand in zip(*ways, strict=True):
            pair = built_in, by_hand
            if reference.failed or not all(
                not each.failed and losses_agree(each.losses, reference.losses) for each in pair
            ):
                cells = "FAILED", "-", "-"
            else:
                cost = f"{by_hand.seconds / built_in.seconds:.2f}x"
                cells = *(milliseconds(each.seconds) for each in pair), cost
            rows.append((work, built_in.contender.label, *cells))
    header = "pass", "contender", "built in, ms", "by hand, ms", "cost"
    print_table("softmax_by_hand", header, rows)
    return not any("FAILED" in row for row in rows)

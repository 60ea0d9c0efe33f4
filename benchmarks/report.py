"""Judge the results of a race, and print them as Markdown."""

import math

LOSS_TOLERANCE = 1e-3
# At these learning rates a loss moves so little that wrong gradients would pass the first test.
DROP_TOLERANCE = 0.05
ROUNDING = 1e-5  # of a float32 loss, summed over thousands of terms


def print_table(title, header, rows):
    print(f"\n## {title}\n")
    cells = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)


def losses_agree(losses, reference):
    """Whether each loss, and the fall from the first to the last, is close to the reference's."""
    pairs = zip(losses, reference, strict=True)
    close = all(math.isclose(a, b, rel_tol=LOSS_TOLERANCE) for a, b in pairs)
    drops = losses[0] - losses[-1], reference[0] - reference[-1]
    return close and math.isclose(*drops, rel_tol=DROP_TOLERANCE, abs_tol=ROUNDING)


class Outcome:
    """One workload's runners, measured against the fastest peer and PyTorch's losses."""

    def __init__(self, name, runners):
        self.name, self.runners = name, runners
        peers = [runner for runner in runners if runner.contender.is_peer and not runner.failed]
        self.peer = min(peers, key=lambda runner: runner.seconds, default=None)
        self.reference = next((r.losses for r in peers if r.contender.framework == "torch"), None)

    @property
    def ok(self):
        return not any(runner.failed or self._differs(runner) for runner in self.runners)

    def print(self):
        header = (
            "contender",
            "step, ms",
            "range, ms",
            "vs peer",
            "first step, s",
            "peak MB",
            "losses",
        )
        print_table(self.name, header, map(self._row, self.runners))

    def summary_row(self):
        peer = [self.peer.contender.label, _ms(self.peer.seconds)] if self.peer else ["-", "-"]
        ours = {
            r.contender.compiled: self._brief(r) for r in self.runners if not r.contender.is_peer
        }
        return self.name, *peer, ours.get(False, "-"), ours.get(True, "-")

    def _differs(self, runner):
        return self.reference is not None and not losses_agree(runner.losses, self.reference)

    def _speedup(self, runner):
        return f"{self.peer.seconds / runner.seconds:.2f}x" if self.peer else "-"

    def _brief(self, runner):
        if runner.failed or self._differs(runner):
            return "FAILED"
        return f"{_ms(runner.seconds)} ({self._speedup(runner)})"

    def _row(self, runner):
        if runner.failed:
            return runner.contender.label, "FAILED", *"-----"
        verdict = "DIFFER" if self._differs(runner) else "match" if self.reference else "unchecked"
        return (
            runner.contender.label,
            _ms(runner.seconds),
            f"{_ms(min(runner.rounds))} to {_ms(max(runner.rounds))}",
            self._speedup(runner),
            f"{runner.first_step:.2f}",
            round(runner.peak_bytes / 1e6),
            f"{runner.losses[0]:.5f} to {runner.losses[-1]:.5f}, {verdict}",
        )


def print_summary(outcomes):
    header = "workload", "fastest peer", "peer, ms", "rushlight eager, ms", "compiled, ms"
    print_table("Summary", header, (outcome.summary_row() for outcome in outcomes))


def _ms(seconds):
    return f"{seconds * 1e3:.4g}"

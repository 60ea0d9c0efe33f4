"""Judge the results of a race, and print them as Markdown."""

import math
import statistics

LOSS_TOLERANCE = 1e-3
# At these learning rates a loss moves so little that wrong gradients would pass the first test.
DROP_TOLERANCE = 0.05
ROUNDING = 1e-5  # of a float32 loss, summed over thousands of terms
NOISY_TOLERANCE = 0.03  # with dropout or in bfloat16, where the fall is not checked


def print_table(title, header, rows):
    print(f"\n## {title}\n")
    cells = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)


def losses_agree(losses, reference, noisy=False):
    """Whether each loss, and the fall from the first to the last, is close to the reference's."""
    pairs = zip(losses, reference, strict=True)
    if noisy:
        return all(math.isclose(a, b, rel_tol=NOISY_TOLERANCE) for a, b in pairs)
    close = all(math.isclose(a, b, rel_tol=LOSS_TOLERANCE) for a, b in pairs)
    drops = losses[0] - losses[-1], reference[0] - reference[-1]
    return close and math.isclose(*drops, rel_tol=DROP_TOLERANCE, abs_tol=ROUNDING)


class Outcome:
    """One workload's runners, measured against the fastest peer and PyTorch's losses."""

    def __init__(self, name, runners, is_random):
        self.name, self.runners = name, runners
        self.autocast = any(runner.contender.autocast for runner in runners)
        self.noisy = is_random or self.autocast
        self.ours = {
            "compiled" if r.contender.compiled else "eager": r
            for r in runners
            if not r.contender.is_peer and r.contender.autocast == self.autocast
        }
        peers = [runner for runner in runners if runner.contender.is_peer and not runner.failed]
        self.peer = min(peers, key=lambda runner: runner.seconds, default=None)
        eager = [r for r in peers if r.contender.framework == "torch" and not r.contender.compiled]
        self.eager_peer = min(eager, key=lambda runner: runner.seconds, default=None)
        self.reference = next((r.losses for r in peers if r.contender.framework == "torch"), None)

    @property
    def ok(self):
        return not any(runner.failed or self._differs(runner) for runner in self.runners)

    @property
    def speedups(self):
        return self.speedups_over(self.peer)

    def speedups_over(self, peer):
        sound = {mode: r for mode, r in self.ours.items() if not (r.failed or self._differs(r))}
        return {mode: peer.seconds / r.seconds for mode, r in sound.items() if peer}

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
        if self.autocast:
            self._print_losses()

    def _print_losses(self):
        finished = [runner for runner in self.runners if not runner.failed]
        in_float32 = {r.contender: r.seconds for r in finished if not r.contender.autocast}
        rows = []
        for runner in finished:
            before = in_float32.get(runner.contender._replace(autocast=False))
            losses = " ".join(f"{loss:.5f}" for loss in runner.losses)
            gain = f"{before / runner.seconds:.2f}x" if before else "-"
            rows.append((runner.contender.label, gain, losses))
        print_table(f"{self.name} under autocast", ("contender", "vs float32", "losses"), rows)

    def summary_row(self):
        peer = (
            [self.peer.contender.label, milliseconds(self.peer.seconds)]
            if self.peer
            else ["-", "-"]
        )
        ours = {mode: self._brief(runner) for mode, runner in self.ours.items()}
        return self.name, *peer, ours.get("eager", "-"), ours.get("compiled", "-")

    def _differs(self, runner):
        return bool(self.reference) and not losses_agree(runner.losses, self.reference, self.noisy)

    def _speedup(self, runner):
        return f"{self.peer.seconds / runner.seconds:.2f}x" if self.peer else "-"

    def _brief(self, runner):
        if runner.failed or self._differs(runner):
            return "FAILED"
        return f"{milliseconds(runner.seconds)} ({self._speedup(runner)})"

    def _row(self, runner):
        if runner.failed:
            return runner.contender.label, "FAILED", *"-----"
        verdict = "DIFFER" if self._differs(runner) else "match" if self.reference else "unchecked"
        return (
            runner.contender.label,
            milliseconds(runner.seconds),
            f"{milliseconds(min(runner.rounds))} to {milliseconds(max(runner.rounds))}",
            self._speedup(runner),
            f"{runner.first_step:.2f}",
            round(runner.peak_bytes / 1e6),
            f"{runner.losses[0]:.5f} to {runner.losses[-1]:.5f}, {verdict}",
        )


def print_summary(outcomes):
    header = "workload", "fastest peer", "peer, ms", "rushlight eager, ms", "compiled, ms"
    rows = [outcome.summary_row() for outcome in outcomes]
    against = {"": [outcome.speedups for outcome in outcomes]}
    if any(runner.contender.cuda for runner in outcomes[0].runners):
        against["against torch eager"] = [each.speedups_over(each.eager_peer) for each in outcomes]
    for peer, speedups in against.items():
        if all(len(each) == 2 for each in speedups):
            columns = zip(*(each.values() for each in speedups), strict=True)
            means = (f"{statistics.geometric_mean(column):.2f}x" for column in columns)
            rows.append(("geometric mean", peer, "", *means))
    print_table("Summary", header, rows)


def milliseconds(seconds):
    return f"{seconds * 1e3:.4g}"

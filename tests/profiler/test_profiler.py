"""The profiler counts what ran, and its events nest."""

import gzip
import itertools
import json

import pytest
import torch

import rushlight as rl
from rushlight import profiler
from rushlight.profiler import ProfilerActivity, profile, record_function


def by_name(events):
    return {each.key: each for each in events}


def test_operations_are_counted_with_their_work():
    x, w = rl.ones(30, 20), rl.ones(20, 10)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as found:
        for _ in range(3):
            (x @ w).exp()
    x.sin()
    rows = by_name(found.key_averages())
    assert {name: row.count for name, row in rows.items()} == {"matmul": 3, "exp": 3}
    assert rows["matmul"].flops == 3 * 2 * 30 * 20 * 10
    assert (rows["exp"].bytes_moved, rows["exp"].cpu_memory_usage) == (3 * 2400, 3 * 1200)
    kernels = found.key_averages().by_kernel()
    assert {each.name.split(":")[0] for each in kernels} == {"matmul", "exp"}
    assert sum(each.cpu_time_total for each in kernels) == pytest.approx(
        sum(each.cpu_time_total for each in rows.values())
    )


def test_tiles_count_in_full_and_results_are_unchanged():
    function = rl.compile(lambda x, w: ((x @ w).exp() + 1).sum(1))
    x, w = rl.rand(4099, 64), rl.rand(64, 96) / 64
    with profile() as found:
        result = function(x, w)
    rows = by_name(found.key_averages())
    assert rows["matmul"].flops == 2 * 4099 * 64 * 96 and "exp+add+sum" in rows
    assert result.tolist() == function(x, w).tolist()


def test_library_calls_are_timed_too():
    x = rl.rand(99)
    with profile() as found:
        rl.compile(lambda: x.exp().sort()[0] + 1)()
    assert sum(each.name.endswith(": numpy") for each in found.events().by_kernel()) == 1


def test_ranges_nest_and_share_out_their_time():
    @record_function("inner")
    def inner(x):
        return x @ x

    x = rl.ones(8, 8)
    with record_function("before"), profile() as found, record_function("outer"):
        inner(inner(x)).sum()
    rows = by_name(found.key_averages())
    assert set(rows) == {"outer", "inner", "matmul", "sum"}
    assert (rows["inner"].count, rows["inner"].flops) == (2, rows["matmul"].flops)
    assert rows["matmul"].cpu_parent.name == "inner" and rows["sum"].cpu_parent.name == "outer"
    selves = [each.self_cpu_time_total for each in rows.values()]
    assert min(selves) >= 0 and sum(selves) == pytest.approx(rows["outer"].cpu_time_total)
    assert "inner" not in found.key_averages().table(top_level_events_only=True)


def test_totals_can_be_split_by_shape_and_by_line():
    small, large = rl.ones(2), rl.ones(5)
    with profile(record_shapes=True, with_stack=True) as found:
        small.exp(), large.exp(), large.exp()
        small.exp()
    rows = found.key_averages(group_by_input_shape=True)
    assert [(row.input_shapes, row.count) for row in rows] == [([[2]], 2), ([[5]], 2)]
    rows = found.key_averages(group_by_stack_n=1)
    assert [row.count for row in rows] == [3, 1] and "test_profiler.py" in rows.table()


def test_the_table_is_sorted_and_cut():
    x = rl.ones(40, 40)
    with profile() as found:
        (x.exp() @ x @ x).sum()
    table = found.key_averages().table("count", 1, header="Mine", time_unit="ms").splitlines()
    assert table[0] == "Mine" and "GFLOP/s" in table[1] and "GB/s" in table[1]
    assert len(table) == 6 and table[3].startswith("matmul") and table[-1].endswith("ms")
    assert "ma..." in found.key_averages().table(max_name_column_width=5)
    with pytest.raises(ValueError, match="time_unit"):
        found.key_averages().table(time_unit="h")


def test_the_trace_has_slices_that_nest_or_are_apart(tmp_path):
    x = rl.ones(4096, 256)
    with profile() as found, record_function("step"):
        rl.compile(lambda: x - x.mean(1, keepdim=True))()
    found.export_chrome_trace(tmp_path / "trace.json")
    slices = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {each["cat"] for each in slices} == {"range", "op", "kernel"}
    spans = [(each["ts"], each["ts"] + each["dur"]) for each in slices]
    for (start, end), (later_start, later_end) in itertools.combinations(spans, 2):
        assert start <= later_start + 0.1  # all to within rounding
        assert later_end <= end + 0.1 or end <= later_start + 0.1


@pytest.mark.parametrize(
    ("repeat", "skip_first", "skip_first_wait"), [(0, 0, 0), (2, 3, 0), (2, 1, 1)]
)
def test_schedules_match_pytorch(repeat, skip_first, skip_first_wait):
    options = {"repeat": repeat, "skip_first": skip_first, "skip_first_wait": skip_first_wait}
    ours, theirs = (
        each.schedule(wait=2, warmup=1, active=3, **options) for each in (profiler, torch.profiler)
    )
    assert [ours(step).name for step in range(30)] == [theirs(step).name for step in range(30)]


@pytest.mark.parametrize(("acc_events", "counts"), [(False, [2, 2]), (True, [2, 4])])
def test_each_cycle_is_handed_over(tmp_path, acc_events, counts):
    x, seen = rl.ones(3), []
    save = profiler.tensorboard_trace_handler(tmp_path / "log", "worker", use_gzip=True)

    def ready(found):
        seen.append({row.key: row.count for row in found.key_averages()})
        save(found)

    cycles = profiler.schedule(wait=1, warmup=1, active=2, repeat=2)
    with profile(schedule=cycles, on_trace_ready=ready, acc_events=acc_events) as found:
        for _ in range(12):
            x.exp()
            found.step()
    assert seen == [{"ProfilerStep*": count, "exp": count} for count in counts]
    traces = list((tmp_path / "log").glob("worker.*.pt.trace.json.gz"))
    assert len(traces) == 2 and json.loads(gzip.decompress(traces[0].read_bytes()))["traceEvents"]


def test_a_profile_inside_compiled_code_sees_only_its_own_part():
    @rl.compile
    def function(x):
        x = x.sin()
        with profile() as found:
            x = x.cos()
        return found, x.exp()

    assert [each.name for each in function(rl.ones(3))[0].events()] == ["cos"]


def test_an_error_ends_the_recording():
    x = rl.ones(3)
    with pytest.raises(KeyError), profile() as found:
        x.exp()
        raise KeyError
    x.sin()
    assert [each.name for each in found.events()] == ["exp"]


def test_misuse_is_explained():
    with pytest.raises(RuntimeError, match="no recording has ended"):
        profile().key_averages()
    with profile() as found, pytest.raises(RuntimeError, match="running already"):
        found.start()
    if not rl.cuda.is_available():
        with pytest.warns(UserWarning, match="CUDA"):
            profile(activities=list(ProfilerActivity))
    with pytest.raises(ValueError, match="ProfilerActivity"):
        profile(activities=["cpu"])
    with pytest.raises(AssertionError, match="active"):
        profiler.schedule(wait=1, warmup=1, active=0)


def test_with_modules_names_the_callers(tmp_path):
    model, x = rl.nn.Sequential(rl.nn.Tanh()), rl.ones(8)
    with profile(with_modules=True) as found:
        model(x).exp()
    assert [each.module_hierarchy for each in found.events()] == ["Sequential.Tanh", ""]
    found.export_chrome_trace(tmp_path / "trace.json")
    assert '"Module Hierarchy": "Sequential.Tanh"' in (tmp_path / "trace.json").read_text()

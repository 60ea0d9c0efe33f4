"""Ctrl-C stops a long native call, and leaves the process and its tensors usable."""

import pytest
from engine.processes import python

# `stops` must get its signal in native code, since the work there would take hours.
PRESS = """
    import os, signal, threading, time
    from rushlight._engine.compiler.cpu_program import CpuProgram
    signal.signal(signal.SIGINT, signal.default_int_handler)
    main = threading.get_ident()

    def press_in_native_code():
        def frame():
            return sys._current_frames()[main]

        while (before := frame()).f_code is not CpuProgram._run_segments.__code__ or (
            time.sleep(0.3) or frame() is not before
        ):
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    def stops(function):
        threading.Thread(target=press_in_native_code, daemon=True).start()
        try:
            function()
        except KeyboardInterrupt:
            return True

    def endless(x, rows=1, depth=1 << 36):
        return x.expand(rows, depth) @ x.expand(depth, rows)
"""


@pytest.mark.parametrize("threads", ["1", "2"])
def test_products_and_loops_are_stopped(threads):
    code = """
    one = rl.ones(1, 1)
    assert stops(lambda: endless(one, 512))
    assert stops(rl.compile(lambda: rl.arange(1 << 46).sin().sum()))
    print((rl.ones(300, 300) @ rl.ones(300, 300)).mean().item())
    """
    assert python(PRESS + code, OMP_NUM_THREADS=threads) == "300.0"


def test_training_goes_on_after_its_first_compiled_step_is_stopped():
    code = """
    weight, calls = rl.ones(1, 1, requires_grad=True), rl.zeros(())
    optimizer = rl.optim.Adam([weight], lr=0.5)

    @rl.compile
    def step(depth):
        calls.add_(1)
        optimizer.zero_grad()
        (weight * endless(weight.detach(), 64, depth).mean()).backward()
        optimizer.step()

    assert stops(lambda: step(1 << 36))
    assert (weight.item(), calls.item()) == (1, 1)
    try:
        weight.grad.item()
    except RuntimeError as error:
        print("KeyboardInterrupt" in str(error))
    step(8)
    print(round(weight.item(), 4))
    """
    assert python(PRESS + code).split() == ["True", "0.5"]


def test_a_write_in_place_is_never_left_half_done():
    code = """
    x, one = rl.zeros(512, 512), rl.ones(1, 1)

    def overwrite():
        for depth in (4**n for n in range(5, 12)):  # until a call lasts long enough to be looked at
            rl.matmul(one.expand(512, depth), one.expand(depth, 512), out=x)

    assert stops(overwrite)
    print(x.min().item() == x.max().item())
    """
    assert python(PRESS + code, OMP_NUM_THREADS="1") == "True"


def test_a_handler_of_ones_own_runs_after_the_call():
    code = """
    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append(1))
    threading.Thread(target=press_in_native_code, daemon=True).start()
    depth = 1 << 10
    while not heard:  # until a call lasts long enough to be looked at
        depth *= 4
        assert (endless(rl.ones(1, 1), 512, depth) == depth).all()
    """
    python(PRESS + code, OMP_NUM_THREADS="1")


def test_no_press_is_lost_among_small_operations():
    code = """
        import signal
        x, lost = rl.ones(4), []
        sys.unraisablehook = lost.append
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        (x + x).numpy()
        for press in range(500):
            try:
                signal.setitimer(signal.ITIMER_REAL, 2e-4 + press * 1e-6)
                while not lost:
                    (x + x).numpy()
            except KeyboardInterrupt:
                continue
            sys.exit(f"lost in {lost[0].object}")
    """
    python(code)

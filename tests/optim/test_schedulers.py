"""Schedules give PyTorch's rates, and resume from either library's state."""

import copy

import pytest
import torch
from nn.twins import assert_matches, assert_same

import rushlight

pytestmark = pytest.mark.filterwarnings(
    "ignore:Detected call of", "ignore:The epoch parameter", "ignore:Seems like"
)

RESUMABLE = [
    "StepLR(o, 3, 0.5)",
    "MultiStepLR(o, [0, 2, 5, 5, 9])",
    "ExponentialLR(o, 0.8)",
    "LinearLR(o, 0.2, 0.9, 7)",
    "LinearLR(o, 1.0, 0.0, 4)",
    "LambdaLR(o, [lambda e: 1 / (e + 1), lambda e: 0.9**e])",
    "CosineAnnealingLR(o, 4, 0.01)",
    "CosineAnnealingWarmRestarts(o, 3)",
    "CosineAnnealingWarmRestarts(o, 2, 2, 0.01)",
    "OneCycleLR(o, [1.0, 2.0], 14)",
    "OneCycleLR(o, 1.0, None, 2, 7, 0.25, 'linear', three_phase=True, max_momentum=[0.9, 0.99])",
    "OneCycleLR(o, 1.0, 14, cycle_momentum=False)",
]
COMBINED = [
    "SequentialLR(o, [LinearLR(o, 0.1, 1, 3), CosineAnnealingLR(o, 5), StepLR(o, 2)], [3, 8])",
    "SequentialLR(o, [StepLR(o, 1), LinearLR(o), CosineAnnealingWarmRestarts(o, 2)], [2, 7])",
    "ReduceLROnPlateau(o, factor=0.5, patience=1, cooldown=1, min_lr=[0.03, 0])",
    "ReduceLROnPlateau(o, 'max', patience=0, threshold=0.5, threshold_mode='abs', eps=1e-3)",
]
METRICS = [5, 4, 4, 4.1, 6, 6.2, 3, 3, 3, 3, 3, 7, 3, 3]


def new_optimizer(lib, kind="SGD"):
    groups = [{"params": [lib.zeros(1)], "lr": lr} for lr in (0.1, 0.5)]
    return getattr(lib.optim, kind)(groups)


def build(lib, source, optimizer):
    return eval(source, {**vars(lib.optim.lr_scheduler), "o": optimizer})


def follow(schedule, epochs):
    seen = []
    for epoch in epochs:
        groups = schedule.optimizer.state_dict()["param_groups"]
        seen.append(
            (schedule.last_epoch, schedule.get_last_lr(), [sorted(g.items()) for g in groups])
        )
        schedule.step(*[METRICS[epoch]] if "Plateau" in type(schedule).__name__ else [])
    return seen


def assert_same_rates(scenario):
    assert_matches(scenario, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("source", RESUMABLE + COMBINED)
def test_rates(source, kind):
    assert_same_rates(lambda lib: follow(build(lib, source, new_optimizer(lib, kind)), range(14)))


@pytest.mark.parametrize("source", RESUMABLE + COMBINED)
@pytest.mark.parametrize(("first", "second"), [(torch, rushlight), (rushlight, torch)])
def test_the_other_library_resumes_a_schedule(source, first, second):
    schedule, resumed = (build(lib, source, new_optimizer(lib)) for lib in (first, second))
    follow(schedule, range(5))
    resumed.optimizer.load_state_dict(schedule.optimizer.state_dict())
    resumed.load_state_dict(copy.deepcopy(schedule.state_dict()))
    assert_same(follow(resumed, range(5, 14)), follow(schedule, range(5, 14)), 1e-12, 1e-15)


@pytest.mark.parametrize("source", RESUMABLE)
def test_resuming_by_last_epoch(source):
    def scenario(lib):
        optimizer = new_optimizer(lib)
        follow(build(lib, source, optimizer), range(3))
        return follow(build(lib, f"{source[:-1]}, last_epoch=2)", optimizer), range(8))

    assert_same_rates(scenario)


@pytest.mark.parametrize("source", RESUMABLE)
def test_jumping_to_an_epoch(source):
    def scenario(lib):
        schedule = build(lib, source, new_optimizer(lib))
        epochs = [7, 2, 0, 6.5 if "Restarts" in source else 6]
        return [schedule.step(epoch) or follow(schedule, range(2)) for epoch in epochs]

    assert_same_rates(scenario)


def test_schedules_compound_and_may_be_subclassed():
    def scenario(lib):
        class Harmonic(lib.optim.lr_scheduler.LRScheduler):
            def get_lr(self):
                return [base / self._step_count for base in self.base_lrs]

        shared = new_optimizer(lib)
        schedules = build(lib, "StepLR(o, 2), LinearLR(o), CosineAnnealingLR(o, 9)", shared)
        schedules += (Harmonic(new_optimizer(lib)),)
        return [follow(schedule, [epoch]) for epoch in range(6) for schedule in schedules]

    assert_same_rates(scenario)


def test_a_tensor_rate_is_updated_in_place():
    rate = rushlight.tensor(1.0)
    schedule = build(
        rushlight, "LambdaLR(o, lambda e: 0.5**e)", rushlight.optim.SGD([rushlight.zeros(1)], rate)
    )
    follow(schedule, range(2))
    assert rate.item() == 0.25


@pytest.mark.parametrize(
    "source",
    [
        "StepLR(None, 1)",
        "StepLR(o, 1, last_epoch=3)",
        "LinearLR(o, 0.0)",
        "LambdaLR(o, [abs])",
        "CosineAnnealingWarmRestarts(o, 0)",
        "OneCycleLR(o, 1.0)",
        "OneCycleLR(o, 1.0, 10, anneal_strategy='step')",
        "OneCycleLR(o, 1.0, 10).step(11)",
        "ReduceLROnPlateau(o, factor=1)",
        "ReduceLROnPlateau(o, 'median')",
        "SequentialLR(o, [StepLR(o, 1)], [2])",
        "SequentialLR(o, [ReduceLROnPlateau(o)], [])",
    ],
)
def test_error_type(source):
    with pytest.raises((TypeError, KeyError, ValueError)) as expected:
        build(torch, source, new_optimizer(torch))
    with pytest.raises(expected.type):
        build(rushlight, source, new_optimizer(rushlight))

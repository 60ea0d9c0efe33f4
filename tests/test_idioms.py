"""The idioms of PyTorch tutorials, old ones included, give PyTorch's numbers."""

import warnings

import numpy as np
import pytest
from nn.twins import assert_matches, noise, with_known_weights

import rushlight
from rushlight import nn


def network(lib):
    layers = lib.nn.Linear(4, 3), lib.nn.ReLU(), lib.nn.Linear(3, 2)
    return with_known_weights(lib, lib.nn.Sequential(*layers).to(lib.device("cpu")))


def test_weights_updated_by_hand():
    def scenario(lib):
        x = lib.autograd.Variable(lib.Tensor(noise(lib, 5, 4).tolist()), requires_grad=False)
        w1 = lib.autograd.Variable(noise(lib, 4, 3).type(lib.FloatTensor), requires_grad=True)
        w2 = lib.from_numpy(np.ones((3, 1), np.float32))
        w2.requires_grad = True
        for _ in range(3):
            x.mm(w1).clamp(min=0).mm(w2).pow(2).sum().backward()
            w1.data -= 0.01 * w1.grad.data
            w1.grad.data.zero_()
            with lib.no_grad():
                w2 -= 0.01 * w2.grad
                w2.grad.zero_()
        return w1.cpu().data, w2, tuple(w1.data.size()), x.grad, w2.grad_fn

    assert_matches(scenario)


def test_frozen_layers_groups_and_schedules():
    def scenario(lib):
        model, loss_fn = network(lib), lib.nn.MSELoss(reduction="sum")
        model[0].weight.requires_grad = False
        groups = [
            {"params": [p for p in model[0].parameters() if p.requires_grad], "momentum": 0},
            {"params": model[2].parameters()},
        ]
        optimizer = lib.optim.SGD(groups, lr=0.01, momentum=0.9)
        optimizer.param_groups[0]["lr"] = 0.05
        scheduler = lib.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)

        class Pairs(lib.utils.data.Dataset):
            def __len__(self):
                return 5

            def __getitem__(self, index):
                return noise(lib, 4, seed=index), noise(lib, 2, seed=index)

        for _ in range(2):
            model.train().zero_grad()
            for x, y in lib.utils.data.DataLoader(Pairs(), batch_size=2):
                loss_fn(model.forward(x), y).backward()
            optimizer.step()
            scheduler.step()
        return model.eval().state_dict()

    assert_matches(scenario)


def test_the_oldest_name_of_the_mean_reduction():
    def scenario(lib):
        with pytest.warns(UserWarning, match="elementwise_mean"):
            return lib.nn.MSELoss(reduction="elementwise_mean")(noise(lib, 3), lib.ones(3))

    assert_matches(scenario)


def test_initialising_through_data_and_apply():
    def initialise(module):
        if isinstance(module, nn.Linear):
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                nn.init.kaiming_normal(module.weight)
                nn.init.xavier_uniform(module.weight.data)
            module.bias.data.exponential_().uniform_().fill_(0.5)

    first, _, last = network(rushlight).apply(initialise)
    assert first.weight.abs().max() <= (6 / 7) ** 0.5 and last.bias.tolist() == [0.5, 0.5]


def test_saving_a_whole_model(tmp_path):
    model, x = network(rushlight), noise(rushlight, 2, 4)
    rushlight.save(model, tmp_path / "model.pt")
    assert rushlight.load(tmp_path / "model.pt", weights_only=False)(x).equal(model(x))


def test_the_default_tensor_type():
    try:
        rushlight.set_default_tensor_type(rushlight.DoubleTensor)
        assert rushlight.Tensor(2, 2).dtype == nn.Linear(1, 1).weight.dtype == rushlight.float64
    finally:
        rushlight.set_default_tensor_type(rushlight.FloatTensor)
    with pytest.raises(RuntimeError, match="not available"):
        rushlight.set_default_tensor_type(rushlight.cuda.FloatTensor)
    assert rushlight.ones(1).pin_memory().dtype == rushlight.float32

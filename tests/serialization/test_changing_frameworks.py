"""A run goes from PyTorch to rushlight and back through files, and whole modules come over."""

import io

import pytest
import torch
from nn.test_layers import LAYERS
from nn.test_sequence_layers import CASES
from nn.twins import assert_same, evaluate, noise, with_known_weights

import rushlight

RECIPES = [
    ("SGD(p, 0.1, momentum=0.9, nesterov=True)", "MultiStepLR(o, [2, 4, 7], 0.5)"),
    ("AdamW(p, 0.01, amsgrad=True)", "OneCycleLR(o, 0.05, total_steps=10)"),
    ("Adam(p, 0.01)", "SequentialLR(o, [s.LinearLR(o, 0.1), s.CosineAnnealingLR(o, 9)], [4])"),
    ("RMSprop(p, 0.01, momentum=0.5, centered=True)", "CosineAnnealingWarmRestarts(o, 2, 2)"),
    ("Adagrad(p, 0.1)", "LambdaLR(o, lambda step: 1 / (1 + step))"),
]


def start(lib, recipe):
    layers = "Conv1d(2, 4, 3, bias=False), BatchNorm1d(4), Tanh(), Flatten(), Linear(12, 2)"
    model = with_known_weights(lib, evaluate(lib, f"Sequential({layers})"))
    optimizer = evaluate(lib, f"optim.{recipe[0]}", p=model.parameters())
    scheduler = evaluate(lib, f"s.{recipe[1]}", o=optimizer, s=lib.optim.lr_scheduler)
    return {"model": model, "optimizer": optimizer, "scheduler": scheduler}


def train(lib, parts, steps):
    for step in steps:
        parts["optimizer"].zero_grad()
        scores = parts["model"](noise(lib, 6, 2, 5, seed=step))
        (scores - noise(lib, 6, 2, seed=step)).square().mean().backward()
        parts["optimizer"].step()
        parts["scheduler"].step()
    return {name: part.state_dict() for name, part in parts.items()}


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe[0].partition("(")[0])
def test_training_continues_alike(tmp_path, recipe):
    path = tmp_path / "run.pt"
    for first, lib in (0, torch), (3, rushlight), (6, torch):
        parts = start(lib, recipe)
        for name, state in lib.load(path).items() if first else ():
            parts[name].load_state_dict(state)
        lib.save(train(lib, parts, range(first, first + 3)), path)
    found, expected = torch.load(path), train(torch, start(torch, recipe), range(9))
    assert_same(found["model"], expected["model"])
    assert_same(found["optimizer"]["state"], expected["optimizer"]["state"])
    assert_same(found["scheduler"]["_last_lr"], expected["scheduler"]["_last_lr"])


def carried(module, writer=torch):
    writer.save(module, file := io.BytesIO())
    return rushlight.load(io.BytesIO(file.getvalue()), weights_only=False)


def test_whole_module_keeps_its_ties():
    model = rushlight.nn.Sequential(rushlight.nn.Linear(3, 3), rushlight.nn.Linear(3, 3))
    model[1].weight = model[0].weight
    loaded, x = carried(model, rushlight), rushlight.ones(2, 3)
    assert loaded[1].weight is loaded[0].weight
    assert loaded(x).tolist() == model(x).tolist()


@pytest.mark.filterwarnings("ignore")
def test_pytorchs_layers_have_all_the_attributes_of_ours():
    for source in (layer for layer, _ in LAYERS + CASES if "weight_norm" not in layer):
        loaded, own = carried(evaluate(torch, source)), evaluate(rushlight, source)
        assert repr(loaded) == repr(own)
        for found, expected in zip(loaded.modules(), own.modules(), strict=True):
            assert isinstance(found, rushlight.nn.Module)
            assert vars(expected).keys() <= vars(found).keys(), source


@pytest.mark.parametrize(
    "source",
    [
        "Sequential(Conv1d(5, 4, 3), BatchNorm1d(4), ReLU(), Flatten(), Linear(8, 2))",
        "TransformerEncoder(TransformerEncoderLayer(4, 2, 8, 0, 'gelu', batch_first=True), 2)",
        "LSTM(4, 3, 2, bidirectional=True)",
    ],
)
def test_whole_module_from_pytorch_computes_alike(source):
    theirs = evaluate(torch, source)
    assert_same(carried(theirs)(noise(rushlight, 2, 5, 4)), theirs(noise(torch, 2, 5, 4)))


def test_modules_that_cannot_come_over():
    with pytest.raises(Exception, match=r"CTCLoss, which rushlight cannot rebuild"):
        carried(torch.nn.CTCLoss())
    hooked = torch.nn.ReLU()
    hooked.register_forward_hook(print, with_kwargs=True)
    with pytest.raises(RuntimeError, match="PyTorch's hooks"):
        carried(hooked)

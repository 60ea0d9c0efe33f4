"""Whole ways of working, with the model on a GPU that is not the default device."""

import copy

import pytest

import rushlight as rl
import rushlight.nn.functional as F
from rushlight import func, nn
from rushlight.cli import main
from rushlight.nn.utils import rnn
from rushlight.utils.checkpoint import checkpoint
from rushlight.utils.data import DataLoader, TensorDataset
from rushlight.vision import transforms as T
from rushlight.vision.idx import SAMPLE, read_split, write_idx
from rushlight.vision.utils import make_grid

pytestmark = pytest.mark.thorough


def small_model():
    return nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Tanh(), nn.Linear(8, 3))


def gradients(model):
    return [each.grad for each in model.parameters()]


def checkpointed_and_clipped(device):
    model, x = small_model().to(device), rl.randn(5, 4).to(device)
    checkpoint(model, x, use_reentrant=False).square().sum().backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5)
    nn.utils.clip_grad_value_(model.parameters(), 0.1)
    return norm, gradients(model), nn.utils.parameters_to_vector(model.parameters())


def packed(device):
    model, table = nn.LSTM(3, 4, bidirectional=True).to(device), nn.Embedding(7, 3).to(device)
    padded = rnn.pad_sequence([rl.randint(7, (n,)).to(device) for n in (2, 4, 3)])
    out, state = model(rnn.pack_padded_sequence(table(padded), [2, 4, 3], enforce_sorted=False))
    assert not out.batch_sizes.is_cuda
    unpacked, lengths = rnn.pad_packed_sequence(out)
    assert lengths.tolist() == [2, 4, 3] and not lengths.is_cuda
    unpacked.sum().backward()
    return unpacked, state, gradients(model), gradients(table)


def reparametrized(device):
    norms = nn.utils.parametrizations
    layers = [wrap(nn.Linear(4, 4)) for wrap in (norms.weight_norm, norms.spectral_norm)]
    model = nn.Sequential(*layers, nn.utils.spectral_norm(nn.Linear(4, 4).to(device))).to(device)
    model(rl.randn(5, 4).to(device)).sum().backward()
    return gradients(model)


def transformed(device):
    model, x = small_model().to(device).eval(), rl.randn(5, 4).to(device)

    def loss(weights, row):
        return func.functional_call(model, weights, (row,)).square().sum()

    each = rl.vmap(func.grad(loss), (None, 0))(dict(model.named_parameters()), x)
    second = func.hessian(lambda row: model(row).sum())(x[0])
    return each, second, func.jvp(model, (x,), (x,)), rl.autograd.functional.jacobian(model, x[0])


def second_order(device):
    model, x = nn.Linear(4, 1).to(device), rl.randn(5, 4).to(device)
    optimizer = rl.optim.LBFGS(model.parameters(), max_iter=3)

    def closure():
        optimizer.zero_grad()
        (loss := (model(x) - 1).square().mean()).backward()
        return loss

    return optimizer.step(closure), list(model.parameters())


def initialized(device):
    init, made = nn.init, []
    for fill in (init.orthogonal_, init.trunc_normal_, init.eye_, init.kaiming_normal_):
        made.append(fill(rl.empty(4, 4, device=device)))
    return made, init.dirac_(rl.empty(2, 2, 3, device=device))


def fitted(device):
    model = small_model().to(device)
    data = DataLoader(TensorDataset(rl.randn(24, 4), rl.randint(3, (24,))), 8, shuffle=True)
    optimizer, metrics = rl.optim.AdamW(model.parameters()), [rl.train.accuracy]
    options = {"epochs": 2, "valid": data, "metrics": metrics, "progress": False}
    rl.fit(model, data, optimizer=optimizer, loss=F.cross_entropy, **options)
    return model.state_dict()


def loaded_from_the_gpu(device):
    data = TensorDataset(rl.randn(9, 4).to(device), rl.arange(9).to(device))
    return list(DataLoader(data, 4, shuffle=True))


def masked_under_autocast(device):
    model = nn.Transformer(16, 2, 1, 1, 16, batch_first=True).to(device)
    x, mask = rl.randn(2, 5, 16).to(device), nn.Transformer.generate_square_subsequent_mask(5)
    padding = (rl.arange(5) > rl.tensor([[4], [2]])).to(device)
    with rl.autocast("cuda", rl.float16, enabled=device == "cuda"):
        out = model(x, x, tgt_mask=mask.to(device), src_key_padding_mask=padding)
    (out * x).mean().backward()
    return out, gradients(model)


def augmented(device):
    image = rl.randint(256, (3, 12, 18), dtype=rl.uint8).to(device)
    steps = [
        T.RandomResizedCrop(8),
        T.RandomCrop(8, 2, padding_mode="symmetric"),
        T.RandomHorizontalFlip(1),
        T.RandomAffine(20, (0.1, 0.1), fill=0.5),
        T.RandomRotation(30, T.InterpolationMode.BILINEAR, expand=True),
        T.ColorJitter(0.5, 0.5, 0.5, 0.1),
        T.GaussianBlur(3),
        T.Grayscale(3),
        T.RandomSolarize(0.5, 1),
        T.Pad(1, 0.5),
        T.Normalize([0.5] * 3, [0.2] * 3),
        T.RandomErasing(1, value="random"),
        T.RandomErasing(1, value=(1, 2, 3)),
    ]
    assert T.ToPILImage()(image).size == (18, 12)
    scaled = T.ConvertImageDtype(rl.float32)(image)
    return [step(scaled) for step in steps], make_grid([scaled, scaled], normalize=True)


def leaves(tree):
    if rl.is_tensor(tree):
        return [tree.detach()]
    return [x for each in (tree.values() if isinstance(tree, dict) else tree) for x in leaves(each)]


@pytest.mark.parametrize(
    "work",
    [
        checkpointed_and_clipped,
        packed,
        reparametrized,
        transformed,
        second_order,
        initialized,
        fitted,
        loaded_from_the_gpu,
        masked_under_autocast,
        augmented,
    ],
)
def test_results_match_the_cpu_and_stay_on_the_gpu(work):
    def seeded(device):
        rl.manual_seed(0)
        return leaves(work(device))

    found, tolerance = seeded("cuda"), 2e-2 if work is masked_under_autocast else 1e-4
    assert all(each.is_cuda for each in found)
    rl.testing.assert_close(found, seeded("cpu"), rtol=1e-4, atol=tolerance, check_device=False)


@pytest.mark.parametrize("wrap", [lambda step: step, rl.compile], ids=["eager", "compiled"])
def test_a_batch_is_shared_among_all_gpus(wrap):
    here, x = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3)), rl.randn(6, 4)
    there = nn.DataParallel(copy.deepcopy(here).cuda())
    for model in (here, there):
        wrap(lambda model: model(x).square().sum().backward())(model)
    rl.testing.assert_close(gradients(there), gradients(here), check_device=False)


def test_the_command_trains_resumes_and_predicts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images, labels = read_split(SAMPLE, train=False)
    for split in ("train", "t10k"):
        write_idx(tmp_path / f"{split}-images-idx3-ubyte", images[:16])
        write_idx(tmp_path / f"{split}-labels-idx1-ubyte", labels[:16])
    monkeypatch.setattr(rl.train.History, "plot", lambda self, path: None)
    options = ["--model=mlp", "--data=.", "--epochs=1", "--schedule=constant", "--device=cuda"]
    assert main(["train", *options]) == 0
    assert main(["train", "--resume=runs/mlp-1.pt", "--epochs=2", "--device=cuda"]) == 0
    T.ToPILImage()(images[0]).save("digit.png")
    assert main(["predict", "runs/mlp-1.pt", "digit.png"]) == 0

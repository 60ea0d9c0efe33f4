"""Registration, state dicts, copying, conversion, hooks and containers."""

import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import pytest
from nn.twins import assert_matches, assert_same, assert_same_error, noise, with_known_weights

import rushlight
from rushlight import nn


def network(lib):
    layers = lib.nn
    model = layers.Sequential(layers.Linear(3, 3), layers.BatchNorm1d(3), layers.Linear(3, 3))
    model[2].weight = model[0].weight
    model[2].register_buffer("scratch", lib.ones(2), persistent=False)
    return with_known_weights(lib, model)


def members(module):
    return [
        [name for name, _ in module.named_modules()],
        [name for name, _ in module.named_parameters()],
        [name for name, _ in module.named_parameters("p", remove_duplicate=False)],
        [name for name, _ in module.named_buffers()],
        list(module.state_dict()),
    ]


def test_registration_follows_assignment():
    def scenario(lib):
        model = network(lib)
        seen = [members(model)]
        model[0].weight = lib.nn.Parameter(lib.ones(3, 3))  # keeps its place
        model[0].plain = 5
        model[0].plain = lib.nn.Tanh()
        model[1].running_mean = lib.nn.Parameter(lib.ones(3))
        model[1].running_var = lib.ones(3) * 2
        model[2].bias = None
        del model[2].scratch
        return [*seen, members(model), model.state_dict(), hasattr(model[2], "scratch")]

    assert_matches(scenario)


def test_registries_and_attributes_are_one():
    layer = nn.Linear(2, 2)
    layer._parameters["weight"] = replacement = rushlight.ones(2, 2)
    assert layer.weight is replacement and vars(layer)["weight"] is replacement
    layer._parameters.pop("bias")
    assert not hasattr(layer, "bias")
    layer._modules = OrderedDict(child=nn.Tanh())
    assert next(layer.children()) is layer.child
    layer._modules.clear()
    assert not hasattr(layer, "child")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_are_independent_and_stay_tied(clone):
    model = network(rushlight)
    twin = clone(model)
    assert members(twin) == members(model)
    assert twin[0].weight is twin[2].weight is not model[0].weight
    twin[0]._parameters["bias"] = None
    assert twin[0].bias is None and model[0].bias is not None


def test_a_dropped_model_needs_no_garbage_collection():
    gc.disable()
    try:
        model = network(rushlight)
        layer = weakref.ref(model[0])
        del model
        assert layer() is None
    finally:
        gc.enable()


def test_loading():
    def scenario(lib):
        model, state = network(lib), network(lib).state_dict()
        state["0.bias"], state["2.extra"], state["9.weight"] = lib.ones(3), lib.ones(1), lib.ones(1)
        del state["1.weight"], state["1.num_batches_tracked"]
        bias = model[0].bias
        report = model.load_state_dict(state, strict=False)
        assert model[0].bias is bias
        old = {k: v for k, v in model.state_dict().items() if "num_batches" not in k}
        clean = model.load_state_dict(old | {"2.bias": lib.ones(3).double()}, assign=True)
        missing, unexpected = map(sorted, report)
        return missing, unexpected, repr(clean), model.state_dict(), model[2].bias.requires_grad

    assert_matches(scenario)


def test_loading_reports_every_fault():
    with pytest.raises(RuntimeError, match=r'(?s)Missing.*"bias".*"other".*\(3,\).*\(2, 2\)'):
        nn.Linear(2, 2).load_state_dict({"weight": rushlight.ones(3), "other": rushlight.ones(1)})


def test_extra_state():
    class Counter(nn.Module):
        def get_extra_state(self):
            return 7

        def set_extra_state(self, state):
            self.restored = state

    model = nn.Sequential(Counter())
    model.load_state_dict(model.state_dict())
    assert model[0].restored == 7


@pytest.mark.parametrize(
    "convert",
    [
        lambda lib, m: m.double(),
        lambda lib, m: m.half().float().cpu(),
        lambda lib, m: m.to("cpu", lib.float64),
        lambda lib, m: m.to(lib.ones(1).double()),
    ],
)
def test_conversion_keeps_parameters_and_gradients(convert):
    def scenario(lib):
        model = network(lib)
        weight = model[0].weight
        weight.grad = lib.ones(3, 3)
        assert convert(lib, model) is model and model[2].weight is weight
        return model.state_dict(), weight.grad, weight.is_leaf, weight.requires_grad

    assert_matches(scenario)


def test_to_empty_and_share_memory_keep_the_structure():
    model = network(rushlight)
    before = members(model), model[0].weight.tolist()
    assert (members(model.share_memory()), model[0].weight.tolist()) == before
    assert members(model.to_empty(device="cpu")) == before[0]


def test_modes_and_gradients():
    def scenario(lib):
        model, order = network(lib), []
        model.eval().apply(lambda module: order.append((type(module).__name__, module.training)))
        model[1].requires_grad_(False)
        model(noise(lib, 4, 3)).sum().backward()
        model[0].zero_grad()
        model[2].zero_grad(set_to_none=False)
        return order, [param.grad for param in model.parameters()]

    assert_matches(scenario)


def test_forward_hooks():
    def scenario(lib):
        layer, x = with_known_weights(lib, lib.nn.Linear(3, 2)), noise(lib, 4, 3)
        handles = [
            layer.register_forward_pre_hook(lambda m, args: args[0] + 1),
            layer.register_forward_pre_hook(
                lambda m, args, kw: ((kw["input"] * 2,), {}), prepend=True, with_kwargs=True
            ),
            layer.register_forward_hook(lambda m, args, y: y * args[0][:, :2]),
            layer.register_forward_hook(lambda m, a, kw, y: y - 3, prepend=True, with_kwargs=True),
        ]
        hooked = layer(input=x), copy.deepcopy(layer)(input=x)
        for handle in handles:
            handle.remove()
        return hooked, layer(x)

    assert_matches(scenario)


def test_always_call_hook_runs_after_a_failure():
    module, seen = nn.Module(), []
    module.register_forward_hook(lambda *_: seen.append("usual"))
    module.register_forward_hook(lambda m, args, y: seen.append(y), always_call=True)
    with pytest.raises(NotImplementedError):
        module()
    assert seen == [None]


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("input_needs_grad", [True, False])
def test_backward_hooks(input_needs_grad):
    def scenario(lib):
        class Split(lib.nn.Linear):
            def forward(self, x, scale):
                y = super().forward(x) * scale
                return y, "label", y * y

        def hook(module, grad_input, grad_output):
            seen.append((grad_input, grad_output))
            return (grad_input[0] * 3, None) if input_needs_grad else None

        layer, seen = with_known_weights(lib, Split(3, 2)), []
        layer.register_full_backward_pre_hook(lambda m, grads: (grads[0] * 2, *grads[1:]))
        layer.register_full_backward_hook(hook)
        x = noise(lib, 4, 3).requires_grad_(input_needs_grad)
        layer(x, 0.5)[0].sum().backward()
        return seen, x.grad, layer.weight.grad

    assert_matches(scenario)


@pytest.mark.parametrize(
    "make", [lambda nn, ms: nn.Sequential(*ms), lambda nn, ms: nn.ModuleList(ms)]
)
def test_lists_of_modules(make):
    def scenario(lib):
        nn = lib.nn
        items = make(nn, [nn.ReLU(), nn.ReLU(), nn.Tanh()])
        items.append(nn.GELU()).extend([nn.SiLU()])
        items.insert(1, nn.ELU())
        seen = [repr(items), repr(items[2:5]), repr(items + items), repr(items.pop(-1))]
        del items[:2]
        items[-1] = nn.Sigmoid()
        return seen, repr(items), len(items), members(items)

    assert_matches(scenario)


def test_other_containers():
    def scenario(lib):
        nn = lib.nn
        named = nn.Sequential(OrderedDict(first=nn.ReLU(), second=nn.Tanh()))
        table = nn.ModuleDict({"z": nn.ReLU(), "a": nn.Tanh()})
        table.update([("b", nn.GELU())])
        table.pop("a")
        values = nn.ParameterList([lib.ones(2, 3), "text"]).append(nn.Parameter(lib.zeros(1)))
        shown = [named[1:], named.second, named * 2, table, table.b, values, values[1:]]
        texts = [repr(each).replace(f"{lib.__name__}.", "") for each in shown]
        return texts, list(table), "a" in table, values.state_dict()

    assert_matches(scenario)


def test_parameter_dict():
    def scenario(lib):
        table = lib.nn.ParameterDict({"z": lib.ones(2), "a": lib.zeros(1), "text": "kept"})
        table.update([("m", lib.ones(3)), ("b", None)])
        taken = table.pop("z")
        return taken, list(table.items()), table.get("z", 5), table.state_dict(), table.m

    assert_matches(scenario)


def test_assigned_buffers():
    def scenario(lib):
        model = lib.nn.Module()
        model.count = lib.nn.Buffer(lib.ones(2))
        model.scratch = lib.nn.Buffer(lib.zeros(1), persistent=False)
        model.count = model.count + 1
        return members(model), members(copy.deepcopy(model).double()), model.state_dict()

    assert_matches(scenario)


def test_wrappers_reach_members_through_super():
    class Wrapper(nn.Module):
        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(self.module, name)

    wrapper = Wrapper()
    wrapper.module = nn.Linear(3, 2)
    assert wrapper.in_features == 3 and wrapper.__getattr__("module") is wrapper.module


def test_state_dict_hooks():
    def scenario(lib):
        def rename(old, new):
            return lambda module, state, at, *_: state.update({at + new: state.pop(at + old)})

        model, seen = network(lib), []
        model[0].register_state_dict_pre_hook(lambda module, *args: seen.append(args))
        model[0].register_state_dict_post_hook(rename("bias", "shift"))
        model[0].register_load_state_dict_pre_hook(rename("shift", "bias"))
        model.register_load_state_dict_post_hook(lambda module, keys: keys.unexpected_keys.clear())
        model.load_state_dict(model.state_dict() | {"0.shift": lib.ones(3), "other": lib.ones(1)})
        return seen, model.state_dict()

    assert_matches(scenario)


def test_a_module_compiled_in_place_keeps_its_results_and_pickles():
    model, x = network(rushlight), noise(rushlight, 4, 3)
    expected = model(x)
    model.compile()
    model.set_submodule("3", nn.Identity())
    assert_same([model(x), pickle.loads(pickle.dumps(model))(x)], [expected] * 2)


@pytest.mark.parametrize(
    "source",
    [
        "setattr(Linear(1, 1), 'weight', x(1, 1))",
        "setattr(BatchNorm1d(1), 'running_mean', 0)",
        "setattr(Sequential(ReLU()), '0', 1)",
        "setattr(Module.__new__(Module), 'child', ReLU())",
        "Linear(1, 1).absent",
        "Linear(1, 1).register_buffer('weight', x(1))",
        "Linear(1, 1).register_parameter('a.b', None)",
        "Linear(1, 1).add_module('child', 3)",
        "Linear(1, 1).to(lib.int32)",
        "Linear(1, 1).train('yes')",
        "Linear(1, 1).load_state_dict([])",
        "Linear(1, 1).get_submodule('weight')",
        "Linear(1, 1).set_submodule('weight', ReLU())",
        "Linear(1, 1).set_submodule('new', ReLU(), strict=True)",
        "Module()(1)",
        "Sequential([ReLU()])",
        "Sequential(ReLU())[1]",
        "ModuleDict({'keys': ReLU()})",
        "ParameterList(x(2))",
    ],
)
def test_error_type(source):
    assert_same_error(source)


def test_tensors_and_modules_hand_out_one_kind_of_handle():
    def scenario(lib):
        layer, calls = lib.nn.Linear(2, 1), []
        handles = [
            layer.register_forward_hook(lambda *_: calls.append("forward")),
            layer.weight.register_hook(lambda _: calls.append("gradient")),
            layer.weight.register_post_accumulate_grad_hook(lambda _: calls.append("after")),
        ]
        for handle in handles:
            layer(lib.ones(2)).backward()
            handle.remove()
        assert all(type(each) is lib.utils.hooks.RemovableHandle for each in handles)
        return calls, len({each.id for each in handles})

    assert_matches(scenario)


def test_zero_grad_replaces_what_a_failed_compiled_step_left():
    layer = nn.Linear(2, 3)

    @rushlight.compile
    def step(label):
        nn.functional.cross_entropy(layer(rushlight.ones(1, 2)), label).backward()

    with pytest.raises(IndexError):
        step(rushlight.tensor([7]))
    layer.zero_grad(set_to_none=False)
    assert layer.bias.grad.tolist() == [0, 0, 0]


def test_appending_to_a_slice_replaces_no_layer():
    layers = nn.Sequential(nn.ReLU(), nn.Tanh(), nn.ELU())[1:].append(nn.GELU())
    assert [type(each) for each in layers] == [nn.Tanh, nn.ELU, nn.GELU]

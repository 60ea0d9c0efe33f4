"""Layers, optimizers and distributions on a GPU that is not the default device.

A temporary that one of them made on the default device would be refused here.
"""

import pytest
from cuda.test_table import GPU
from distributions import test_distributions as distributions
from nn import twins
from nn.test_layers import LAYERS
from optim import test_optimizers as optimizers

import rushlight as rl

pytestmark = pytest.mark.thorough


def assert_as_on_the_cpu(scenario):
    def fetched(value):
        if isinstance(value, dict):
            return {key: fetched(each) for key, each in value.items()}
        if isinstance(value, (list, tuple)):
            return [fetched(each) for each in value]
        return value.cpu() if rl.is_tensor(value) else value

    rl.manual_seed(0)
    expected = scenario(rl)
    rl.manual_seed(0)
    twins.assert_same(fetched(scenario(GPU)), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:size_average", "ignore::FutureWarning")
@pytest.mark.parametrize(("layer", "call"), LAYERS, ids=[x for x, _ in LAYERS])
def test_layers(layer, call):
    assert_as_on_the_cpu(lambda lib: twins.exercise(lib, f"{layer}.to(x().device)", call))


@pytest.mark.parametrize("source", optimizers.OPTIMIZERS)
def test_optimizers(source):
    def resumed(lib):
        _, state = optimizers.train(rl, *optimizers.build(rl, source), range(2))
        parameters, optimizer = optimizers.build(lib, source)
        optimizers.train(lib, parameters, optimizer, range(2))
        optimizer.load_state_dict(state)
        return optimizers.train(lib, parameters, optimizer, range(2, 4))

    assert_as_on_the_cpu(resumed)


@pytest.mark.parametrize("source", [x for x in distributions.DISTRIBUTIONS if "x(" in x])
def test_distributions(source):
    def scenario(lib):
        leaves = []
        first, second = (distributions.build(lib, source, leaves) for _ in range(2))
        value = first.rsample((2,)) if first.has_rsample else first.sample((2,))
        results = [value, first.expand((2, *first.batch_shape)).log_prob(value), first.entropy()]
        results += [first.mean, first.variance, first.mode, first.support.check(value)]
        results += [lib.distributions.kl_divergence(first, second)]
        assert all(each.device == leaves[0].device for each in results)
        results += [distributions.attempt(first.enumerate_support)]
        return distributions.with_gradients(lib, results, leaves)

    assert_as_on_the_cpu(scenario)

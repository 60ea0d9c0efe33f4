"""`gradcheck`, `gradgradcheck` and `autograd.functional`."""

import pytest
from nn.twins import assert_matches, noise

import rushlight
from rushlight.autograd import Function, GradcheckError, gradcheck, gradgradcheck


def point(*shape):
    return noise(rushlight, *shape).double().requires_grad_()


class Square(Function):
    """Its gradient is scaled by `factor`, and hides its dependence on `x`."""

    @staticmethod
    def forward(ctx, x, factor):
        ctx.slope = 2 * x * factor
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.slope, None


def test_correct_derivatives_pass_and_the_inputs_are_unchanged():
    def function(x, scale, y, unused):
        return (x * y).sin() * scale, x > 0, y.exp()

    inputs = point(3, 2).detach().t().requires_grad_(), 2.0, point(), point(0)
    before = inputs[0].tolist()
    assert gradcheck(function, inputs) and gradgradcheck(function, inputs)
    assert inputs[0].tolist() == before and inputs[0].grad is None


def test_a_wrong_gradient_is_found():
    assert gradcheck(Square.apply, (point(2), 1.0))
    assert not gradcheck(Square.apply, (point(2), 1.01), raise_exception=False)
    with pytest.raises(GradcheckError, match="output 0 with respect to input 0"):
        gradcheck(lambda x: x.detach() * 2, point(2))


def test_a_wrong_second_derivative_is_found():
    assert not gradgradcheck(Square.apply, (point(2), 1.0), raise_exception=False)


def test_a_closure_sees_the_steps():
    weight = point(2)
    assert gradcheck(lambda _: weight.exp(), weight)


def test_bad_calls():
    with pytest.raises(ValueError, match="requires grad"):
        gradcheck(rushlight.exp, rushlight.ones(2))
    with pytest.raises(NotImplementedError, match="check_forward_ad"):
        gradcheck(rushlight.exp, point(2), check_forward_ad=True)
    with pytest.warns(UserWarning, match="float64"):
        gradcheck(rushlight.exp, rushlight.ones(1, requires_grad=True), raise_exception=False)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", ["jacobian", "hessian", "vjp", "jvp", "vhp", "hvp"])
def test_functional(name, create_graph):
    def scenario(lib):
        def pair(a, b):
            return a.exp() * b, b.sin()

        def scalar(a, b):
            return (a.exp() * b.sin()).sum()

        inputs = noise(lib, 2, 2).requires_grad_(), noise(lib, 2, seed=1)
        function = pair if name in ("jacobian", "vjp", "jvp") else scalar
        vectors = [(noise(lib, 2, 2, seed=2), noise(lib, 2, seed=3))] * (len(name) == 3)
        derive = getattr(lib.autograd.functional, name)
        found = derive(function, inputs, *vectors, create_graph=create_graph)
        first = found[0][0] if isinstance(found[0], tuple) else found[0]
        return found, first.requires_grad

    assert_matches(scenario)


@pytest.mark.parametrize(
    "source", ["F.layer_norm(x, (3,))", "F.batch_norm(x, None, None, training=True)"]
)
def test_third_derivatives_match_finite_differences(source):
    """PyTorch's own fail this for the norms, so it cannot serve as the oracle."""

    def slope(x):
        y = eval(source, {"x": x, "F": rushlight.nn.functional}) * noise(rushlight, 4, 3, seed=1)
        return rushlight.autograd.grad(y.sin().sum(), x, create_graph=True)

    assert gradgradcheck(slope, point(4, 3))


def test_batch_norm_with_a_strided_weight_matches_finite_differences():
    """PyTorch's own does not."""

    def normalise(x):
        weight = noise(rushlight, 9, seed=1).double()[::3]
        return rushlight.nn.functional.batch_norm(x, None, None, weight, training=True)

    assert gradcheck(normalise, point(4, 3))


def test_forward_mode_gives_the_same_derivatives():
    def scenario(lib):
        derive, inputs = lib.autograd.functional, (noise(lib, 3, 2), noise(lib, 2, seed=1))
        return (
            derive.jacobian(
                lambda a, b: (a.exp() @ b, b.sin()), inputs, vectorize=True, strategy="forward-mode"
            ),
            derive.hessian(
                lambda a, b: (a.exp() * b.sin()).sum(),
                inputs,
                vectorize=True,
                outer_jacobian_strategy="forward-mode",
            ),
        )

    assert_matches(scenario)


def test_the_strategy_sets_the_number_of_passes():
    def passes(strategy):
        def spread(x):
            x.register_hook(seen.append)
            return x.expand(5).exp()

        seen = []
        rushlight.autograd.functional.jacobian(spread, rushlight.ones(1), strategy=strategy)
        return len(seen)

    assert (passes("reverse-mode"), passes("forward-mode")) == (5, 1)
    with pytest.raises(AssertionError, match="strategy is 'forward'"):
        passes("forward")


def test_forward_mode_does_not_differentiate_a_users_backward():
    class Double(rushlight.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(lambda ctx, grad: 2 * grad.detach())

    jacobian = rushlight.autograd.functional.jacobian
    assert jacobian(Double.apply, rushlight.ones(1), strategy="forward-mode").tolist() == [[2]]

"""Writes random programs, trying each line on PyTorch and keeping those that it accepts."""

import itertools
import math
import random

import torch
from compile.programs import Program, expected_of, namespace

# Extents of (batch, channels, rows, columns). Large tensors are threaded and tiled.
EXTENTS = {
    "tiny": ([1, 2, 3, 4], [1, 2, 3, 4], [1, 3, 4, 5], [2, 4, 5]),
    "medium": ([1, 3, 8], [3, 8, 17, 32], [6, 7, 12], [6, 9, 17]),
    "large": ([12, 16, 19, 32], [16, 19, 32], [14, 16, 17], [16, 18, 21]),
    "narrow": ([5000, 8191, 9001], [1, 2, 3, 10], [1, 1, 2], [3, 3, 4, 10]),
    "network": ([1, 6, 16, 23], [3, 16, 32, 40, 64], [7, 8, 14], [8, 9, 16]),
}
SMOOTH = [
    "{x}.tanh()", "{x}.sigmoid()", "{x}.sin()", "-{x}", "{x} * (call + 2) / 4", "{x} + 0.5",
    "{x}.clone()", "{x}.contiguous()", "({x} * {x} + 1).rsqrt()", "{x}.detach()", "{x} + {y}",
    "{x} - {y}", "{x} * {y}", "{y} * {x} + {z}", "{x} / ({y} * {y} + 1)", "{x}.lerp({y}, 0.25)",
    "{x}.detach().relu()", "fw.ones_like({x})", "{x} - {x}.mean({d}, keepdim=True)",
    "{x} + {x}.detach().amax({d}, keepdim=True)", "{x} * {y}.mean()", "{x}.softmax({d})",
    "{x}.cumsum({d}) / {n}", "{x}.flip({d}).contiguous()", "{x}.roll(1, {d}).contiguous()",
    "{x}.detach().sort({d})[0].contiguous()", "{x}.double().mul(3).to({x}.dtype)",
    "{x}.masked_fill(fw.arange({x}.shape[-1]) % 3 == 1, 0.5).contiguous()", "{x}.tril()",
    "F.scaled_dot_product_attention({x}, {x}.cos(), {x}).contiguous()", "{x}.log_softmax({d})",
    "F.cross_entropy({x}, fw.zeros_like({x}[:, 0]).long() + call % {x}.shape[1]) * {y}",
    "{x}.repeat_interleave(2, {d})", "F.interpolate({x}, scale_factor=2).contiguous()[..., ::2]",
    "F.adaptive_avg_pool2d({x}, (2, 3)).contiguous()", "F.group_norm({x}, 1, eps=0.1).contiguous()",
    "fw.cat([{x}, {x} * 2], {d})", "fw.stack([{x}, {x}.cos()], {d})", "F.pad({x}, (1, 2))",
    "{x} * fw.arange({x}.shape[-1]) / {x}.shape[-1]",
    "F.layer_norm({x}, {x}.shape[-1:], eps=0.1).contiguous()",
]  # fmt: skip
# In float32, rounding would now and then put a value on the other side of a kink.
KINKED = ["{x}.relu()", "{x}.clamp(-0.31, 0.43)", "fw.where({x} > 0.123, {y}, {z})"]
WRITES = [
    "{x}.add_(old({y}))", "{x}.mul_({y}.clone().cos())", "{x}.copy_(old({y}))", "{x}.mul_(0.5)",
    "{x}.sub_(old({y}), alpha=0.5)", "{x}.fill_(call / 4)", "{x}.tanh_()", "{x}.zero_()",
    "{x}.addcmul_(old({y}), old({z}), value=0.1)", "fw.add(old({y}), {x}, out={x})",
    "{x}.narrow({d}, 1, {n} - 1).add_(old({x}.narrow({d}, 0, {n} - 1)))",
    "{x}.narrow({d}, 0, {n} - 1).copy_(old({x}.narrow({d}, 1, {n} - 1)))",
    "{x}.sub_(old({x}.narrow({d}, 0, 1)))", "{x}.sub_({x}.mean({d}, keepdim=True))",
    "{x}.add_(old({x}.mT))", "{x}.select({d}, call % {n}).fill_(0.25)", "{x}.data.mul_(0.75)",
    "{x}[..., ::2] = old({x}[..., :1])", "{x}[fw.arange({x}.shape[0]) % 2 == 0] = 0.5",
    "{x}.copy_({x}.flip({d}))", "{x}.copy_({x}.mean())",
    "{x}.copy_({x} @ {x}.mT @ {x} / {x}.numel())",
]  # fmt: skip
READS = [
    "see({x}.mean().item())", "see({x}.tolist() if {x}.numel() < 999 else 0)", "see({x})",
    "see({x}.detach().numpy())", "see({x}.storage_offset())",
    "if {x}.mean() > 0.0123: see({x}.sum().item())",
]  # fmt: skip


class Writer:
    def __init__(self, seed, size):
        self.random = rng = random.Random(seed)
        self.program = Program(rng.choice(["float64", "float32"]))
        self.names = namespace(torch, self.program.dtype)
        self.numbers = itertools.count()
        self.shape = tuple(rng.choice(each) for each in EXTENTS[size])
        self.tensors, self.leaves, self.arrays = [], [], []
        self.is_network = size == "network"
        self.learns = self.is_network or rng.random() < 0.6

    def attempt(self, lines, line):
        try:
            exec(line, self.names)
        except (RuntimeError, IndexError, ValueError):
            return False
        lines.append(line)
        return True

    def define(self, lines, expression, prefix="v"):
        name = f"{prefix}{next(self.numbers)}"
        return name if self.attempt(lines, f"{name} = {expression}") else None

    def value(self, expression):
        if name := self.define(self.program.body, expression):
            if 0 < self.names[name].numel() <= 3 * math.prod(self.shape) + 99:
                self.tensors.append(name)
            else:
                self.program.body.pop()

    def data(self, *shape, scale=1.0, kind="data"):
        return f"{kind}({', '.join(map(str, [next(self.numbers), *shape]))}) * {scale:.3}"

    def given(self, *shape, scale=1.0):
        """A new input of each call, which may need a gradient."""
        expression = self.data(*shape, scale=scale)
        if self.learns and self.random.random() < 0.7:
            self.leaves.append(self.define(self.program.before, f"({expression}).requires_grad_()"))
            return self.leaves[-1]
        return self.define(self.program.before, expression)

    def pick(self, fits=lambda x: True):
        """A tensor, with a liking for recent ones so that chains form."""
        found = [name for name in self.tensors if fits(self.names[name])] or self.tensors
        recent = self.random.random() < 0.65
        return self.random.choice(found[-2:] if recent else found)

    def filled(self, template):
        x = self.pick()
        shape = self.names[x].shape
        dim = self.random.randrange(max(len(shape), 1))

        def fits(y):
            pairs = zip(shape[::-1], y.shape[::-1], strict=False)
            return y.ndim <= len(shape) and all(b in (a, 1) for a, b in pairs)

        if ("@" in template or "attention" in template) and max(shape[-2:], default=0) > 99:
            template = "{x}.cos()"  # its square would be huge
        y, z, extent = self.pick(fits), self.pick(fits), (*shape, 1)[dim]
        return template.format(x=x, y=y, z=z, d=dim, n=extent)

    def inputs(self):
        program, rng, shape = self.program, self.random, self.shape
        for _ in range(rng.randint(1, 2)):
            state = self.data(*shape)
            if rng.random() < 0.3:
                state = f"F.avg_pool2d({state}, 3, 1, 1)"
            program.lasting.append(self.define(program.setup, state, "s"))
        self.tensors += program.lasting
        program.before += [f"{x} = {x}.detach()" for x in program.lasting]
        if rng.random() < 0.4:  # arguments whose overlap changes from call to call
            for start in rng.sample(["call % 2", "0", "1", "call // 3"], 2):
                if name := self.define(
                    program.before, f"{self.pick()}.narrow(3, {start}, {shape[3] - 1})"
                ):
                    self.tensors.append(name)
        if rng.random() < 0.3:
            self.arrays.append(self.define(program.before, self.data(*shape, kind="array"), "a"))
            for _ in range(rng.randint(1, 2)):
                self.tensors.append(self.define(program.before, f"fw.from_numpy({self.arrays[0]})"))
        self.tensors.append(self.given(*[rng.choice([1, n]) for n in shape]))
        rng.shuffle(self.tensors)
        self.tensors.append(self.given(*shape))

    def elementwise(self):
        kinked = KINKED * 2 if self.program.dtype == "float64" else []
        self.value(self.filled(self.random.choice(SMOOTH + kinked)))

    def activation(self):
        forms = ["{x}.relu()", "({x} + {y}).clamp(0, 6)", "{x}.mul(2).relu_()"]
        smooth = ["F.gelu({x})", "F.silu({x} + {y})"]
        self.value(
            self.filled(self.random.choice(forms if self.program.dtype == "float64" else smooth))
        )

    def view(self):
        x, rng = self.pick(lambda x: x.ndim), self.random
        shape = self.names[x].shape or (1,)
        order = rng.sample(range(len(shape)), len(shape))
        dim, n = order[0], shape[order[0]]
        start, factor = rng.randrange(n), next(f for f in (2, 3, 1) if n % f == 0)
        forms = [
            f"permute({order})", f"transpose({dim}, -1)", f"select({dim}, {start})",
            f"narrow({dim}, {start}, {rng.randint(1, n - start)})", f"flatten({dim})",
            f"narrow({dim}, call % 2, {n - 1})", f"view({shape[0]}, -1)", f"view(-1, {shape[-1]})",
            f"reshape({[shape[at] for at in order]})", f"unflatten({dim}, ({factor}, -1))",
            f"unsqueeze({dim})", f"diagonal(0, {dim}, {order[-1]})",
            f"__getitem__((*[slice(None)] * {dim}, slice({start % 2}, None, 2)))",
            f"unsqueeze({dim}).expand({[*shape[:dim], 2, *shape[dim:]]}).contiguous()",
            f"unfold({dim}, 2, {rng.randint(1, 3)}).sum(-1)",
        ]  # fmt: skip
        self.value(f"{x}.{rng.choice(forms)}")

    def reduction(self):
        x, rng = self.pick(lambda x: x.ndim), self.random
        shape = self.names[x].shape or (1,)
        dims = sorted(rng.sample(range(len(shape)), rng.randint(1, len(shape))))
        over, count = f"{dims}, keepdim={rng.random() < 0.6}", math.prod(shape[d] for d in dims)
        forms = [
            f"sum({over}) / {count}", f"mean({over})", f"detach().amin({over})",
            f"var({over}, correction=0)", f"logsumexp({over})", f"detach().max({dims[0]})[0]",
            f"square().mean({over})",
        ]  # fmt: skip
        self.value(f"{x}.{rng.choice(forms)}")

    def product(self):
        x, rng = self.pick(lambda x: x.ndim > 1), self.random
        if self.names[x].ndim < 2:
            return
        *_, rows, depth = self.names[x].shape
        if self.names[x].numel() * min(rows, depth) > 3e7:
            return
        width = rng.choice([1, 5, min(depth, 64)])
        form = rng.randrange(4)
        if form == 0:
            self.value(f"{x} @ {self.given(depth, width, scale=depth**-0.5)}")
        elif form == 1:
            weight = self.given(width, depth, scale=depth**-0.5)
            self.value(f"F.linear({x}, {weight}, {self.given(width)})")
        elif rows < depth:
            self.value(f"{x} @ {x}.mT / {depth}")
        else:
            self.value(f"{x}.mT @ {x}.cos() / {rows}")

    def layer(self):
        x, rng = self.pick(lambda x: x.ndim == 4), self.random
        channels = self.names[x].shape[1]
        if channels > 64:
            return
        window, stride = rng.choice([1, 2, 3, 3]), rng.choice([1, 1, 2])
        geometry = f"{stride}, {rng.choice([0, window // 2, window // 2])}"
        form = rng.choice(["conv", "conv", "conv", "transposed", "norm", "norm", "avg", "max"])
        if form == "conv":
            groups = rng.choice([1, 1, channels])
            outputs = rng.choice([channels, self.shape[1]]) if groups == 1 else channels
            scale = (channels // groups) ** -0.5 / window
            weight = self.given(outputs, channels // groups, window, window, scale=2 * scale)
            bias = self.given(outputs) if rng.random() < 0.5 else None
            self.value(f"F.conv2d({x}, {weight}, {bias}, {geometry}, groups={groups})")
        elif form == "transposed":
            weight = self.given(channels, 4, window, window, scale=channels**-0.5)
            self.value(f"F.conv_transpose2d({x}, {weight}, None, {geometry})")
        elif form == "norm":
            running = [self.define(self.program.setup, f"{self.data(channels)} + 2") for _ in "mv"]
            self.program.lasting += running
            operands = ", ".join([x, *running, self.given(channels), self.given(channels)])
            self.value(f"F.batch_norm({operands}, {rng.random() < 0.8}, eps=0.1)")
        elif form == "avg":
            self.value(f"F.avg_pool2d({x}, {window}, {geometry})")
        else:  # noise breaks ties, which rounding could settle either way
            smooth = self.program.dtype == "float32"
            x = f"{x}.detach()" if smooth else f"{x} + {self.given(*self.names[x].shape)}"
            self.value(f"F.max_pool2d({x}, {window}, {geometry})")

    def lookup(self):
        x, rng = self.pick(lambda x: x.ndim), self.random
        shape = self.names[x].shape or (1,)
        dim, form = rng.randrange(len(shape)), rng.randrange(4)
        extents = ", ".join(map(str, shape if form == 0 else [rng.choice([2, shape[dim]])]))
        risky = form < 3 and rng.random() < 0.4
        index = f"indices({next(self.numbers)}, {shape[dim]}, {extents}, risky={risky})"
        index = self.define(self.program.before, index, "i")
        if form == 0:
            self.value(f"{x}.gather({dim}, {index})")
        elif form == 1:
            self.value(f"{x}[{':, ' * dim}{index}].contiguous()")
        elif form == 2:
            self.value(f"{x}.index_select({dim}, {index})")
        else:
            source = f"{x}.sin().detach().index_select({dim}, {index}) / 4"
            self.attempt(self.program.body, f"{x}.index_add_({dim}, {index}, {source})")

    def write(self):
        self.attempt(self.program.body, self.filled(self.random.choice(WRITES)))

    def read(self):
        self.attempt(self.program.body, self.filled(self.random.choice(READS)))

    def numpy(self):
        if self.arrays and self.random.random() < 0.7:
            name = self.random.choice(self.arrays)
            line = self.random.choice([f"{name}[...] *= 0.5", f"see({name})"])
            self.attempt(self.program.body, line)
        else:  # not of what lasts, since Python runs on past a bad index
            lasting = {self.names[x].untyped_storage().data_ptr() for x in self.program.lasting}
            x = self.names[name := self.pick()]
            if x.untyped_storage().data_ptr() not in lasting and not x.requires_grad:
                self.arrays.append(self.define(self.program.body, f"{name}.numpy()", "a"))

    def interrupt(self):
        self.program.body.append("interrupt()")

    def backward(self, lines=None, among=None):
        found = [x for x in (self.tensors if among is None else among) if self.names[x].grad_fn]
        terms = [f"{x}.sin().sum() / {self.names[x].numel() ** 0.5:.3}" for x in found[-2:]]
        if terms:
            line = f"({' + '.join(terms)}).backward(retain_graph=True)"
            self.attempt(self.program.body if lines is None else lines, line)

    def finished(self, length):
        program, rng = self.program, self.random
        self.inputs()
        inputs = list(self.tensors)
        weights = {
            self.elementwise: 10, self.view: 6, self.write: 5, self.reduction: 3, self.layer: 4,
            self.product: 2, self.lookup: 2, self.read: 0.7, self.numpy: 2 if self.arrays else 0.3,
            self.backward: 0.5, self.interrupt: 0.2,
        }  # fmt: skip
        if self.is_network:
            weights |= {self.layer: 40, self.activation: 25, self.backward: 0, self.interrupt: 0}
        mixed = [each * rng.choice([0.2, 1, 1, 2]) for each in weights.values()]
        for action in rng.choices(list(weights), mixed, k=length):
            action()
        made = self.tensors[len(inputs) :]
        program.returned = [x for x in made if x == made[-1] or rng.random() < 0.2]
        self.backward(*rng.choice([(), (), (program.after, program.returned)]))
        for x in self.leaves if rng.random() < 0.5 and not program.after else ():
            self.attempt(program.body, f"if {x}.grad is not None: {x}.data.sub_({x}.grad / 8)")
        program.after += [f"see({x})" for x in program.returned + inputs + self.leaves]
        program.after += [f"see({x}.grad)" for x in self.leaves]
        return program


def generate(seed, size, length=14):
    """A program, and what it observes on PyTorch."""
    for attempt in itertools.count():
        program = Writer(f"{size} {seed} {attempt}", size).finished(length)
        if expected := expected_of(program):
            return program, expected
    raise AssertionError

"""ResNet-18 and GPT-2 in PyTorch, for inference, written straight onto the published weights."""

import torch
import torch.nn.functional as F


class ResNet18(torch.nn.Module):
    """Each batch norm is folded into its convolution beforehand, as a deployment would."""

    def __init__(self, weights, memory_format=torch.contiguous_format):
        super().__init__()
        self.head, self.filters = (weights["fc.weight"], weights["fc.bias"]), {}
        for key, filters in weights.items():
            if filters.ndim == 4:
                name = key.removesuffix(".weight")
                norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
                scale = weights[f"{norm}.weight"] * (weights[f"{norm}.running_var"] + 1e-5).rsqrt()
                shift = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
                filters = filters * scale.view(-1, 1, 1, 1)
                self.filters[name] = filters.contiguous(memory_format=memory_format), shift

    def convolve(self, name, x, stride=1):
        filters, shift = self.filters[name]
        return F.conv2d(x, filters, shift, stride, filters.shape[-1] // 2)

    def forward(self, x):
        x = F.max_pool2d(self.convolve("conv1", x, 2).relu_(), 3, 2, 1)
        for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)):
            halves = f"{block}.downsample.0" in self.filters
            y = self.convolve(f"{block}.conv1", x, 2 if halves else 1).relu_()
            shortcut = self.convolve(f"{block}.downsample.0", x, 2) if halves else x
            x = self.convolve(f"{block}.conv2", y).add_(shortcut).relu_()
        return F.linear(x.mean((2, 3)), *self.head)


class GPT2(torch.nn.Module):
    """Takes a prompt, or one token and each block's keys and values, and returns those too."""

    def __init__(self, weights, config):
        super().__init__()
        self.weights = {key.removeprefix("transformer."): x for key, x in weights.items()}
        self.heads, self.blocks = config["n_head"], config["n_layer"]

    def norm(self, name, x):
        scale = self.weights[f"{name}.weight"]
        return F.layer_norm(x, scale.shape, scale, self.weights[f"{name}.bias"])

    def linear(self, name, x):
        return torch.addmm(self.weights[f"{name}.bias"], x, self.weights[f"{name}.weight"])

    def forward(self, ids, *past):
        start, present = past[0].shape[2] if past else 0, []
        x = self.weights["wte.weight"][ids[0]]
        x = x + self.weights["wpe.weight"][start : start + ids.shape[1]]
        for n in range(self.blocks):
            parts = self.linear(f"h.{n}.attn.c_attn", self.norm(f"h.{n}.ln_1", x))
            q, k, v = parts.view(1, ids.shape[1], 3 * self.heads, -1).transpose(1, 2).chunk(3, 1)
            if past:
                k, v = torch.cat((past[2 * n], k), 2), torch.cat((past[2 * n + 1], v), 2)
            present += k, v
            y = F.scaled_dot_product_attention(q, k, v, is_causal=not past)
            x = x + self.linear(f"h.{n}.attn.c_proj", y[0].transpose(0, 1).flatten(1))
            y = self.linear(f"h.{n}.mlp.c_fc", self.norm(f"h.{n}.ln_2", x))
            x = x + self.linear(f"h.{n}.mlp.c_proj", F.gelu(y, approximate="tanh"))
        return F.linear(self.norm("ln_f", x), self.weights["wte.weight"])[None], *present

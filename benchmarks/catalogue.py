"""What can be timed, and who takes part."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from benchmarks import odd_sequences, odd_workloads, workloads

PEER_FAMILIES = ("torch", "torch.compile", "jax")


class Workload(NamedTuple):
    build: Callable
    memory_format: str | None = None  # PyTorch's name for channels last, where there is one
    has_jax_twin: bool = False
    is_random: bool = False  # the frameworks draw different numbers


WORKLOADS = {
    workload.build.__name__: workload
    for workload in (
        Workload(workloads.mlp, has_jax_twin=True),
        Workload(workloads.cnn, "channels_last", has_jax_twin=True),
        Workload(workloads.resnet18, "channels_last", has_jax_twin=True),
        Workload(workloads.mobilenet, "channels_last", has_jax_twin=True),
        Workload(workloads.gpt, has_jax_twin=True),
        Workload(workloads.lstm, has_jax_twin=True),
        Workload(odd_workloads.vgg, "channels_last"),
        Workload(odd_workloads.unet, "channels_last"),
        Workload(odd_workloads.dilated1d),
        Workload(odd_workloads.grouped, "channels_last"),
        Workload(odd_workloads.volume3d, "channels_last_3d"),
        Workload(odd_sequences.encoder, is_random=True),
        Workload(odd_sequences.llama),
        Workload(odd_sequences.cell),
        Workload(odd_sequences.recommender),
        Workload(odd_sequences.wide),
    )
}


class Contender(NamedTuple):
    framework: str
    compiled: bool
    channels_last: bool = False
    fused: bool = False
    malloc: bool = False
    autocast: bool = False
    cuda: bool = False
    by_fit: bool = False

    @property
    def is_peer(self):
        return self.framework != "rushlight"

    @property
    def label(self):
        mode = (".jit" if self.framework == "jax" else ".compile") if self.compiled else " eager"
        options = [name for name in self._field_defaults if getattr(self, name)]
        return ", ".join([self.framework + mode, *options])


RUSHLIGHT = [Contender("rushlight", compiled=False), Contender("rushlight", compiled=True)]


def on_gpu(contenders, workload):
    """Each peer in one variant: with its fused optimizer, and channels last where there is that."""
    layout = bool(workload.memory_format)
    return [
        each._replace(cuda=True, malloc=False)
        for each in contenders
        if not each.is_peer or (each.fused and each.malloc and each.channels_last == layout)
    ]


def peers(workload, families, every_variant):
    """List the peers for one workload.

    The fused optimizer and the malloc settings go on and off together unless `every_variant`
    is set, because each contender holds its memory for the whole comparison.
    """
    both = (False, True)
    layouts = both if workload.memory_format else (False,)
    tunings = list(itertools.product(both, both)) if every_variant else [(on, on) for on in both]
    found = [
        Contender("torch", family == "torch.compile", layout, *tuning)
        for family in families
        if family != "jax"
        for layout in layouts
        for tuning in tunings
    ]
    if "jax" in families and workload.has_jax_twin:
        found += [Contender("jax", True, layout) for layout in layouts]
    return found

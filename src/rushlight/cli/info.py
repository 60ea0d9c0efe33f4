"""Show the version, CPU target, threads, kernel cache and devices."""

import argparse

from rushlight import cuda
from rushlight._engine.devices.cpu.report import describe
from rushlight._version import __version__


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options: it has none."""


def run(args: argparse.Namespace) -> None:
    """Print one fact a line."""
    gpus = [f"cuda:{at} ({cuda.get_device_name(at)})" for at in range(cuda.device_count())]
    facts = {"Version": __version__, **describe(), "Devices": ", ".join(["cpu", *gpus])}
    width = max(map(len, facts))
    for label, text in facts.items():
        print(f"{label:<{width}}  {text}")

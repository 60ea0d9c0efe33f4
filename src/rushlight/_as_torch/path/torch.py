"""What `import torch` finds under `rushlight run`."""

if __name__ == "torch":
    from rushlight._as_torch.aliases import install

    install(__name__)

"""What `import torchvision` finds under `rushlight run`."""

if __name__ == "torchvision":
    from rushlight._as_torch.aliases import install

    install(__name__)

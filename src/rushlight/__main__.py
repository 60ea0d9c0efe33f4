"""`python -m rushlight`, the same as the `rushlight` command."""

from rushlight.cli import main

if __name__ == "__main__":
    raise SystemExit(main())

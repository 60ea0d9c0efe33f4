"""The machinery under the public packages. See docs/architecture.md."""

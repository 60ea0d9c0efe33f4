"""From recorded operations to a fused program with planned memory."""

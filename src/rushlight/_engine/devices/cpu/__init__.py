"""Memory, threads, kernels and schedules for the CPU."""

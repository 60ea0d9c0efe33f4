collect_ignore_glob = ["ops/table/*"]  # `ops.samples` imports these

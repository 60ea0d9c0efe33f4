collect_ignore = ["checks"]  # only a rank can import these

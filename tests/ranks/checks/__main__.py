"""All checks in one job, since starting one is what takes time. Each rank reports on each."""

import os

import of_collectives
import of_fit
import of_models

for module in (of_collectives, of_models, of_fit):
    for name, check in list(vars(module).items()):
        if name.startswith("check_"):
            check()
            os.write(1, f"passed {name}\n".encode())

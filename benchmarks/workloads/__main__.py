"""`python -m workloads SIDE MODULE.WORKLOAD ARGUMENT...`, in that side's own environment."""

import importlib
import json
import os
import sys
from pathlib import Path

assert not os.listdir(Path.home()), "start this through run.py, which gives it an empty home"
side, name, *arguments = sys.argv[1:]
module, _, function = name.partition(".")
workload = getattr(importlib.import_module(f"workloads.{module}"), function)
print(json.dumps(workload(side, *map(int, arguments))))

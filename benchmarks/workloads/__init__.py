"""The timed work. Each workload takes a side's name, checks that its work was done, and returns
timings in milliseconds.
"""

import functools
import importlib
import sys
import time

PROGRAM = [sys.executable, "-m", "crewpost"]


def texts(count, label="message"):
    return [f"{label}-{number} ".ljust(200, "x") for number in range(count)]


def clock(timings, call, *arguments):
    began = time.perf_counter()
    value = call(*arguments)
    timings.append((time.perf_counter() - began) * 1e3)
    return value


def with_side(workload):
    """Gives the workload the side's driver in place of its name."""

    @functools.wraps(workload)
    def driven(name, *arguments):
        driver = importlib.import_module(f"sides.{name.replace('-', '_')}_side")
        return workload(driver.Side(), *arguments)

    return driven

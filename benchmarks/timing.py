"""Runs one function in a new process, so that no cache is warm and the peak memory is its own."""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

_BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def run_in_new_process(job, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def measure_fastest(runs, job, *arguments):
    return min(run_in_new_process(job, *arguments) for _ in range(runs))


def measure_call(function):
    start_time, cpu = time.perf_counter(), time.process_time()
    function()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _BYTES_PER_UNIT
    return Measurement(time.perf_counter() - start_time, time.process_time() - cpu, peak / 1e6)


def measure_command(*arguments, directory):
    """With Python's start and the imports. An exit code of 1, which is a failed assertion, counts as done."""
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "ga4sdk", *arguments]
    process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise subprocess.CalledProcessError(process.returncode, command)
    return Measurement(
        time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * _BYTES_PER_UNIT / 1e6
    )

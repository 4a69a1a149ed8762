"""TRL's side of the speed benchmark.

Usage: main.py JOB.json. Answers in lines of JSON, as the job's `task` says.
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import datasets
import torch
import transformers

from pacing import Pacer, reply
from policy import load_policy
from probe import probe, product_gflops
from training import train


def take_steps(job):
    """Says when it has warmed up, then reports one step for each line of stdin."""
    policy = load_policy(job)
    train(job, policy, [job["warmUp"]], Pacer(lambda report: None))
    reply("ready")
    train(job, policy, job["steps"], Pacer(reply, waits=True))


def measure_memory(job):
    train(job, load_policy(job), [job["warmUp"]], Pacer(reply))


def describe(job):
    versions = {name: version(name) for name in ["trl", "transformers", "peft", "torch"]}
    peak = max(product_gflops(size, torch.float32, job["seconds"]) for size in job["sizes"])
    reply({"versions": versions, "peakGflops": peak})


TASKS = {"steps": take_steps, "memory": measure_memory, "probe": lambda job: reply(probe(job)), "describe": describe}

if __name__ == "__main__":
    # Libraries print, and stdout is for replies.
    sys.stdout = sys.stderr
    datasets.disable_progress_bars()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    job = json.loads(Path(sys.argv[1]).read_text())
    torch.set_num_threads(job["threads"])
    torch.set_flush_denormal(True)
    TASKS[job["task"]](job)

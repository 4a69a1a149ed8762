"""Finds TRL's fastest settings on this CPU, by real steps on a shrunken model."""

import sys
import time

import torch

from pacing import Pacer
from policy import load_policy
from training import train

# Where a bf16 product is this much slower than a float32 one, no step can gain from it, and a trial can take minutes.
MAX_BF16_SLOWDOWN = 1.5
# Compiling gains most in the head, whose tiles fit the CPU's cache only on the shrunken model. So it wins a near tie.
COMPILED_DISCOUNT = 0.85
# A near tie goes to the earlier candidate. A larger micro-batch and the dynamic cache both gain on the real model.
NEAR_TIE = 1.05


def product_gflops(size, dtype, seconds):
    left, right = torch.randn(2, size, size).to(dtype)
    out = torch.empty_like(left)
    times = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        torch.mm(left, right.T, out=out)
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times) / 1e9


def summarize(settings, reports):
    """Takes the fastest step, since the first one also warms up."""
    sampling = min(report["samplingSeconds"] for report in reports)
    update = min(report["seconds"] - report["samplingSeconds"] for report in reports)
    return {"settings": settings, "samplingSeconds": round(sampling, 3), "updateSeconds": round(update, 3)}


def run_trials(job, candidates):
    """Candidates take turns over several rounds, so that a slow spell of the machine does not decide the winner."""
    reports, errors = [[] for _ in candidates], {}
    for _ in range(job["rounds"]):
        for index, settings in enumerate(candidates):
            if index in errors:
                continue
            tried = {**job, "settings": settings}
            try:
                train(tried, load_policy(tried), job["steps"], Pacer(reports[index].append))
            except Exception as error:
                # For example, torch.compile fails with no C++ compiler. The result lists the failure.
                print(f"TRL failed with {settings}: {error}", file=sys.stderr)
                errors[index] = {"settings": settings, "error": str(error)[:200]}
    return [errors.get(index) or summarize(settings, reports[index]) for index, settings in enumerate(candidates)]


def cost(tried, setting):
    """Only the phase that a setting can change is compared, so that noise in the other phase does not decide."""
    if "error" in tried:
        return float("inf")
    sampling, update = tried["samplingSeconds"], tried["updateSeconds"]
    if tried["settings"]["compiled"]:
        update *= COMPILED_DISCOUNT
    return {"precision": sampling + update, "generation": sampling}.get(setting, update)


def probe(job):
    """Tries each setting's candidates in turn, with the other settings at their best values so far."""
    gflops = {"fp32": product_gflops(768, torch.float32, 0.3), "bf16": product_gflops(768, torch.bfloat16, 0.3)}
    candidates = dict(job["candidates"])
    if gflops["fp32"] > MAX_BF16_SLOWDOWN * gflops["bf16"]:
        candidates["precision"] = ["fp32"]
    chosen, trials = {setting: values[0] for setting, values in candidates.items()}, []
    for setting, values in candidates.items():
        if len(values) == 1:
            continue
        results = run_trials(job, [{**chosen, setting: value} for value in values])
        trials += results
        lowest = min(cost(tried, setting) for tried in results)
        best = next(tried for tried in results if cost(tried, setting) <= NEAR_TIE * lowest)
        if "error" in best:
            raise RuntimeError(best["error"])
        chosen = best["settings"]
    return {
        "chosen": chosen,
        "productGflops": {name: round(value, 1) for name, value in gflops.items()},
        "trials": trials,
    }

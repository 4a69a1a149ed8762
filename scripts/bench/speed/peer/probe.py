"""Finds TRL's fastest settings on this CPU, by real steps on a shrunken model."""

import sys
import time

import torch

from pacing import Pacer
from policy import load_policy
from training import train

# Where a bf16 product is this much slower than a float32 one, no step can gain from it, and a trial can take minutes.
HOPELESS_SLOWDOWN = 1.5
# Compiling gains most in the head, whose tiles fit the CPU's cache only on the shrunken model. So it wins a near tie.
COMPILED_DISCOUNT = 0.85


def product_gflops(size, dtype, seconds):
    left, right = torch.randn(2, size, size).to(dtype)
    out = torch.empty_like(left)
    times = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        torch.mm(left, right.T, out=out)
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times) / 1e9


def trial(job, settings):
    """The best of the steps, since the first one also warms up."""
    job, reports = {**job, "settings": settings}, []
    try:
        train(job, load_policy(job), job["steps"], Pacer(reports.append))
    except Exception as error:
        # Such as torch.compile with no C++ compiler. The result lists the failure.
        print(f"TRL failed with {settings}: {error}", file=sys.stderr)
        return {"settings": settings, "error": str(error)[:200]}
    sampling = min(report["samplingSeconds"] for report in reports)
    update = min(report["seconds"] - report["samplingSeconds"] for report in reports)
    return {"settings": settings, "samplingSeconds": round(sampling, 3), "updateSeconds": round(update, 3)}


def cost(tried, setting):
    """Only the phase that a setting can change is compared, so that the other's noise does not choose."""
    if "error" in tried:
        return float("inf")
    sampling, update = tried["samplingSeconds"], tried["updateSeconds"]
    if tried["settings"]["compiled"]:
        update *= COMPILED_DISCOUNT
    return {"precision": sampling + update, "generation": sampling}.get(setting, update)


def probe(job):
    """Tries each setting's candidates in turn, with the best so far of the others."""
    gflops = {"fp32": product_gflops(768, torch.float32, 0.3), "bf16": product_gflops(768, torch.bfloat16, 0.3)}
    candidates = dict(job["candidates"])
    if gflops["fp32"] > HOPELESS_SLOWDOWN * gflops["bf16"]:
        candidates["precision"] = ["fp32"]
    best = trial(job, {setting: values[0] for setting, values in candidates.items()})
    if "error" in best:
        raise RuntimeError(best["error"])
    trials = [best]
    for setting, values in candidates.items():
        rivals = [trial(job, {**best["settings"], setting: value}) for value in values[1:]]
        trials += rivals
        best = min([best, *rivals], key=lambda tried: cost(tried, setting))
    return {
        "chosen": best["settings"],
        "productGflops": {name: round(value, 1) for name, value in gflops.items()},
        "trials": trials,
    }

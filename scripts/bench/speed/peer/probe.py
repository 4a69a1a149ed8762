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
# A near tie goes to the earlier candidate. A larger micro-batch and the dynamic cache both gain on the real model.
NEAR_TIE = 1.05
ROUNDS = 3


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
    """The best of the steps, since the first one also warms up."""
    sampling = min(report["samplingSeconds"] for report in reports)
    update = min(report["seconds"] - report["samplingSeconds"] for report in reports)
    return {"settings": settings, "samplingSeconds": round(sampling, 3), "updateSeconds": round(update, 3)}


def contest(job, rivals):
    """Rivals take turns over several rounds, so that a slow spell of the machine does not choose."""
    reports, errors = [[] for _ in rivals], {}
    for _ in range(ROUNDS):
        for index, settings in enumerate(rivals):
            if index in errors:
                continue
            tried = {**job, "settings": settings}
            try:
                train(tried, load_policy(tried), job["steps"], Pacer(reports[index].append))
            except Exception as error:
                # Such as torch.compile with no C++ compiler. The result lists the failure.
                print(f"TRL failed with {settings}: {error}", file=sys.stderr)
                errors[index] = {"settings": settings, "error": str(error)[:200]}
    return [errors.get(index) or summarize(settings, reports[index]) for index, settings in enumerate(rivals)]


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
    chosen, trials = {setting: values[0] for setting, values in candidates.items()}, []
    for setting, values in candidates.items():
        if len(values) == 1:
            continue
        rivals = contest(job, [{**chosen, setting: value} for value in values])
        trials += rivals
        least = min(cost(tried, setting) for tried in rivals)
        best = next(tried for tried in rivals if cost(tried, setting) <= NEAR_TIE * least)
        if "error" in best:
            raise RuntimeError(best["error"])
        chosen = best["settings"]
    return {
        "chosen": chosen,
        "productGflops": {name: round(value, 1) for name, value in gflops.items()},
        "trials": trials,
    }

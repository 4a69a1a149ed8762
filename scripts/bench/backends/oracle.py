"""Loads an exported adapter in PEFT, and compares the server's log-probabilities and gradients with PyTorch's."""

import json
import re
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

folder = Path(sys.argv[1])
inputs = json.loads((folder / "inputs.json").read_text())
base = AutoModelForCausalLM.from_pretrained(inputs["model"])
model = PeftModel.from_pretrained(base, folder / "start", is_trainable=True).eval()
start = load_file(folder / "start" / "adapter_model.safetensors")


def logprobs(turns):
    def of(context, tokens):
        logits = model(torch.tensor([context + tokens[:-1]])).logits[0, len(context) - 1 :]
        return logits.log_softmax(-1).gather(1, torch.tensor(tokens)[:, None])[:, 0]

    return torch.cat([of(turn["context"], turn["tokens"]) for turn in turns])


def sft():
    return -torch.cat([logprobs(row) for row in inputs["sft"]]).mean()


def preference():
    def loss(context, label):
        a, b = model(torch.tensor([context])).logits[0, -1, inputs["labels"]]
        return F.binary_cross_entropy_with_logits(a - b, torch.tensor(float(label)))

    both = [loss(pair["orders"][0], pair["label"]) + loss(pair["orders"][1], 1 - pair["label"]) for pair in inputs["pairs"]]
    return torch.stack(both).mean() / 2


def grpo(cap=float("inf"), keep_size=True):
    def gain(rollout):
        sampled = torch.tensor([value for turn in rollout["completions"] for value in turn["logProbabilities"]])
        ratio = (logprobs(rollout["completions"]) - sampled).clamp(-20, 20).exp()
        truncated = ratio * (cap / ratio).clamp(max=1).detach()
        return truncated.mean() * rollout["advantage"] if keep_size else truncated.mean() * sign(rollout["advantage"])

    return -torch.stack([torch.stack([gain(one) for one in group]).mean() for group in inputs["groups"]]).mean()


def sign(value):
    return (value > 0) - (value < 0)


def shared_name(name):
    """SkyRL's JAX back end fuses q, k and v, and gate and up, so each of these sets has one A matrix."""
    return re.sub(r"up(_proj\.lora_A)", r"gate\1", re.sub(r"[kv](_proj\.lora_A)", r"q\1", name))


names = sorted({shared_name(name) for name in start})


def gradient_of(loss):
    model.zero_grad()
    loss.backward()
    sums = dict.fromkeys(names, 0)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            sums[shared_name(name.replace(".default", ""))] += parameter.grad
    return torch.cat([sums[name].flatten() for name in names]).double()


def compare(name, loss, unweighted=None):
    stepped = load_file(folder / name / "adapter_model.safetensors")
    server = torch.cat([(start[key] - stepped[key]).flatten() for key in names]).double() / inputs["stepSize"]
    expected = gradient_of(loss)
    cosine = lambda other: F.cosine_similarity(other, expected, dim=0).item()
    return {
        "cosine": cosine(server),
        "normRatio": (server.norm() / expected.norm()).item(),
        "unweighted": None if unweighted is None else cosine(gradient_of(unweighted)),
    }


def logprob_gap():
    served = torch.tensor([value for turn in inputs["logprobs"] for value in turn])
    return (torch.cat([logprobs(row) for row in inputs["sft"]]) - served).abs().max().item()


gradients = {
    "sft": compare("sft", sft(), -torch.stack([logprobs(row).mean() for row in inputs["sft"]]).mean()),
    "preference": compare("preference", preference()),
    "grpo": compare("grpo", grpo(), grpo(keep_size=False)),
    "grpoCapped": compare("grpoCapped", grpo(inputs["cap"]), grpo()),
}
with_adapter = logprob_gap()
with model.disable_adapter():
    print(json.dumps({"gradients": gradients, "adapter": {"logprobGap": with_adapter, "gapWithoutAdapter": logprob_gap()}}))

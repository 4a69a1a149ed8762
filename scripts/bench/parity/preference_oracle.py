"""The Bradley-Terry loss over both orders, its gradient and P, written from the formulas. oracle.py calls it."""

import json
import random

import torch
from layouts import for_engine, trained
from safetensors.torch import save_file
from torch.nn.functional import binary_cross_entropy_with_logits

LABELS = [1.0, 0.0, 0.5, 2 / 3]


def make_pairs(rng, vocabulary):
    def span():
        return [rng.randrange(vocabulary) for _ in range(rng.randint(2, 9))]

    pairs = []
    for label in LABELS:
        prompt, a, b = span(), span(), span()
        pairs.append({"orders": [prompt + a + b + [0], prompt + b + a + [0]], "label": label})
    return pairs


def margin(model, head, tokens):
    """The first response's score less the second's."""
    last = model(input_ids=torch.tensor([tokens]), output_hidden_states=True).hidden_states[-1][0, -1]
    first, second = head @ last
    return first - second


def write_preference(folder, models, seed):
    config = models["full"].config
    pairs = make_pairs(random.Random(seed), config.vocab_size)
    (folder / "pairs.json").write_text(json.dumps(pairs) + "\n")
    labels = torch.tensor([pair["label"] for pair in pairs])
    start = 0.3 * torch.randn(2, config.hidden_size)
    expected = {"score.weight": start}
    for method, model in models.items():
        head = start.clone().requires_grad_()
        forward, backward = (
            torch.stack([margin(model, head, pair["orders"][order]) for pair in pairs]) for order in (0, 1)
        )
        loss = (
            binary_cross_entropy_with_logits(forward, labels) + binary_cross_entropy_with_logits(backward, 1 - labels)
        ) / 2
        parameters = {name: weight for name, weight in trained(model).items() if name != "lm_head.weight"}
        parameters["score.weight"] = head
        gradients = torch.autograd.grad(loss, list(parameters.values()))
        expected |= {f"{method}/gradient/{name}": gradient for name, gradient in zip(parameters, gradients)}
        expected[f"{method}/loss"] = loss.detach()[None]
        expected[f"{method}/chances"] = torch.sigmoid((forward - backward) / 2).detach()
    save_file(for_engine(expected, config), folder / "preference.safetensors")

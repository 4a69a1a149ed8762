"""What PyTorch, transformers and peft compute for small random models, on a plain padded batch.

Usage: oracle.py FOLDER CONFIGS. CONFIGS is the JSON of more families' config.json. Each family gets a folder with the
model, the problem and the expected tensors.
"""

import copy
import json
import random
import sys
from pathlib import Path

import torch
import transformers
from layouts import for_engine, save_checkpoint, trained
from peft import LoraConfig, get_peft_model
from preference_oracle import write_preference
from safetensors.torch import save_file
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, SequentialLR

VOCABULARY = 40
SETTINGS = {
    "temperature": 0.7,
    "lora": {"rank": 2, "alpha": 5},
    "steps": 10,
    "schedule": {"learningRate": 0.01, "warmupSteps": 2, "finalRateShare": 0.1},
    "weightDecay": 0.1,
    "maxGradientNorm": 0.5,
}


def configs():
    shared = dict(
        vocab_size=VOCABULARY,
        hidden_size=32,
        intermediate_size=24,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    plain = {"rope_type": "default", "rope_theta": 50.0}
    # Of its four frequencies, one is kept, one is blended and two are divided.
    scaled = {
        "rope_type": "llama3",
        "rope_theta": 50.0,
        "factor": 4.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    }
    return {
        "llama": transformers.LlamaConfig(
            **shared, rope_parameters=scaled, attention_bias=True, mlp_bias=True, tie_word_embeddings=False
        ),
        "qwen2": transformers.Qwen2Config(**shared, rope_parameters=dict(plain), tie_word_embeddings=True),
        "qwen3": transformers.Qwen3Config(
            **shared, rope_parameters=dict(plain), head_dim=12, rms_norm_eps=1e-3, tie_word_embeddings=True
        ),
    }


def randomize(model):
    """The usual initialization (norms of 1, biases and lora_B of 0) would hide mistakes."""
    for name, parameter in trained(model).items():
        # Qwen3.5 starts most norms at 0, and adds 1. A low A_log lets DeltaNet's state outlast a chunk.
        mean = parameter.mean().item() if name.endswith("norm.weight") else -2.5 if name.endswith("A_log") else 0.0
        torch.nn.init.normal_(parameter, mean=mean, std=0.2)
    return model


def make_groups(rng, system_length):
    """All rollouts share a system prompt, a group shares its question, and two of a group share their first turn."""

    def span(shortest, longest, sampled):
        return [(rng.randrange(VOCABULARY), sampled, rng.gauss(0, 0.3)) for _ in range(rng.randint(shortest, longest))]

    system = span(system_length, system_length, False)
    groups = []
    for advantages in ([1.2, -0.5, -0.7], [-1.0, 0.0, 0.6]):
        prompt, opening = system + span(3, 6, False), span(3, 5, True)
        group = []
        for searches, advantage in enumerate(advantages):
            row = prompt + (opening if searches else span(1, 6, True))
            for _ in range(searches):
                row += span(3, 7, False) + span(2, 6, True)
            tokens, sampled, gaps = map(list, zip(*row))
            group.append({"tokens": tokens, "sampled": sampled, "gaps": gaps, "advantage": advantage})
        groups.append(group)
    return groups


def padded(rollouts, field):
    return torch.nn.utils.rnn.pad_sequence([torch.tensor(rollout[field]) for rollout in rollouts], batch_first=True)


def forward(model, rollouts, **options):
    tokens = padded(rollouts, "tokens")
    lengths = torch.tensor([len(rollout["tokens"]) for rollout in rollouts])
    real = torch.arange(tokens.shape[1]) < lengths[:, None]
    return model(input_ids=tokens, attention_mask=real.long(), **options), real


def log_probabilities(model, rollouts):
    """The log-probability of every token but the first."""
    logits = forward(model, rollouts)[0].logits[:, :-1] / SETTINGS["temperature"]
    return logits.log_softmax(-1).gather(-1, padded(rollouts, "tokens")[:, 1:, None])[..., 0]


def sft_loss(model, rollouts):
    labels = padded(rollouts, "tokens").masked_fill(~padded(rollouts, "sampled"), -100)
    return forward(model, rollouts, labels=labels)[0].loss


def grpo_loss(model, rollouts):
    """Groups are of one size, so the mean over rollouts is the mean over groups of their means."""
    sampled = padded(rollouts, "sampled")[:, 1:]
    log_ratios = log_probabilities(model, rollouts) - padded(rollouts, "logProbabilities")[:, 1:]
    mean_ratios = (log_ratios.clamp(-20, 20).exp() * sampled).sum(1) / sampled.sum(1)
    return -(mean_ratios * torch.tensor([rollout["advantage"] for rollout in rollouts])).mean()


def settings_for(config):
    """At the usual rate, ten steps through Gated DeltaNet amplify rounding, until PyTorch's own gradient norms move by
    2e-4 with its chunk size."""
    if "linear_attention" not in (getattr(config, "layer_types", None) or []):
        return SETTINGS
    return SETTINGS | {"schedule": SETTINGS["schedule"] | {"learningRate": 0.002}}


def train(model, rollouts, loss_of):
    """The first gradient, each step's loss and gradient norm, and the last weights."""
    parameters = trained(model)
    rate, warmup, final_share = settings_for(model.config)["schedule"].values()
    optimizer = torch.optim.AdamW(
        parameters.values(), lr=rate, betas=(0.9, 0.99), eps=1e-8, weight_decay=SETTINGS["weightDecay"]
    )
    phases = [
        LinearLR(optimizer, start_factor=1 / (warmup + 1), total_iters=warmup),
        CosineAnnealingLR(optimizer, T_max=SETTINGS["steps"] - warmup - 1, eta_min=rate * final_share),
    ]
    schedule = SequentialLR(optimizer, phases, milestones=[warmup])
    results, losses, norms = {}, [], []
    for step in range(SETTINGS["steps"]):
        optimizer.zero_grad()
        loss = loss_of(model, rollouts)
        loss.backward()
        if step == 0:
            results = {f"gradient/{name}": parameter.grad.clone() for name, parameter in parameters.items()}
        losses.append(loss.detach())
        norms.append(torch.nn.utils.clip_grad_norm_(parameters.values(), SETTINGS["maxGradientNorm"]))
        optimizer.step()
        schedule.step()
    results |= {f"weights/{name}": parameter.detach() for name, parameter in parameters.items()}
    return results | {"losses": torch.stack(losses), "norms": torch.stack(norms)}


def write_case(folder, config, seed):
    torch.manual_seed(seed)
    text = config.get_text_config()
    base = randomize(transformers.AutoModelForCausalLM.from_config(text, attn_implementation="eager"))
    with torch.random.fork_rng():
        save_checkpoint(base, config, folder)
    rank, alpha = SETTINGS["lora"].values()
    stacks = [name for name in trained(base) if ".experts." in name]
    modules = [name for name, module in base.named_modules() if isinstance(module, torch.nn.Linear) and "_proj" in name]
    lora = LoraConfig(r=rank, lora_alpha=alpha, target_modules=modules, target_parameters=stacks or None)
    adapted = randomize(get_peft_model(copy.deepcopy(base), lora))
    save_file(for_engine(trained(adapted), text), folder / "adapter.safetensors")

    # A chunk of the recurrence ends within the longer system prompt.
    groups = make_groups(random.Random(seed), 66 if config.model_type == "qwen3_5" else 5)
    rollouts = [rollout for group in groups for rollout in group]
    # The sampler's log-probabilities are the base model's plus noise, so that no importance ratio is 1.
    for rollout, row in zip(rollouts, log_probabilities(base, rollouts).tolist()):
        rollout["logProbabilities"] = [round(own + gap, 3) for own, gap in zip([0.0, *row], rollout.pop("gaps"))]
    (folder / "problem.json").write_text(json.dumps({**settings_for(text), "groups": groups}) + "\n")

    expected = {}
    for method, model in {"full": base, "lora": adapted}.items():
        output, real = forward(model, rollouts)
        expected[f"{method}/logits"] = output.logits[real].detach()
        for objective, loss_of in {"sft": sft_loss, "grpo": grpo_loss}.items():
            results = train(copy.deepcopy(model), rollouts, loss_of)
            expected |= {f"{method}/{objective}/{name}": tensor for name, tensor in results.items()}
    save_file(for_engine(expected, text), folder / "expected.safetensors")
    write_preference(folder, {"full": base, "lora": adapted}, seed)


if __name__ == "__main__":
    torch.set_num_threads(1)
    more = {name: transformers.AutoConfig.for_model(**config) for name, config in json.loads(sys.argv[2]).items()}
    for seed, (family, config) in enumerate((configs() | more).items()):
        write_case(Path(sys.argv[1]) / family, config, seed)

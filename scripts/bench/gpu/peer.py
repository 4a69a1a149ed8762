"""Takes the benchmark's steps on a CUDA card with transformers and PEFT, in bfloat16, and prints their seconds.

A bare GPU machine seldom has TRL, so this is the loop that TRL runs: `generate`, then one padded batch, with logits
only where the loss needs them.
"""

import json
import sys
import time

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

job = json.load(open(sys.argv[1]))
base = AutoModelForCausalLM.from_pretrained(job["folder"], dtype=torch.bfloat16, attn_implementation="sdpa").cuda()
base.generation_config.eos_token_id = None
adapters = LoraConfig(r=job["lora"]["rank"], lora_alpha=job["lora"]["alpha"], target_modules="all-linear")
model = get_peft_model(base, adapters, autocast_adapter_dtype=False)
trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
optimizer = torch.optim.AdamW(trained, lr=job["update"]["learningRate"], weight_decay=0, fused=True)
ids = lambda rows: torch.tensor(rows, device="cuda")


def update(tokens, targets, weights):
    """`targets` are the positions whose tokens count in the loss."""
    model.train()
    logits = model(input_ids=tokens, logits_to_keep=ids(targets) - 1, use_cache=False).logits
    log_probabilities = logits.float().log_softmax(-1).gather(-1, tokens[:, targets, None])[..., 0]
    (-(log_probabilities.mean(1) * weights).mean()).backward()
    torch.nn.utils.clip_grad_norm_(trained, job["update"]["maxGradientNorm"])
    optimizer.step()
    optimizer.zero_grad()


def sft(step):
    tokens = ids([row["context"] + row["tokens"] for row in step["rows"]])
    update(tokens, list(range(len(step["rows"][0]["context"]), tokens.shape[1])), 1)


def grpo(step):
    rollouts = [rollout for group in step["groups"] for rollout in group["rollouts"]]
    tokens = ids([group["prompt"] for group in step["groups"] for _ in group["rollouts"]])
    targets = []
    model.eval()
    for turn in range(len(rollouts[0]["drawsOf"])):
        targets += range(tokens.shape[1], tokens.shape[1] + step["turnTokens"])
        options = {"do_sample": True, "top_k": 0, "max_new_tokens": step["turnTokens"], "pad_token_id": 0}
        tokens = model.generate(input_ids=tokens, attention_mask=torch.ones_like(tokens), **options)
        if turn < len(rollouts[0]["results"]):
            tokens = torch.cat([tokens, ids([rollout["results"][turn] for rollout in rollouts])], 1)
    rewards = ids([rollout["reward"] for rollout in rollouts]).float()
    update(tokens, targets, (rewards - rewards.mean()) / rewards.std())


def seconds(step):
    start = time.perf_counter()
    (sft if step["kind"] == "sft" else grpo)(step)
    torch.cuda.synchronize()
    return time.perf_counter() - start


times = {name: [seconds(step) for step in steps] for name, steps in job["workloads"].items()}
print(json.dumps({"card": torch.cuda.get_device_name(), "torch": torch.__version__, "seconds": times}))

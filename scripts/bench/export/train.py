"""Has each of TRL's trainers take one step on an export, and writes what they found to a JSON file."""

import json
import sys
import tempfile

import torch
import trl
from datasets import load_dataset
from transformers import AutoTokenizer

model, folder, result = sys.argv[1:]
seen = []


def answered(completions, answers, **_):
    """Random rewards give any model a gradient. What counts is that each completion comes with its answers."""
    seen.extend(answers)
    return torch.rand(len(completions)).tolist()


def step(trainer_class, config_class, name, options=None, **more):
    with tempfile.TemporaryDirectory() as output:
        config = config_class(
            output, max_steps=1, per_device_train_batch_size=4, learning_rate=1e-3, use_cpu=True, bf16=False,
            report_to=[], save_strategy="no", logging_steps=1, **(options or {}),
        )
        rows = load_dataset(folder, name, split="train", cache_dir=output)
        tokenizer = AutoTokenizer.from_pretrained(model)
        trainer = trainer_class(model=model, args=config, train_dataset=rows, processing_class=tokenizer, **more)
        before = [weight.detach().clone() for weight in trainer.model.parameters()]
        loss = trainer.train().training_loss
        moved = any(not torch.equal(old, new) for old, new in zip(before, trainer.model.parameters()))
        return {"rows": len(rows), "kept": len(trainer.train_dataset), "loss": loss, "moved": moved}


trainers = {
    "SFTTrainer": step(trl.SFTTrainer, trl.SFTConfig, "sft"),
    "DPOTrainer": step(trl.DPOTrainer, trl.DPOConfig, "preference"),
    "RewardTrainer": step(trl.RewardTrainer, trl.RewardConfig, "preference"),
    "GRPOTrainer": step(
        trl.GRPOTrainer, trl.GRPOConfig, "prompts", {"num_generations": 2, "max_completion_length": 16},
        reward_funcs=answered,
    ),
}
found = {
    "trl": trl.__version__,
    "trainers": trainers,
    "rewardSawAnswers": len(seen) > 0 and all(seen),
}
with open(result, "w") as file:
    json.dump(found, file)

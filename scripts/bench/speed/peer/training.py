"""Runs steps through TRL's own training loop."""

from transformers import PrinterCallback

from grpo import grpo_trainer
from sft import sft_trainer

TRAINERS = {"grpo": grpo_trainer, "sft": sft_trainer}


def train(job, policy, steps, pacer):
    trainer = TRAINERS[steps[0]["kind"]](job, policy, steps, pacer)
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(pacer)
    trainer.train()

"""SFTTrainer on rows that are already tokens."""

from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from policy import shared_arguments

IGNORED = -100


def sft_trainer(job, policy, steps, pacer):
    class CountingTrainer(SFTTrainer):
        def compute_loss(self, model, inputs, *arguments, **options):
            scored = int((inputs["labels"][:, 1:] != IGNORED).sum())
            pacer.counts.update(prompt=inputs["input_ids"].numel() - scored, loss=scored)
            return super().compute_loss(model, inputs, *arguments, **options)

    rows = [
        {"input_ids": row["context"] + row["tokens"], "labels": [IGNORED] * len(row["context"]) + row["tokens"]}
        for step in steps
        for row in step["rows"]
    ]
    config = SFTConfig(**shared_arguments(job, steps, len(steps[0]["rows"])), train_sampling_strategy="sequential")
    dataset = Dataset.from_list(rows)
    return CountingTrainer(policy.model, config, train_dataset=dataset, processing_class=policy.tokenizer)

"""The model, its tokenizer, and the trainer settings that SFT and GRPO share."""

from pathlib import Path
from typing import NamedTuple

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

from speedups import patch_head, set_compiled

PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


class Policy(NamedTuple):
    model: PeftModel
    tokenizer: PreTrainedTokenizerFast


def number_tokenizer(vocabulary):
    """Reads "12 7" as the ids 12 and 7. Its end token is beyond the model's vocabulary, so no rollout ends early."""
    ids = {str(token): token for token in range(vocabulary)} | {"<end>": vocabulary}
    words = Tokenizer(models.WordLevel(ids, unk_token="<end>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>")


def load_policy(job):
    settings, lora = job["settings"], job["model"]["lora"]
    base = AutoModelForCausalLM.from_pretrained(
        Path(job["model"]["weightsFile"]).parent,
        dtype=torch.bfloat16 if settings["precision"] == "bf16" else torch.float32,
        attn_implementation="sdpa",
    )
    adapters = LoraConfig(r=lora["rank"], lora_alpha=lora["alpha"], target_modules=PROJECTIONS, task_type="CAUSAL_LM")
    # By default PEFT keeps float32 adapters on a bf16 model, and casts around each of them.
    model = get_peft_model(base, adapters, autocast_adapter_dtype=False)
    set_compiled(base, settings["compiled"])
    patch_head()
    return Policy(model, number_tokenizer(base.config.vocab_size))


def shared_arguments(job, steps, rows):
    micro_batch = min(job["settings"]["microBatch"], rows)
    return {
        "output_dir": job["folder"],
        "use_cpu": True,
        "max_steps": len(steps),
        "per_device_train_batch_size": micro_batch,
        "gradient_accumulation_steps": rows // micro_batch,
        "bf16": False,
        "activation_checkpointing": False,
        "optim": "adamw_torch_fused",
        "learning_rate": job["update"]["learningRate"],
        "weight_decay": job["update"]["weightDecay"],
        "max_grad_norm": job["update"]["maxGradientNorm"],
        "lr_scheduler_type": "constant",
        "shuffle_dataset": False,
        "dataloader_pin_memory": False,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }

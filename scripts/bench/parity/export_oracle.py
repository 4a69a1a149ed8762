"""Loads exports as their users would, and saves the logits that they give.

Usage: export_oracle.py REQUEST.json. Each case names a base model, an adapter, a merged model, tokens and an output.
"""

import json
import sys
from pathlib import Path

import torch
import transformers
from peft import PeftModel
from safetensors.torch import save_file

for case in json.loads(Path(sys.argv[1]).read_text()):
    architecture = getattr(transformers, transformers.AutoConfig.from_pretrained(case["base"]).architectures[0])
    causal = transformers.AutoModelForCausalLM
    # A base with a vision tower loads whole, or as its text model alone, which needs the manual's key_mapping.
    models = {
        "adapter": PeftModel.from_pretrained(architecture.from_pretrained(case["base"]), case["adapter"]),
        "adapterOnText": PeftModel.from_pretrained(
            causal.from_pretrained(case["base"]), case["adapter"], key_mapping={"language_model.": ""}
        ),
        "merged": causal.from_pretrained(case["merged"]),
    }
    with torch.no_grad():
        logits = {name: model(input_ids=torch.tensor([case["tokens"]])).logits[0] for name, model in models.items()}
    save_file(logits, case["output"])

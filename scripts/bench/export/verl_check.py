"""Puts an export through verl's own code, with a script in place of the sampler. No Ray cluster or GPU is used.

Usage: verl_check.py REQUEST. The results go beside it, as REQUEST.out.
"""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
import trl
from omegaconf import OmegaConf
from tokenizers import ByteLevelBPETokenizer
from transformers import PreTrainedTokenizerFast, Qwen3Config
from verl import DataProto
from verl.experimental.agent_loop.agent_loop import AgentLoopWorker
from verl.experimental.reward_loop.reward_loop import RewardLoopWorker
from verl.trainer.ppo.utils import create_rl_dataset, need_critic, need_reference_policy
from verl.utils.config import validate_config
from verl.utils.dataset.rl_dataset import collate_fn
from verl.workers.rollout.replica import TokenOutput

request = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
export = Path(request["folder"])
# train.sh gives Ray's workers this path.
sys.path.insert(0, str(export))


def write_model(name):
    """A model's folder without weights: a real chat template, and a small tokenizer with Qwen's added tokens."""
    template = (Path(trl.__file__).parent / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")
    bpe = ByteLevelBPETokenizer()
    texts = [template, (export / "tools.yaml").read_text(), json.dumps(request)]
    bpe.train_from_iterator(texts, min_frequency=1, special_tokens=["<|im_start|>", "<|im_end|>"], show_progress=False)
    bpe.add_tokens([f"<{end}{tag}>" for tag in ("think", "tool_call", "tool_response") for end in ("", "/")])
    folder = export.parent / name
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer, eos_token="<|im_end|>", chat_template=template)
    tokenizer.save_pretrained(folder)
    Qwen3Config(architectures=["Qwen3ForCausalLM"]).save_pretrained(folder)
    return folder


def launch_config(model):
    """With --cfg, Hydra prints what verl's entry point would train with. It refuses an override that verl lacks."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "MODEL": str(model), "GPUS": "8", "PATH": path}
    printed = subprocess.check_output(["bash", export / "train.sh", "--cfg", "job"], env=env, text=True)
    config = OmegaConf.create(printed)
    validate_config(config, use_reference_policy=need_reference_policy(config), use_critic=need_critic(config))
    return config


def call_text(call, call_format):
    name, arguments = call["name"], json.loads(call["arguments"])
    if call_format == "hermes":
        return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


async def roll_out(worker, row, turns):
    """Runs verl's tool loop and reward manager on one row, and returns the reward and what the tools answered."""
    call_format = worker.rollout_config.multi_turn.format
    texts = ("\n".join([turn["content"], *(call_text(call, call_format) for call in turn["toolCalls"])]) for turn in turns)

    async def generate(**_):
        return TokenOutput(token_ids=worker.tokenizer.encode(f"{next(texts)}<|im_end|>"))

    worker.llm_client = SimpleNamespace(generate=generate)
    output = await worker.generate_sequences(DataProto.from_single_dict(collate_fn([row])))
    text = worker.tokenizer.decode(output.batch["responses"][0], skip_special_tokens=True)
    results = [part.partition("\n</tool_response>")[0] for part in text.split("<tool_response>\n")[1:]]
    return {"reward": output.batch["rm_scores"].sum().item(), "results": results}


async def reward_of(rewards, gold, reply):
    tokens = torch.tensor([rewards.input_tokenizer.encode(reply)])
    columns = {"data_source": "cases", "reward_model": {"ground_truth": {"target": [gold], "items": []}}}
    data = DataProto.from_dict(
        {"responses": tokens, "attention_mask": torch.ones_like(tokens)},
        {name: np.array([value], dtype=object) for name, value in columns.items()},
    )
    return (await rewards.compute_score(data))["reward_score"]


async def check(template):
    config = launch_config(write_model(template))
    rewards = RewardLoopWorker(config)
    # In a run, this handle is a Ray actor's.
    handle = SimpleNamespace(compute_score=SimpleNamespace(remote=rewards.compute_score))
    worker = AgentLoopWorker(config, llm_client=None, reward_loop_worker_handles=[handle])
    train, test = (
        create_rl_dataset(files, config.data, worker.tokenizer, worker.processor)
        for files in (config.data.train_files, config.data.val_files)
    )
    return {
        "template": template,
        "callFormat": config.actor_rollout_ref.rollout.multi_turn.format,
        "rows": {"train.parquet": len(train), "test.parquet": len(test)},
        "rollouts": [await roll_out(worker, train[0], turns) for turns in request["rollouts"]],
        "caseRewards": [await reward_of(rewards, case["gold"], case["reply"]) for case in request["cases"]],
    }


async def main():
    return [await check(template) for template in request["templates"]]


Path(f"{sys.argv[1]}.out").write_text(json.dumps(asyncio.run(main())), encoding="utf-8")

"""Takes the official Tinker SDK through the cycle of tests/backends/tinker/sdk.test.ts, and prints what it read."""

import json
import os
import sys

os.environ["TINKER_TELEMETRY"] = "0"

import tinker
from tinker import types

url, scenario = sys.argv[1], json.loads(sys.argv[2])
spec, update, request = scenario["model"], scenario["update"], scenario["sample"]
adam = types.AdamParams(
    learning_rate=update["learningRate"],
    beta2=0.99,
    eps=1e-8,
    weight_decay=update["weightDecay"],
    grad_clip_norm=update["maxGradientNorm"],
)
logprobs = []


def run(method, loss, **values):
    data = []
    for row in scenario["rows"]:
        shape = [len(row) - 1]
        inputs = {"target_tokens": types.TensorData(data=row[1:], dtype="int64", shape=shape)}
        for name, value in values.items():
            inputs[name] = types.TensorData(data=[0.0] * 2 + [value] * (len(row) - 3), dtype="float32", shape=shape)
        data.append(types.Datum(model_input=types.ModelInput.from_ints(row[:-1]), loss_fn_inputs=inputs))
    logprobs.append([output["logprobs"].data for output in method(data, loss).result().loss_fn_outputs])


with tinker.ServiceClient(base_url=url, api_key=scenario["key"]) as service:
    first = service.create_lora_training_client(spec["baseModel"], spec["rank"], spec["seed"], train_unembed=False).result()
    run(first.forward_backward, "cross_entropy", weights=0.25)
    first.optim_step(adam).result()
    path = first.save_state("state").result().path

with tinker.ServiceClient(base_url=url, api_key=scenario["key"]) as service:
    rest = service.create_rest_client()
    rest.get_server_capabilities().result()
    second = service.create_training_client_from_state_with_optimizer(path).result()
    run(second.forward_backward, "importance_sampling", logprobs=-2.0, advantages=-0.5)
    second.optim_step(adam).result()
    run(second.forward, "cross_entropy", weights=1.0)
    params = types.SamplingParams(
        max_tokens=request["maxTokens"], seed=request["seed"], stop=request["stopTokens"], temperature=request["temperature"]
    )
    sampler = second.save_weights_and_get_sampling_client().result()
    (sequence,) = sampler.sample(types.ModelInput.from_ints(request["context"]), 1, params).result().sequences
    rest.get_external_weights_urls(second.save_weights_external("adapter", ttl_seconds=3600).result().path).result()
    rest.delete_checkpoint_from_tinker_path(path).result()

print(json.dumps({"logprobs": logprobs, "sample": {"tokens": sequence.tokens, "logProbabilities": sequence.logprobs}}))

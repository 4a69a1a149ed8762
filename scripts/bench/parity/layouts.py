"""Translates between the tensors of transformers and peft, a family's checkpoints, and the engine's."""

import copy

import transformers


def trained(model):
    """The trainable parameters, by their names in a checkpoint."""
    return {
        name.removeprefix("base_model.model.").replace(".default", ""): parameter
        for name, parameter in model.named_parameters()
        if parameter.requires_grad
    }


def for_engine(tensors, config):
    """peft joins the adapters of a stack's experts. The engine stacks them, as it does the experts."""
    result = {}
    for name, tensor in tensors.items():
        stack = name.replace("experts.base_layer.lora", "experts.gate_up_proj.lora")
        stack = stack.replace("experts.lora", "experts.down_proj.lora")
        if stack != name and "lora_A" in name:
            tensor = tensor.unflatten(0, (config.num_experts, -1))
        elif stack != name:
            tensor = tensor.unflatten(1, (-1, config.num_experts)).permute(2, 0, 1)
        result[stack] = tensor.detach().contiguous()
    return result


def save_checkpoint(text_model, config, folder):
    """Saves the model as its family is published: beside a vision tower, or else with its experts one by one."""
    if config.get_text_config() is config:
        text_model.save_pretrained(folder)
    else:
        whole = transformers.AutoModelForImageTextToText.from_config(copy.deepcopy(config))
        whole.model.language_model.load_state_dict(text_model.model.state_dict())
        whole.lm_head.load_state_dict(text_model.lm_head.state_dict())
        whole.save_pretrained(folder, save_original_format=False)
    (folder / "generation_config.json").unlink(missing_ok=True)

"""What makes TRL faster on a CPU, beyond its configuration."""

import torch
import trl.trainer.utils
from trl.kernels import chunked_logprob

HEAD_KERNELS = {name: getattr(chunked_logprob, name) for name in ["_forward_tile", "_backward_tile"]}

# Past its limit the compiler would silently fall back to eager code, and slow TRL down.
torch._dynamo.config.fail_on_recompile_limit_hit = True


def compiled_for_training(forward):
    """Generation stays eager, as it does in TRL under `torch_compile` too."""
    compiled = torch.compile(forward, dynamic=False)
    return lambda *arguments, **options: (compiled if torch.is_grad_enabled() else forward)(*arguments, **options)


def set_compiled(model, compiled):
    """Compiles by region: all layers share one graph, where `torch_compile=True` would compile each of them anew."""
    for name, kernel in HEAD_KERNELS.items():
        setattr(chunked_logprob, name, torch.compile(kernel, dynamic=False) if compiled else kernel)
    if compiled:
        for layer in model.model.layers:
            layer.forward = compiled_for_training(layer.forward)


def patch_head():
    """TRL computes logits for labelled positions alone only on a GPU, and has no setting to do so elsewhere."""
    trl.trainer.utils._use_triton = lambda device: True

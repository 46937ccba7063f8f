"""What the nn_*.py scripts share: recording a PyTorch module for packages/nn/test/layers/replay.ts."""
import base64
import json
from pathlib import Path

import torch

DTYPES = {torch.float32: "float32", torch.float64: "float32", torch.int64: "int32", torch.bool: "bool"}
STORED = {"float32": torch.float32, "int32": torch.int32, "bool": torch.uint8}
FIXTURES = Path(__file__).parents[2] / "packages/nn/test/layers/fixtures"


def encode(value):
    """Tensors, wherever they are in `value`, as their little-endian bytes."""
    if torch.is_tensor(value):
        dtype = DTYPES[value.dtype]
        data = value.detach().to(STORED[dtype]).contiguous().numpy().tobytes()
        return {"$tensor": base64.b64encode(data).decode(), "shape": list(value.shape), "dtype": dtype}
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    return [encode(item) for item in value] if isinstance(value, (list, tuple)) else value


def leaves(value):
    if torch.is_tensor(value):
        return [value]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else []
    return [leaf for item in items for leaf in leaves(item)]


def weighted_sum(outputs):
    """Weights each output by cos(0), cos(1), ..., so that no gradient cancels by symmetry."""
    return sum((y * torch.arange(y.numel()).cos().reshape(y.shape)).sum() for y in leaves(outputs) if y.requires_grad)


def record(layer, arguments, module, inputs, run=None, training=True):
    """
    `new nn[layer](...arguments)` is Fulgur's twin of `module`, and `inputs` are the arguments of its `forward`.
    `run(module, *inputs)` gives what that should return, where PyTorch's layout or signature differs.
    """
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.3)
    case = {"layer": layer, "arguments": arguments, "training": training, "state": encode(module.state_dict())}
    floats = [x.requires_grad_() for x in leaves(inputs) if x.is_floating_point()]
    module.train(training)
    outputs = run(module, *inputs) if run else module(*inputs)
    weighted_sum(outputs).backward()
    return case | encode({
        "inputs": inputs,
        "outputs": leaves(outputs),
        "inputGradients": [x.grad for x in floats],
        "gradients": {name: parameter.grad for name, parameter in module.named_parameters()},
        "buffersAfter": dict(module.named_buffers()),
    })


def write(name, cases):
    (FIXTURES / f"{name}.json").write_text("[\n" + ",\n".join(json.dumps(case) for case in cases) + "\n]\n")

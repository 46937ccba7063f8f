"""Records PyTorch's linear, embedding, norm and activation layers.

python scripts/reference/nn_basic.py
"""
import torch
from nn_cases import record, write
from torch import nn, randn

torch.manual_seed(0)
ids = torch.tensor([[0, 3, 3, 6], [6, 1, 0, 2]])
wide = lambda: torch.cat([randn(3, 5) * 3, torch.tensor([[0.0, -30, 30, 7, -4]])])

write("basic", [
    record("Linear", [5, 3], nn.Linear(5, 3), [randn(4, 5)]),
    record("Linear", [5, 5], nn.Linear(5, 5), [randn(2, 3, 5)]),
    record("Linear", [5, 3], nn.Linear(5, 3), [randn(5)]),
    record("Linear", [5, 3], nn.Linear(5, 3), [randn(0, 5)]),
    record("Linear", [5, 3, {"bias": False}], nn.Linear(5, 3, bias=False), [randn(2, 1, 3, 5)]),
    record("Embedding", [7, 3], nn.Embedding(7, 3), [ids]),
    record("Embedding", [7, 3], nn.Embedding(7, 3), [torch.tensor(2)]),
    record("Embedding", [7, 3, {"paddingIdx": 0}], nn.Embedding(7, 3, padding_idx=0), [ids]),
    record("Embedding", [7, 3, {"paddingIdx": -1}], nn.Embedding(7, 3, padding_idx=-1), [ids]),
    record("LayerNorm", [5], nn.LayerNorm(5), [randn(2, 3, 5)]),
    record("LayerNorm", [[3, 5], {"eps": 0.1, "bias": False}], nn.LayerNorm([3, 5], 0.1, bias=False), [randn(2, 3, 5)]),
    record("LayerNorm", [5, {"elementwiseAffine": False}], nn.LayerNorm(5, elementwise_affine=False), [randn(2, 5)]),
    record("RMSNorm", [5], nn.RMSNorm(5), [randn(2, 3, 5) * 1e-3]),
    record("RMSNorm", [[3, 5], {"eps": 0.1}], nn.RMSNorm([3, 5], 0.1), [randn(2, 3, 5)]),
    record("RMSNorm", [5, {"elementwiseAffine": False}], nn.RMSNorm(5, elementwise_affine=False), [randn(2, 5)]),
    record("Dropout", [0.5], nn.Dropout(0.5), [randn(2, 5)], training=False),
    record("Dropout", [1], nn.Dropout(1), [randn(2, 5)]),
    *[record(name, [], getattr(nn, name)(), [wide()]) for name in
      "Identity ReLU ReLU6 LeakyReLU ELU GELU SiLU Sigmoid Tanh Softplus Mish Hardsigmoid Hardswish".split()],
    record("LeakyReLU", [0.123], nn.LeakyReLU(0.123), [wide()]),
    record("ELU", [0.5], nn.ELU(0.5), [wide()]),
    record("GELU", [{"approximate": "tanh"}], nn.GELU("tanh"), [wide()]),
    *[record(name, [dim], getattr(nn, name)(dim), [randn(2, 3, 4)]) for name in ["Softmax", "LogSoftmax"] for dim in [-1, 1, 0]],
])

"""Records PyTorch's attention, transformer and recurrent layers.

python scripts/reference/nn_sequences.py
"""
import re

import torch
from nn_cases import record, write
from torch import nn, randn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

torch.manual_seed(0)
torch.backends.mha.set_fastpath_enabled(False)

snake = lambda options: {re.sub("[A-Z]", lambda m: "_" + m[0].lower(), key): value for key, value in options.items()}
padding = lambda steps, *lengths: torch.arange(steps) >= torch.tensor(lengths)[:, None]
future = lambda queries, keys: torch.ones(queries, keys, dtype=torch.bool).triu(1)
scattered = lambda *shape: (torch.rand(shape) < 0.4) & (torch.arange(shape[-1]) > 0)


def attention(options, tensors, named={}, training=True):
    def run(module, query, key, value, named):
        if named.get("isCausal"):  # In PyTorch it is only a hint about the mask.
            steps = [x.shape[int(module.batch_first)] for x in (query, key)]
            named = named | {"isCausal": False, "attnMask": future(*steps) | named.get("attnMask", False)}
        return module(query, key, value, **snake(named))

    module = nn.MultiheadAttention(6, 2, **snake(options))
    return record("MultiheadAttention", [6, 2, options], module, [*tensors, named], run, training)


def attentions():
    cross = lambda: [randn(2, 3, 6), randn(2, 4, 6), randn(2, 4, 6)]
    first = {"batchFirst": True}
    yield attention({}, [randn(3, 2, 6), randn(4, 2, 6), randn(4, 2, 6)])
    yield attention({"kdim": 3, "vdim": 5} | first, [randn(2, 3, 6), randn(2, 4, 3), randn(2, 4, 5)], {"averageAttnWeights": False})
    yield attention({"vdim": 5, "bias": False, "dropout": 0.5}, [randn(3, 2, 6), randn(4, 2, 6), randn(4, 2, 5)], training=False)
    yield attention({}, [randn(3, 6), randn(4, 6), randn(4, 6)], {"keyPaddingMask": padding(4, 3)[0], "attnMask": scattered(2, 3, 4)})
    for weights in [{}, {"needWeights": False}]:
        yield attention(first, cross(), {"keyPaddingMask": padding(4, 4, 2), "attnMask": scattered(4, 3, 4)} | weights)
        yield attention(first, cross(), {"keyPaddingMask": randn(2, 4), "attnMask": randn(3, 4)} | weights)
        yield attention(first, cross(), {"isCausal": True} | weights)
        yield attention(first, cross(), {"isCausal": True, "attnMask": scattered(3, 4)} | weights)
    yield attention(first, cross(), {"keyPaddingMask": padding(4, 0, 3), "needWeights": False})


def transformer(kind, options, inputs, masks={}, stack=None, dropped=None):
    """`stack` is the number of layers, and `dropped` names a dropout that is to drop everything."""
    options = {"dimFeedforward": 5, "dropout": 0.0} | options
    name = f"Transformer{kind}"
    module = getattr(nn, name + "Layer")(4, 2, **snake(options))
    if dropped:
        getattr(module, dropped).p = 1.0
    if stack:
        module = getattr(nn, name)(module, stack, nn.LayerNorm(4))

    def run(module, *given):
        *tensors, masks = given
        steps = [x.shape[int(options.get("batchFirst", False))] for x in tensors]
        causal = {"isCausal": "mask" if stack else "srcMask", "tgtIsCausal": "tgtMask", "memoryIsCausal": "memoryMask"}
        masks = masks | {mask: future(steps[0], steps[-(flag == "memoryIsCausal")]) for flag, mask in causal.items() if flag in masks}
        return module(*tensors, **snake(masks))

    case = record(name if stack else name + "Layer", [4, 2, options], module, [*inputs, masks], run, options["dropout"] == 0)
    return case | {"stack": stack, "dropped": dropped}


def transformers():
    src, both = lambda: [randn(2, 3, 4)], lambda: [randn(2, 3, 4), randn(2, 4, 4)]
    first = {"batchFirst": True}
    other = {"normFirst": True, "activation": "gelu", "layerNormEps": 0.1, "bias": False} | first
    yield transformer("Encoder", {"dropout": 0.5}, src())
    yield transformer("Encoder", other, src(), {"srcMask": scattered(3, 3), "srcKeyPaddingMask": padding(3, 2, 3)})
    yield transformer("Encoder", {}, [randn(3, 4)], {"isCausal": True})
    yield transformer("Encoder", first, src(), {"mask": scattered(3, 3), "srcKeyPaddingMask": padding(3, 2, 3)}, stack=2)
    yield transformer("Encoder", other, src(), {"isCausal": True}, stack=2)
    yield transformer("Decoder", {"dropout": 0.5}, [randn(3, 2, 4), randn(4, 2, 4)], {"tgtIsCausal": True})
    yield transformer("Decoder", other, both(), {"memoryIsCausal": True})
    yield transformer("Decoder", first, both(), {
        "tgtMask": scattered(3, 3), "memoryMask": scattered(3, 4),
        "tgtKeyPaddingMask": padding(3, 2, 3), "memoryKeyPaddingMask": padding(4, 4, 1),
    }, stack=2)
    small = first | {"bias": False}
    for dropped in ["dropout", "dropout1", "dropout2"]:
        yield transformer("Encoder", small, src(), dropped=dropped)
    for dropped in ["dropout1", "dropout2", "dropout3"]:
        yield transformer("Decoder", small, both(), dropped=dropped)


def recurrent(name, options, x, state=None, lengths=None, training=True):
    def run(module, x, named):
        hx, first = named.get("hx"), module.batch_first
        if lengths is None:
            return module(x, hx)
        packed, last = module(pack_padded_sequence(x, lengths, first, enforce_sorted=False), hx)
        return pad_packed_sequence(packed, first, total_length=x.shape[int(first)])[0], last

    named = {} if lengths is None else {"lengths": lengths}
    if state:
        named["hx"] = (randn(state), randn(state)) if name == "LSTM" else randn(state)
    return record(name, [2, 3, options], getattr(nn, name)(2, 3, **snake(options)), [x, named], run, training)


def recurrents(name):
    deep = {"numLayers": 2, "bidirectional": True}
    yield recurrent(name, {}, randn(4, 2, 2))
    yield recurrent(name, {"bias": False, "batchFirst": True}, randn(2, 1, 2), (1, 2, 3))
    yield recurrent(name, {"bidirectional": True}, randn(4, 2), (2, 3))
    yield recurrent(name, deep | {"batchFirst": True}, randn(3, 4, 2), (4, 3, 3), [2, 4, 1])
    yield recurrent(name, deep | {"dropout": 0.5}, randn(5, 2, 2), None, torch.tensor([3, 4]), training=False)
    yield recurrent(name, {"numLayers": 2, "dropout": 1.0}, randn(3, 2, 2))


write("sequences", [*attentions(), *transformers(), *recurrents("LSTM"), *recurrents("GRU")])

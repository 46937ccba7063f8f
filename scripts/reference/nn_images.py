"""Records PyTorch's convolutions, poolings and other layers for grids.

python scripts/reference/nn_images.py
"""
import re

import torch
from nn_cases import record, write
from torch import nn, randn


def channels_last(module, x):
    name = type(module).__name__
    lacks_batch = "Norm" not in name and x.dim() == {"1d": 2, "2d": 3}.get(name[-2:])
    axis = 0 if lacks_batch else 1
    return module(x.movedim(-1, axis).contiguous()).movedim(axis, -1)


def case(layer, *arguments, x, training=True, run=channels_last, **options):
    """`options` have Fulgur's names, and `x` is a channels-last tensor or its shape."""
    snake_case = lambda name: re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)
    keywords = {snake_case(name): tuple(value) if isinstance(value, list) else value for name, value in options.items()}
    module = getattr(nn, layer)(*arguments, **keywords)
    if getattr(module, "running_mean", None) is not None:
        module.running_mean.normal_()
        module.running_var.uniform_(0.5, 2)
        module.num_batches_tracked += 3
    x = x if torch.is_tensor(x) else randn(x)
    return record(layer, [*arguments, *([options] if options else [])], module, [x], run, training)


def cases():
    ties = lambda *shape: torch.randint(-2, 1, shape).float()
    image = (2, 5, 6, 2)
    return [
        case("Conv2d", 2, 3, 3, x=image),
        case("Conv2d", 2, 3, 3, x=(4, 4, 2), padding=1),
        case("Conv2d", 2, 3, 3, x=(0, 4, 4, 2), padding=1),
        case("Conv2d", 2, 3, 3, x=image, stride=2, padding=1, bias=False),
        case("Conv2d", 2, 3, 1, x=image, stride=2, padding="valid"),
        case("Conv2d", 2, 2, [2, 3], x=image, stride=[1, 2], padding=[2, 0]),
        case("Conv2d", 2, 2, [2, 4], x=image, padding="same"),
        case("Conv2d", 2, 2, [2, 3], x=image, padding="same", dilation=[3, 2]),
        case("Conv2d", 2, 2, 3, x=image, stride=2, padding=1, dilation=2),
        case("Conv2d", 4, 6, 3, x=(1, 4, 5, 4), stride=2, padding=1, groups=2),
        case("Conv2d", 2, 4, 3, x=image, stride=2, padding=1, groups=2),
        case("Conv2d", 2, 2, 3, x=image, stride=[1, 2], groups=2),
        case("Conv2d", 2, 2, 3, x=image, padding=2, dilation=2, groups=2),
        *[case("Conv2d", 2, 1, 3, x=(1, 3, 4, 2), padding=[2, 1], paddingMode=mode) for mode in ["reflect", "replicate", "circular"]],
        case("Conv1d", 2, 3, 3, x=(2, 7, 2), stride=2, padding=1),
        case("Conv1d", 2, 3, 2, x=(7, 2), padding="same", dilation=3, paddingMode="circular"),
        case("Conv1d", 3, 6, 3, x=(2, 7, 3), stride=2, groups=3),
        case("ConvTranspose2d", 2, 3, 2, x=(2, 2, 3, 2), stride=2),
        case("ConvTranspose2d", 2, 3, 3, x=(1, 2, 3, 2), stride=2, padding=1, outputPadding=1, bias=False),
        case("ConvTranspose2d", 4, 6, [1, 2], x=(1, 2, 2, 4), stride=[3, 1], outputPadding=[2, 0], groups=2),
        case("ConvTranspose2d", 2, 1, [2, 3], x=(2, 3, 2), padding=[0, 1], outputPadding=[2, 1], dilation=[3, 2]),
        case("BatchNorm1d", 3, x=(4, 3)),
        case("BatchNorm1d", 3, x=(2, 4, 3), eps=0.1, momentum=0.3, affine=False),
        case("BatchNorm1d", 3, x=(1, 3), training=False),
        case("BatchNorm2d", 2, x=(2, 2, 3, 2)),
        case("BatchNorm2d", 2, x=(2, 2, 3, 2), training=False),
        case("BatchNorm2d", 2, x=(2, 2, 3, 2), momentum=None, bias=False),
        *[case("BatchNorm2d", 2, x=(2, 2, 3, 2), trackRunningStats=False, training=mode) for mode in [True, False]],
        case("GroupNorm", 2, 6, x=(2, 2, 3, 6)),
        case("GroupNorm", 3, 3, x=(2, 4, 3), eps=0.1, affine=False),
        case("GroupNorm", 1, 4, x=(2, 4), bias=False),
        case("MaxPool2d", 2, x=image),
        case("MaxPool2d", 3, x=ties(*image), stride=2, padding=1),
        case("MaxPool2d", [2, 3], x=image, stride=2, padding=[1, 0], ceilMode=True),
        case("MaxPool2d", 2, x=ties(*image), stride=[1, 3], padding=1, dilation=[2, 3], ceilMode=True),
        case("MaxPool1d", 3, x=(2, 8, 2), stride=2, ceilMode=True),
        case("AvgPool2d", 2, x=image),
        case("AvgPool2d", 3, x=image, stride=2, padding=1, ceilMode=True),
        case("AvgPool2d", 3, x=image, stride=2, padding=1, ceilMode=True, countIncludePad=False),
        case("AvgPool2d", [2, 3], x=(5, 4, 2), ceilMode=True, divisorOverride=5),
        case("AvgPool1d", 4, x=(2, 7, 2), stride=3, padding=2, countIncludePad=False),
        *[case("AdaptiveAvgPool2d", size, x=(1, 5, 6, 2)) for size in [1, 3, [None, 4], [7, 1]]],
        *[case("AdaptiveMaxPool2d", size, x=ties(1, 5, 6, 2)) for size in [1, 3, [7, None]]],
        case("AdaptiveAvgPool1d", 3, x=(2, 7, 2)),
        case("AdaptiveMaxPool1d", 3, x=(2, 7, 2)),
        *[
            case("Upsample", x=(1, 3, 4, 2), mode=mode, **size)
            for mode in ["nearest", "nearest-exact", "bilinear", "bicubic", "area"]
            for size in [{"size": [5, 3]}, {"scaleFactor": 1.7}]
        ],
        case("Upsample", x=(2, 2, 3, 1), scaleFactor=2),
        *[case("Upsample", x=(1, 3, 4, 2), scaleFactor=[1.5, 0.4], mode=mode, alignCorners=True) for mode in ["bilinear", "bicubic"]],
        case("Upsample", x=(1, 3, 4, 1), scaleFactor=1.7, mode="bilinear", recomputeScaleFactor=True),
        case("Upsample", x=(2, 5, 2), scaleFactor=1.5, mode="linear"),
        case("Dropout2d", 0.5, x=(1, 2, 2, 2), training=False),
        case("Flatten", x=(2, 2, 3, 4)),
        case("Flatten", x=(2, 1, 4)),
        record("Flatten", [{"channelsLast": True}], nn.Flatten(), [randn(2, 3, 4)], channels_last),
        record("Flatten", [{"channelsLast": False}], nn.Flatten(), [randn(2, 3, 4)]),
    ]


if __name__ == "__main__":
    torch.manual_seed(0)
    write("images", cases())

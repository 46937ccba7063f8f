"""Records what PyTorch's optimizers and schedulers and timm's clipping give.

Usage: python scripts/reference/optim.py packages/nn/test/optim/fixtures
"""

import itertools
import json
import math
import re
import sys
import warnings
from pathlib import Path

import torch
from timm.utils import dispatch_clip_grad
from torch import optim
from torch.optim.lbfgs import _strong_wolfe

warnings.simplefilter("ignore")

# The same problem as in packages/nn/test/optim/problem.ts.
WEIGHT = [[0.5, -1.2, 0.3], [0.8, 0.1, -0.7]]
BIAS = [0.2, -0.4, 0.9]
X = torch.tensor([[1.0, 2.0], [-0.5, 0.3], [0.7, -1.1], [1.5, 0.4]])
Y = torch.tensor([[0.3, -0.2, 0.5], [-0.6, 0.1, 0.0], [0.9, -0.8, 0.4], [0.2, 0.7, -0.3]])

OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3}),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True, "weightDecay": 0.05}),
    ("SGD", {"lr": 0.1, "momentum": 0.5, "maximize": True, "weightDecay": 0.05}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": [0.3, 0.5], "amsgrad": True}),
    ("Adam", {"lr": 0.05, "eps": 0.01, "weightDecay": 0.1, "maximize": True}),
    ("Adam", {"lr": 0.05, "betas": [0.0, 0.99999], "weightDecay": 0.1, "decoupledWeightDecay": True}),
    ("AdamW", {"lr": 0.05}),
    ("AdamW", {"lr": 0.1, "betas": [0.8, 0.6], "weightDecay": 0.2, "amsgrad": True, "maximize": True}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "eps": 0.01, "centered": True}),
    ("RMSprop", {"momentum": 0.7, "weightDecay": 0.1, "maximize": True}),
    ("RMSprop", {"alpha": 0.9, "momentum": 0.5, "centered": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr": 0.2, "lrDecay": 0.3, "initialAccumulatorValue": 0.5, "eps": 0.01}),
    ("Adagrad", {"lr": 0.1, "weightDecay": 0.1, "maximize": True}),
    # LBFGS can magnify rounding. With a line search, cases are chosen so that moving the start by one unit in the
    # last place changes PyTorch's own losses by less than the tests' tolerance.
    ("LBFGS", {"lr": 0.5, "maxIter": 2}),
    ("LBFGS", {"lr": 0.1, "maxIter": 5, "maxEval": 3, "historySize": 2}),
    ("LBFGS", {"lr": 0.5, "toleranceGrad": 0.05}),
    ("LBFGS", {"lr": 0.5, "maxIter": 3, "toleranceChange": 0.01}),
    ("LBFGS", {"maxIter": 2, "maxEval": 3, "lineSearchFn": "strong_wolfe"}),
    ("LBFGS", {"lr": 0.1, "maxIter": 1, "maxEval": 20, "lineSearchFn": "strong_wolfe"}),
    ("LBFGS", {"lr": 0.1, "maxIter": 1, "maxEval": 2, "lineSearchFn": "strong_wolfe"}),
    ("LBFGS", {"lr": 8.0, "maxIter": 1, "maxEval": 2, "lineSearchFn": "strong_wolfe"}),
]

LINEAR = ("LinearLR", {"startFactor": 0.1, "totalIters": 3})
SCHEDULERS = [
    ("StepLR", {"stepSize": 3}),
    ("MultiStepLR", {"milestones": [8, 2, 2], "gamma": 0.5}),
    ("ExponentialLR", {"gamma": 0.8}),
    ("ConstantLR", {}),
    ("LinearLR", {}),
    ("LinearLR", {"startFactor": 1.0, "endFactor": 0.0, "totalIters": 9}),
    ("CosineAnnealingLR", {"tMax": 3, "etaMin": 0.001}),
    ("CosineAnnealingLR", {"tMax": 12}),
    ("CosineAnnealingWarmRestarts", {"t0": 4}),
    ("CosineAnnealingWarmRestarts", {"t0": 2, "tMult": 2, "etaMin": 0.001}),
    ("OneCycleLR", {"maxLr": [0.5, 0.2], "totalSteps": 12}),
    ("OneCycleLR", {"maxLr": 1.0, "epochs": 2, "stepsPerEpoch": 7, "threePhase": True, "annealStrategy": "linear"}),
    ("OneCycleLR", {"maxLr": 1.0, "totalSteps": 13, "pctStart": 0.5, "divFactor": 4, "finalDivFactor": 8,
                    "baseMomentum": [0.5, 0.6], "maxMomentum": 0.7}),
    ("OneCycleLR", {"maxLr": 1.0, "totalSteps": 13, "cycleMomentum": False}),
    ("ReduceLROnPlateau", {"patience": 1, "factor": 0.5}),
    ("ReduceLROnPlateau", {"patience": 0, "cooldown": 2, "threshold": 0.2, "minLr": [0.005, 0.0]}),
    ("ReduceLROnPlateau", {"mode": "max", "patience": 1, "threshold": 0.3, "thresholdMode": "abs", "eps": 0.001}),
    ("SequentialLR", {"schedulers": [LINEAR, ("CosineAnnealingLR", {"tMax": 9})], "milestones": [3]}),
    ("SequentialLR", {"schedulers": [("ConstantLR", {"totalIters": 4}), ("ExponentialLR", {"gamma": 0.5}), LINEAR],
                      "milestones": [2, 7]}),
    ("SequentialLR", {"schedulers": [LINEAR, ("CosineAnnealingWarmRestarts", {"t0": 3})], "milestones": [4]}),
]
METRICS = [1.0, 0.9, 0.95, 0.91, 1.4, 0.7, 0.7, 0.69999, 0.8, 2.0, 0.1, 0.3]
BY_HAND = {"step": 5, "lr": 0.07}

CLIPS = [("norm", 0.1, p) for p in (0.5, 1, 2, 3, "inf")] + [("norm", 100, 2), ("value", 0.05, 2)]
CLIPS += [("agc", 0.1, p) for p in (1, 2, 3, "inf")]

LINE_SEARCHES = itertools.product((1, 7, 40), (0.002, 0.3, 0.9, 3, 50), (1, 25))


def keywords(options):
    special = {"tMax": "T_max", "t0": "T_0", "tMult": "T_mult"}
    return {special.get(k) or re.sub("[A-Z]", lambda m: "_" + m[0].lower(), k): v for k, v in options.items()}


def parameters():
    return [torch.tensor(values, requires_grad=True) for values in (WEIGHT, BIAS)]


def loss_of(weight, bias):
    return ((torch.tanh(X @ weight + bias) - Y) ** 2).mean()


def flat(tensors):
    return [float(f"{value:.8g}") for tensor in tensors for value in tensor.flatten().tolist()]


def record_optimizer(name, options):
    params = parameters()
    optimizer = getattr(optim, name)(params, **keywords(options))
    losses = []

    def closure():
        optimizer.zero_grad()
        losses.append(loss_of(*params))
        losses[-1].backward()
        return losses[-1]

    for _ in range(6):
        optimizer.step(closure)
    return {"name": name, "options": options, "losses": flat(losses), "params": flat(params)}


def make_scheduler(optimizer, name, options):
    if "schedulers" in options:
        options = {**options, "schedulers": [make_scheduler(optimizer, *inner) for inner in options["schedulers"]]}
    return getattr(optim.lr_scheduler, name)(optimizer, **keywords(options))


def record_scheduler(name, options):
    weight, bias = parameters()
    optimizer = optim.SGD([{"params": [weight]}, {"params": [bias], "lr": 0.02}], lr=0.1, momentum=0.9)
    scheduler = make_scheduler(optimizer, name, options)
    rows = []
    for step, metric in enumerate(METRICS):
        rows.append([float(f"{group[key]:.12g}") for key in ("lr", "momentum") for group in optimizer.param_groups])
        if step == BY_HAND["step"]:
            optimizer.param_groups[0]["lr"] = BY_HAND["lr"]
        scheduler.step(*([metric] if name == "ReduceLROnPlateau" else []))
    return {"name": name, "options": options, "rows": rows}


def record_clip(mode, value, p):
    weight, bias = parameters()
    loss_of(weight, bias).backward()
    # PyTorch keeps output units on the first axis.
    transposed = weight.detach().T.clone().requires_grad_()
    transposed.grad = weight.grad.T.clone()
    norm = torch.nn.utils.get_total_norm([transposed.grad, bias.grad], float(p))
    dispatch_clip_grad([transposed, bias], value, mode, float(p))
    return {"mode": mode, "value": value, "p": p, "norm": norm.item(), "grads": flat([transposed.grad.T, bias.grad])}


def record_line_search(frequency, first, max_trials):
    """Searches a bumpy curve in float64, so that every trial can be compared."""
    lengths = []

    def at(x):
        slope = 4 * x**3 - 1 - frequency * math.cos(frequency * x)
        return x**4 - x - math.sin(frequency * x), torch.tensor([slope], dtype=torch.float64)

    def objective(_start, length, _direction):
        lengths.append(float(length))
        return at(lengths[-1])

    loss, grad = at(0.0)
    best = _strong_wolfe(objective, None, first, torch.ones_like(grad), loss, grad, grad[0], max_ls=max_trials)[2]
    return {"frequency": frequency, "first": first, "maxTrials": max_trials, "lengths": lengths, "best": float(best)}


def write(name, cases, **shared):
    head = json.dumps({"torch": torch.__version__, **shared})[:-1]
    lines = ",\n".join(json.dumps(case) for case in cases)
    (Path(sys.argv[1]) / f"{name}.json").write_text(f'{head}, "cases": [\n{lines}\n]}}\n')


write("optimizers", [record_optimizer(*case) for case in OPTIMIZERS])
write("schedulers", [record_scheduler(*case) for case in SCHEDULERS], metrics=METRICS, byHand=BY_HAND)
write("clipping", [record_clip(*case) for case in CLIPS])
write("line-search", [record_line_search(*case) for case in LINE_SEARCHES])

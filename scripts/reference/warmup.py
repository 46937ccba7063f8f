"""Records the rates that transformers' warm-up schedules give.

Usage: python scripts/reference/warmup.py packages/nn/test/optim/fixtures/warmup.json
"""

import json
import re
import sys
import warnings
from pathlib import Path

import torch
import transformers
from transformers import optimization

warnings.simplefilter("ignore")

STEPS = 15
SPANS = [
    {"numWarmupSteps": 3, "numTrainingSteps": 12},
    {"numWarmupSteps": 0, "numTrainingSteps": 7},
    {"numWarmupSteps": 2.4, "numTrainingSteps": 12},
    {"numWarmupSteps": 0.1, "numTrainingSteps": 1},
    {"numWarmupSteps": 9, "numTrainingSteps": 5},
]
DECAYS = {
    "getLinearScheduleWithWarmup": [],
    "getCosineScheduleWithWarmup": [{"numCycles": 1.25}],
    "getCosineWithHardRestartsScheduleWithWarmup": [{"numCycles": 3}],
    "getPolynomialDecayScheduleWithWarmup": [{"lrEnd": 0.01, "power": 2.5}],
}
CASES = [
    *[(name, span) for name in DECAYS for span in SPANS],
    *[(name, {**SPANS[0], **more}) for name, variants in DECAYS.items() for more in variants],
    *[("getConstantScheduleWithWarmup", {"numWarmupSteps": steps}) for steps in (0, 2.4, 4)],
    *[("getInverseSqrtSchedule", {"numWarmupSteps": steps}) for steps in (0, 2.4, 4)],
    ("getInverseSqrtSchedule", {"numWarmupSteps": 4, "timescale": 2}),
]


def snake(name):
    return re.sub("[A-Z]", lambda match: "_" + match[0].lower(), name)


def record(name, options):
    first, second = (torch.zeros(1, requires_grad=True) for _ in range(2))
    optimizer = torch.optim.SGD([{"params": [first]}, {"params": [second], "lr": 0.02}], lr=0.1)
    scheduler = getattr(optimization, snake(name))(optimizer, **{snake(key): value for key, value in options.items()})
    rows = []
    for _ in range(STEPS):
        rows.append([round(lr, 14) for lr in scheduler.get_last_lr()])
        scheduler.step()
    return {"name": name, "options": options, "rows": rows}


lines = ",\n".join(json.dumps(record(*case)) for case in CASES)
Path(sys.argv[1]).write_text(f'{{"transformers": "{transformers.__version__}", "cases": [\n{lines}\n]}}\n')

"""Records what Lightning's weight averaging, fine-tuning, rate monitor and rate finder give on the tests' toy model.

Usage: python scripts/reference/training_aids.py packages/callbacks/test/fixtures/training-aids.json
"""

import json
import math
import sys
import tempfile

import lightning as L
import torch
from lightning.pytorch import callbacks as C
from lightning.pytorch.loggers import Logger
from lightning.pytorch.tuner import Tuner
from timm.utils import adaptive_clip_grad
from torch.utils.data import DataLoader, TensorDataset


def loader(size):
    x = torch.tensor([[math.sin(i + 1), math.cos(3 * i)] for i in range(size)])
    return DataLoader(TensorDataset(x, 2 * x[:, :1] - x[:, 1:]), batch_size=4)


class Toy(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.backbone = torch.nn.Linear(2, 1, bias=False)
        self.backbone.weight.data = torch.tensor([[0.5, 0.25]])
        self.bias = torch.nn.Parameter(torch.zeros(1))
        self.val_losses = []

    def training_step(self, batch):
        return torch.nn.functional.mse_loss(self.backbone(batch[0]) + self.bias, batch[1])

    def validation_step(self, batch):
        self.val_losses.append(self.training_step(batch).item())

    def configure_optimizers(self):
        return torch.optim.Adam([p for p in self.parameters() if p.requires_grad], lr=0.05)


class Scheduled(Toy):
    def configure_optimizers(self):
        groups = [{"params": [self.backbone.weight], "name": "body"}, {"params": [self.bias], "lr": 0.2}]
        optimizer = torch.optim.SGD(groups, lr=0.1, momentum=0.5, weight_decay=0.01)
        return [optimizer], [{"scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5), "interval": "step"}]


class Plain(Toy):
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class Conv(L.LightningModule):
    """Made of layers that `nn` has too. Its weights are a formula of their positions."""

    def __init__(self):
        super().__init__()
        nn = torch.nn
        self.backbone = nn.Sequential(nn.Conv1d(1, 3, 1, bias=False), nn.Tanh(), nn.BatchNorm1d(3))
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(6, 1))
        for index, parameter in enumerate(self.parameters()):
            parameter.data = (torch.arange(parameter.numel()) + index).cos().reshape(parameter.shape) / 2

    def training_step(self, batch):
        return torch.nn.functional.mse_loss(self.head(self.backbone(batch[0][:, None])), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD([p for p in self.parameters() if p.requires_grad], lr=0.05)


class Clipped(Conv):
    def configure_gradient_clipping(self, *_, **__):
        adaptive_clip_grad(self.parameters(), 0.2)


class FrozenNorm(C.BackboneFinetuning):
    """Lightning's own does not hand train_bn on to freeze."""

    def freeze_before_training(self, module):
        self.freeze(module.backbone, train_bn=False)


def state(model, *callbacks):
    trainer(callbacks=list(callbacks)).fit(model, loader(16))
    # Lightning averages the count of batches, rounding down at each step. Fulgur copies it.
    averaged = any(isinstance(callback, C.WeightAveraging) for callback in callbacks)
    return {name: x.flatten().tolist() for name, x in model.state_dict().items() if x.is_floating_point() or not averaged}


class Rows(Logger):
    name, version = "rows", 0

    def __init__(self):
        super().__init__()
        self.rows = []

    def log_hyperparams(self, *_):
        pass

    def log_metrics(self, metrics, step):
        if any(name.startswith("lr-") for name in metrics):
            self.rows.append({"step": step, **metrics})


class LateSWA(C.WeightAveraging):
    def should_update(self, step_idx=None, epoch_idx=None):
        return epoch_idx is not None and epoch_idx >= 1


def trainer(**options):
    quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False)
    return L.Trainer(**{**quiet, "max_epochs": 3, "num_sanity_val_steps": 0, **options})


def fit(model, *callbacks, **options):
    trainer(callbacks=list(callbacks), **options).fit(model, loader(16), loader(8))
    return {"weights": model.backbone.weight[0].tolist() + model.bias.tolist(), "valLosses": model.val_losses}


def rows(model, *callbacks, **options):
    logger = Rows()
    return {**fit(model, *callbacks, logger=logger, log_every_n_steps=3, **options), "rows": logger.rows}


def sweep(**options):
    with tempfile.TemporaryDirectory() as folder:
        tuner = Tuner(trainer(max_epochs=-1, default_root_dir=folder))
        finder = tuner.lr_find(Plain(), loader(16), num_training=40, update_attr=False, **options)
    return {**finder.results, "suggestion": finder.suggestion()}


recorded = {
    "swa": fit(Toy(), C.WeightAveraging(), accumulate_grad_batches=2),
    "lateSwa": fit(Toy(), LateSWA()),
    "ema": fit(
        Toy(),
        C.EMAWeightAveraging(decay=0.7, update_every_n_steps=2, update_starting_at_step=1, update_starting_at_epoch=1),
    ),
    "scheduled": rows(Scheduled(), C.LearningRateMonitor(log_momentum=True, log_weight_decay=True), max_epochs=2),
    "backbone": rows(Toy(), C.BackboneFinetuning(1, lambda e: e), C.LearningRateMonitor(), max_epochs=4),
    "nn": {
        "agc": state(Clipped()),
        "ema": state(Conv(), C.EMAWeightAveraging(decay=0.7)),
        "thawed": state(Conv(), C.BackboneFinetuning(1, train_bn=True)),
        "frozen": state(Conv(), FrozenNorm(train_bn=False)),
    },
    # Steep, since each step at too high a rate magnifies the rounding of those before it.
    "exponential": sweep(min_lr=1e-4, max_lr=1e8),
    "linear": sweep(min_lr=1e-4, max_lr=0.2, mode="linear", early_stop_threshold=None),
}
with open(sys.argv[1], "w") as file:
    file.write(json.dumps(recorded) + "\n")

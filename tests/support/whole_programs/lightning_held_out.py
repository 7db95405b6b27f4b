"""Held-out programs that train with Lightning."""

import time

import lightning
import numpy as np
import torch
from lightning_programs import TokenModule, create_trainer
from timed_loop import run_programs
from torch.utils.data import DataLoader
from torch_models import VOCABULARY_SIZE, sample_tokens


def create_device_loader(batch_count, token_count):
    tokens = torch.randint(VOCABULARY_SIZE, (batch_count, token_count), device="cuda")
    return DataLoader(tokens, batch_size=None)


class ContrastiveModule(TokenModule):
    def __init__(self):
        super().__init__()
        self.generator = np.random.default_rng(0)

    def training_step(self, batch, batch_index):
        negatives = sample_tokens(self.generator, len(batch))
        return super().training_step(torch.cat([batch, negatives]), batch_index)


class ThroughputMeter(lightning.Callback):
    def __init__(self, interval):
        self.interval, self.timestamps = interval, []

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_index):
        if batch_index % self.interval == 0:
            torch.cuda.synchronize()  # throughput_meter
            self.timestamps.append(time.perf_counter())


def run_throughput_meter(fixed):
    """A callback synchronizes to time each micro-batch. Fix: time 200 of them at once."""
    trainer = create_trainer(ThroughputMeter(200 if fixed else 1), step_count=44)
    trainer.accumulate_grad_batches = 4
    trainer.fit(ContrastiveModule(), create_device_loader(2000, 5120))


class ValidatedModule(TokenModule):
    def validation_step(self, batch, batch_index):
        self.log("validation_loss", self.model(batch).square().mean(), batch_size=len(batch))


def run_validated_training():
    trainer = create_trainer(step_count=33)
    trainer.accumulate_grad_batches, trainer.val_check_interval = 2, 12
    loaders = create_device_loader(1000, 20480), create_device_loader(3, 20480)
    trainer.fit(ValidatedModule(), *loaders)


if __name__ == "__main__":
    run_programs(globals())

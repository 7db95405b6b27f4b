"""Held-out programs in plain PyTorch."""

import numpy as np
import torch
from timed_loop import iterate_steps, run_programs
from torch import nn
from torch.cuda import synchronize
from torch.utils.data import DataLoader, Subset
from torch_models import (
    VOCABULARY_SIZE,
    WIDTH,
    Learner,
    TokenDataset,
    build_mlp,
    build_token_model,
    create_activations,
)
from torch_programs import capture_graph


def count_positives(scores, thresholds):
    return [sum(score > limit for score in scores) for limit in thresholds]  # threshold_sweep


def run_threshold_sweep(fixed):
    """The validation of each epoch sweeps thresholds in pure Python. Fix: np.searchsorted."""
    learner, thresholds = Learner(build_mlp()), np.linspace(0, 1, 100).tolist()
    *training_batches, validation_batch = create_activations(5 * 4096).chunk(5)
    for epoch in iterate_steps(synchronize, warmup_count=1):
        for batch in training_batches:
            learner.train_step(batch)
        with torch.no_grad():
            scores = learner.model(validation_batch)[:, 0].float().sigmoid().cpu().numpy()
        if fixed:
            counts = len(scores) - np.searchsorted(np.sort(scores), thresholds, side="right")
        else:
            counts = count_positives(scores.tolist(), thresholds)
        print(f"epoch {epoch}: {counts[50]} positives at threshold {thresholds[50]:.2f}")


def run_policy_rollout(fixed):
    """Each critic update follows a rollout of 512 environments. Fix: a CUDA graph of it."""
    critic, policy = Learner(build_mlp()), build_mlp(128, 3)
    trajectory = create_activations(129 * 512, 128).view(129, 512, 128)
    states = trajectory.unbind()

    @torch.no_grad()
    def collect_rollout():
        for state, successor in zip(states[:-1], states[1:], strict=True):
            action = policy(state) + 0.1 * torch.randn_like(state)  # policy_rollout
            torch.lerp(state, action, 0.05, out=successor)
        states[0].copy_(states[-1])

    collect = capture_graph(collect_rollout).replay if fixed else collect_rollout
    for _ in iterate_steps(synchronize):
        collect()
        critic.train_step(trajectory[1:].view(-1, WIDTH))


def run_epoch_workers(fixed):
    """Each short epoch starts new DataLoader workers. Fix: persistent_workers=True."""
    dataset, learner = Subset(TokenDataset(), range(96)), Learner(build_token_model())
    loader = DataLoader(
        dataset, 16, shuffle=True, num_workers=3, pin_memory=True, persistent_workers=fixed
    )
    for _ in iterate_steps(synchronize, 6, warmup_count=1):
        for tokens in loader:  # epoch_workers
            learner.train_step(tokens.cuda(non_blocking=True))


def run_offloaded_layers(fixed):
    """Each layer's pinned weights are uploaded just before use. Fix: prefetch on a copy stream."""
    layers = [(create_activations(WIDTH) / 64).cpu().pin_memory() for _ in range(10)]
    prompts, compute_stream = create_activations(12288), torch.cuda.current_stream()
    copy_stream = torch.cuda.Stream() if fixed else None
    for _ in iterate_steps(synchronize):
        hidden = prompts
        for host_weights in layers:
            with torch.cuda.stream(copy_stream):
                weights = host_weights.to("cuda", non_blocking=True)  # offloaded_layers
            if fixed:
                compute_stream.wait_stream(copy_stream)
                weights.record_stream(compute_stream)
            hidden = nn.functional.linear(hidden, weights).relu_()
        hidden[-1].argmax().item()


def run_accumulated_epochs():
    model = build_token_model()
    optimizer = torch.optim.AdamW(model[1].parameters(), lr=1e-4, fused=True)
    tokens = torch.randint(VOCABULARY_SIZE, (7, 16384), device="cuda")
    for epoch in iterate_steps(synchronize, 7, warmup_count=1):
        for micro_batches in tokens[:6].split(3):
            for batch in micro_batches:
                (model(batch).square().mean() / len(micro_batches)).backward()
            nn.utils.clip_grad_norm_(model[1].parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        with torch.no_grad():
            print(f"epoch {epoch}: validation loss {model(tokens[6]).square().mean().item():.5f}")


if __name__ == "__main__":
    run_programs(globals())

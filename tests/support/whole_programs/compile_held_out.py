"""Held-out programs that use torch.compile."""

import torch
from timed_loop import iterate_steps, run_programs
from torch.cuda import synchronize
from torch_models import build_mlp, create_activations


class AnnealedLoss(torch.nn.Module):
    def __init__(self, update_count):
        super().__init__()
        self.model, self.update_count = build_mlp(depth=1), update_count

    def forward(self, batch):
        return self.model(batch).square().mean() / (1 + self.update_count)


def run_update_counter(fixed):
    """Dynamo guards on a module's integer counter, which each update changes. Fix: a tensor."""
    torch.compiler.reset()
    module = AnnealedLoss(torch.zeros((), device="cuda") if fixed else 0)
    compute_loss = torch.compile(module, backend="aot_eager")
    optimizer = torch.optim.SGD(module.parameters(), lr=1e-3)
    micro_batches = [create_activations(16384) for _ in range(4)]
    with torch._dynamo.config.patch(recompile_limit=256):
        for _ in iterate_steps(synchronize, 7, warmup_count=1):
            for batch in micro_batches:
                loss = compute_loss(batch)  # update_counter
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            module.update_count += 1


if __name__ == "__main__":
    run_programs(globals())

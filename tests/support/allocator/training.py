"""Deterministic training that allocates and frees in each step. Prints a hash of its weights."""

import hashlib
import os

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch  # noqa: E402

torch.use_deterministic_algorithms(True)
torch.manual_seed(1)
model = torch.nn.Sequential(torch.nn.Linear(1024, 4096), torch.nn.ReLU(), torch.nn.Linear(4096, 8))
optimizer = torch.optim.SGD(model.cuda().parameters(), lr=0.01, momentum=0.9)
data = torch.randn(4200, 1024)

for step in range(40):
    inputs = data[step : step + 4096].pin_memory().to("cuda", non_blocking=True)
    optimizer.zero_grad()
    (model(inputs) - 1).square().mean().backward()
    optimizer.step()
    del inputs
    # These return the freed blocks of PyTorch's own caches to the driver, and so to boost.
    torch.cuda.empty_cache()
    torch._C._host_emptyCache()

weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
assert weights.isfinite().all()
print(hashlib.sha256(weights.cpu().numpy().tobytes()).hexdigest())

"""Times PyTorch's checkpoint transfers and its caching allocator, and prints name=number lines.

boost_targets.py runs it. With an argument, it times the InstantTensor in that directory instead.
"""

import os
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

import safetensors.torch
import torch

StateDict = dict[str, torch.Tensor]

DEVICE = "cuda:0"
WIDTH = 1024


def create_state_dict(row_counts: list[int], has_biases: bool) -> StateDict:
    """Weights in bfloat16, of 2 KiB a row."""
    return {
        f"layers.{index:03}.{kind}": torch.randn(shape, dtype=torch.bfloat16, device=DEVICE)
        for index, row_count in enumerate(row_counts)
        for kind, shape in (("weight", (row_count, WIDTH)), ("bias", (row_count,)))
        if has_biases or kind == "weight"
    }


def create_checkpoints() -> dict[str, StateDict]:
    """About 0.5 GB each: weights of 2 to 8 MiB with their biases, and weights of 32 MiB."""
    return {
        "small": create_state_dict([3 * WIDTH, WIDTH, 4 * WIDTH, 4 * WIDTH] * 20, has_biases=True),
        "large": create_state_dict([16 * WIDTH] * 16, has_biases=False),
    }


def move_tensors(tensors: StateDict, device: str) -> StateDict:
    return {name: tensor.to(device) for name, tensor in tensors.items()}


def report_metric(name: str, measure: Callable[[], float]) -> None:
    try:
        print(f"{name}={measure():.4f}", flush=True)
    except Exception:
        print(f"{name} FAILED: {traceback.format_exc(limit=-1)}", flush=True)


def measure_gb_per_s(
    transfer: Callable[[], StateDict], expected: StateDict, empty_cache: bool = False
) -> float:
    """The median rate of 3 transfers after a first one. Checks the last result."""
    durations_s, host_results = [], []
    for _ in range(4):
        result: StateDict = {}
        if empty_cache:
            torch.cuda.empty_cache()
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = transfer()
        torch.cuda.synchronize()
        durations_s.append(time.perf_counter() - start)
        if next(iter(result.values())).is_cpu:
            host_results.append(result)  # If it were freed, malloc could reuse its resident pages.
    for name, tensor in expected.items():
        if not torch.equal(result[name].to(DEVICE), tensor):
            raise ValueError(f"tensor {name} differs from its source")
    byte_count: int = sum(tensor.nbytes for tensor in expected.values())
    return byte_count / statistics.median(durations_s[1:]) / 1e9


def report_rate(
    name: str, transfer: Callable[[], StateDict], expected: StateDict, empty_cache: bool = False
) -> None:
    report_metric(f"{name}_gb_per_s", lambda: measure_gb_per_s(transfer, expected, empty_cache))


def measure_training_step_us(empty_cache: bool) -> float:
    """Short steps of changing batch size, so that the caching allocator is part of their time."""
    layers = [torch.nn.Linear(WIDTH, WIDTH, device=DEVICE) for _ in range(4)]
    model = torch.nn.Sequential(*layers)
    inputs = torch.randn(1024, WIDTH, device=DEVICE)

    def time_epoch() -> float:
        start = time.perf_counter()
        for batch_size in range(128, 1025, 128):
            model(inputs[:batch_size]).square().mean().backward()
            if empty_cache:
                torch.cuda.empty_cache()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / 8

    return 1e6 * statistics.median(time_epoch() for _ in range(31))


def load_then_upload(path: Path) -> StateDict:
    return move_tensors(safetensors.torch.load_file(path), DEVICE)


def measure_pinned_ceilings(size: str, weights: StateDict, path: Path) -> None:
    """The same Python code with pinned host tensors, which no copy of pageable memory can beat."""
    buffer = torch.empty(sum(tensor.nbytes for tensor in weights.values()), dtype=torch.uint8)
    parts = buffer.pin_memory().split([tensor.nbytes for tensor in weights.values()])
    pinned = {
        name: part.view(tensor.dtype).view(tensor.shape)
        for part, (name, tensor) in zip(parts, weights.items(), strict=True)
    }

    def download() -> StateDict:
        return {name: pinned[name].copy_(tensor) for name, tensor in weights.items()}

    def upload() -> StateDict:
        return {name: pinned[name].to(DEVICE) for name in safetensors.torch.load_file(path)}

    report_rate(f"{size}_to_pinned", download, weights)
    report_rate(f"{size}_load_then_pinned_cuda", upload, weights)


def measure_safetensors(size: str, weights: StateDict, path: Path) -> None:
    report_rate(f"{size}_load_then_cuda", partial(load_then_upload, path), weights)
    report_rate(f"{size}_load_to_cuda", partial(safetensors.torch.load_file, path, DEVICE), weights)
    report_rate(f"{size}_to_cpu", partial(move_tensors, weights, "cpu"), weights)


def measure_serialization(weights: StateDict, directory: Path) -> None:
    """Each load also checks the file that the preceding save wrote."""
    path = directory / "saved"

    def save(write: Callable[[StateDict, Path], None]) -> StateDict:
        path.unlink(missing_ok=True)
        write(weights, path)
        return weights

    report_rate("safetensors_save", partial(save, safetensors.torch.save_file), weights)
    report_rate("empty_cache_load", partial(load_then_upload, path), weights, empty_cache=True)
    report_rate("torch_save", partial(save, torch.save), weights)
    report_rate("torch_load", partial(torch.load, path, map_location=DEVICE), weights)
    report_rate("torch_load_mmap", partial(torch.load, path, DEVICE, mmap=True), weights)


def measure_transformers(directory: Path) -> None:
    """A Llama of 285 MB with random weights."""
    import transformers

    transformers.logging.disable_progress_bar()
    config = transformers.LlamaConfig(
        vocab_size=4 * WIDTH,
        hidden_size=WIDTH,
        intermediate_size=4 * WIDTH,
        num_hidden_layers=8,
        num_attention_heads=8,
    )
    with torch.device(DEVICE):
        model = transformers.LlamaForCausalLM(config).to(torch.bfloat16)
    weights: StateDict = model.state_dict()

    def save() -> StateDict:
        model.save_pretrained(directory)
        return weights

    def load() -> StateDict:
        return dict(type(model).from_pretrained(directory, device_map=DEVICE).state_dict())

    report_rate("save_pretrained", save, weights)
    report_rate("from_pretrained", load, weights)


def measure_instanttensor(size: str, weights: StateDict, path: Path) -> None:
    """Uses the backends that read the page cache."""
    import instanttensor

    def load_tensors(backend_name: str) -> StateDict:
        backend = instanttensor.Backend[backend_name]
        with instanttensor.safe_open(str(path), framework="pt", device=0, backend=backend) as file:
            return dict(file.tensors())

    for name in ("MMAP", "URING_BUFFERED"):
        report_rate(f"{size}_instanttensor_{name.lower()}", partial(load_tensors, name), weights)


def measure_checkpoints(directory: Path, *measures: Callable[[str, StateDict, Path], None]) -> None:
    for size, weights in create_checkpoints().items():
        path = directory / f"{size}.safetensors"
        safetensors.torch.save_file(weights, path)
        for measure in measures:
            measure(size, weights, path)
        path.unlink()


def measure_pytorch(directory: Path) -> None:
    measure_checkpoints(directory, measure_safetensors, measure_pinned_ceilings)
    tensor = {"tensor": torch.randn(64 << 20, device=DEVICE)}
    report_rate("tensor_to_cpu", partial(move_tensors, tensor, "cpu"), tensor)
    # These rows are slow, so they get 126 MB.
    measure_serialization(create_state_dict([3 * WIDTH] * 20, has_biases=True), directory)
    report_metric("caching_allocator_us", partial(measure_training_step_us, False))
    report_metric("empty_cache_us", partial(measure_training_step_us, True))
    measure_transformers(directory / "model")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        if sys.argv[1:]:
            os.environ["INSTANTTENSOR_CACHE_BUFFER"] = "1"  # Lets it keep its pinned buffers.
            sys.path.insert(0, sys.argv[1])
            measure_checkpoints(Path(directory), measure_instanttensor)
        else:
            measure_pytorch(Path(directory))


if __name__ == "__main__":
    main()

"""Held-out programs that run timm models for inference."""

import random

import timm
import torch
from timed_loop import iterate_steps, run_programs
from torch.cuda import synchronize

MAX_FACE_COUNT = 64


@torch.no_grad()
def run_face_crops(fixed):
    """cuDNN tunes for each new number of faces in a frame. Fix: pad to MAX_FACE_COUNT."""
    torch.backends.cudnn.benchmark = True
    model = timm.create_model("resnet18", features_only=True, out_indices=(1,)).cuda().eval()
    crops, generator = torch.rand(MAX_FACE_COUNT, 3, 160, 160, device="cuda"), random.Random(0)
    for _ in iterate_steps(synchronize, 16, warmup_count=1):
        face_count = generator.randrange(32, MAX_FACE_COUNT)
        (features,) = model(crops if fixed else crops[:face_count])  # face_crops
        features[:face_count].mean((2, 3)).cpu()


@torch.no_grad()
def run_video_tagging():
    with torch.device("cuda"):
        model = timm.create_model("vit_base_patch16_224")
        # Frames arrive as patches, because a 3-channel convolution may not use tensor cores.
        model.patch_embed = torch.nn.Linear(768, model.embed_dim)
    model.bfloat16().eval()
    clips = torch.randint(256, (2, 192, 196, 768), dtype=torch.uint8).pin_memory()
    tags = torch.empty(2, 192, dtype=torch.int64).pin_memory()
    copy_stream, compute_stream = torch.cuda.Stream(), torch.cuda.current_stream()
    finished_events, tag_log = [torch.cuda.Event(), torch.cuda.Event()], []
    for step in iterate_steps(synchronize):
        current, previous = step % 2, (step - 1) % 2
        with torch.cuda.stream(copy_stream):
            frames = clips[current].cuda(non_blocking=True)
        compute_stream.wait_stream(copy_stream)
        frames.record_stream(compute_stream)
        tags[current].copy_(model(frames.bfloat16() / 255).argmax(1), non_blocking=True)
        finished_events[current].record()
        if step:
            finished_events[previous].synchronize()
            tag_log += tags[previous].tolist()


if __name__ == "__main__":
    run_programs(globals())

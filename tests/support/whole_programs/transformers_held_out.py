"""Held-out programs that serve a BERT with random weights."""

import contextlib
import difflib
import gc
import multiprocessing
import queue
import random
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from timed_loop import iterate_steps, run_programs, run_thread
from torch.cuda import synchronize
from transformers import AutoModel, AutoModelForTokenClassification, BertConfig

VOCABULARY_SIZE = 30522
BATCH_SHAPE = (64, 512)
FORK_CONTEXT = multiprocessing.get_context("fork")


def build_bert(model_class, layer_count):
    """A layer takes about 2.5 ms of an H100 for a batch of BATCH_SHAPE."""
    config = BertConfig(
        hidden_size=1024,
        intermediate_size=4096,
        num_hidden_layers=layer_count,
        num_attention_heads=16,
    )
    with torch.device("cuda"):
        return model_class.from_config(config, dtype=torch.bfloat16).eval()


@torch.no_grad()
def run_token_scores(fixed):
    """Per-token results trigger full collections of the libraries' objects. Fix: gc.freeze()."""
    model = build_bert(AutoModelForTokenClassification, 3)
    tokens, response = torch.randint(VOCABULARY_SIZE, BATCH_SHAPE, device="cuda"), {}
    if fixed:
        gc.freeze()
    for _ in iterate_steps(synchronize, 12):
        logits = model(tokens).logits.float().flatten(0, 1).cpu()
        response["tokens"] = [{"scores": scores} for scores in logits.tolist()]  # token_scores
    gc.unfreeze()


def compute_similarity(first, second):
    return difflib.SequenceMatcher(None, first, second, autojunk=False).ratio()  # duplicate_audit


@torch.no_grad()
def run_duplicate_audit(fixed):
    """A thread compares documents with difflib. Fix: it submits that to a process pool."""
    generator = random.Random(0)
    documents = ["".join(generator.choices("etaoin shrdlu", k=1100)) for _ in range(2)]
    model = build_bert(AutoModel, 2)
    tokens = torch.randint(VOCABULARY_SIZE, BATCH_SHAPE, device="cuda")

    def audit_documents(stop_event):
        while not stop_event.wait(0.005):
            if fixed:
                pool.submit(compute_similarity, *documents).result()
            else:
                compute_similarity(*documents)

    with ProcessPoolExecutor(1, FORK_CONTEXT) as pool:
        if fixed:
            pool.submit(compute_similarity, *documents).result()  # Starts the process.
        for _ in iterate_steps(synchronize, 20, 1, run_thread(audit_documents)):
            model(tokens).pooler_output.cpu()


def send_requests(connection):
    tokens = np.random.default_rng(0).integers(VOCABULARY_SIZE, size=BATCH_SHAPE, dtype=np.int32)
    while True:
        time.sleep(random.uniform(0.002, 0.025))
        connection.send(tokens)
        connection.recv()


@torch.no_grad()
def run_embedding_service():
    connection, client_connection = FORK_CONTEXT.Pipe()
    FORK_CONTEXT.Process(target=send_requests, args=(client_connection,), daemon=True).start()
    model, requests = build_bert(AutoModel, 6), queue.Queue()

    def receive_requests():
        with contextlib.suppress(EOFError, ConnectionError):  # The client ends at exit.
            while True:
                requests.put(connection.recv())

    threading.Thread(target=receive_requests, daemon=True).start()
    for _ in iterate_steps(synchronize, 18):
        tokens = torch.from_numpy(requests.get()).pin_memory().cuda(non_blocking=True)
        embeddings = model(tokens).pooler_output[:, :128]
        connection.send(embeddings.float().cpu().numpy())


if __name__ == "__main__":
    run_programs(globals())

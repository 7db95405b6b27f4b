"""Held-out programs in JAX."""

import jax
import jax.numpy as jnp
import numpy as np
from jax_programs import ROW_COUNT, Learner, update_weights
from timed_loop import iterate_steps, run_programs


def compute_residual_loss(layers, batch):
    for matrix, bias in layers:
        batch = batch + jnp.tanh(batch @ matrix + bias)
    return jnp.mean(jnp.square(batch.astype(jnp.float32)))


def apply_rmsprop(layers, moments, gradients):
    def update_moment(moment, gradient):
        return 0.9 * moment + 0.1 * gradient * gradient  # eager_optimizer

    def update_parameter(value, moment, gradient):
        return value - 1e-4 * gradient / (jnp.sqrt(moment) + 1e-6)  # eager_optimizer

    moments = jax.tree.map(update_moment, moments, gradients)
    return jax.tree.map(update_parameter, layers, moments, gradients), moments


def run_eager_optimizer(fixed):
    """The gradient is jitted, and the optimizer runs one operation at a time. Fix: jit it too."""
    compute_gradients = jax.jit(jax.grad(compute_residual_loss))
    apply_update = jax.jit(apply_rmsprop) if fixed else apply_rmsprop
    values = np.random.default_rng(0).normal(0, 0.03, (1024, 1024)).astype(jnp.bfloat16)
    batch, layers = jax.device_put((values, [(values, values[0])] * 10))
    state = [layers, jax.tree.map(jnp.zeros_like, layers)]
    for _ in iterate_steps(lambda: jax.block_until_ready(state)):
        state[:] = apply_update(*state, compute_gradients(state[0], batch))


def relax_spins(angles, temperature):
    return angles - 0.01 * (jnp.sin(angles) + temperature * angles)


def run_static_temperature(fixed):
    """Each annealing stage has a new value of a static argument. Fix: do not make it static."""
    relax = jax.jit(relax_spins, static_argnums=() if fixed else (1,), donate_argnums=0)
    state = [jnp.ones((8192, 8192))]
    for stage in iterate_steps(lambda: jax.block_until_ready(state), 10, warmup_count=1):
        for _ in range(25):
            state[0] = relax(state[0], 0.9**stage)  # static_temperature
        print(f"stage {stage}: mean angle {float(state[0].mean()):.4f}")


def run_scanned_training():
    train_epoch = jax.jit(lambda weights, batches: jax.lax.scan(update_weights, weights, batches))
    learner, previous_losses = Learner(), None
    batches = jnp.linspace(-1, 1, 6 * ROW_COUNT).reshape(3, -1)
    for epoch in iterate_steps(learner.synchronize):
        learner.weights, losses = train_epoch(learner.weights, batches)
        if previous_losses is not None:  # Logging lags by an epoch, so the GPU's queue has work.
            print(f"epoch {epoch - 1}: loss {np.asarray(previous_losses).mean():.4f}")
        previous_losses = losses


if __name__ == "__main__":
    run_programs(globals())

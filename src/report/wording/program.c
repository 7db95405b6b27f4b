// The breakdown of wall time, and the causes that are found on it. wording.h has the syntax.
#include "report/wording/wording.h"

// clang-format off
const struct wording program_wording[] = {
    {"breakdown", "[After {startup} of start-up, |^]"
        "[{?phase_count}{phase_count} loops take {steady}; the longest has {@steps}."
        "|{@steps}.|the GPU's work spans {steady}, with no loop.] "
        "The GPU[{?several_gpus}s work| works] for {gpu_busy} of [{?phase_count}that"
        "|{?step_count}each|it].[ This is rank {rank}.| This is pid {pid}.]"
        "[ These are estimates from {window_count:trace window/trace windows}, with {steady} of "
        "{span}.]"},
    {"steps", "{?step_count}[{?window_count}{step_count:traced step/traced steps}|{step_count:step/steps}] of "
        "[{step_mean} on average (median {step_median})|{step_median}]"},
    {"slow-step", "The slowest step, number {number}, took {duration}: {excess} more in "
        "{activity}[ at {location}]."},
    {"step-time-change", "Since [some time between {earliest_start} and {start} into the run"
        "[ (by {clock})]|{clock} ({start} into the run)|{start} into the run], steps "
        "[{?gradual}have gradually become|take] {difference} [{?longer}longer|{?gradual}shorter"
        "|less time] ({before} before, {after} after)[{?activity}, [{part_share}|all] of it in "
        "{activity}{@at-location}]."},
    {"remark/period", "It comes every {period}."},
    {"remark/stall-location", "The host spends that time at {location}."},
    {"remark/latency-saving", "The fix would shorten a step's latency by {latency_saving}, but "
        "hardly the run, since the program then waits longer for the next request."},
    {"activity/unexplained", "not explained"},
    {"activity/kernels", "kernels"},
    {"activity/communication", "communication"},
    {"activity/copies", "copies"},
    {"activity/launches", "launching kernels"},
    {"activity/cuda-calls", "other CUDA calls"},
    {"activity/cuda-setup", "starting CUDA and loading code"},
    {"activity/cuwhy", "setting up the recording"},
    {"activity/autotune", "autotuning"},
    {"activity/host", "computing on the host"},
    {"activity/unsampled-host", "host time without samples"},
    {"activity/data-loader", "waiting for the DataLoader"},
    {"activity/garbage-collection", "garbage collection"},
    {"activity/gil-contention", "waiting for the GIL"},
    {"activity/cpu-contention", "waiting for a core"},
    {"activity/host-blocked", "blocked on the host"},
    {"activity/idle", "waiting for requests"},
    {"activity/compile", "compiling"},
    {"activity/import", "imports"},

    {"at-location", "[ at {location}[{?several_sites} and elsewhere]]"},
    {"in-callee", "[, {callee_share} of it in {callee:60}]"},
    {"cost-share", "{cost} ({share} of the time)"},
    {"startup-cost", "{?in_startup}Before the GPU's first work, {@cost-share} goes to {activity}"
        "{@at-location}{@in-callee}."},
    {"fix/overlap-startup-wait", "Remove that wait, or move it to a thread that runs beside the "
        "imports and CUDA's set-up."},

    {"host-gap", "[{@startup-cost}|{?sampled}The GPU waits for the host, which computes[ in {location:function}]"
        "{@at-location} for {@cost-share}{@in-callee}.[ That is {count} times {mean_gap}"
        "[, with {fault_count:page fault/page faults} in all].]"
        "|The GPU idled {count} times, for {mean_gap} each, while the host was outside CUDA: after "
        "{previous_call} and before {call}.]"},
    {"fix/larger-batch", "The gaps lie within one line, and are as short as a framework's own work "
        "between kernels. Give the GPU more to do at a time, as with a larger batch, or capture "
        "the step as a CUDA graph."},
    {"fix/reuse-host-buffer", "That line fills fresh memory each time. Work on the data where it "
        "is, or write into one buffer that you reuse."},
    {"fix/overlap-host-work", "Do {@host-work} while the GPU runs: launch first, prepare the next "
        "input, and only then wait."},
    {"fix/reduce-host-work", "^{@host-work} outlasts the GPU's. Take it out of the loop, move it "
        "to the GPU, or spread it over [{?python}worker processes|worker threads]."},
    {"fix/shorten-host-work", "Move that line's work to the GPU, spread it over "
        "[{?python}worker processes|worker threads], or store its result between runs."},
    {"host-work", "[{?sampled}that line's work|the host's work between those lines]"},

    {"launch-bound", "The GPU finishes kernels faster than the host launches them: [{count} "
        "launches[, most at {location},] take {mean_launch} each, and the median kernel runs "
        "for {median_kernel}|it idles for {@cost-share} while the host launches[, mostly at "
        "{location}]]."},
    {"fix/capture-graph", "{framework:capture-graph} A larger batch also gives each kernel more "
        "work."},
    {"capture-graph/pytorch", "Capture the step with torch.cuda.graph, or use "
        "torch.compile(mode=\"reduce-overhead\")."},
    {"capture-graph/jax", "Put the whole step under one jax.jit, with lax.scan for its loops."},
    {"capture-graph/cupy", "Merge the operations with cupy.fuse, or capture the step with "
        "stream.begin_capture()."},
    {"capture-graph/numba", "Merge the kernels, or move the loop into one."},
    {"capture-graph/cuda", "Capture the step as a CUDA graph with cudaStreamBeginCapture, or fuse "
        "its kernels."},
    {"fix/capture-larger-graph", "Capture several steps in one graph, or use a larger batch."},

    {"data-loader", "[{@startup-cost}|The [{?repeated}loop|GPU] waits for the DataLoader"
        "{@at-location} for {@cost-share}.]"
        "[ [{?worker_count:one}One worker needs|{?has_workers}Each of {worker_count} workers needs"
        "|With no workers, the loop itself needs] {batch} for a batch"
        "[, {hot_share} of it[ in {hot_location:function}] at {hot_location}]."
        "| {hot_share} of the loading is[ in {hot_location:function}] at {hot_location}.]"},
    {"fix/add-workers", "[num_workers={recommended_workers}.|Raise num_workers, and set "
        "pin_memory=True.][ This job may use {core_count:core/cores}.]"},
    {"fix/speed-up-loading", "More workers would find no free core[ among this job's "
        "{core_count}]. Give the job more cores, prepare the data ahead of the run, or move that "
        "work to the GPU."},
    {"fix/keep-workers", "The workers mostly wait. Set persistent_workers=True so that they do not "
        "start anew in each epoch, and pin_memory=True so that a thread receives their batches."},

    {"garbage-collection", "Python's garbage collector holds up the [{?repeated}loop|program] "
        "for {@cost-share}, in {count:pause/pauses} of {mean_pause}[, mostly triggered at {location}]."},
    {"fix/freeze-objects", "[{?in_each_step}If that line calls gc.collect(), remove the call. "
        "Otherwise call|Call] gc.freeze() after set-up, and gc.disable() with a gc.collect() every "
        "few hundred steps."},

    {"gil-contention", "The thread that feeds the GPU waits for the GIL for {@cost-share}."
        "[ Another thread holds it[ in {location:function}] at {location}{@in-callee}.]"},
    {"fix/move-to-process", "Move that thread's work to another process (multiprocessing), or into "
        "a library that releases the GIL."},

    {"cpu-contention", "The thread that feeds the GPU is ready to run, but has no core, for "
        "{@cost-share}.[ This job may use {core_count:core/cores}.]"},
    {"fix/free-a-core", "Give the job more cores or a higher CPU quota, or start fewer threads and "
        "workers (OMP_NUM_THREADS[{?python}, num_workers])."},

    {"host-blocked", "[{@startup-cost}|The GPU waits while the host {state:blocked}"
        "{@at-location} for {@cost-share}{@in-callee}.]"},
    {"blocked/sleep", "sleeps"},
    {"blocked/lock", "waits for a lock or another thread"},
    {"blocked/child", "waits for a child process"},
    {"blocked/ipc", "waits for a reply"},
    {"blocked/io", "waits for a file"},
    {"fix/remove-sleep", "Remove the sleep, or wait on an event that ends as soon as there is "
        "work."},
    {"fix/shorten-lock", "Hold that lock for less time, or hand the work over through a queue "
        "without waiting for it."},
    {"fix/move-io-to-thread", "Read ahead or write behind on another thread, or do it less often."},

    {"recompile", "Code is compiled[{?repeated} again and again]{@at-location}, for {@cost-share}."},
    {"fix/compile-once", "{framework:compile-once}"},
    {"compile-once/pytorch", "Keep shapes and Python constants fixed, pass changing values as "
        "tensors, or use torch.compile(dynamic=True). TORCH_LOGS=recompiles names what changed; a "
        "Triton kernel compiles for each new tl.constexpr."},
    {"compile-once/jax", "Create the jitted function once, pad inputs to a few shapes, and keep "
        "static arguments fixed. JAX_EXPLAIN_CACHE_MISSES=1 names what changed."},
    {"compile-once/cupy", "Create the kernel once, and pass changing values as arguments and not "
        "in its source."},
    {"compile-once/numba", "Define the @cuda.jit function once, outside the loop, and keep its "
        "argument types fixed."},
    {"compile-once/cuda", "Compile once with NVRTC and keep the module. Pass changing values as "
        "arguments."},

    {"autotune", "A library times its alternatives[{?repeated} again and again]{@at-location}, for "
        "{@cost-share}[, in {trial_count:trial/trials}]."},
    {"fix/tune-once", "It tunes for each new shape. Pad the inputs to a few shapes"
        "[{?framework:jax}, or set XLA_FLAGS=--xla_gpu_autotune_level=0"
        "|{?framework:pytorch}{?trial_count}, or set torch.backends.cudnn.benchmark = False"
        "|, or narrow the tuner's key]."},

    {"serializing-sync", "Host and GPU take turns: [{call}|the thread{@at-location}] waits "
        "{count} times, for {wait} in all, and then the GPU waits for {cost} of host work[, mostly at {host_location}]."},
    {"fix/defer-synchronization", "If the next step does not depend on the result, "
        "[{?python}keep it on the GPU and fetch it every few hundred steps"
        "|remove that wait, or wait for the previous step's event instead]."},

    {"serial-copy", "{call} and the other copies of pinned memory run with no kernel beside them "
        "for {@cost-share}: {count:copy/copies} of {mean_size}, against {compute} of kernels."},
    {"fix/overlap-copies", "Copy the next input on a second stream while the kernels run"
        "[{?framework:pytorch} (torch.cuda.Stream, non_blocking=True)|{?python}"
        "| (cudaMemcpyAsync, with two buffers)]."
        "[{?transfer_bound} The copies outlast the kernels, so also move fewer bytes: keep data on "
        "the GPU, or send a smaller type.]"},

    {"serial-kernels", "[{kernel:60} and others|Kernels][, launched at {location},] run one after "
        "another {count} times, each with {mean_block_count:block/blocks} on a GPU of "
        "{multiprocessor_count} multiprocessors."},
    {"fix/batch-kernels", "If they are independent, do their work in one launch, or spread them "
        "over {stream_count} streams."},

    {"exposed-communication", "[{?several_ranks}In the median rank, ]NCCL runs with no compute "
        "beside it for {exposed} of {active} ({exposed_share})[, mostly from {location}]."
        "[ Of its matched collectives, {waiting} is waiting for the last rank and {transfer} is "
        "transfer.]"
        "[ The others wait {late} for [rank {late_rank}|{late_file}][ on {late_host:64}]"
        "[, whose breakdown has {activity_share} for {activity}[ at {activity_location}], against "
        "{typical_activity_share} in the median rank].]"
        "[ They also wait for {other_late_count:other rank/other ranks}.]"},
    {"fix/speed-up-late-rank", "Speed up [{?other_late_count}the late ranks, or give them"
        "|that rank, or give it] less of the work. A faster network would not shorten this wait."},
    {"fix/balance-ranks", "No one rank is usually last. Give the ranks equal work in each step, "
        "as with batches of similar lengths, or communicate less often."},
    {"fix/overlap-collectives", "Overlap the collectives with compute"
        "[{?framework:pytorch} (async_op=True, DDP's buckets, FSDP's prefetching)"
        "| on a stream of their own], send a smaller type, or communicate less often."
        "[{?missing_ranks} Part of this time may be waiting for a late rank: explain the files of "
        "all ranks together to see that.]"},
    {0},
};
// clang-format on

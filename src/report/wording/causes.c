// The evidence and the fixes of the causes in analysis/causes. wording.h has the syntax.
#include "report/wording/wording.h"

// clang-format off
const struct wording cause_wording[] = {
    {"failed-call", "{call} failed [{?count:one}once|{count} times] with {error} "
        "([{error_text}|no description]). "
        "[A kernel faulted earlier; the last one launched was {kernel}, at "
        "{last_launch:location}."
        "|That memory had been freed by {freed_by}."
        "|{kernel} never ran, so any time measured for it is false."
        "|It asked for {requested}."
        "|It did nothing, so any time measured for it is false.]"},
    {"fix/run-sanitizer", "Run the program under compute-sanitizer to find the faulting line."},
    {"fix/free-once", "Free it once."},
    {"fix/build-for-gpu", "Build for this GPU, with -arch=native and a toolkit that is no newer "
        "than the driver."},
    {"fix/check-launch", "Check the grid, block and shared-memory sizes, and call "
        "cudaGetLastError after each launch."},
    {"fix/check-arguments", "Check this call's arguments and its result before you trust any "
        "timing after it."},

    {"debug-build", "[{kernel}|A kernel], launched at {call:location}, was built with -G, which "
        "turns optimization off. Such code ran for {gpu} in {count:launch/launches}."},
    {"fix/release-build", "[{?python}Turn debug code off (-G, debug=True, "
        "CUPY_CUDA_COMPILE_WITH_DEBUG) before you time anything."
        "|Build without -G before you time anything. -lineinfo keeps line numbers for free.]"},

    {"hidden-wait", "{call} took {duration} in {count:call/calls}, but only {own_work} was its own "
        "work. It waited for [{?many_sources}many kernels and copies, longest for ]"
        "[{waited_for}|earlier GPU work][{?other_sources} and other work].{@library-frames}"},
    {"library-frames", "[ [{?count:one}The|The longest] call came from {operator:60}[ in {callee:60}]."
        "| [{?count:one}The|The longest] call came from {callee:60}.]"},
    {"fix/avoid-free", "Freeing waits for the whole GPU. Keep the buffer, or use cudaMallocAsync "
        "and cudaFreeAsync."},
    {"fix/time-before-library-call", "This library call synchronizes. Time the kernel with events, "
        "or synchronize before you start its timer."},
    {"fix/call-before-work", "This call waits for the whole GPU. Make it before the work starts, "
        "or synchronize before you time it."},
    {"fix/pin-async-copy", "An Async copy blocks on pageable memory. Give it a cudaMallocHost "
        "buffer to let the host run on, and time the kernel with events."},
    {"fix/time-with-events", "[{?python}The time is the GPU's, not this line's. Time the GPU work "
        "with CUDA events, or synchronize before you start this line's timer."
        "|Time the kernel with events, or synchronize before you start the copy's timer.]"},

    {"early-return", "{call} returns after {mean_return}, but its {mean_size} are done only after "
        "{mean_completion} ({count:call/calls})."
        "[ A host timer reads {apparent}, which is impossible: the limit is {limit}.]"
        "[ The rest is charged to {charged_to}.]"},
    {"fix/synchronize-before-stop", "Synchronize before you stop this call's timer, or time it "
        "with events."},

    {"pageable", "{call} [{?blocked}blocked while it ]staged {total} [{?upload}from|into] pageable "
        "memory in {count:call/calls}, at {achieved}. The link carries it at {link}."
        "{@library-frames}"},
    {"fix/pin-host-buffer", "[{?python}Keep this data in a pinned buffer that you allocate once: "
        "pin_memory=True in PyTorch, cupyx.empty_pinned in CuPy, cuda.pinned_array in Numba."
        "|{?library}If the host buffer is yours and not the library's, allocate it once with "
        "cudaMallocHost."
        "|Allocate this host buffer once with cudaMallocHost, or pin it once with "
        "cudaHostRegister.]"
        "[{?count:one} Pinning costs more than one copy saves, so it pays only for a buffer that you "
        "reuse.]{@boost}"},
    {"boost", "[ Or change nothing: given 8 or more cores, `cuwhy boost` should save about "
        "{boost_saving} in total.]"},

    {"page-faults", "{call} took {fault_count:page fault/page faults} in {count:call/calls}, "
        "because its [{?upload}source was never written, or is a mapped file"
        "|destination was memory that had never been touched].{@library-frames}"},
    {"fix/write-source-first", "[{?library}If the source is your buffer, write it first. If it is "
        "a table in the library's file, only a process's first call pays for it."
        "|{?python}Fill one array and reuse it. A DataLoader worker's batch is mapped: "
        "pin_memory=True takes its faults on another thread. Mapped weights pay only once."
        "|Write the buffer before you copy it. Read a file into a buffer that you reuse, or map it "
        "with MAP_POPULATE.]{@boost}"},
    {"fix/reuse-destination", "[{?python}Download into one array that you reuse: out.copy_(x) in "
        "PyTorch, x.get(out=out) in CuPy."
        "|Reuse one destination buffer, and write to it once before you time the copy.]{@boost}"},

    {"small-copies", "{call} made {count:copy/copies} of {mean_size}. At {mean_duration} each, "
        "they moved {achieved}.{@library-frames}"},
    {"fix/pack-copies", "Pack them into one buffer and copy it once, and leave on the GPU what "
        "does not change."},
    {"fix/merge-device-copies", "[{?python}Copy them with one operation (torch.cat, torch.stack, an "
        "index tensor or torch._foreach_copy_), or use views and write in place."
        "|Copy them with one kernel or one cudaMemcpy2DAsync, or let the kernel that produces the "
        "data write it to its destination.]"},
    {"fix/upload-one-array", "Build one array on the host and upload it once, and leave constants "
        "on the GPU."},
    {"fix/download-together", "Keep the values on the GPU and fetch them together, with one "
        ".tolist() or .get() in place of each .item()."},

    {"alloc-in-loop", "{call} [{?pinned}pinned memory|allocated] {count} more times after the "
        "first, at {mean_allocation} each, and [each free[{?asynchronous}, with the pool's release "
        "in the next synchronize,] took {mean_free}|freed nothing]."},
    {"fix/allocate-final-size", "The buffer grows in each pass, so no earlier one fits. Allocate "
        "its final size once and fill that in, or double its size when it is full."},
    {"fix/pin-once", "Pin one buffer before the loop, and reuse it.{@boost-cache}"},
    {"fix/keep-framework-pool", "Reuse one buffer, or let the framework's pool keep its memory: no "
        "empty_cache() or free_all_blocks() in the loop.{@boost-cache}"},
    {"fix/raise-release-threshold", "Allocate once, before the loop, or raise the pool's "
        "cudaMemPoolAttrReleaseThreshold so that it keeps its memory."},
    {"fix/keep-library-handle", "The library allocates in each call. Keep its handle, plan or "
        "container across the loop, or give it a workspace or a caching allocator.{@boost-cache}"},
    {"fix/allocate-once", "Allocate once, before the loop, and reuse the buffer.{@boost-cache}"},
    {"boost-cache", "[ Or change nothing: `cuwhy boost` reuses freed memory, and should save about "
        "{boost_saving} in total.]"},

    {"startup", "Starting CUDA took {cost}, most of it at {call:location}."},
    {"fix/initialize-first", "[{?python}Use the GPU once|Call cudaFree(0)] before you start any "
        "timer."},

    {"jit", "The code first used at {call:location} has no machine code for this GPU, so the "
        "driver spent {cost} [{?compiled}compiling its PTX|fetching it from the JIT cache]."},
    {"fix/keep-jit-cache", "Keep the JIT cache (CUDA_CACHE_PATH) between runs, or get a build of "
        "the library for sm_{compute_major}{compute_minor}."},
    {"fix/add-architecture", "Build with -arch=sm_{compute_major}{compute_minor}, or add it with "
        "-gencode."},

    {"lazy-load", "Loading GPU code on first use took {cost}, most of it at {call:location}."
        "[ Loading waits for running work, and {wait} of it was that[, such as {waited_for}].]"},
    {"fix/warm-up", "Run that line once before you time it, or load everything at the start with "
        "CUDA_MODULE_LOADING=EAGER."},

    {"queue-full", "{call} blocked for {cost} in {count:call/calls}, because the GPU's queue was "
        "full."},
    {"fix/launch-fewer-kernels", "The GPU sets the pace here, so a host timer around this call "
        "reads the time of earlier kernels. Time them with events; to free the host, launch fewer "
        "and larger ones, or a graph."},

    {"migration", "[{kernel}|A kernel][{?several_kernels} and others], launched at "
        "{call:location}, spent {stall} of [{?several_kernels}their|its] {gpu} in page faults on "
        "managed memory[, and the host spent {host_stall} fetching pages back]. {total} moved on "
        "demand."},
    {"fix/prefetch", "Move the data with cudaMemPrefetchAsync before each side uses it, or keep it "
        "in device memory."},

    // The parts of a call's time.
    {"part/wait-source", "waiting for [{waited_for}|work that cannot be named]"},
    {"part/wait", "waiting for other earlier work"},
    {"part/queue", "waiting for room in the launch queue"},
    {"part/startup", "starting the driver and the context"},
    {"part/jit", "compiling PTX"},
    {"part/load", "loading GPU code"},
    {"part/faults", "page faults in the host buffer"},
    {"part/staging", "staging through a pinned buffer"},
    {"part/transfer", "[copying {mean_size}[{?repeated} a call], {copy:route}|running on the GPU]"},
    {"part/overhead", "call overhead"},
    {"part/tool", "setting up the recording"},
    {"part/other", "not explained"},
    {0},
};
// clang-format on

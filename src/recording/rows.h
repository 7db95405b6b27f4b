// The rows of a recording's small tables, which catalog.h holds in memory.
#pragma once

#include "base/event_kinds.h"
#include "driver/gpu_facts.h"
#include "driver/gpu_health.h"
#include "recording/gpu_counters.h"

#include <stdbool.h>
#include <stdint.h>

// One name may be used by millions of rows, so longer ones are cut.
enum { MAX_NAME_BYTES = 4096, MAX_SYMBOL_BYTES = 64 << 10 };

enum { RUN_IN_PROGRESS = -1, RUN_STATUS_UNKNOWN = -2 }; // as exit statuses

// One `cuwhy run`, or one imported trace.
struct run {
    const char *command, *host, *version;
    int exit_status, signal;
    int64_t wall_ns;
    // What the host takes for a first touch of a page and of a huge page, and to move a MiB.
    int fault_ns, huge_fault_ns, memcpy_mib_ns;
    // Of a trace: the tool that made it, the causes that it cannot show (their names, with spaces
    // between), and what else the reader should know (a sentence a line).
    const char *source, *blind_to, *caveats;
    int64_t start_unix_us;     // CLOCK_REALTIME at time 0, or 0 if unknown
    const char *sampling_gaps; // what the stack sampler was not permitted to read
    // Of `cuwhy jitter`. `knows_gpu_processes`: the table gpu_processes is complete.
    const char *probed_gpu;
    int64_t deadline_ns;
    int knows_gpu_processes;
    const char *surviving_processes; // those still running after the command's end, when saved
    int spool_was_deleted;           // while the command ran
    int64_t sample_interval_ns;      // the mean for a running thread; 0 without samples
};

struct gpu {
    int run, ordinal;
    struct gpu_facts facts;
};

struct process {
    int run, pid, exited;
    const char *command;
    const char *no_gpu_times, *no_migrations; // the reason, where these are missing
    int64_t lost_records, dropped_records, untimed_records;
    int64_t overhead_ns;
    int rank_plus_one, ranks; // 0 outside a job
    int parent_pid;
    const char *loss_reason; // why lost_records is not 0
    int samples_only;        // it was sampled, but never called CUDA
};

// Without debug info, `file` is NULL and `function` includes an offset.
struct site {
    const char *file, *function;
    int line, python;
};

static inline bool site_has_location(const struct site *site)
{
    return site->file || site->function;
}

// Values of `python`. The second has a function's first line, and an operator as its `function`.
enum { SITE_PYTHON = 1, SITE_PYTHON_OPERATOR };

struct kernel {
    const char *symbol, *name;
    int debug;
};

// The attributes that many calls share.
struct action {
    const char *api;         // as the user's code has it, such as cudaMemcpy
    const char *driver_call; // NULL stands in for a call that bypassed the interposer
    const char *error, *error_text;
    int kind, site, kernel, direction, memory;
    int asynchronous; // by its name
};

// The attributes that many kernels, copies or memsets share.
struct shape {
    int kind, gpu, kernel, direction, memory;
    int block_threads, registers, shared_bytes;
};

struct thread {
    int process, tid;
    int unfinished_action; // the call it was in when the process died
    const char *name;
};

struct context {
    int process, gpu;
};

struct stream {
    int context, kind;
};

// What was seen of a GPU while the program used it. Its links are rows of their own, in order.
struct health_row {
    int gpu;
    struct gpu_health health;
};

struct link_row {
    int gpu;
    struct pcie_link link;
};

// One function in a call stack. A Python frame has no module and no address.
struct stack_frame {
    const char *module, *function, *file;
    uint64_t address; // relative to the module
    int line, python;
};

// Stacks form a prefix tree, and a stack's id is that of its innermost node. `parent` is the
// caller's node: a smaller id, or 0 for the outermost frame.
struct stack_node {
    int parent, frame;
};

enum { MAX_STACK_DEPTH = 4096 };

// A kernel's launch dimensions, as x, y and z.
struct launch_config {
    int grid[3], block[3];
    int local_bytes_plus_one; // per thread; 0 if the source does not tell
};

// An interval in which a process was traced call by call. Outside its windows it has only
// aggregates and sampled calls. A process without windows was in one mode throughout.
struct trace_window {
    int process;
    int64_t start, end;
    const char *end_reason; // why tracing stopped; NULL if the process ended
};

// A series of counter samples, of a GPU or of a process.
struct counter_row {
    const char *name, *unit;
    int gpu, process;
};

// An operation that `cuwhy jitter` timed repeatedly.
struct probe_row {
    const char *name, *layer;
};

// Another process that `cuwhy jitter` saw on the GPU.
struct gpu_process_row {
    int pid;
    const char *command;
};

struct note_row {
    const char *text;
};

// The outcome of `--kernels` for one source on one GPU. `gpu` is 0 if the run used none. Samples
// from before a failure are kept.
struct counter_session {
    int run, gpu;
    enum counter_source source;
    enum counter_status status;
    const char *detail; // the call that failed and its error; may be NULL
};

// How often a kernel's warps were found at one line, in one state.
struct pc_sample {
    int process, kernel;
    int site;           // 0 without line information
    const char *reason; // CUPTI's stall reason, such as "long_scoreboard"; "selected" is no stall
    int64_t count;
};

// A table refers only to itself and to those before it.
enum table_id {
    TABLE_RUNS,
    TABLE_GPUS,
    TABLE_PROCESSES,
    TABLE_SITES,
    TABLE_KERNELS,
    TABLE_ACTIONS,
    TABLE_SHAPES,
    TABLE_THREADS,
    TABLE_CONTEXTS,
    TABLE_STREAMS,
    TABLE_HEALTH,
    TABLE_LINKS,
    TABLE_FRAMES,
    TABLE_STACKS,
    TABLE_LAUNCH_CONFIGS,
    TABLE_WINDOWS,
    TABLE_COUNTERS,
    TABLE_PROBES,
    TABLE_GPU_PROCESSES,
    TABLE_NOTES,
    TABLE_COUNTER_SESSIONS,
    TABLE_PC_SAMPLES,
    TABLE_COUNT
};

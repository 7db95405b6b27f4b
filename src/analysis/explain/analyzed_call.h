// One CUDA call of the program, with its duration attributed to parts that add up to it.
#pragma once

#include "analysis/thresholds.h"
#include "recording/catalog.h"
#include "recording/events.h"

#include <stdbool.h>

enum part {
    PART_WAIT,    // for earlier GPU work
    PART_QUEUE,   // for room in the launch queue
    PART_STARTUP, // driver and context
    PART_JIT,
    PART_LOAD,
    PART_FAULTS,
    PART_STAGING,
    PART_TRANSFER, // the call's own work on the GPU or the bus, if the call waited for it
    PART_OVERHEAD,
    PART_TOOL,  // CUPTI's set-up
    PART_OTHER, // not attributed
    PART_COUNT
};

// When the call that submitted some work returned.
enum submission {
    RETURNED_AS_EXPECTED,      // after the work, or it is a launch or a call named Async
    RETURNED_EARLY,            // before the work ended, although it looks blocking
    RETURNED_ABOVE_RATE_LIMIT, // the same, so early that the implied rate is impossible
};

// The cause that a wait counts for. There is at most one, so that no time counts twice.
enum wait_class { WAIT_EXPECTED, WAIT_HIDDEN, WAIT_AFTER_EARLY_RETURN, WAIT_FOR_LOADING };

// A segment of a call's wait, and the work that it waited for.
struct blame {
    int group, shape; // `shape` is 0 if the work has no GPU times and is inferred
    int kernel;
    enum submission submission;
    int64_t ns;
    int64_t migration_ns; // of `ns`, while the GPU was stalled on managed memory
    int64_t work_end;
    enum wait_class wait_class; // set only in statements
};

// The GPU work that the call submitted.
struct own_work {
    // Whether the work has GPU times. Otherwise `start`, `end` and `busy_ns` are 0.
    bool timed;
    bool has_mixed_directions; // a batch of copies; `direction` is then unknown
    int64_t start, end, busy_ns;
    int64_t bytes;
    int direction, memory, gpu;
    enum submission submission;
};

// The call in which the program asked for some work: for a node of a CUDA graph the captured call,
// if that is known, and otherwise the call that submitted it.
struct work_origin {
    int action, group;
    bool is_backward;
};

enum autotuning {
    AUTOTUNING_NONE,
    AUTOTUNING_MAY_BEGIN,
    AUTOTUNING_CONFIRMED, // for all statements since the last AUTOTUNING_MAY_BEGIN
};

struct analyzed_call {
    struct call host;
    const struct action *action;
    int group;
    const struct work *work;           // empty in the statement of an asynchronous copy
    const struct work_origin *origins; // for each of `work`
    size_t work_count;
    struct own_work own;

    ARRAY(struct blame) blames; // the segments of parts[PART_WAIT]

    int64_t parts[PART_COUNT]; // this and all later fields start at zero
    // Set-up in calls that are not intercepted, since the thread's previous call.
    int64_t unwrapped_jit_ns, unwrapped_load_ns, unwrapped_tool_ns;
    bool is_between_windows; // a summarized call of a process that was traced in windows
    bool is_background;      // its thread only polls or allocates, so it does not end a host gap
    bool loads_code;
    bool jit_compiled; // false if it was read from the cache
    enum autotuning autotuning;

    uint64_t awaited_vertex;   // the work in the graph that it had to wait for, finished or not
    int64_t ready;             // when the stream's earlier work ended
    int64_t queued_ns;         // of PART_OTHER: a copy was queued behind unknown work
    int64_t idle_before_ns;    // for this long the GPU had no work and no thread was in CUDA
    int64_t host_migration_ns; // the host fetched managed memory, since the previous call
    int64_t backlog_ns;        // how long earlier kernels still had to run when the call returned
    int previous_group;        // of the process's previous call
    int64_t previous_end;
};

static inline int64_t call_get_duration(const struct analyzed_call *call)
{
    return call->host.end - call->host.start;
}

static inline bool call_is_module_load(const struct analyzed_call *call)
{
    return call->action->kind == CALL_LOAD && call_get_duration(call) >= MIN_MODULE_LOAD_NS;
}

static inline bool call_loads_code(const struct analyzed_call *call)
{
    return call->loads_code || call_is_module_load(call);
}

static inline bool call_crosses_link(const struct analyzed_call *call)
{
    return call->action->kind == CALL_COPY && !call->action->error &&
           (call->own.direction == COPY_H2D || call->own.direction == COPY_D2H);
}

// Whether earlier kernels outlasted the call, so that a faster call would save nothing.
static inline bool call_overlaps_kernels(const struct analyzed_call *call)
{
    return call->backlog_ns > MIN_OVERLAP_BACKLOG_NS;
}

// The number of calls that this one stands for. In light mode it may be the mean of many.
static inline double call_get_weight(const struct analyzed_call *call)
{
    return call->host.count > 1 ? (double)call->host.count : 1;
}

// Excludes stalls on managed memory, which count for the cause `migration`.
static inline int64_t call_get_wait_ns(const struct analyzed_call *call, enum wait_class wait_class)
{
    int64_t ns = 0;
    ARRAY_FOREACH (blame, &call->blames)
        ns += blame->wait_class == wait_class ? blame->ns - blame->migration_ns : 0;
    return ns;
}

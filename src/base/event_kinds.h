// The enumerations that classify calls and GPU work, from the interposer to the report. Recordings
// store the names, so the numbers may change.
#pragma once

#include <stdbool.h>

#define CALL_KINDS(X)                    \
    X(CALL_OTHER, "other")               \
    X(CALL_INIT, "init")                 \
    X(CALL_TEARDOWN, "teardown")         \
    X(CALL_LOAD, "load")                 \
    X(CALL_ALLOCATE, "allocate")         \
    X(CALL_FREE, "free")                 \
    X(CALL_COPY, "copy")                 \
    X(CALL_MEMSET, "memset")             \
    X(CALL_LAUNCH, "launch")             \
    X(CALL_GRAPH, "graph-launch")        \
    X(CALL_ENQUEUE, "enqueue")           \
    X(CALL_CAPTURED, "captured")         \
    X(CALL_SYNC_STREAM, "sync-stream")   \
    X(CALL_SYNC_CONTEXT, "sync-context") \
    X(CALL_SYNC_EVENT, "sync-event")     \
    X(CALL_EVENT_RECORD, "event-record") \
    X(CALL_EVENT_WAIT, "event-wait")

#define DIRECTIONS(X)          \
    X(COPY_UNKNOWN, "unknown") \
    X(COPY_H2D, "h2d")         \
    X(COPY_D2H, "d2h")         \
    X(COPY_D2D, "d2d")         \
    X(COPY_H2H, "h2h")         \
    X(COPY_PEER, "peer")

// Of a copy's host side, or of an allocation. Boosted is pageable, copied by `cuwhy boost`.
#define MEMORY_CLASSES(X)       \
    X(MEM_UNKNOWN, "unknown")   \
    X(MEM_PAGEABLE, "pageable") \
    X(MEM_PINNED, "pinned")     \
    X(MEM_MANAGED, "managed")   \
    X(MEM_DEVICE, "device")     \
    X(MEM_BOOSTED, "boosted")

#define WORK_KINDS(X) X(WORK_KERNEL, "kernel") X(WORK_COPY, "copy") X(WORK_MEMSET, "memset")

#define SPAN_KINDS(X)                  \
    X(SPAN_RANGE, "range")             \
    X(SPAN_JIT, "jit")                 \
    X(SPAN_JIT_CACHE, "jit-cache")     \
    X(SPAN_LOAD, "load")               \
    X(SPAN_QUEUE_FULL, "queue-full")   \
    X(SPAN_TOOL, "cuwhy")              \
    X(SPAN_GPU_FAULT, "gpu-fault")     \
    X(SPAN_MIGRATE_H2D, "migrate-h2d") \
    X(SPAN_MIGRATE_D2H, "migrate-d2h")

// How a stream is ordered against its context's legacy default stream.
#define STREAM_KINDS(X)            \
    X(STREAM_LEGACY, "legacy")     \
    X(STREAM_BLOCKING, "blocking") \
    X(STREAM_NON_BLOCKING, "non-"  \
                           "blocking")

// What a sampled thread was doing. Runnable is waiting for a core.
// clang-format off
#define SAMPLE_STATES(X)           \
    X(THREAD_UNKNOWN, "unknown")   \
    X(THREAD_RUNNING, "running")   \
    X(THREAD_RUNNABLE, "runnable") \
    X(THREAD_GIL, "gil")           \
    X(THREAD_IO, "io")             \
    X(THREAD_SLEEP, "sleep")       \
    X(THREAD_LOCK, "lock")         \
    X(THREAD_STOPPED, "stopped")   \
    X(THREAD_IPC, "ipc")           \
    X(THREAD_CHILD, "child")       \
    X(THREAD_DEVICE, "device")
// clang-format on

#define X(id, name) id,
enum call_kind { CALL_KINDS(X) CALL_KIND_COUNT };
enum copy_direction { DIRECTIONS(X) COPY_DIRECTION_COUNT };
enum memory_class { MEMORY_CLASSES(X) MEMORY_CLASS_COUNT };
enum work_kind { WORK_KINDS(X) WORK_KIND_COUNT };
enum span_kind { SPAN_KINDS(X) SPAN_KIND_COUNT };
enum stream_kind { STREAM_KINDS(X) STREAM_KIND_COUNT };
enum sample_state { SAMPLE_STATES(X) SAMPLE_STATE_COUNT };
#undef X

// Each list ends in NULL.
extern const char *const call_kind_names[],
    *const copy_direction_names[], *const memory_class_names[], *const work_kind_names[],
                                                                    *const span_kind_names[],
                                                                        *const stream_kind_names[];

extern const char *const sample_state_names[];

// The value that has this name, or -1.
int find_name_index(const char *const names[], const char *name);

// The side of a copy that decides its speed: the classes are listed slowest first.
static inline enum memory_class memory_class_of_copy(enum memory_class from, enum memory_class to)
{
    return from < to ? from : to;
}

static inline bool memory_class_is_staged(enum memory_class memory)
{
    return memory == MEM_PAGEABLE || memory == MEM_BOOSTED;
}

static inline bool call_launches_kernels(enum call_kind kind)
{
    return kind == CALL_LAUNCH || kind == CALL_GRAPH;
}

static inline bool call_submits_work(enum call_kind kind)
{
    return kind == CALL_COPY || kind == CALL_MEMSET || call_launches_kernels(kind);
}

static inline bool call_synchronizes(enum call_kind kind)
{
    return kind == CALL_SYNC_STREAM || kind == CALL_SYNC_CONTEXT || kind == CALL_SYNC_EVENT;
}

// The driver sends a pageable upload of up to this size inside its command, without staging.
enum { SMALL_COPY_BYTES = 64 << 10 };

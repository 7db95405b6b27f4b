// Internals of the fake driver. One lock guards all state; waits release it.
#pragma once

#include "base/macros.h"
#include "fake.h"
#include "kernels.h"
#include "observer.h"
#include "settings.h"

#include <cupti_driver_cbid.h>
#include <generated_cuda_meta.h>
#include <pthread.h>
#include <string.h>

#define CHECK(expression)                \
    do {                                 \
        CUresult checked = (expression); \
        if (checked != CUDA_SUCCESS)     \
            return checked;              \
    } while (0)
#define REQUIRE(condition, error) CHECK((condition) ? CUDA_SUCCESS : CUDA_ERROR_##error)

struct driver {
    pthread_mutex_t lock;
    pthread_cond_t progress; // some stream has finished an operation
    const struct observer *_Atomic observer;
    bool ready, coherent, defers_pageable, has_exclusive_free;
    int device_count;
    size_t memory_bytes;
    double link_bytes_per_ns;
};
extern struct driver driver;

// Handles are never freed, so that a stale one gives an error instead of a crash.
struct object {
    enum object_kind {
        DESTROYED,
        CONTEXT,
        STREAM,
        EVENT,
        ARRAY,
        MODULE,
        FUNCTION,
        GRAPH,
        GRAPH_EXEC
    } kind;
    uint32_t id;
    CUcontext context;   // NULL for those that outlive contexts
    uint32_t context_id; // a reset gives the context a new one
    struct object *next;
};
__attribute__((returns_nonnull)) void *must_allocate(size_t bytes);
__attribute__((returns_nonnull)) void *object_new(enum object_kind kind, size_t bytes,
                                                  CUcontext context);
uint32_t object_next_id(void);
CUresult object_check(const void *handle, enum object_kind kind);
CUresult object_destroy(void *handle, enum object_kind kind);

struct CUctx_st {
    struct object object;
    CUdevice device;
    int retains;
    int waiting_free_count;
    CUresult error; // sticky
    CUstream legacy, streams;
    CUstream all_work; // for cuCtxRecordEvent, or NULL
    uint32_t peers;    // a bit for each device
};
CUcontext context_current(void);

// Reached when the stream has completed that many operations.
struct mark {
    CUstream stream;
    uint64_t count;
};

struct CUstream_st {
    struct object object;
    CUstream next;
    unsigned flags;
    uint32_t thread; // its owner, for a per-thread default stream
    struct operation *first, *last;
    uint64_t submitted, completed;
    bool has_worker;
    pthread_cond_t has_work;
    CUgraph capture;
};

// One side of a copy.
struct region {
    char *base;
    size_t row_pitch, slice_pitch;
};

struct operation {
    struct operation *next;
    // Either may be NULL. `run` is called without the lock, and not after a sticky error; what it
    // returns becomes one. `finish` is always called, with the lock.
    CUresult (*run)(const struct operation *operation);
    void (*finish)(const struct operation *operation);
    struct mark after;
    CUcontext context;
    struct work work;
    void *owned; // freed on completion
    union {
        struct copy {
            struct region to, from;
            size_t width, height, depth;
            unsigned element; // bytes in the value of a memset
        } copy;
        struct launch launch;
        struct {
            CUhostFn function;
            void *argument;
        } host;
        struct {
            _Atomic uint32_t *address;
            uint32_t value;
            unsigned flags;
        } word;
        struct {
            CUevent event;
            uint64_t generation;
        } record;
        struct allocation *allocation;
    };
};

// call.c
enum needs {
    NEEDS_NOTHING = 0,
    NEEDS_INIT = 1,
    NEEDS_CONTEXT = 2 | NEEDS_INIT, // current, and without a sticky error
    SUBMITS = 4 | NEEDS_CONTEXT,
    NEEDS_NO_CAPTURE = 8 | NEEDS_CONTEXT,
};
struct call {
    char name[48];
    CUcontext context;
    CUstream default_stream;
    uint32_t correlation;
    const struct observer *observer;
    struct api_call api;
    bool locked;
};
CUresult call_begin(struct call *call, const char *symbol, enum needs needs);
void call_end(struct call *call);
void call_next_is_per_thread(void);
uint32_t call_thread_id(void);

// Opens every entry point: declares `call`, and holds the lock until the function returns.
#define ENTER(needs)                                           \
    __attribute__((cleanup(call_end))) struct call call = {0}; \
    CHECK(call_begin(&call, __func__, needs))

// The same, and CUPTI's callback gets the id of `symbol` and its parameters in NVIDIA's structure.
#define ENTER_REPORTED(needs, symbol, ...)                     \
    const symbol##_params reported = {__VA_ARGS__};            \
    __attribute__((cleanup(call_end))) struct call call = {    \
        .api = {CUPTI_DRIVER_TRACE_CBID_##symbol, &reported}}; \
    CHECK(call.api.result = call_begin(&call, __func__, needs))

// device.c
CUresult device_check(CUdevice device);

// image.c
int get_driver_version(void);
int get_compute_capability(void); // 90 for 9.0
CUresult image_check(const char *image);

// queue.c
CUresult queue_submit(const struct call *call, CUstream stream, struct operation operation);
CUresult queue_wait(struct mark mark);
CUresult queue_wait_stream(CUstream stream);
CUresult queue_wait_context(CUcontext context);
bool queue_is_idle(CUstream stream);
bool queue_implies_order(CUstream one, CUstream other);
void sleep_until(int64_t time_ns);

// stream.c
CUstream stream_new(CUcontext context, unsigned flags);
// Turns a handle, which may name a default stream, into the stream itself.
CUresult stream_resolve(const struct call *call, CUstream *stream);

// graph.c
CUresult capture_add(CUgraph graph, const struct operation *operation);
// Each fails, and invalidates the capture, if the call would be illegal during it.
CUresult capture_forbid(CUstream stream);
CUresult capture_forbid_implicit(CUstream stream);
CUresult capture_forbid_unsafe(CUcontext context);
bool capture_is_open(CUgraph graph);

// memory.c
struct allocation {
    struct allocation *next;
    char *base;
    size_t bytes;
    enum memory_kind kind;
    bool registered;
    unsigned flags;
    uint32_t id;
    CUcontext context;
};
struct CUarray_st {
    struct object object;
    struct region region;
    size_t height, depth;
    CUDA_ARRAY3D_DESCRIPTOR shape;
};
// The allocation that holds the address, or NULL for pageable memory.
struct allocation *memory_find(const void *address);
bool memory_holds(const struct allocation *allocation, const char *start, size_t bytes);
void memory_release_context(CUcontext context);

// transfer.c
enum blocking { SYNC, ASYNC };
// Every copy is a 3D copy. Pitches and heights may be 0 where there is one row or slice.
CUresult transfer_copy(const struct call *call, const CUDA_MEMCPY3D *request, CUstream stream,
                       enum blocking blocking);

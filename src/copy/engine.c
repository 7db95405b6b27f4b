#include "copy/engine.h"

#include "base/clock.h"
#include "base/macros.h"
#include "copy/pipeline.h"

#include <errno.h>

// An asynchronous upload below this size returns once it is staged and queued.
static const size_t MAX_QUEUED_UPLOAD_BYTES = 4 * MIB;

// After the timeout the driver makes the copy, so the call blocks only if it would without cuwhy.
static int64_t get_timeout_ns(const struct copy_request *request, enum copy_call call, bool eager)
{
    int64_t driver_ns = cost_estimate_driver_ns(request->bytes);
    if (call != COPY_ASYNC)
        return CUDA_NO_TIMEOUT;
    // An eager upload waits only as long as a previous one takes on the bus. For the others, the
    // driver's slower copy adds at most 5% to the wait.
    return eager ? 20 * MICROSECOND + driver_ns / 4 : 100 * MILLISECOND + 20 * driver_ns;
}

// Runs before the device state is locked and the workers wake. False leaves the copy to the driver.
static bool wait_for_stream(const struct device_state *state, const struct copy_request *request,
                            int64_t timeout_ns)
{
    const struct cost_model *cost_model = &state->cost_model;
    bool large = cost_covers_wakeup(copy_request_effective_bytes(request), state->workers) ||
                 copy_request_gains_without_workers(request);
    // The driver queues a download behind the stream's work, and so starts it sooner.
    if (!large && !request->upload)
        return cuda.StreamQuery(request->stream) == CUDA_SUCCESS;
    return cuda_wait_for_stream(request->stream, timeout_ns) == CUDA_SUCCESS &&
           (large || cost_model_is_in_burst(cost_model));
}

static bool stage_copy(struct device_state *state, const struct copy_request *request,
                       enum copy_call call, struct copy_cost *cost)
{
    bool queued =
        call != COPY_BLOCKING && request->upload && request->bytes < MAX_QUEUED_UPLOAD_BYTES;
    bool eager = queued && request->bytes <= COPY_MAX_EAGER_BYTES;
    bool ordered = !eager || call != COPY_ASYNC_API;
    int64_t timeout_ns = get_timeout_ns(request, call, eager);
    if (ordered && !wait_for_stream(state, request, timeout_ns))
        return false;
    int64_t start_ns = clock_now_ns();
    if (!device_state_acquire(state, request->bytes))
        return false;
    bool done = (!ordered || copy_stream_wait_for_legacy(
                                 request->stream, state->resources.chunk_events[0], timeout_ns)) &&
                copy_pipeline_run(state, request, !queued, cost);
    device_state_release(state);
    cost->duration_ns = clock_now_ns() - start_ns;
    return done;
}

// Returns the state of the request's device, or NULL if staging would be slower than the driver.
static struct device_state *accept_request(const struct copy_request *request)
{
    size_t effective_bytes = copy_request_effective_bytes(request);
    struct device_state *state =
        effective_bytes >= COPY_MIN_BYTES ? device_state_get(request->ordinal) : NULL;
    if (!state || state->coherent || state->workers == 0)
        return NULL;
    bool is_accepted =
        copy_request_gains_without_workers(request)
            ? cost_model_amortize_init(&state->cost_model, effective_bytes)
            : cost_model_accepts(&state->cost_model, effective_bytes, state->workers);
    return is_accepted ? state : NULL;
}

static bool try_copy(const CUDA_MEMCPY2D *copy, CUstream stream, enum copy_call call,
                     struct copy_cost *cost)
{
    struct copy_request request;
    struct device_state *state;
    CUstreamCaptureMode mode;
    if (!copy_request_init(copy, stream, &request) || !(state = accept_request(&request)) ||
        !cuda_capture_relax(&mode))
        return false;
    bool done = stage_copy(state, &request, call, cost);
    cuda_capture_restore(mode);
    return done;
}

static bool try_memcpy(void *to, const void *from, size_t bytes, struct copy_cost *cost)
{
    struct copy_request request;
    struct device_state *state;
    CUstreamCaptureMode mode;
    if (!copy_request_init_memcpy(to, from, bytes, &request) ||
        !(state = accept_request(&request)) || !cuda_capture_relax(&mode))
        return false;
    int64_t start_ns = clock_now_ns();
    bool done = device_state_acquire(state, bytes);
    if (done) {
        done = copy_pipeline_stage(state, &request, to, cost);
        device_state_release(state);
    }
    cost->duration_ns = clock_now_ns() - start_ns;
    cuda_capture_restore(mode);
    return done;
}

bool copy_engine_try_memcpy(void *to, const void *from, size_t bytes, struct copy_cost *cost)
{
    if (bytes < COPY_MIN_BYTES || cost_is_isolated_small_copy(bytes))
        return false;
    int saved_errno = errno;
    bool done = try_memcpy(to, from, bytes, cost);
    errno = saved_errno;
    return done;
}

bool copy_engine_try(const CUDA_MEMCPY2D *copy, CUstream stream, enum copy_call call,
                     struct copy_cost *cost)
{
    size_t bytes = copy->WidthInBytes * copy->Height;
    size_t max_effective_bytes =
        cost_get_effective_bytes(bytes, copy->srcPitch == copy->dstPitch ? 0 : copy->Height);
    if (bytes == 0 || max_effective_bytes < COPY_MIN_BYTES ||
        (cost_is_isolated_small_copy(max_effective_bytes) &&
         !cost_gains_without_workers(copy->WidthInBytes, MAX(copy->srcPitch, copy->dstPitch),
                                     copy->Height)))
        return false;
    int saved_errno = errno;
    bool done = try_copy(copy, stream, call, cost ? cost : &(struct copy_cost){0});
    errno = saved_errno;
    return done;
}

bool copy_engine_try_linear(CUmemorytype to_type, CUdeviceptr to, CUmemorytype from_type,
                            CUdeviceptr from, size_t bytes, CUstream stream, enum copy_call call,
                            struct copy_cost *cost)
{
    if (bytes < COPY_MIN_BYTES)
        return false;
    const CUDA_MEMCPY2D copy = {.srcMemoryType = from_type,
                                .srcHost = (void *)from,
                                .srcDevice = from,
                                .srcPitch = bytes,
                                .dstMemoryType = to_type,
                                .dstHost = (void *)to,
                                .dstDevice = to,
                                .dstPitch = bytes,
                                .WidthInBytes = bytes,
                                .Height = 1};
    return copy_engine_try(&copy, stream, call, cost);
}

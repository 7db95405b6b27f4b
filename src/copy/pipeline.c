#include "copy/pipeline.h"

#include "base/clock.h"
#include "base/macros.h"
#include "copy/pages.h"
#include "copy/plan.h"

#include <unistd.h>

// A slice that takes this long belongs to a preempted thread.
static const int64_t STRAGGLER_NS = 300 * MICROSECOND;

// Bytes that the caller faults in between two polls of the transfers.
static const size_t TOUCH_STEP = 256 * KIB;

// State shared with the workers.
struct job {
    struct copy_request request;
    struct copy_plan plan;
    char *ring;
    size_t slice_count;
    size_t capacity, phase; // offset n is staged at ring[(phase + n) % capacity]
    atomic_bool bad_page;
};

// State private to the caller. Each progress counter is a prefix of the copy, in bytes.
struct pipeline {
    _Alignas(128) struct job job;
    _Alignas(128) struct populator populator;
    _Alignas(128) struct worker_pool *pool;
    const CUevent *events; // NULL if the copy is only staged
    size_t granularity;
    size_t touched, released, moved, submitted, transferred;
    size_t chunk_ends[COPY_MAX_INFLIGHT_CHUNKS];
    unsigned chunks_submitted, chunks_transferred;
    int64_t oldest_chunk_start_ns; // when the oldest chunk in flight started

    size_t claimed, caller_slice_count;
    int64_t last_claim_ns;
    int64_t idle_start_ns; // since when no progress counter has advanced, or 0
    bool caller_populates;
    int64_t wait_start_ns, stalled_ns; // for a worker, with the bus idle
};

static size_t get_slice_offset(const struct job *job, size_t slice)
{
    size_t skew = job->plan.skew;
    return MIN(MAX(slice * job->plan.slice_bytes, skew) - skew, job->request.bytes);
}

static bool populate_range(const struct copy_request *request, size_t from, size_t to)
{
    char *first = copy_request_host_address(request, from),
         *last = copy_request_host_address(request, to - 1);
    return copy_pages_populate(first, (size_t)(last - first) + 1, !request->upload);
}

// `staged` holds the bytes from offset `offset` on, without gaps.
static void move_range(const struct job *job, size_t offset, size_t bytes, char *staged)
{
    const struct copy_request *request = &job->request;
    size_t width = request->width, pitch = request->host_pitch, column = offset % width;
    for (char *row = copy_request_host_address(request, offset) - column; bytes > 0; column = 0) {
        size_t rows = width <= COPY_NARROW_ROW && column == 0 ? MAX(bytes / width, 1) : 1;
        size_t run_bytes = MIN(bytes, rows * width - column);
        char *to = request->upload ? staged : row + column,
             *from = request->upload ? row + column : staged;
        if (rows > 1)
            memcpy_narrow_rows(to, request->upload ? width : pitch, from,
                               request->upload ? pitch : width, width, rows);
        else
            job->plan.copy_bytes(to, from, run_bytes);
        row += rows * pitch;
        staged += run_bytes;
        bytes -= run_bytes;
    }
}

static void move_slice(void *argument, size_t slice)
{
    struct job *job = argument;
    const struct copy_request *request = &job->request;
    size_t offset = get_slice_offset(job, slice), end = get_slice_offset(job, slice + 1);
    if (offset == end) {
        size_t tail_slice = job->slice_count - 1 - slice;
        populate_range(request, get_slice_offset(job, tail_slice),
                       get_slice_offset(job, tail_slice + 1));
    } else if (job->plan.populate && !populate_range(request, offset, end)) {
        job->bad_page = true;
        return;
    }
    size_t ring_offset = (job->phase + offset) % job->capacity,
           unwrapped = MIN(end - offset, job->capacity - ring_offset);
    move_range(job, offset, unwrapped, job->ring + ring_offset);
    move_range(job, offset + unwrapped, end - offset - unwrapped, job->ring);
    memcpy_fence();
}

static void release_slices(struct pipeline *pipeline)
{
    const struct job *job = &pipeline->job;
    size_t ready_bytes =
        MIN(pipeline->touched,
            job->request.upload ? pipeline->transferred + job->capacity : pipeline->transferred);
    pipeline->released = worker_pool_release_tasks(
        pipeline->pool, ready_bytes == job->request.bytes
                            ? job->slice_count
                            : (ready_bytes + job->plan.skew) / job->plan.slice_bytes);
}

// Advances `touched`. False if a page is inaccessible.
static bool prepare_pages(struct pipeline *pipeline)
{
    const struct copy_request *request = &pipeline->job.request;
    size_t from = pipeline->touched;
    char *populated_end = pipeline->populator.task_count
                              ? populator_poll(&pipeline->populator, pipeline->pool)
                              : NULL;
    if (populated_end) {
        pipeline->touched = copy_request_host_offset(request, populated_end);
    } else if (from < request->bytes) {
        pipeline->touched = MIN(from + TOUCH_STEP, request->bytes);
        copy_pages_touch(request, from, pipeline->touched);
    }
    return !pipeline->populator.has_failed;
}

// Each chunk costs about 4 us of bus time. Staged bytes are therefore submitted only when the bus
// is about to go idle, so chunks grow while the workers are ahead.
static size_t next_upload_chunk(const struct pipeline *pipeline)
{
    const struct copy_plan *plan = &pipeline->job.plan;
    size_t staged = pipeline->moved - pipeline->submitted;
    unsigned in_flight = pipeline->chunks_submitted - pipeline->chunks_transferred;
    if (pipeline->moved == pipeline->job.request.bytes || staged >= plan->max_chunk_bytes)
        return MIN(staged, plan->max_chunk_bytes);
    if (staged < MAX(plan->min_chunk_bytes, pipeline->granularity) || in_flight > 1)
        return 0;
    int64_t refill_ns = pipeline->oldest_chunk_start_ns +
                        copy_plan_refill_delay_ns(pipeline->submitted - pipeline->transferred);
    return in_flight == 0 || clock_now_ns() >= refill_ns ? staged : 0;
}

static size_t next_download_chunk(const struct pipeline *pipeline)
{
    const struct job *job = &pipeline->job;
    size_t chunk =
        copy_plan_next_download_bytes(&job->plan, pipeline->submitted, job->request.bytes);
    chunk = MIN(MAX(chunk, pipeline->granularity), job->request.bytes - pipeline->submitted);
    return pipeline->submitted + chunk <= pipeline->moved + job->capacity ? chunk : 0;
}

static CUresult submit_chunk(struct pipeline *pipeline)
{
    const struct job *job = &pipeline->job;
    const struct copy_request *request = &job->request;
    if (pipeline->chunks_submitted - pipeline->chunks_transferred == COPY_MAX_INFLIGHT_CHUNKS)
        return CUDA_SUCCESS;
    size_t ring_offset = (job->phase + pipeline->submitted) % job->capacity;
    size_t chunk = request->upload ? next_upload_chunk(pipeline) : next_download_chunk(pipeline);
    chunk = MIN(chunk, job->capacity - ring_offset);
    if (pipeline->submitted + chunk < request->bytes)
        chunk -= chunk % pipeline->granularity;
    if (!chunk)
        return CUDA_SUCCESS;

    CUresult result =
        copy_request_submit_chunk(request, pipeline->submitted, chunk, job->ring + ring_offset);
    if (result != CUDA_SUCCESS)
        return result;
    if (pipeline->chunks_submitted == pipeline->chunks_transferred)
        pipeline->oldest_chunk_start_ns = clock_now_ns();
    unsigned slot = pipeline->chunks_submitted++ % COPY_MAX_INFLIGHT_CHUNKS;
    pipeline->chunk_ends[slot] = pipeline->submitted += chunk;
    return cuda.EventRecord(pipeline->events[slot], request->stream);
}

static CUresult poll_chunk(struct pipeline *pipeline)
{
    if (!pipeline->events || pipeline->chunks_transferred == pipeline->chunks_submitted)
        return CUDA_SUCCESS;
    unsigned slot = pipeline->chunks_transferred % COPY_MAX_INFLIGHT_CHUNKS;
    CUresult result = cuda.EventQuery(pipeline->events[slot]);
    if (result == CUDA_SUCCESS) {
        pipeline->transferred = pipeline->chunk_ends[slot];
        pipeline->chunks_transferred++;
        pipeline->oldest_chunk_start_ns = clock_now_ns();
    }
    return result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result;
}

// Once the workers have failed to populate in time, the caller helps until the copy ends.
static bool populate_on_caller(struct pipeline *pipeline, int64_t now_ns)
{
    const struct job *job = &pipeline->job;
    if (!job->plan.populate_plan.end || pipeline->touched == job->request.bytes)
        return false;
    if (!pipeline->idle_start_ns)
        pipeline->idle_start_ns = now_ns;
    pipeline->caller_populates |= now_ns - pipeline->idle_start_ns >= job->plan.populate_delay_ns;
    return pipeline->caller_populates && worker_pool_run_background_task(pipeline->pool);
}

// Called when no transfer needs attention: runs a task that no worker has claimed, or waits.
static void run_task_or_wait(struct pipeline *pipeline)
{
    int64_t now = clock_now_ns();
    size_t claimed = worker_pool_count_claimed(pipeline->pool);
    if (claimed != pipeline->claimed || claimed == pipeline->released) {
        pipeline->claimed = claimed;
        pipeline->last_claim_ns = now;
    }
    if (claimed < pipeline->released)
        worker_pool_wake(pipeline->pool);
    if (now - pipeline->last_claim_ns >= pipeline->job.plan.help_delay_ns &&
        worker_pool_run_task(pipeline->pool)) {
        pipeline->claimed++;
        pipeline->caller_slice_count++;
        return;
    }
    if (populate_on_caller(pipeline, now))
        return;
    // A slice that populates its pages is slow without being preempted.
    if (!pipeline->wait_start_ns && !pipeline->job.plan.populate &&
        pipeline->chunks_transferred == pipeline->chunks_submitted &&
        pipeline->moved < get_slice_offset(&pipeline->job, claimed))
        pipeline->wait_start_ns = now;
    if (pipeline->wait_start_ns && now - pipeline->wait_start_ns >= STRAGGLER_NS)
        sched_yield(); // the preempted worker may need this CPU
    else
        cpu_relax();
}

static void update_moved(struct pipeline *pipeline)
{
    size_t moved = get_slice_offset(&pipeline->job, worker_pool_count_completed(pipeline->pool));
    if (moved == pipeline->moved)
        return;
    int64_t waited_ns = pipeline->wait_start_ns ? clock_now_ns() - pipeline->wait_start_ns : 0;
    if (waited_ns >= STRAGGLER_NS)
        pipeline->stalled_ns += waited_ns;
    pipeline->wait_start_ns = 0;
    pipeline->moved = moved;
}

static bool run_until_complete(struct pipeline *pipeline, bool wait)
{
    struct job *job = &pipeline->job;
    size_t bytes = job->request.bytes;
    for (;;) {
        size_t progress = pipeline->touched + pipeline->submitted + pipeline->transferred;
        bool first = pipeline->chunks_submitted == 0;
        update_moved(pipeline);
        if (job->bad_page || (pipeline->events && submit_chunk(pipeline) != CUDA_SUCCESS))
            return false;
        if ((!job->request.upload || !pipeline->events ? pipeline->moved
             : wait                                    ? pipeline->transferred
                                                       : pipeline->submitted) == bytes)
            return true;
        // A download's workers wake while its first chunk is on the bus.
        if (first && pipeline->chunks_submitted)
            worker_pool_wake(pipeline->pool);
        if (poll_chunk(pipeline) != CUDA_SUCCESS || !prepare_pages(pipeline))
            return false;
        release_slices(pipeline);
        if (pipeline->touched + pipeline->submitted + pipeline->transferred == progress)
            run_task_or_wait(pipeline);
        else
            pipeline->idle_start_ns = 0;
    }
}

// Each copy continues where the last one ended, because the GPU writes at half speed to lines that
// are still in a core's cache.
static bool reserve_ring(struct device_state *state, struct job *job, size_t granularity)
{
    size_t bytes = job->request.bytes, span = job->plan.span, cursor = state->cursor;
    bool wraps = bytes > (job->request.upload ? span : span / 4);
    job->capacity = wraps ? span - span % granularity : bytes;
    job->ring = ring_reserve(state, job->capacity, span);
    if (job->ring && wraps) {
        job->phase = job->request.upload ? 0 : roundup(cursor, granularity) % job->capacity;
        state->cursor = roundup((job->phase + bytes) % job->capacity, 4 * KIB);
    }
    return job->ring != NULL;
}

static void count_untouched_bytes(const struct pipeline *pipeline, struct copy_cost *cost)
{
    const struct job *job = &pipeline->job;
    size_t bytes = job->plan.has_faults && !job->request.upload ? job->request.bytes : 0;
    // The mapping's advice was not read, or the target may be resident in part.
    if (job->plan.page_advice == COPY_PAGES_SMALL && pipeline->populator.task_count)
        bytes = MIN(bytes, (size_t)pipeline->populator.fault_count * (size_t)getpagesize());
    cost->huge_page_bytes = job->plan.page_advice == COPY_PAGES_ALREADY_HUGE ? bytes : 0;
    cost->small_page_bytes = bytes - cost->huge_page_bytes;
}

static bool run_job(struct device_state *state, struct pipeline *pipeline, bool wait,
                    struct copy_cost *cost)
{
    struct job *job = &pipeline->job;
    const struct copy_request *request = &job->request;
    const struct copy_plan *plan = &job->plan;
    job->slice_count = howmany(request->bytes + plan->skew, plan->slice_bytes);
    pipeline->touched = plan->populate ? request->bytes : 0;

    bool in_burst = cost_model_is_in_burst(&state->cost_model);
    size_t effective_bytes = copy_request_effective_bytes(request);
    worker_pool_begin_job(pipeline->pool, plan->workers, move_slice, job);
    if (plan->populate_plan.end || plan->populate_plan.read_ahead_end)
        populator_start(&pipeline->populator, &plan->populate_plan, pipeline->pool);
    bool done = run_until_complete(pipeline, wait);
    worker_pool_end_job(pipeline->pool, cost_get_spin_ns(effective_bytes, in_burst));
    if (!done)
        return false;
    size_t caller_bytes = MIN(pipeline->caller_slice_count * plan->slice_bytes, request->bytes);
    cost_model_record_copy(&state->cost_model, effective_bytes, effective_bytes - caller_bytes,
                           pipeline->stalled_ns, in_burst);
    cost->effective_bytes = effective_bytes;
    count_untouched_bytes(pipeline, cost);
    return true;
}

bool copy_pipeline_run(struct device_state *state, const struct copy_request *request, bool wait,
                       struct copy_cost *cost)
{
    struct pipeline pipeline = {.job = {*request, copy_plan_create(state, request)},
                                .pool = state->pool,
                                .events = state->resources.chunk_events,
                                .granularity = copy_request_granularity(request)};
    struct job *job = &pipeline.job;
    if (!reserve_ring(state, job, pipeline.granularity) || !(wait || ring_can_mark_inflight(state)))
        return false;
    if (run_job(state, &pipeline, wait, cost) &&
        (wait || ring_mark_inflight(state, job->ring, request->bytes, request->stream)))
        return true;
    ring_recover(state, request->stream);
    return false;
}

bool copy_pipeline_stage(struct device_state *state, const struct copy_request *request,
                         char *pinned, struct copy_cost *cost)
{
    struct pipeline pipeline = {
        .job = {*request, copy_plan_create(state, request), pinned, .capacity = request->bytes},
        .pool = state->pool};
    // No bus limits the rate here.
    pipeline.job.plan.workers = device_state_count_workers(state);
    pipeline.job.plan.copy_bytes = memcpy_select_streaming();
    return run_job(state, &pipeline, true, cost);
}

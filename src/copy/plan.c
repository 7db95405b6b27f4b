#include "copy/plan.h"

#include "base/macros.h"

#include <stdint.h>

// More streaming workers do not help once the bus is saturated.
enum { STREAMING_WORKERS = 9, SMALL_COPY_WORKERS = 7 };

// From this worker count, the demoting memcpy makes up for its lower rate per core.
enum { DEMOTING_WORKERS = 10 };

static const size_t LARGE_COPY_BYTES = 8 * MIB;

// From this size for each thread, slices of a huge page's size keep all threads busy.
static const size_t MIN_POPULATING_BYTES_PER_THREAD = 2 * COPY_HUGE_PAGE;

// The caller leaves populating to the workers for this long, because the bus would go idle
// meanwhile. A worker needs up to 0.5 ms for a huge page's range.
static const int64_t SMALL_UNIT_DELAY_NS = 200 * MICROSECOND, HUGE_UNIT_DELAY_NS = 2 * MILLISECOND;

// An upload is sequential if it skips at most this much after the previous one, as for a few small
// tensors.
static const size_t MAX_SEQUENTIAL_GAP_BYTES = 2 * MIB;
static const size_t MIN_READ_AHEAD_BYTES = 16 * MIB, MAX_READ_AHEAD_BYTES = 64 * MIB;

// Populating takes a lock for each 2 MiB of addresses, and clears a huge page as a whole. So
// slices are large, and each lies within one such range.
static void plan_populating_slices(struct copy_plan *plan, const struct copy_request *request)
{
    plan->populate = true;
    plan->slice_bytes = COPY_HUGE_PAGE;
    plan->span = COPY_RING_BYTES;
    plan->help_delay_ns = plan->workers >= SMALL_COPY_WORKERS ? HUGE_UNIT_DELAY_NS : 0;
    if (request->upload)
        return;
    // Until the first chunk arrives, workers populate the end of the buffer. That also removes its
    // slow small-page faults from the end of the copy.
    size_t tail_slice_count = MIN((size_t)plan->workers, request->bytes / plan->slice_bytes / 4);
    plan->skew =
        (uintptr_t)request->host % plan->slice_bytes + tail_slice_count * plan->slice_bytes;
    // The kernel has just cleared the slice, so it is in this core's cache.
    plan->copy_bytes = memcpy_select_cached();
}

static char *get_host_end(const struct copy_request *request)
{
    return copy_request_host_address(request, request->bytes - 1) + 1;
}

// A shorter copy has too few such slices to occupy the workers. They populate its pages in separate
// tasks instead, which need not wait for the bus.
static void plan_populating_tasks(struct copy_plan *plan, const struct copy_request *request)
{
    struct populate_plan *populate = &plan->populate_plan;
    populate->start = request->host;
    populate->end = get_host_end(request);
    populate->unit_bytes = 512 * KIB;
    if (!request->upload) {
        populate->writable = true;
        populate->interleaved = plan->page_advice == COPY_PAGES_SMALL;
        size_t small_unit_bytes = request->bytes >= 4 * MIB ? 256 * KIB : 128 * KIB;
        populate->unit_bytes = populate->interleaved ? small_unit_bytes : COPY_HUGE_PAGE;
        plan->help_delay_ns = 0;
        plan->slice_bytes = 64 * KIB;
    }
    if (plan->workers >= SMALL_COPY_WORKERS)
        plan->populate_delay_ns =
            populate->unit_bytes == COPY_HUGE_PAGE ? HUGE_UNIT_DELAY_NS : SMALL_UNIT_DELAY_NS;
}

// A checkpoint's tensors follow one another in a mapped file. While one is on the bus, idle workers
// map the pages of the next ones.
static bool plan_read_ahead(struct copy_plan *plan, struct upload_history *history,
                            const struct copy_request *request)
{
    uintptr_t end = (uintptr_t)get_host_end(request);
    uintptr_t gap_bytes = (uintptr_t)request->host - (uintptr_t)history->end;
    uintptr_t mapped_end = plan->has_faults ? end : (uintptr_t)history->read_ahead_end;
    *history = (struct upload_history){(char *)end, NULL};
    if (gap_bytes > MAX_SEQUENTIAL_GAP_BYTES || !mapped_end)
        return false;
    size_t distance = CLAMP(request->bytes, MIN_READ_AHEAD_BYTES, MAX_READ_AHEAD_BYTES);
    uintptr_t start = MAX(mapped_end, end) / COPY_HUGE_PAGE * COPY_HUGE_PAGE;
    history->read_ahead_end = (char *)MAX(roundup(end + distance, COPY_HUGE_PAGE), start);
    plan->populate_plan.read_ahead_start = (char *)start;
    plan->populate_plan.read_ahead_end = history->read_ahead_end;
    return true;
}

// One thread clears a whole huge page. Until about half of the threads get one, small pages are
// faster, since all threads share that work.
static enum copy_page_advice choose_target_pages(const struct copy_request *request, int workers)
{
    size_t min_bytes = MAX(LARGE_COPY_BYTES, (size_t)(workers + 1) * COPY_HUGE_PAGE / 2);
    if (request->bytes >= min_bytes)
        return copy_pages_advise_huge(request->host,
                                      (size_t)(get_host_end(request) - request->host));
    return copy_pages_are_huge_by_default() ? COPY_PAGES_ALREADY_HUGE : COPY_PAGES_SMALL;
}

static void plan_page_faults(struct copy_plan *plan, struct device_state *state,
                             const struct copy_request *request, int workers)
{
    plan->has_faults = copy_pages_would_fault(request);
    if (plan->has_faults && !request->upload)
        plan->page_advice = choose_target_pages(request, state->can_populate ? workers : 0);
    if (!state->can_populate)
        return;
    bool reads_ahead = request->upload && plan_read_ahead(plan, &state->upload_history, request);
    if (plan->has_faults || reads_ahead)
        plan->workers = workers;
    if (plan->has_faults &&
        request->bytes >= (size_t)(workers + 1) * MIN_POPULATING_BYTES_PER_THREAD)
        plan_populating_slices(plan, request);
    else if (plan->has_faults)
        plan_populating_tasks(plan, request);
}

struct copy_plan copy_plan_create(struct device_state *state, const struct copy_request *request)
{
    int workers = device_state_count_workers(state);
    bool is_large = request->bytes >= LARGE_COPY_BYTES;
    struct copy_plan plan = {
        .workers = MIN(workers, request->bytes > MIB ? STREAMING_WORKERS : SMALL_COPY_WORKERS),
        .copy_bytes = memcpy_select_streaming(),
        .help_delay_ns = request->upload || workers < SMALL_COPY_WORKERS ? 0 : 3 * MICROSECOND,
        .slice_bytes = request->bytes >= 4 * MIB ? 32 * KIB : 16 * KIB,
        .min_chunk_bytes =
            request->upload ? 256 * KIB : CLAMP(request->bytes / 4, 128 * KIB, 512 * KIB),
        .max_chunk_bytes = request->upload ? 8 * MIB : 6 * MIB,
        // An upload's ring should fit the shared cache, and a download's overflow the cores' own.
        .span = request->upload ? 24 * MIB : COPY_RING_BYTES,
    };
    // With narrow rows, CLDEMOTE would evict a line just before the next row is written to it.
    if (request->upload && is_large && request->width >= 4 * KIB && state->demoting_memcpy &&
        workers >= DEMOTING_WORKERS) {
        plan.workers = workers;
        plan.copy_bytes = state->demoting_memcpy;
    }
    if (copy_request_gains_without_workers(request) &&
        !cost_model_shares_small_copy(&state->cost_model)) {
        plan.workers = 0;
        plan.help_delay_ns = 0;
    }
    // Populating would also map whole pages between rows, which the copy must not access.
    if (request->bytes >= MIB && request->host_pitch - request->width < 4 * KIB)
        plan_page_faults(&plan, state, request, workers);
    return plan;
}

// Each chunk costs about 2 us of bus time, but the host is idle during the first chunk and the bus
// after the last. So chunks grow, and then shrink.
size_t copy_plan_next_download_bytes(const struct copy_plan *plan, size_t submitted, size_t bytes)
{
    size_t remaining = bytes - submitted;
    size_t chunk =
        CLAMP(MIN(submitted, remaining) * 2 / 5, plan->min_chunk_bytes, plan->max_chunk_bytes);
    return remaining < chunk + plan->min_chunk_bytes / 2 ? remaining : chunk;
}

// Assumes PCIe 5. On a slower link the delay is too short, which only makes chunks smaller.
int64_t copy_plan_refill_delay_ns(size_t in_flight)
{
    return (int64_t)(in_flight / 57) - 12 * MICROSECOND;
}

// The table of NVTX ranges and profiler annotations, with the GPU work submitted inside each.
#include "analysis/explain/pass.h"
#include "analysis/libraries.h"
#include "base/min_heap.h"
#include "recording/names.h"

#include <math.h>
#include <stdlib.h>

// Programs put step numbers into range names. Beyond this many, new names share one row.
enum { MAX_RANGE_NAMES = 10000 };
static const char other_names[] = "(other names)";

struct tracked_range {
    int64_t key; // the start while it is pending, then the end
    int64_t end;
    size_t row, thread;
    double initial_gpu_ns;
};

struct range_thread {
    bool is_worker;
    int64_t open_count, launch_count;
    double gpu_ns; // of all that it has submitted
};

struct range_tracker {
    ARRAY(struct range_total) rows; // gpu_ns is that of the closed ranges
    struct map row_indexes;
    double uncharged_ns; // submitted outside any range while another thread had one open

    // Of the current process. The ranges are min-heaps, and arrive ahead of other threads' calls.
    ARRAY(struct tracked_range) pending, open;
    ARRAY(struct range_thread) threads;
    struct map thread_indexes;
    struct map latest_ends; // by row and thread, of the ranges that have left `pending`
    size_t caller_number;   // 1 + the index of the thread that worker threads work for, or 0
};

static size_t get_thread_index(struct range_tracker *tracker, const struct catalog *catalog, int id)
{
    size_t index = xmap_intern(&tracker->thread_indexes, id, 0);
    if (index == tracker->threads.count)
        ARRAY_PUSH(&tracker->threads)->is_worker =
            library_is_worker_thread(catalog->threads.items[id].name);
    return index;
}

// backward() is called by the thread that launched the most kernels, or else by the first that
// opened a range.
static void update_caller(struct range_tracker *tracker, size_t index)
{
    const struct range_thread *threads = tracker->threads.items;
    if (!threads[index].is_worker &&
        (!tracker->caller_number ||
         threads[index].launch_count > threads[tracker->caller_number - 1].launch_count))
        tracker->caller_number = index + 1;
}

static size_t get_row_index(struct range_tracker *tracker, struct catalog *catalog,
                            const char *name)
{
    name = name && *name ? name : "(unnamed)";
    size_t length = name_get_range_length(name);
    char *prefix = name[length] ? xasprintf("%.*s", (int)length, name) : NULL;
    name = prefix ? prefix : name;
    name = tracker->rows.count < MAX_RANGE_NAMES ? catalog_intern_text(catalog, name)
                                                 : catalog_find_text(catalog, name);
    free(prefix);
    size_t index = xmap_intern(&tracker->row_indexes, (uintptr_t)name, 0);
    ARRAY_AT(&tracker->rows, index)->name = name ? name : other_names;
    return index;
}

static void observe_range(struct pass_context *context, const struct span *span)
{
    struct range_tracker *tracker = context->state;
    struct tracked_range range = {
        span->start, span->end, get_row_index(tracker, context->catalog, span->name),
        .thread = get_thread_index(tracker, context->catalog, span->thread)};
    tracker->rows.items[range.row].count++;
    tracker->rows.items[range.row].host_ns += (double)(span->end - span->start);
    update_caller(tracker, range.thread);
    HEAP_PUSH(&tracker->pending, &range);
}

// Time inside several ranges of one name on one thread counts once, as in recursion. Returns
// whether `range` began inside another. Its remainder is then pending again.
static bool clip_overlap(struct range_tracker *tracker, struct tracked_range range)
{
    int64_t latest_end = (int64_t)map_get(&tracker->latest_ends, range.row, range.thread);
    if (!latest_end || latest_end <= range.key) {
        if (range.end)
            xmap_put(&tracker->latest_ends, range.row, range.thread, (uint64_t)range.end);
        return false;
    }
    tracker->rows.items[range.row].host_ns -= (double)(MIN(range.end, latest_end) - range.key);
    range.key = latest_end;
    if (range.key < range.end)
        HEAP_PUSH(&tracker->pending, &range);
    return true;
}

static void advance_to(struct range_tracker *tracker, int64_t time)
{
    while (tracker->pending.count && tracker->pending.items->key <= time) {
        struct tracked_range range = *tracker->pending.items;
        struct range_thread *thread = &tracker->threads.items[range.thread];
        HEAP_POP(&tracker->pending);
        if (clip_overlap(tracker, range) || range.end <= time)
            continue;
        range.key = range.end;
        range.initial_gpu_ns = thread->gpu_ns;
        thread->open_count++;
        HEAP_PUSH(&tracker->open, &range);
    }
    while (tracker->open.count && tracker->open.items->key <= time) {
        const struct tracked_range *range = tracker->open.items;
        struct range_thread *thread = &tracker->threads.items[range->thread];
        tracker->rows.items[range->row].gpu_ns += thread->gpu_ns - range->initial_gpu_ns;
        thread->open_count--;
        HEAP_POP(&tracker->open);
    }
}

static void observe_call(struct pass_context *context, const struct analyzed_call *call)
{
    struct range_tracker *tracker = context->state;
    advance_to(tracker, call->host.start);
    if (!call->work_count || !call->action->driver_call)
        return;
    size_t index = get_thread_index(tracker, context->catalog, call->host.thread);
    struct range_thread *thread = &tracker->threads.items[index];
    double ns = (double)call->own.busy_ns;
    thread->gpu_ns += ns;
    if (call->action->kind != CALL_COPY) {
        thread->launch_count++;
        update_caller(tracker, index);
    }
    if (thread->is_worker && tracker->caller_number)
        tracker->threads.items[tracker->caller_number - 1].gpu_ns += ns;
    else if (!thread->open_count && tracker->open.count)
        tracker->uncharged_ns += ns;
}

static void end_process(struct pass_context *context)
{
    struct range_tracker *tracker = context->state;
    advance_to(tracker, INT64_MAX);
    map_clear(&tracker->thread_indexes);
    map_clear(&tracker->latest_ends);
    tracker->threads.count = tracker->caller_number = 0;
}

static int compare_rows(const void *left, const void *right)
{
    const struct range_total *a = left, *b = right;
    int other_names_last = (a->name == other_names) - (b->name == other_names);
    return other_names_last ? other_names_last : compare_descending(a->host_ns, b->host_ns);
}

static void report(const struct pass_context *context, struct explanation *explanation)
{
    const struct range_tracker *tracker = context->state;
    struct totals *totals = &explanation->totals;
    ARRAY_FOREACH (row, &tracker->rows)
        *ARRAY_PUSH(&totals->ranges) =
            (struct range_total){row->name, row->count, row->host_ns,
                                 isnan(explanation->gpu_busy_ns) ? NAN : row->gpu_ns};
    ARRAY_FOREACH (range, &tracker->open)
        ARRAY_AT(&totals->ranges, range->row)->gpu_ns +=
            tracker->threads.items[range->thread].gpu_ns - range->initial_gpu_ns;
    ARRAY_SORT(&totals->ranges, compare_rows);
    if (tracker->uncharged_ns > MAX_OUTSIDE_RANGES_SHARE * explanation->gpu_busy_ns)
        metrics_add_time(messages_add(&explanation->notes, "note/work-outside-ranges"), "time",
                         tracker->uncharged_ns);
}

static void free_state(void *state)
{
    struct range_tracker *tracker = state;
    free(tracker->pending.items);
    free(tracker->open.items);
    free(tracker->threads.items);
    free(tracker->rows.items);
    map_clear(&tracker->row_indexes);
    map_clear(&tracker->latest_ends);
    map_clear(&tracker->thread_indexes);
}

const struct pass ranges_pass = {
    .state_size = sizeof(struct range_tracker),
    .keeps_state = true,
    .free_state = free_state,
    .observe_call = observe_call,
    .observe_range = observe_range,
    .end_process = end_process,
    .report = report,
};

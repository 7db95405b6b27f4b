// Threads hand over to each other unseen, as PyTorch's do around backward(). So a call follows the
// last call of any thread that had returned by then, unless the threads are evidently independent.
#include "analysis/graph/call_order.h"

#include "analysis/graph/lead_thread.h"

#include <stdlib.h>

struct thread_state {
    int64_t work_ns;     // of the work that it submitted
    int last_call_index; // 0 if it has made none
};

struct call_linker {
    const struct graph_segment *segment;
    struct thread_state *threads;
    int busiest_thread;  // with the largest `work_ns`
    int last_call_index; // of all foreground threads
};

static void measure_threads(struct call_linker *linker)
{
    const struct graph *graph = linker->segment->graph;
    ARRAY_FOREACH (index, &graph->work) {
        const struct vertex *work = &graph->vertices.items[*index];
        int id = graph->vertices.items[work->host].thread;
        struct thread_state *thread = &linker->threads[id];
        thread->work_ns = MIN(thread->work_ns + (work->end - work->start), EVENT_MAX_QUANTITY);
        if (thread->work_ns > linker->threads[linker->busiest_thread].work_ns)
            linker->busiest_thread = id;
    }
}

// Native code may spin while it waits for another thread. A thread that sleeps between a little
// work runs on a timer, and as an independent chain it would keep every replay from ending earlier.
static bool is_independent_sample(const struct call_linker *linker, int thread,
                                  const struct host_sample *sample)
{
    if (sample->state == THREAD_SLEEP)
        return thread == linker->busiest_thread;
    return sample->state == THREAD_IO ||
           (sample->python_stack && !host_sample_awaits_other(sample));
}

// Whether the thread of `call` did not wait for that of `other` since its own call `previous`.
static bool is_independent(const struct call_linker *linker, const struct vertex *call,
                           const struct vertex *previous, const struct vertex *other)
{
    const struct host_samples *samples = linker->segment->samples;
    // An imported trace has no thread states: a thread that waits in backward() seems to run.
    if (segment_get_run(linker->segment)->source || !host_runs_user_code(samples, call->thread) ||
        !host_runs_user_code(samples, other->thread))
        return false;
    if (call->start - previous->end < MIN_HOST_GAP_NS)
        return true;
    const struct host_sample *first = NULL;
    size_t count = host_samples_find(samples, call->thread, previous->end, call->start, &first);
    struct time_interval gap = {previous->end, call->start};
    int64_t sampled_ns = 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_independent_sample(linker, call->thread, &first[i]))
            return false;
        sampled_ns +=
            interval_get_overlap(gap, (struct time_interval){first[i].start, first[i].end});
    }
    return (double)sampled_ns >= MIN_INDEPENDENT_SHARE * (double)interval_get_duration(gap);
}

static int find_previous_call(const struct call_linker *linker, const struct vertex *call)
{
    const struct vertex *vertices = linker->segment->graph->vertices.items;
    int own = linker->threads[call->thread].last_call_index, last = linker->last_call_index,
        busiest = linker->threads[linker->busiest_thread].last_call_index;
    if (call->is_background)
        return last;
    // A long synchronize returns after calls of other threads that started later.
    if (vertices[busiest].end <= call->start && vertices[busiest].end > vertices[last].end)
        last = busiest;
    // A thread's first call, beside one that is in progress, follows the same call as that one.
    if (vertices[last].end > call->start)
        return own ? own : vertices[last].host;
    bool follows_own = own && (vertices[last].end <= vertices[own].end ||
                               is_independent(linker, call, &vertices[own], &vertices[last]));
    return follows_own ? own : last;
}

// Whether `work` ended in the gap before `call`. host_blame.c decides whether the host waited for
// it.
static bool may_await_work(const struct call_linker *linker, const struct vertex *call,
                           const struct vertex *work)
{
    const struct vertex *vertices = linker->segment->graph->vertices.items;
    if (!call->host || call->is_background || work->end > call->start ||
        work->end - vertices[call->host].end < MIN_UNSEEN_WAIT_NS)
        return false;
    const struct vertex *submitter = &vertices[work->host];
    return submitter->thread == call->thread ||
           !is_independent(linker, call, &vertices[call->host], submitter);
}

void call_order_link(const struct graph_segment *segment)
{
    const struct graph *graph = segment->graph;
    struct vertex *vertices = graph->vertices.items;
    struct call_linker linker = {
        segment, .threads = xcalloc(graph->catalog->threads.count + 1, sizeof *linker.threads)};
    measure_threads(&linker);
    int last_work_index = 0; // of the work that ends last
    for (int i = 1; (size_t)i < graph->vertices.count; i++) {
        struct vertex *vertex = &vertices[i];
        if (vertex->kind == VERTEX_WORK && vertex->end >= vertices[last_work_index].end)
            last_work_index = i;
        if (vertex->kind != VERTEX_CALL)
            continue;
        struct thread_state *thread = &linker.threads[vertex->thread];
        // The calls before a thread's first work prepare that work.
        vertex->is_background &= !thread->work_ns;
        vertex->host = find_previous_call(&linker, vertex);
        vertex->gap_work =
            may_await_work(&linker, vertex, &vertices[last_work_index]) ? last_work_index : 0;
        vertex->waits_in_gap = false;
        // A placeholder has the time of its work, and so says nothing of the host.
        if (graph_get_action(graph, vertex)->driver_call && !vertex->is_background)
            thread->last_call_index = linker.last_call_index = i;
    }
    free(linker.threads);
}

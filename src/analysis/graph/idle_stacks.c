#include "analysis/graph/idle_stacks.h"

#include <math.h>
#include <stdlib.h>

// Past this count, a new stack is counted without its native frames.
enum { MAX_IDLE_STACKS = 1 << 16 };

// For the call during which an idle interval began.
enum { MAX_CALLS_SEARCHED = 256 };

struct idle_collector {
    const struct graph_segment *segment;
    struct idle_stacks stacks;
    double covered_ns, total_weight;     // of the samples that overlap idle time
    ARRAY(int) producers;                // threads that run the user's code or load data
    ARRAY(struct idle_stack) candidates; // of the threads that one sample may be waiting for
};

struct submitted_work {
    struct time_interval interval;
    int call; // its vertex
};

static void add_stack(struct idle_stacks *stacks, struct idle_stack stack)
{
    uint64_t python = (uint64_t)stack.python_stack << 32,
             flags = (uint64_t)stack.owner << 16 | (uint64_t)stack.state << 1 | stack.in_gc;
    if (stacks->list.count >= MAX_IDLE_STACKS &&
        !map_get(&stacks->indexes, python | (uint32_t)stack.native_stack, flags))
        stack.native_stack = 0;
    size_t index = xmap_intern(&stacks->indexes, python | (uint32_t)stack.native_stack, flags);
    struct idle_stack *sum = ARRAY_AT(&stacks->list, index);
    stack.ns += sum->ns;
    *sum = stack;
}

static struct time_interval clip_sample(const struct host_sample *sample,
                                        struct time_interval interval)
{
    return (struct time_interval){MAX(sample->start, interval.start),
                                  MIN(sample->end, interval.end)};
}

static struct idle_stack make_stack(enum stack_owner owner, const struct host_sample *sample,
                                    double ns)
{
    return (struct idle_stack){owner,         sample->python_stack, sample->native_stack,
                               sample->state, sample->in_gc,        ns};
}

// Returns the time for which `thread` worked as `owner` within `interval`.
static double add_candidates(struct idle_collector *collector, int thread, enum stack_owner owner,
                             struct time_interval interval)
{
    struct host_samples *samples = collector->segment->samples;
    const struct host_sample *first = NULL;
    size_t count = host_samples_find(samples, thread, interval.start, interval.end, &first);
    double total_ns = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_worker = host_samples_classify(samples, &first[i]).is_loader_worker;
        bool is_cause =
            owner == OWNER_GIL_HOLDER ||
            (owner == OWNER_LOADER_WORKER ? is_worker && !host_sample_awaits_other(&first[i])
                                          : !is_worker && host_sample_is_working(&first[i]));
        double ns = (double)interval_get_duration(clip_sample(&first[i], interval));
        if (is_cause && ns > 0) {
            *ARRAY_PUSH(&collector->candidates) = make_stack(owner, &first[i], ns);
            total_ns += ns;
        }
    }
    return total_ns;
}

// A sample lasts until the next, so its overlap would charge the start of an idle interval to the
// synchronize before it. It therefore counts by the instants within `idle` at which it was taken:
// its start and, if it is merged, one in each later sampling interval.
static double get_sample_weight(const struct host_sample *sample, struct time_interval idle,
                                int64_t sample_interval_ns)
{
    double ns = (double)(sample->end - sample->start);
    if (sample_interval_ns <= 0 || ns <= 0)
        return (double)MAX(interval_get_duration(clip_sample(sample, idle)), 0);
    double count = fmax(round(ns / (double)sample_interval_ns), 1), spacing_ns = ns / count;
    double first = fmax(ceil((double)(idle.start - sample->start) / spacing_ns), 0),
           end = fmin(ceil((double)(idle.end - sample->start) / spacing_ns), count);
    return fmax(end - first, 0) * spacing_ns;
}

// The time of a waiting thread is divided among the threads that work for it meanwhile.
static void add_sample(struct idle_collector *collector, const struct host_sample *sample,
                       struct time_interval interval, double weight, int library_thread)
{
    double ns = (double)interval_get_duration(interval), others_ns = 0;
    collector->candidates.count = 0;
    if (sample->state == THREAD_GIL) {
        others_ns = add_candidates(collector, sample->gil_holder, OWNER_GIL_HOLDER, interval);
    } else if (host_sample_awaits_other(sample)) {
        bool awaits_loader = host_samples_classify(collector->segment->samples, sample).activity ==
                             ACTIVITY_DATA_LOADER;
        enum stack_owner owner = awaits_loader ? OWNER_LOADER_WORKER : OWNER_OTHER_THREAD;
        others_ns = add_candidates(collector, library_thread, owner, interval);
        if (others_ns == 0)
            ARRAY_FOREACH (thread, &collector->producers)
                others_ns += add_candidates(collector, *thread, owner, interval);
    }
    ARRAY_FOREACH (candidate, &collector->candidates) {
        candidate->ns *= weight / MAX(ns, others_ns);
        add_stack(&collector->stacks, *candidate);
    }
    if (ns > others_ns)
        add_stack(&collector->stacks,
                  make_stack(OWNER_SUBMITTER, sample, weight * (1 - others_ns / ns)));
}

// A library's thread, such as PyTorch's autograd thread, submits work for the lead thread.
static void add_idle_interval(struct idle_collector *collector, struct time_interval idle,
                              int next_call)
{
    const struct graph_segment *segment = collector->segment;
    if (idle.end <= idle.start)
        return;
    const struct vertex *vertices = segment->graph->vertices.items, *call = &vertices[next_call];
    int64_t sample_interval_ns = segment_get_run(segment)->sample_interval_ns;
    // A placeholder for an unknown call has no real thread.
    int submitter = graph_get_action(segment->graph, call)->driver_call ? call->thread : 0;
    // The last call to start before the GPU went idle, which is often a synchronize.
    for (int i = 0; i < MAX_CALLS_SEARCHED && call->host && call->start > idle.start; i++)
        call = &vertices[call->host];
    collector->stacks.idle_ns += (double)interval_get_duration(idle);
    const struct host_sample *first = NULL, *middle = host_samples_get(segment->samples, submitter,
                                                                       (idle.start + idle.end) / 2);
    int thread =
        (middle && middle->site) || !segment->lead_thread ? submitter : segment->lead_thread;
    size_t count = host_samples_find(segment->samples, thread, idle.start, idle.end, &first);
    for (size_t i = 0; i < count; i++) {
        struct time_interval overlap = clip_sample(&first[i], idle);
        // A sample that was taken in a synchronize shows nothing after its return. Its
        // timestamp may precede the call, because the stack is read afterwards.
        bool is_in_wait = call->wait_ns > 0 && call->thread == thread &&
                          first[i].start >= call->start - sample_interval_ns &&
                          first[i].start < call->end;
        struct time_interval valid = {
            idle.start, is_in_wait ? CLAMP(call->end, idle.start, idle.end) : idle.end};
        double weight = get_sample_weight(&first[i], valid, sample_interval_ns);
        if (overlap.end <= overlap.start)
            continue;
        collector->covered_ns += (double)interval_get_duration(overlap);
        collector->total_weight += weight;
        if (weight > 0)
            add_sample(collector, &first[i], overlap, weight, thread == submitter ? 0 : submitter);
    }
}

static int compare_starts(const void *left, const void *right)
{
    const struct submitted_work *a = left, *b = right;
    return (a->interval.start > b->interval.start) - (a->interval.start < b->interval.start);
}

struct idle_stacks idle_stacks_collect(const struct graph_segment *segment)
{
    struct idle_collector collector = {.segment = segment};
    for (int thread = 1; (size_t)thread < segment->samples->threads.count; thread++)
        if (segment->samples->threads.items[thread].user_code_ns > 0 &&
            segment_includes_thread(segment, thread) &&
            collector.producers.count < MAX_RELATED_THREADS)
            *ARRAY_PUSH(&collector.producers) = thread;

    const struct vertex *vertices = segment->graph->vertices.items;
    ARRAY(struct submitted_work) all = {0};
    ARRAY_FOREACH (index, &segment->graph->work)
        *ARRAY_PUSH(&all) = (struct submitted_work){{vertices[*index].start, vertices[*index].end},
                                                    vertices[*index].host};
    ARRAY_SORT(&all, compare_starts);
    struct time_interval rest = segment->structure.steady;
    int call = 0;
    ARRAY_FOREACH (work, &all) {
        call = work->call;
        add_idle_interval(&collector,
                          (struct time_interval){rest.start, MIN(work->interval.start, rest.end)},
                          call);
        rest.start = MAX(rest.start, MAX(work->interval.start, work->interval.end));
    }
    add_idle_interval(&collector, rest, call);
    ARRAY_FOREACH (stack, &collector.stacks.list)
        stack->ns *= collector.covered_ns / collector.total_weight;
    free(all.items);
    free(collector.producers.items);
    free(collector.candidates.items);
    return collector.stacks;
}

void idle_stacks_merge(struct idle_stacks *stacks, const struct idle_stacks *source)
{
    stacks->idle_ns += source->idle_ns;
    ARRAY_FOREACH (stack, &source->list)
        add_stack(stacks, *stack);
}

void idle_stacks_scale(struct idle_stacks *stacks, double factor)
{
    stacks->idle_ns *= factor;
    ARRAY_FOREACH (stack, &stacks->list)
        stack->ns *= factor;
}

void idle_stacks_free(struct idle_stacks *stacks)
{
    free(stacks->list.items);
    map_clear(&stacks->indexes);
    *stacks = (struct idle_stacks){0};
}

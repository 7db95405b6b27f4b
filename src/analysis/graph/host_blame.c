#include "analysis/graph/host_blame.h"

#include "analysis/graph/lead_thread.h"
#include "analysis/graph/similar_gaps.h"
#include "analysis/thresholds.h"
#include "base/search.h"

#include <stdlib.h>

struct blamer {
    struct graph_segment *segment;
    const struct catalog *catalog;
    int64_t interval_ns; // between two samples; 0 where they are exact
    struct map seen_actions;
    struct similar_gaps similar_gaps;
    const struct host_sample *stale_sample; // the latest; it may span several gaps
    ARRAY(int) related_threads;             // sampled threads of the process and of its children
    ARRAY(interval_list) gpu_waits;         // by thread; its calls that waited for the GPU
};

static void find_related_threads(struct blamer *blamer)
{
    const struct graph_segment *segment = blamer->segment;
    for (size_t id = 1; id < segment->samples->threads.count; id++)
        if (host_runs_user_code(segment->samples, (int)id) &&
            blamer->related_threads.count < MAX_RELATED_THREADS &&
            segment_includes_thread(segment, (int)id))
            *ARRAY_PUSH(&blamer->related_threads) = (int)id;
}

static void list_gpu_waits(struct blamer *blamer)
{
    if (blamer->related_threads.count < 2)
        return;
    ARRAY_FOREACH (call, &blamer->segment->graph->vertices)
        if (call->kind == VERTEX_CALL && call->wait_ns >= MIN_HOST_GAP_NS) {
            interval_list *waits = ARRAY_AT(&blamer->gpu_waits, call->thread);
            *ARRAY_PUSH(waits) = (struct time_interval){call->start, call->end};
        }
}

// The sample of a thread that is not in a call that waits for the GPU, or NULL. Such a call spins,
// so its samples show a running thread.
static const struct host_sample *get_host_sample(const struct blamer *blamer, int thread,
                                                 int64_t time)
{
    if ((size_t)thread < blamer->gpu_waits.count) {
        const interval_list *waits = &blamer->gpu_waits.items[thread];
        size_t index = FIND_PARTITION_POINT(i, 0, waits->count, waits->items[i].end <= time);
        if (index < waits->count && waits->items[index].start <= time)
            return NULL;
    }
    return host_samples_get(blamer->segment->samples, thread, time);
}

// Whether `other` is the main thread, and is blocked at `time` but not once `call` has begun. A
// server's main thread sleeps throughout, and delays nothing.
static bool delays_call(const struct blamer *blamer, int other, const struct vertex *call,
                        int64_t time)
{
    const struct host_samples *samples = blamer->segment->samples;
    const struct catalog *catalog = blamer->catalog;
    const struct host_sample *now = host_samples_get(samples, other, time),
                             *later = host_samples_get(samples, other,
                                                       call->start + blamer->interval_ns);
    return catalog->threads.items[other].tid ==
               catalog->processes.items[blamer->segment->process].pid &&
           (now->state == THREAD_SLEEP || now->state == THREAD_IO) && later &&
           later->state != now->state;
}

// A server may start a thread for each request. Between two of those, a thread that runs explains
// the gap, or else the one that listens, or else a main thread that is blocked.
static int choose_live_thread(const struct blamer *blamer, const struct vertex *call, int thread,
                              int64_t time)
{
    const struct graph_segment *segment = blamer->segment;
    if (host_samples_get(segment->samples, thread, time) ||
        (blamer->interval_ns && host_samples_surround(segment->samples, thread, time)))
        return thread;
    int chosen = thread;
    ARRAY_FOREACH (other, &blamer->related_threads) {
        const struct host_sample *sample = get_host_sample(blamer, *other, time);
        if (!sample || blamer->catalog->threads.items[*other].process != segment->process)
            continue;
        if (sample->state == THREAD_RUNNING)
            return *other;
        if (sample->state == THREAD_IPC ||
            (chosen == thread && delays_call(blamer, *other, call, time)))
            chosen = *other;
    }
    return chosen;
}

static bool is_running(const struct host_sample *sample)
{
    return sample->state == THREAD_RUNNING || sample->state == THREAD_UNKNOWN ||
           sample->state == THREAD_DEVICE;
}

// The sample of another thread that was computing or reading for the one that waits, or NULL.
static const struct host_sample *find_producer(const struct blamer *blamer, int64_t time)
{
    const struct host_sample *reader = NULL;
    ARRAY_FOREACH (thread, &blamer->related_threads) {
        const struct host_sample *sample = get_host_sample(blamer, *thread, time);
        if (sample && sample->site &&
            (sample->state == THREAD_RUNNING || sample->state == THREAD_RUNNABLE))
            return sample;
        if (sample && sample->site && sample->state == THREAD_IO)
            reader = sample;
    }
    return reader;
}

// The sample of a prefetch thread that sleeps before its upload `call`, or NULL. Any other sleeping
// thread may be a timer, or a server's source of requests.
static const struct host_sample *find_sleeping_uploader(const struct blamer *blamer,
                                                        const struct vertex *call, int64_t time)
{
    const struct host_sample *sample =
        host_samples_get(blamer->segment->samples, call->thread, time);
    bool is_upload = graph_get_action(blamer->segment->graph, call)->direction == COPY_H2D;
    return is_upload && sample && sample->site && sample->state == THREAD_SLEEP ? sample : NULL;
}

// Returns the part, and replaces `*sample` where another thread is the cause.
static int classify_sample(const struct blamer *blamer, const struct vertex *call, int thread,
                           int64_t time, const struct host_sample **sample)
{
    struct graph_segment *segment = blamer->segment;
    const struct host_sample *own = *sample, *other = NULL;
    struct stack_class class = host_samples_classify(segment->samples, own);
    enum activity activity = ACTIVITY_HOST;
    if (own->state == THREAD_GIL) {
        activity = ACTIVITY_GIL;
        other = host_samples_get(segment->samples, own->gil_holder, time);
        if (other && other->in_gc)
            activity = ACTIVITY_GARBAGE_COLLECTION;
    } else if (own->in_gc && class.activity != ACTIVITY_IMPORT &&
               class.activity != ACTIVITY_COMPILE) {
        activity = ACTIVITY_GARBAGE_COLLECTION;
    } else if (own->state == THREAD_RUNNABLE) {
        activity = ACTIVITY_CPU_CONTENTION;
    } else if (stack_class_names_work(class)) {
        const struct stack_frame *frame = &blamer->catalog->frames.items[class.caller];
        struct site caller = {frame->file, frame->function, frame->line, frame->python};
        return part_table_get_index(&segment->parts, class.activity,
                                    class.caller ? &caller
                                                 : &blamer->catalog->sites.items[own->site]);
    } else if (host_sample_awaits_other(own)) {
        // A lock that ends with a library thread's call was a wait for that thread's host work.
        bool awaits_library = own->state == THREAD_LOCK && class.activity != ACTIVITY_IDLE &&
                              call->thread != thread &&
                              !host_runs_user_code(segment->samples, call->thread);
        if (!awaits_library && (other = find_producer(blamer, time)))
            activity = other->state == THREAD_IO ? ACTIVITY_BLOCKED : ACTIVITY_HOST;
        else if (own->state == THREAD_LOCK && (other = find_sleeping_uploader(blamer, call, time)))
            activity = ACTIVITY_BLOCKED;
        else if (!awaits_library)
            activity = class.activity != ACTIVITY_UNEXPLAINED ? class.activity
                       : own->state == THREAD_IPC             ? ACTIVITY_IDLE
                                                              : ACTIVITY_BLOCKED;
    } else if (!is_running(own)) {
        activity = own->state == THREAD_STOPPED ? ACTIVITY_IDLE : ACTIVITY_BLOCKED;
    }
    // No request is served before the first CUDA call.
    if (activity == ACTIVITY_IDLE && time < segment->structure.steady.start && !call->host)
        activity = ACTIVITY_BLOCKED;
    *sample = other && other->site ? other : own;
    return part_table_get_index(&segment->parts, activity,
                                &blamer->catalog->sites.items[(*sample)->site]);
}

// A sample shows the instant at which it was taken, and a merged one also each later instant. One
// that was last taken before the gap shows the previous call, and says nothing of the gap. The
// interval can be far above the nominal one, but a thread that leaves a call changes its state or
// its native stack, so a sample from within the call was not taken again.
static bool is_stale(struct blamer *blamer, const struct vertex *call, int thread,
                     const struct host_sample *sample, int64_t gap_start)
{
    const struct vertex *vertices = blamer->segment->graph->vertices.items,
                        *previous = &vertices[call->host];
    if (sample->start >= gap_start || !blamer->interval_ns)
        return false;
    // A copy may have waited in place of the synchronize after it.
    if (sample->start < previous->start)
        previous = &vertices[previous->host];
    bool is_in_call = previous->thread == thread && sample->start >= previous->start &&
                      sample->start < previous->end;
    if (is_in_call && (sample->state != THREAD_RUNNING || sample->native_stack))
        blamer->stale_sample = sample;
    return sample == blamer->stale_sample || sample->end - gap_start < 3 * blamer->interval_ns / 2;
}

// Native stacks of running threads are taken less often than samples. So the first samples of a gap
// have none, or still have that of the previous call.
static bool lacks_native_stack(const struct blamer *blamer, const struct vertex *call,
                               const struct host_sample *sample)
{
    const struct graph *graph = blamer->segment->graph;
    int previous_site = graph_get_action(graph, &graph->vertices.items[call->host])->site;
    return sample->state == THREAD_RUNNING && !sample->python_stack &&
           (!sample->site || sample->site == previous_site);
}

// A framework may wait for the GPU by polling or through a thread of its own. That shows as a call
// right after the GPU's last work, or as a thread that is blocked until then.
static void confirm_unseen_wait(const struct blamer *blamer, struct vertex *call)
{
    struct graph_segment *segment = blamer->segment;
    int64_t start = segment->graph->vertices.items[call->host].end,
            gpu_end = segment->graph->vertices.items[call->gap_work].end;
    int thread = host_choose_thread(segment, call);
    const struct host_sample *before =
                                 host_samples_get(segment->samples, thread, (start + gpu_end) / 2),
                             *after = host_samples_get(segment->samples, thread,
                                                       (gpu_end + call->start) / 2 +
                                                           blamer->interval_ns);
    bool ends_with_work =
        (double)(call->start - gpu_end) < MAX_WAKE_UP_SHARE * (double)(gpu_end - start);
    bool blocks_until_then =
        before && before != after && before->state == THREAD_LOCK &&
        host_samples_classify(segment->samples, before).activity == ACTIVITY_UNEXPLAINED &&
        before->end - gpu_end < MAX_WAKE_UP_NS + 2 * blamer->interval_ns;
    call->waits_in_gap = ends_with_work || blocks_until_then;
}

static double get_overlap_ns(const struct host_sample *sample, struct time_interval interval)
{
    return (double)interval_get_overlap(interval,
                                        (struct time_interval){sample->start, sample->end});
}

// Adds the sample's time within `gap`, multiplied by `scale`. What another thread does can change
// during a long wait for it, so that is looked up at several times.
static void blame_sample(const struct blamer *blamer, const struct vertex *call, int thread,
                         const struct host_sample *sample, struct time_interval gap, double scale)
{
    enum { MAX_PROBES = 8, MIN_PROBE_INTERVAL_NS = 2 * MILLISECOND };
    struct graph_segment *segment = blamer->segment;
    double ns = get_overlap_ns(sample, gap);
    int probe_count = host_sample_awaits_other(sample)
                          ? (int)CLAMP(ns / MIN_PROBE_INTERVAL_NS, 1, MAX_PROBES)
                          : 1;
    for (int probe = 0; probe < probe_count && ns > 0; probe++) {
        int64_t time = MAX(sample->start, gap.start) + (int64_t)(ns * (probe + 0.5) / probe_count);
        const struct host_sample *cause = sample;
        int part = classify_sample(blamer, call, thread, time, &cause);
        *ARRAY_PUSH(&segment->shares) = (struct gap_share){
            (int)(call - segment->graph->vertices.items),
            part,
            (float)(scale * ns / probe_count),
            .awaits_producer = cause != sample && host_sample_awaits_other(sample),
            .is_missed = lacks_native_stack(blamer, call, sample),
            .sample = cause};
    }
}

struct gap_samples {
    struct time_interval gap;
    int thread;
    const struct host_sample *first;
    size_t count;
    double total_ns;
    // Samples stand for a short rest of the gap, but not for time in which none was taken.
    bool is_covered;
};

static struct gap_samples find_gap_samples(struct blamer *blamer, const struct vertex *call,
                                           struct time_interval gap)
{
    const struct graph_segment *segment = blamer->segment;
    struct gap_samples found = {gap, .thread = host_choose_thread(segment, call)};
    found.thread = choose_live_thread(blamer, call, found.thread, (gap.start + gap.end) / 2);
    found.count =
        host_samples_find(segment->samples, found.thread, gap.start, gap.end, &found.first);
    double uncovered_ns = (double)interval_get_duration(gap);
    if (found.count && is_stale(blamer, call, found.thread, found.first, gap.start)) {
        uncovered_ns -= get_overlap_ns(found.first++, gap);
        found.count--;
    }
    for (size_t i = 0; i < found.count; i++)
        found.total_ns += get_overlap_ns(&found.first[i], gap);
    found.is_covered =
        uncovered_ns - found.total_ns < (double)(MAX_UNCOVERED_INTERVALS * blamer->interval_ns);
    return found;
}

// Where the sampler was late, a gap takes the samples of a similar one.
static void borrow_similar_samples(struct blamer *blamer, const struct vertex *call,
                                   struct gap_samples *found)
{
    const struct vertex *other = similar_gaps_find(&blamer->similar_gaps, blamer->segment, call);
    if (!other)
        return;
    struct gap_samples similar =
        find_gap_samples(blamer, other, graph_get_gap(blamer->segment->graph, other));
    *found = similar.is_covered ? similar : *found;
}

static void blame_gap(struct blamer *blamer, const struct vertex *call, struct time_interval gap)
{
    struct graph_segment *segment = blamer->segment;
    int index = (int)(call - segment->graph->vertices.items);
    struct gap_samples found = find_gap_samples(blamer, call, gap);
    if (!found.is_covered && blamer->interval_ns && call->host)
        borrow_similar_samples(blamer, call, &found);
    double gap_ns = (double)interval_get_duration(gap),
           sampled_ns = found.total_ns > 0 && found.is_covered ? gap_ns : found.total_ns;
    for (size_t i = 0; i < found.count; i++)
        blame_sample(blamer, call, found.thread, &found.first[i], found.gap,
                     sampled_ns / found.total_ns);
    if (sampled_ns < gap_ns) {
        // A gap that ends in new work is most likely set-up: an import, or a library that selects a
        // kernel.
        bool is_new =
            call->setup_ns > 0 || !map_get(&blamer->seen_actions, (uint64_t)call->action, 0);
        int site = graph_get_action(segment->graph, call)->site;
        *ARRAY_PUSH(&segment->shares) = (struct gap_share){
            index,
            part_table_get_index(&segment->parts,
                                 is_new ? ACTIVITY_UNEXPLAINED : ACTIVITY_UNSAMPLED_HOST,
                                 &blamer->catalog->sites.items[site]),
            .ns = (float)(gap_ns - sampled_ns), .is_missed = found.is_covered};
    }
}

// Blames the part of `gap` before `process` began on the process that ran then, and returns its
// end. `depth` bounds the recursion in a file whose parents form a cycle.
static int64_t blame_predecessors(const struct blamer *blamer, const struct vertex *call,
                                  int process, struct time_interval gap, int depth)
{
    enum { MAX_DEPTH = 16 };
    const struct host_samples *samples = blamer->segment->samples;
    int predecessor = host_find_predecessor(blamer->catalog, process),
        own_thread = host_find_main_thread(samples, process),
        thread = host_find_main_thread(samples, predecessor);
    if (!own_thread || !thread || depth == MAX_DEPTH)
        return gap.start;
    gap.end = CLAMP(samples->threads.items[own_thread].list.items[0].start, gap.start, gap.end);
    gap.start = blame_predecessors(blamer, call, predecessor, gap, depth + 1);
    const struct host_sample *first = NULL;
    size_t count = host_samples_find(samples, thread, gap.start, gap.end, &first);
    if (!count)
        return gap.start;
    gap.end = MIN(gap.end, first[count - 1].end);
    double sampled_ns = 0;
    for (size_t i = 0; i < count; i++)
        sampled_ns += get_overlap_ns(&first[i], gap);
    for (size_t i = 0; i < count; i++)
        blame_sample(blamer, call, thread, &first[i], gap,
                     (double)interval_get_duration(gap) / sampled_ns);
    return gap.end;
}

// A thread can also lose its core within a call, as while it spins in a synchronize.
static void blame_preemption(struct blamer *blamer, const struct vertex *call)
{
    struct graph_segment *segment = blamer->segment;
    struct time_interval own = {call->start + (int64_t)call->wait_ns, call->end};
    if (own.end - own.start < MIN_PYTHON_HOST_GAP_NS)
        return;
    const struct host_sample *first = NULL, *runnable = NULL;
    size_t count = host_samples_find(segment->samples, call->thread, own.start, own.end, &first);
    double ns = 0;
    for (size_t i = 0; i < count; i++)
        if (first[i].state == THREAD_RUNNABLE) {
            runnable = &first[i];
            ns += get_overlap_ns(runnable, own);
        }
    if (!runnable)
        return;
    const struct site *site =
        &blamer->catalog->sites.items[graph_get_action(segment->graph, call)->site];
    *ARRAY_PUSH(&segment->shares) =
        (struct gap_share){(int)(call - segment->graph->vertices.items),
                           part_table_get_index(&segment->parts, ACTIVITY_CPU_CONTENTION, site),
                           (float)ns, .is_in_call = true, .sample = runnable};
}

// A gap shorter than the sampling interval is hit only now and then. One that was missed takes the
// result of the next hit between the same two calls, or else of the last. A running sample without
// a line takes only that of another running sample.
static void fill_missed_gaps(const struct blamer *blamer, bool backward)
{
    const struct graph_segment *segment = blamer->segment;
    struct map last_hits = {0};
    for (size_t i = 0; i < segment->shares.count; i++) {
        size_t index = backward ? segment->shares.count - 1 - i : i;
        struct gap_share *share = &segment->shares.items[index];
        if (share->is_in_call || !(share->sample || share->is_missed))
            continue;
        bool is_host = segment->parts.list.items[share->part].activity == ACTIVITY_HOST;
        uint64_t key = graph_get_gap_key(segment->graph,
                                         &segment->graph->vertices.items[share->vertex]),
                 hit = map_get(&last_hits, key, is_host);
        if (!share->is_missed) {
            xmap_put(&last_hits, key, false, index + 1);
            xmap_put(&last_hits, key, is_host, index + 1);
        } else if (hit) {
            share->is_missed = false;
            share->part = segment->shares.items[hit - 1].part;
            share->sample = segment->shares.items[hit - 1].sample;
        }
    }
    map_clear(&last_hits);
}

// The shares of a gap are in order of time, and the last one ends where the call begins.
static void measure_steady_time(const struct graph_segment *segment)
{
    struct time_interval steady = segment->structure.steady;
    int64_t end = 0;
    for (size_t i = segment->shares.count; i-- > 0;) {
        struct gap_share *share = &segment->shares.items[i];
        const struct vertex *call = &segment->graph->vertices.items[share->vertex];
        if (i + 1 == segment->shares.count || share[1].vertex != share->vertex ||
            share[1].is_in_call)
            end = share->is_in_call ? call->end : call->start;
        struct time_interval interval = {end - (int64_t)share->ns, end};
        share->steady_ns = (float)interval_get_overlap(interval, steady);
        end = interval.start;
    }
}

void host_blame_gaps(struct graph_segment *segment)
{
    const struct catalog *catalog = segment->graph->catalog;
    struct blamer blamer = {segment, catalog,
                            .interval_ns = segment_get_run(segment)->sample_interval_ns};
    find_related_threads(&blamer);
    list_gpu_waits(&blamer);
    bool is_first = true;
    ARRAY_FOREACH (call, &segment->graph->vertices) {
        if (call->kind != VERTEX_CALL || call->follows_migration || call->is_background ||
            !graph_get_action(segment->graph, call)->driver_call)
            continue;
        if (call->gap_work)
            confirm_unseen_wait(&blamer, call);
        struct time_interval gap = graph_get_gap(segment->graph, call);
        if (is_first)
            gap.start = segment->interval.start;
        if (is_first && gap.start < gap.end)
            gap.start = blame_predecessors(&blamer, call, segment->process, gap, 0);
        bool in_python = catalog->sites.items[graph_get_action(segment->graph, call)->site].python;
        if (gap.end - gap.start >= (in_python ? MIN_PYTHON_HOST_GAP_NS : MIN_HOST_GAP_NS))
            blame_gap(&blamer, call, gap);
        blame_preemption(&blamer, call);
        if (!map_get(&blamer.seen_actions, (uint64_t)call->action, 0))
            xmap_put(&blamer.seen_actions, (uint64_t)call->action, 0, true);
        is_first = false;
    }
    fill_missed_gaps(&blamer, true);
    fill_missed_gaps(&blamer, false);
    measure_steady_time(segment);
    ARRAY_FOREACH (waits, &blamer.gpu_waits)
        free(waits->items);
    free(blamer.gpu_waits.items);
    free(blamer.related_threads.items);
    map_clear(&blamer.similar_gaps.vertices);
    map_clear(&blamer.seen_actions);
}

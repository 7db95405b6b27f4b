// The GPU waits for batches from an input pipeline, which has too few workers or none.
#include "analysis/explain/pass.h"
#include "analysis/graph/weight_counter.h"

#include <math.h>

struct loader_work {
    struct weight_counter frames; // of the code that prepares the batches
    int worker_count;
    double busy_ns, blocked_ns; // the latter is the part in which it needs no core
};

// A data set from a library has no frame of the user's, so its innermost frame stands for it.
static void add_work(const struct graph_segment *segment, struct loader_work *work,
                     const struct host_sample *sample, double ns)
{
    int frame = host_samples_classify(segment->samples, sample).user_frame;
    frame = frame ? frame : segment->graph->catalog->stacks.items[sample->python_stack].frame;
    weight_counter_add(&work->frames, (uint64_t)frame, ns);
    work->busy_ns += ns;
    bool is_blocked = sample->state == THREAD_SLEEP || sample->state == THREAD_IO ||
                      host_sample_awaits_other(sample);
    work->blocked_ns += is_blocked ? ns : 0;
}

// Workers are replaced in each epoch, so their number is their summed lifetime over the interval.
static void measure_workers(const struct graph_segment *segment, struct loader_work *work)
{
    const struct catalog *catalog = segment->graph->catalog;
    struct time_interval steady = segment->structure.steady;
    double lifetime_ns = 0;
    for (size_t id = 1; id < segment->samples->threads.count; id++) {
        const struct process *owner = &catalog->processes.items[catalog->threads.items[id].process];
        const struct host_sample *first = NULL;
        size_t count =
            host_samples_find(segment->samples, (int)id, steady.start, steady.end, &first);
        if (&catalog->runs.items[owner->run] != segment_get_run(segment))
            continue;
        for (size_t i = 0; i < count; i++) {
            const struct host_sample *sample = &first[i];
            struct stack_class class = host_samples_classify(segment->samples, sample);
            if (!class.is_loader_worker)
                continue;
            double ns = (double)(MIN(sample->end, steady.end) - MAX(sample->start, steady.start));
            lifetime_ns += ns;
            // A wait for a remote store is part of loading; a wait for the next index is not.
            if (!host_sample_awaits_other(sample) || class.user_frame ||
                class.activity == ACTIVITY_BLOCKED)
                add_work(segment, work, sample, ns);
        }
    }
    work->worker_count = (int)ceil(lifetime_ns / segment_get_steady_ns(segment) - 0.1);
}

// Without workers, the waiting thread prepares the batches itself.
static void measure_own_loading(const struct graph_segment *segment, struct loader_work *work)
{
    ARRAY_FOREACH (share, &segment->shares) {
        if (segment->parts.list.items[share->part].activity != ACTIVITY_DATA_LOADER ||
            !share->sample || host_sample_awaits_other(share->sample) || share->steady_ns == 0)
            continue;
        add_work(segment, work, share->sample, share->steady_ns);
    }
}

// What the slow steps take beyond a usual one without waiting for the loader, as for validation or
// a checkpoint. Workers prefetch only a few batches, so they cannot use that time.
static double sum_other_pauses(const struct graph_segment *segment, double loader_ns)
{
    const interval_list *steps = &segment->structure.steps;
    double median_ns = intervals_get_median_ns(steps), total_ns = 0;
    double usual_ns = fmax(median_ns - loader_ns / (double)MAX(steps->count, 1), 0);
    const struct path_interval *path = segment->path.items;
    size_t end = segment->path.count;
    ARRAY_FOREACH (step, steps) {
        while (end && path[end - 1].interval.end <= step->start)
            end--;
        double ns = 0;
        for (size_t i = end; i-- > 0 && path[i].interval.start < step->end;)
            if (segment->parts.list.items[path[i].part].activity != ACTIVITY_DATA_LOADER)
                ns += (double)interval_get_overlap(path[i].interval, *step);
        total_ns += is_slow_step(ns, median_ns) ? ns - usual_ns : 0;
    }
    return total_ns;
}

static void recommend_workers(const struct graph_segment *segment, const struct loader_work *work,
                              struct finding *finding)
{
    double steady_ns = segment_get_steady_ns(segment) - sum_other_pauses(segment, finding->cost_ns);
    int core_count = segment->samples->core_count;
    double needed = ceil(WORKER_MARGIN * work->busy_ns / fmax(steady_ns - finding->saving_ns, 1));
    // Workers that mostly wait for storage can share cores.
    double cpu_share = 1 - work->blocked_ns / fmax(work->busy_ns, 1);
    double limit = fmin(floor((core_count - 1) / fmax(cpu_share, 1.0 / MAX_WORKERS)),
                        fmax(core_count - 1, MAX_WORKERS));
    double count = fmin(fmax(needed, work->worker_count + 1), core_count ? limit : MAX_WORKERS);
    if (core_count)
        metrics_add_count(&finding->metrics, "core_count", core_count);
    finding->fix = count > work->worker_count ? "add-workers" : "speed-up-loading";
    if (count <= work->worker_count)
        return;
    metrics_add_integer(&finding->metrics, "recommended_workers", count);
    finding->saving_ns = CLAMP(steady_ns - work->busy_ns / count, 0, finding->saving_ns);
}

static void analyze_segment(const struct graph_segment *segment, finding_list *findings)
{
    int part;
    struct finding *finding =
        segment_report_activity(segment, findings, CAUSE_DATA_LOADER, ACTIVITY_DATA_LOADER, &part);
    if (!finding)
        return;
    metric_list *metrics = &finding->metrics;
    struct loader_work work = {0};
    measure_workers(segment, &work);
    if (!work.worker_count)
        measure_own_loading(segment, &work);
    weight_counter_free(&work.frames);
    finding->fix = "add-workers";
    // A trace has no samples of the workers.
    if (!work.worker_count && work.busy_ns < finding->cost_ns / 2)
        return;
    metrics_add_count(metrics, "worker_count", work.worker_count);
    metrics_add_flag(metrics, "has_workers", work.worker_count);
    if (segment->structure.step_count)
        metrics_add_time(metrics, "batch", work.busy_ns / (double)segment->structure.step_count);
    const struct stack_frame *frame = &segment->graph->catalog->frames.items[work.frames.max_key];
    if (frame->file) {
        metrics_add_site(metrics, "hot_location",
                         &(struct site){frame->file, frame->function, frame->line, frame->python});
        metrics_add_share(metrics, "hot_share", (double)work.frames.max_weight / work.busy_ns);
    }
    // Workers that mostly wait are not the limit: they start anew in each epoch.
    if (work.worker_count &&
        work.busy_ns < MIN_WORKER_LOAD * work.worker_count * segment_get_steady_ns(segment))
        finding->fix = "keep-workers";
    else
        recommend_workers(segment, &work, finding);
}

const struct pass data_loader_pass = {.analyze_segment = analyze_segment};

#include "analysis/attached/attached_segment.h"

#include "analysis/attached/step_period.h"
#include "analysis/graph/host_blame.h"
#include "analysis/thresholds.h"

#include <math.h>
#include <stdlib.h>

static const struct {
    enum call_kind kind;
    enum activity activity; // while the GPU is idle
} role_meanings[] = {
    [GPU_ROLE_NONE] = {CALL_LAUNCH, ACTIVITY_UNEXPLAINED},
    [GPU_ROLE_SUBMIT] = {CALL_LAUNCH, ACTIVITY_LAUNCHES},
    [GPU_ROLE_ALLOCATE] = {CALL_ALLOCATE, ACTIVITY_CUDA_CALLS},
    [GPU_ROLE_COPY] = {CALL_COPY, ACTIVITY_COPIES},
    [GPU_ROLE_WAIT] = {CALL_SYNC_STREAM, ACTIVITY_CUDA_CALLS},
    [GPU_ROLE_TUNE] = {CALL_LAUNCH, ACTIVITY_AUTOTUNE},
};

typedef ARRAY(enum gpu_role) role_list; // by vertex

static void add_call(struct attached_segment *attached, struct catalog *catalog, role_list *roles,
                     enum gpu_role role, int site, struct time_interval interval)
{
    struct graph *graph = &attached->graph;
    int action =
        catalog_add(catalog, TABLE_ACTIONS,
                    &(struct action){"?", "?", .kind = role_meanings[role].kind, .site = site});
    int last = (int)graph->vertices.count - 1;
    struct vertex *previous = &graph->vertices.items[last];
    if (role && *ARRAY_AT(roles, last) == role && previous->action == action &&
        previous->end == interval.start) {
        previous->end = interval.end;
        return;
    }
    *ARRAY_AT(roles, last + 1) = role;
    *ARRAY_PUSH(&graph->vertices) = (struct vertex){interval.start,
                                                    interval.end,
                                                    last,
                                                    .action = action,
                                                    .thread = attached->segment.lead_thread,
                                                    .kind = VERTEX_CALL};
}

static int get_call_site(struct catalog *catalog, const struct timeline_entry *entry)
{
    const struct stack_frame *frame =
        entry->role == GPU_ROLE_SUBMIT && !entry->sample->python_stack
            ? stack_find_launch_frame(catalog, entry->sample->native_stack)
            : NULL;
    return frame ? catalog_add(catalog, TABLE_SITES,
                               &(struct site){frame->file, frame->function, .line = frame->line})
                 : entry->sample->site;
}

// Calls without a duration delimit the first and the last gap.
static role_list add_calls(struct attached_segment *attached, struct catalog *catalog,
                           const struct thread_timeline *timeline)
{
    struct time_interval interval = attached->segment.interval;
    role_list roles = {0};
    add_call(attached, catalog, &roles, GPU_ROLE_NONE, 0,
             (struct time_interval){interval.start, interval.start});
    ARRAY_FOREACH (entry, &timeline->entries)
        if (entry->role)
            add_call(attached, catalog, &roles, entry->role, get_call_site(catalog, entry),
                     entry->interval);
    add_call(attached, catalog, &roles, GPU_ROLE_NONE, 0,
             (struct time_interval){interval.end, interval.end});
    return roles;
}

// Without a stack, or without the reason for a wait, no cause has evidence.
static bool lacks_evidence(const struct graph_segment *segment, const struct gap_share *share)
{
    const struct path_part *part = &segment->parts.list.items[share->part];
    return part->activity == ACTIVITY_UNSAMPLED_HOST ||
           (part->activity == ACTIVITY_HOST &&
            (!share->sample || share->sample->state == THREAD_UNKNOWN ||
             !site_has_location(&part->site)));
}

static struct stretch make_gap_stretch(struct attached_segment *attached, struct stack_roles *roles,
                                       struct gap_share *share, struct time_interval interval)
{
    struct graph_segment *segment = &attached->segment;
    struct site site = segment->parts.list.items[share->part].site;
    // host_blame_gaps counts a stopped thread as one that waits for requests.
    bool is_stopped = share->sample && share->sample->state == THREAD_STOPPED;
    attached->stopped_ns += is_stopped ? (double)interval_get_duration(interval) : 0;
    if (is_stopped || lacks_evidence(segment, share))
        share->part = part_table_get_index(&segment->parts, ACTIVITY_UNEXPLAINED, &site);
    enum activity activity = segment->parts.list.items[share->part].activity;
    struct stack_role python =
        stack_roles_get(roles, share->sample ? share->sample->python_stack : 0);
    bool may_wait = !attached->has_native_stacks && !is_stopped &&
                    (activity == ACTIVITY_UNEXPLAINED ||
                     (activity == ACTIVITY_HOST && (python.is_user_code || python.is_framework)));
    return (struct stretch){interval,      GPU_ROLE_NONE,
                            may_wait,      share->part,
                            share->vertex, .share = (int)(share - segment->shares.items)};
}

static void add_stretches(struct attached_segment *attached, struct stack_roles *roles,
                          const role_list *call_roles)
{
    struct graph_segment *segment = &attached->segment;
    const struct graph *graph = &attached->graph;
    size_t next = 0;
    int64_t time = segment->interval.start;
    for (int index = 1; (size_t)index < graph->vertices.count; index++) {
        const struct vertex *call = &graph->vertices.items[index];
        for (; next < segment->shares.count && segment->shares.items[next].vertex == index;
             next++) {
            struct gap_share *share = &segment->shares.items[next];
            int64_t end = share->is_in_call ? time : MIN(time + (int64_t)share->ns, call->start);
            *ARRAY_PUSH(&attached->stretches) =
                make_gap_stretch(attached, roles, share, (struct time_interval){time, end});
            time = end;
        }
        // A gap that is too short for shares is part of the call.
        enum gpu_role role = call_roles->items[index];
        int part =
            part_table_get_index(&segment->parts, role_meanings[role].activity,
                                 &graph->catalog->sites.items[graph_get_action(graph, call)->site]);
        if (call->end > time)
            *ARRAY_PUSH(&attached->stretches) =
                (struct stretch){{time, call->end}, role, false, part, index, .share = -1};
        time = call->end;
    }
}

// The time in which the GPU works is its kernels', whatever the host does meanwhile.
static void add_idle_time(struct attached_segment *attached)
{
    struct graph_segment *segment = &attached->segment;
    int kernels = part_table_get_index(&segment->parts, ACTIVITY_KERNELS, &(struct site){0});
    int *counted_vertices = xcalloc(segment->parts.list.count, sizeof *counted_vertices);
    ARRAY_FOREACH (stretch, &attached->stretches) {
        struct path_part *part = &segment->parts.list.items[stretch->part];
        segment->parts.list.items[kernels].steady_ns +=
            (double)interval_get_duration(stretch->interval) - stretch->idle_ns;
        part->steady_ns += stretch->idle_ns;
        if (stretch->share >= 0)
            segment->shares.items[stretch->share].ns =
                segment->shares.items[stretch->share].steady_ns = (float)stretch->idle_ns;
        if (stretch->idle_ns > 0 && counted_vertices[stretch->part] != stretch->vertex) {
            counted_vertices[stretch->part] = stretch->vertex;
            part->count++;
        }
    }
    free(counted_vertices);
}

// Only the steps' number and usual duration are known. The causes need at least one interval.
static void add_steps(struct attached_segment *attached)
{
    struct step_structure *structure = &attached->segment.structure;
    double loop_ns = (double)interval_get_duration(structure->steady), activity_ns = 0;
    ARRAY_FOREACH (stretch, &attached->stretches) {
        activity_ns += (double)interval_get_duration(stretch->interval);
        if (stretch + 1 < attached->stretches.items + attached->stretches.count &&
            stretch[1].part == stretch->part)
            continue;
        if (!stretch->role && activity_ns > MIN_PAUSE_STEPS * attached->step_ns)
            loop_ns -= activity_ns;
        activity_ns = 0;
    }
    structure->step_count = attached->step_ns > 0 ? llround(loop_ns / attached->step_ns) : 0;
    if (structure->step_count < MIN_LOOP_STEPS)
        attached->step_ns = (double)(structure->step_count = 0);
    int64_t start = structure->steady.start;
    *ARRAY_PUSH(&structure->steps) =
        (struct time_interval){start, start + (int64_t)attached->step_ns};
    *ARRAY_PUSH(&structure->phases) = (struct phase){structure->steady, structure->step_count,
                                                     .step_median_ns = attached->step_ns};
}

void attached_segment_init(struct attached_segment *attached, struct catalog *catalog,
                           struct host_samples *samples, struct stack_roles *roles,
                           const struct gpu_busy *busy, int process, struct time_interval interval)
{
    *attached =
        (struct attached_segment){{&attached->graph, samples, process, .interval = interval},
                                  {.catalog = catalog},
                                  .busy_ns = NAN};
    struct graph_segment *segment = &attached->segment;
    graph_clear(&attached->graph);
    struct thread_timeline timeline = thread_timeline_create(segment, roles);
    if (!timeline.entries.count)
        return;
    segment->lead_thread = timeline.thread;
    segment->structure.steady = segment->interval =
        (struct time_interval){timeline.entries.items->interval.start,
                               timeline.entries.items[timeline.entries.count - 1].interval.end};
    attached->has_native_stacks = timeline.has_native_stacks;
    attached->step_ns = step_period_estimate(segment, &timeline);
    role_list call_roles = add_calls(attached, catalog, &timeline);
    host_blame_gaps(segment);
    add_stretches(attached, roles, &call_roles);
    free(call_roles.items);
    free(timeline.entries.items);

    segment->gpus = gpu_busy_measure(busy, catalog, process, segment->interval);
    ARRAY_FOREACH (gpu, &segment->gpus)
        attached->busy_ns = gpu->gpu ? fmax(attached->busy_ns, gpu->compute_ns) : attached->busy_ns;
    idle_estimate_distribute(&attached->stretches,
                             isnan(attached->busy_ns)
                                 ? attached_segment_sum_role(attached, GPU_ROLE_WAIT)
                                 : attached->busy_ns);
    add_idle_time(attached);
    add_steps(attached);
    segment->edits = xcalloc(attached->graph.vertices.count, sizeof *segment->edits);
    segment->baseline_end =
        replay_graph(&attached->graph, segment->edits, 0, segment->interval.end);
}

void attached_segment_free(struct attached_segment *attached)
{
    segment_free(&attached->segment);
    graph_free(&attached->graph);
    free(attached->stretches.items);
}

void attached_segment_add_work(struct attached_segment *attached)
{
    struct graph *graph = &attached->graph;
    ARRAY_FOREACH (stretch, &attached->stretches) {
        *ARRAY_PUSH(&graph->work) = (int)graph->vertices.count;
        *ARRAY_PUSH(&graph->vertices) = (struct vertex){
            stretch->interval.start, stretch->interval.end - (int64_t)stretch->idle_ns,
            stretch->vertex, .kind = VERTEX_WORK};
    }
}

double attached_segment_sum_role(const struct attached_segment *attached, enum gpu_role role)
{
    double ns = 0;
    ARRAY_FOREACH (stretch, &attached->stretches)
        ns += stretch->role == role ? (double)interval_get_duration(stretch->interval) : 0;
    return ns;
}

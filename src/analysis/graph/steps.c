// Calls that a loop makes once a step occur equally often. Among such clusters of calls, the step
// is the outermost one that spans the loop and has a fair share of the distinct calls: that passes
// over a model's layers, which repeat within a step, and over logging, which skips steps.
#include "analysis/graph/steps.h"

#include "analysis/graph/last_epoch.h"
#include "analysis/libraries.h"
#include "analysis/thresholds.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct action_stats {
    int action;
    int64_t count, first_start, last_end;
    int64_t preparing_count; // of calls with `is_preparing`
    int first_vertex;
    bool has_work, is_kernel, is_upload, is_backward;
};

typedef ARRAY(struct action_stats) action_stats_list;

// Actions with about the same count.
struct cluster {
    const struct action_stats *marker;
    size_t action_count;
    bool has_upload, has_synchronize, has_backward;
    interval_list steps; // only of the candidates that are compared
    double typical_ns;   // that those would take if each took the median
};

typedef ARRAY(struct cluster) cluster_list;

struct loop {
    struct phase phase;
    interval_list steps;
    int64_t first_call;  // of the marker, warm-up included
    size_t kernel_count; // distinct launches
    bool only_uploads, is_preparing;
};

bool is_step_range(const char *name)
{
    static const char *const names[] = {"ProfilerStep", "step",      "train_step", "training_step",
                                        "iter",         "iteration", "batch",      "frame"};
    size_t length = name ? strcspn(name, "0123456789#:= ") : 0;
    if (!length || name[length + strspn(name + length, "0123456789#:= ")])
        return false;
    length -= name[length - 1] == '_';
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strlen(names[i]) == length && strncasecmp(name, names[i], length) == 0)
            return true;
    return false;
}

static bool is_inside(const struct graph *graph, const struct vertex *vertex,
                      struct time_interval range)
{
    int64_t start =
        vertex->kind == VERTEX_CALL ? vertex->start : graph->vertices.items[vertex->host].start;
    return vertex->kind != VERTEX_JOIN && start >= range.start && start < range.end;
}

static bool is_preparing(const struct action_stats *stats)
{
    return 2 * stats->preparing_count >= stats->count;
}

// The loops of a tuner or a compiler can outlast the program's own. They count only if it has none.
static void remove_preparing_actions(action_stats_list *actions)
{
    size_t kept_count = 0, repeated_count = 0;
    ARRAY_FOREACH (stats, actions)
        repeated_count += stats->has_work && stats->count >= MIN_LOOP_STEPS && !is_preparing(stats);
    if (!repeated_count)
        return;
    ARRAY_FOREACH (stats, actions)
        if (!is_preparing(stats))
            actions->items[kept_count++] = *stats;
    actions->count = kept_count;
}

// Of the calls that submit or wait for work within `range`, by action.
static action_stats_list count_actions(const struct graph *graph, struct time_interval range)
{
    action_stats_list actions = {0};
    struct map indexes = {0};
    struct action_stats *stats = NULL;
    ARRAY_FOREACH (vertex, &graph->vertices) {
        const struct action *action = graph_get_action(graph, vertex);
        if (vertex->kind == VERTEX_CALL && vertex->start >= range.end)
            break;
        if (!is_inside(graph, vertex, range) ||
            !(call_submits_work(action->kind) || call_synchronizes(action->kind)))
            continue;
        if (!stats || stats->action != vertex->action) {
            size_t index = xmap_intern(&indexes, (uint64_t)vertex->action, 0);
            stats = ARRAY_AT(&actions, index);
        }
        if (!stats->count)
            *stats = (struct action_stats){
                vertex->action,
                .first_start = vertex->start,
                .first_vertex = (int)(vertex - graph->vertices.items),
                .is_kernel = call_launches_kernels(action->kind),
                .is_upload = action->direction == COPY_H2D,
                .is_backward =
                    vertex->kind == VERTEX_CALL &&
                    library_is_worker_thread(graph->catalog->threads.items[vertex->thread].name),
            };
        stats->count += vertex->kind == VERTEX_CALL;
        stats->preparing_count += vertex->is_preparing;
        stats->has_work |= vertex->kind == VERTEX_WORK;
        stats->last_end = MAX(stats->last_end, vertex->end);
    }
    map_clear(&indexes);
    remove_preparing_actions(&actions);
    return actions;
}

static int compare_counts(const void *left, const void *right)
{
    const struct action_stats *a = left, *b = right;
    return a->count != b->count ? COMPARE(a->count, b->count) : a->first_vertex - b->first_vertex;
}

static int64_t get_span_ns(const struct action_stats *stats)
{
    return stats->last_end - stats->first_start;
}

// The first work that `call` submitted, or NULL.
static const struct vertex *find_first_work(const struct graph *graph, const struct vertex *call)
{
    const struct vertex *end = graph->vertices.items + graph->vertices.count, *work = call + 1;
    while (work < end && work->kind == VERTEX_JOIN)
        work++;
    return work < end && work->kind == VERTEX_WORK ? work : NULL;
}

// The host may run many steps ahead, so a step begins where the GPU is ready for its first work.
static int64_t get_step_start(const struct graph *graph, const struct vertex *call)
{
    const struct vertex *work = find_first_work(graph, call);
    if (!work)
        return call->start;
    return MAX(call->start, MIN(graph->vertices.items[work->gpu].end, work->start));
}

static int get_gpu(const struct graph *graph, const struct vertex *call)
{
    const struct vertex *work = find_first_work(graph, call);
    return work ? graph->catalog->shapes.items[work->shape].gpu : 0;
}

static double get_step_ns(const interval_list *steps, size_t index)
{
    return (double)interval_get_duration(steps->items[index]);
}

// The index after the last of a few early steps that outlast every later one by far, or 0. Where
// steps are a model's layers, the end of the first iteration is many steps into the loop.
static size_t skip_early_pauses(const interval_list *steps, double median_ns)
{
    size_t early_count = steps->count / 4, end = 0, pause_count = 0;
    double limit_ns = median_ns * EARLY_PAUSE_FACTOR;
    for (size_t i = early_count; i < steps->count; i++)
        limit_ns = MAX(limit_ns, WARM_UP_FACTOR * get_step_ns(steps, i));
    limit_ns = MAX(limit_ns, MIN_EARLY_PAUSE_SHARE * median_ns * (double)steps->count);
    for (size_t i = 0; i < early_count; i++)
        if (get_step_ns(steps, i) > limit_ns) {
            end = i + 1;
            pause_count++;
        }
    return pause_count <= MAX_EARLY_PAUSES ? end : 0;
}

static void remove_first_steps(interval_list *steps, size_t count)
{
    steps->count -= count;
    memmove(steps->items, steps->items + count, steps->count * sizeof *steps->items);
}

// The first step loads code and fills caches, and a few more may be slow for the same reason.
static void remove_warm_up(interval_list *steps)
{
    double median_ns = intervals_get_median_ns(steps);
    size_t count = steps->count >= MIN_OUTER_LOOP_STEPS;
    for (size_t i = 0; i < CLAMP(steps->count / 4, 1, MAX_WARM_UP_STEPS) && i <= count + 1; i++)
        if (get_step_ns(steps, i) > WARM_UP_FACTOR * median_ns)
            count = i + 1;
    count = MAX(count, skip_early_pauses(steps, median_ns));
    remove_first_steps(steps, count);
}

// What follows a loop on the same line, such as moving the model back to the host, is no step.
static void remove_teardown(interval_list *steps)
{
    if (steps->count < MIN_OUTER_LOOP_STEPS)
        return;
    double max_ns = 0;
    for (size_t i = 0; i + 1 < steps->count; i++)
        max_ns = MAX(max_ns, get_step_ns(steps, i));
    steps->count -= get_step_ns(steps, steps->count - 1) > SLOW_STEP_FACTOR * max_ns;
}

// If the marker is late in the loop's body, what follows its last call is the rest of a step.
static void merge_last_fragment(interval_list *steps)
{
    if (steps->count < MIN_LOOP_STEPS)
        return;
    size_t last = steps->count - 1;
    for (size_t i = 0; i < last; i++)
        if (get_step_ns(steps, last) >= MAX_FRAGMENT_SHARE * get_step_ns(steps, i))
            return;
    steps->items[last - 1].end = steps->items[last].end;
    steps->count--;
}

static void set_phase(struct loop *loop)
{
    const interval_list *steps = &loop->steps;
    if (!steps->count)
        return;
    loop->phase.interval =
        (struct time_interval){steps->items[0].start, steps->items[steps->count - 1].end};
    loop->phase.step_count = (int64_t)steps->count;
    loop->phase.step_median_ns = intervals_get_median_ns(steps);
}

// The last step ends with its own calls and work, and with a synchronize that waits for those.
static int64_t find_loop_end(const struct graph *graph, const struct vertex *last_marker,
                             const struct map *repeated, int64_t step_call_count)
{
    const struct vertex *end = graph->vertices.items + graph->vertices.count;
    int64_t loop_end = last_marker->end;
    for (const struct vertex *vertex = last_marker;
         vertex < end && (step_call_count -= vertex->kind == VERTEX_CALL) >= 0; vertex++)
        if (vertex->kind != VERTEX_JOIN && map_get(repeated, (uint64_t)vertex->action, 0))
            loop_end = MAX(loop_end, vertex->end);
    return loop_end;
}

// With `only_first_worker`, only calls with the thread and the GPU of the first one mark steps.
static void list_steps(const struct graph *graph, struct time_interval range, int marker,
                       bool only_first_worker, const struct map *repeated, interval_list *steps)
{
    const struct vertex *last = NULL;
    // Of the current step, and of the longest but the first, which also loads code.
    int64_t call_count = 0, max_call_count = 0;
    ARRAY_FOREACH (vertex, &graph->vertices) {
        call_count += vertex->kind == VERTEX_CALL;
        if (vertex->action != marker || vertex->kind != VERTEX_CALL ||
            !is_inside(graph, vertex, range))
            continue;
        if (only_first_worker && last &&
            (vertex->thread != last->thread || get_gpu(graph, vertex) != get_gpu(graph, last)))
            continue;
        int64_t start = get_step_start(graph, vertex);
        if (last) {
            struct time_interval *previous = &steps->items[steps->count - 1];
            start = previous->end = MAX(start, previous->start);
            max_call_count = steps->count > 2 ? MAX(max_call_count, call_count) : call_count;
        }
        *ARRAY_PUSH(steps) = (struct time_interval){start, start};
        last = vertex;
        call_count = 0;
    }
    if (last) {
        struct time_interval *step = &steps->items[steps->count - 1];
        step->end = MAX(step->start, find_loop_end(graph, last, repeated, max_call_count));
    }
}

static double get_total_ns(const interval_list *steps)
{
    return steps->count ? (double)(steps->items[steps->count - 1].end - steps->items[0].start) : 0;
}

static bool has_simultaneous_steps(const interval_list *steps)
{
    double max_ns = SIMULTANEOUS_STEP_FACTOR * get_total_ns(steps) / (double)MAX(steps->count, 1);
    size_t count = 0;
    for (size_t i = 0; i < steps->count; i++)
        count += get_step_ns(steps, i) < max_ns;
    return (double)count > MIN_SIMULTANEOUS_SHARE * (double)steps->count;
}

// Where several threads or GPUs run the loop's body side by side, one of them marks the steps.
static interval_list list_program_steps(const struct graph *graph, struct time_interval range,
                                        int marker, const struct map *repeated)
{
    interval_list steps = {0}, worker_steps = {0};
    list_steps(graph, range, marker, false, repeated, &steps);
    if (!has_simultaneous_steps(&steps))
        return steps;
    list_steps(graph, range, marker, true, repeated, &worker_steps);
    bool is_parallel =
        worker_steps.count >= MIN_OUTER_LOOP_STEPS &&
        get_total_ns(&worker_steps) >= MIN_WORKER_SPAN_SHARE * get_total_ns(&steps) &&
        !has_simultaneous_steps(&worker_steps);
    free(is_parallel ? steps.items : worker_steps.items);
    return is_parallel ? worker_steps : steps;
}

// Whether the steps of `other` all begin within a few of `steps`, and so are not part of each.
static bool are_alternating(const interval_list *steps, const interval_list *other)
{
    size_t index = 0, containing_count = 0;
    ARRAY_FOREACH (step, steps) {
        while (index < other->count && other->items[index].start < step->start)
            index++;
        containing_count += index < other->count && other->items[index].start < step->end;
    }
    return (double)containing_count <= MAX_ALTERNATING_STEP_SHARE * (double)steps->count;
}

// Of two loops that alternate, training is the one with more kinds of work, and is preferred unless
// validation takes much longer. A loop within the steps replaces only a very irregular one.
static bool is_better_loop(const struct cluster *candidate, const struct cluster *chosen)
{
    double factor = MIN_TYPICAL_TIME_FACTOR;
    if (are_alternating(&chosen->steps, &candidate->steps) &&
        candidate->action_count >= chosen->action_count)
        factor = candidate->action_count > chosen->action_count ? 1 / factor : 1;
    return candidate->typical_ns > factor * chosen->typical_ns;
}

// Of the actions that span at least `min_span_ns`. `actions` and the result are in order of count.
static cluster_list list_clusters(const action_stats_list *actions, double min_span_ns)
{
    cluster_list clusters = {0};
    struct cluster *cluster = NULL;
    ARRAY_FOREACH (stats, actions) {
        if (stats->count < MIN_LOOP_STEPS || (double)get_span_ns(stats) < min_span_ns)
            continue;
        if (!cluster || stats->count > cluster->marker->count + cluster->marker->count / 16)
            *(cluster = ARRAY_PUSH(&clusters)) = (struct cluster){.marker = stats};
        if (stats->has_work && !cluster->marker->has_work)
            cluster->marker = stats;
        cluster->action_count += stats->has_work;
        cluster->has_upload |= stats->is_upload;
        cluster->has_synchronize |= !stats->has_work;
        cluster->has_backward |= stats->is_backward;
    }
    return clusters;
}

// Unlike a layer, a training step fetches its own input or result. Unlike a step, an epoch has no
// backward pass of its own.
static bool is_epoch_of(const struct cluster *outer, const struct cluster *inner)
{
    return !outer->has_backward && inner->has_backward &&
           (inner->has_upload || inner->has_synchronize) &&
           inner->marker->count >= MIN_EPOCH_STEPS * outer->marker->count;
}

// Around a loop of one or two kinds of work, a synchronize alone can mark the outer step. Around a
// few more, so can the upload of their only input.
static bool is_fair_step(const cluster_list *clusters, const struct cluster *candidate)
{
    size_t max_action_count = 0, upload_count = 0;
    ARRAY_FOREACH (cluster, clusters) {
        if (is_epoch_of(candidate, cluster))
            return false;
        max_action_count = MAX(max_action_count, cluster->action_count);
        upload_count += cluster->has_upload;
    }
    return MAX(candidate->action_count, 1) >= MIN(MIN_STEP_ACTIONS, max_action_count / 2.0) ||
           (candidate->has_upload && upload_count == 1 &&
            max_action_count < 2 * (size_t)MIN_STEP_ACTIONS);
}

// The action that marks a step, or NULL. `actions` is in order of count.
static const struct action_stats *choose_marker(const struct graph *graph,
                                                struct time_interval range,
                                                const action_stats_list *actions, int known_marker)
{
    int64_t max_span_ns = 0;
    ARRAY_FOREACH (stats, actions)
        if (stats->count >= MIN_LOOP_STEPS)
            max_span_ns = MAX(max_span_ns, get_span_ns(stats));
    // A loop that goes on keeps its marker, also where a window has too few steps to find it.
    ARRAY_FOREACH (stats, actions)
        if (stats->action == known_marker && stats->count >= MIN_WINDOW_STEPS &&
            (double)get_span_ns(stats) >= MIN_KNOWN_MARKER_SPAN_SHARE * (double)max_span_ns)
            return stats;
    cluster_list clusters = list_clusters(actions, MIN_MARKER_SPAN_SHARE * (double)max_span_ns);
    const struct cluster *chosen = NULL;
    ARRAY_FOREACH (candidate, &clusters) {
        // A few epochs are less telling than the steps within them.
        bool is_replaceable = !chosen || chosen->marker->count < MIN_OUTER_LOOP_STEPS;
        if (!is_replaceable && chosen->typical_ns > MAX_ALTERNATING_TYPICAL_SHARE *
                                                        (double)get_span_ns(chosen->marker))
            break;
        if (!is_fair_step(&clusters, candidate))
            continue;
        candidate->steps =
            list_program_steps(graph, range, candidate->marker->action, &(struct map){0});
        candidate->typical_ns =
            intervals_get_median_ns(&candidate->steps) * (double)candidate->steps.count;
        if (is_replaceable || is_better_loop(candidate, chosen))
            chosen = candidate;
    }
    const struct action_stats *marker = chosen ? chosen->marker : NULL;
    ARRAY_FOREACH (cluster, &clusters)
        free(cluster->steps.items);
    free(clusters.items);
    return marker;
}

// The loop that takes longest within the query's range. It has no steps if there is none.
static struct loop find_loop(const struct graph *graph, const struct step_query *query)
{
    struct time_interval range = query->range;
    struct loop loop = {.only_uploads = true};
    action_stats_list actions = count_actions(graph, range);
    ARRAY_SORT(&actions, compare_counts);
    const struct action_stats *marker = choose_marker(graph, range, &actions, query->known_marker);
    struct map repeated = {0};
    ARRAY_FOREACH (stats, &actions)
        if (marker && stats->count >= MAX(marker->count / 2, 2) &&
            stats->first_start < marker->last_end && stats->last_end > marker->first_start) {
            xmap_put(&repeated, (uint64_t)stats->action, 0, true);
            loop.kernel_count += stats->is_kernel;
            loop.only_uploads &= stats->is_upload || !stats->has_work;
        }
    if (marker)
        loop.steps = list_program_steps(graph, range, marker->action, &repeated);
    if (marker && loop.steps.count) {
        loop.first_call = marker->first_start;
        loop.is_preparing = is_preparing(marker);
        loop.phase.marker = marker->action;
        loop.steps.items[loop.steps.count - 1].end = last_epoch_find_end(graph, query, &loop.steps);
        if (query->has_startup)
            remove_warm_up(&loop.steps);
        if (query->closes_window) {
            loop.steps.count--;
        } else {
            remove_teardown(&loop.steps);
            merge_last_fragment(&loop.steps);
        }
        set_phase(&loop);
    }
    map_clear(&repeated);
    free(actions.items);
    return loop;
}

// From the first call that submits work within `range` to the end of all that work.
static struct time_interval find_active_interval(const struct graph *graph,
                                                 struct time_interval range)
{
    struct time_interval active = {INT64_MAX, 0};
    ARRAY_FOREACH (index, &graph->work) {
        const struct vertex *work = &graph->vertices.items[*index],
                            *call = &graph->vertices.items[work->host];
        if (!is_inside(graph, work, range))
            continue;
        active.start = MIN(active.start, call->start);
        active.end = MAX(active.end, MAX(work->end, call->end));
    }
    return active.end ? active : (struct time_interval){0};
}

static int64_t get_duration(const struct loop *loop)
{
    return interval_get_duration(loop->phase.interval);
}

static bool is_in_python(const struct graph *graph, const struct loop *loop)
{
    return graph->catalog->sites.items[graph->catalog->actions.items[loop->phase.marker].site]
        .python;
}

static bool has_kernel(const struct graph *graph, struct time_interval range)
{
    ARRAY_FOREACH (index, &graph->work) {
        const struct vertex *work = &graph->vertices.items[*index];
        if (is_inside(graph, work, range) &&
            graph->catalog->shapes.items[work->shape].kind == WORK_KERNEL)
            return true;
    }
    return false;
}

// The loop that the program is about. One that only uploads, before any kernel, loads the input.
static struct loop find_main_loop(const struct graph *graph, struct step_query *query)
{
    for (int attempt = 0;; attempt++) {
        struct loop loop = find_loop(graph, query);
        struct time_interval rest = {loop.phase.interval.end, query->range.end},
                             before = {query->range.start, rest.start};
        if (!query->has_startup || !loop.steps.count || attempt == MAX_PHASES ||
            !loop.only_uploads || !has_kernel(graph, rest) ||
            (!is_in_python(graph, &loop) && has_kernel(graph, before)))
            return loop;
        free(loop.steps.items);
        query->range = rest;
    }
}

static int compare_phases(const void *left, const void *right)
{
    return COMPARE(((const struct phase *)left)->interval.start,
                   ((const struct phase *)right)->interval.start);
}

// Adds the loops within `range` that are long enough beside the main one, and do real work.
static void add_other_phases(const struct graph *graph, struct time_interval range,
                             const struct loop *main_loop, struct step_structure *structure)
{
    double min_ns = MIN_PHASE_SHARE * (double)get_duration(main_loop);
    int64_t end = MIN(range.end, graph_get_end(graph));
    if (structure->phases.count >= MAX_PHASES || (double)(end - range.start) < min_ns)
        return;
    struct loop loop = find_loop(graph, &(struct step_query){.range = range, .has_startup = true});
    free(loop.steps.items);
    bool is_earlier = range.start < main_loop->phase.interval.start;
    if (!loop.steps.count || loop.is_preparing || (double)get_duration(&loop) < min_ns)
        return;
    // An earlier loop initializes weights if it is simple, or shorter than the set-up after it. A
    // later one that only copies is a framework's teardown.
    if (is_earlier
            ? loop.kernel_count < MIN(main_loop->kernel_count, MIN_STEP_ACTIONS) ||
                  get_duration(&loop) < main_loop->phase.interval.start - loop.phase.interval.end
            : !loop.kernel_count && main_loop->kernel_count && is_in_python(graph, &loop))
        return;
    *ARRAY_PUSH(&structure->phases) = loop.phase;
    add_other_phases(graph, (struct time_interval){loop.phase.interval.end, range.end}, main_loop,
                     structure);
}

// The last step also has the work that it submitted. A step that spans several segments is counted
// in the first, and each has its own part of the step's time.
static struct loop copy_annotated_steps(const struct graph *graph, const struct step_query *query)
{
    struct loop loop = {0};
    ARRAY_FOREACH (step, &query->annotated)
        if (!loop.steps.count || step->start >= loop.steps.items[loop.steps.count - 1].end)
            *ARRAY_PUSH(&loop.steps) = *step;
    if (query->has_startup && loop.steps.count >= MIN_LOOP_STEPS)
        remove_warm_up(&loop.steps);
    set_phase(&loop);
    struct time_interval interval = loop.phase.interval;
    interval.end = MAX(interval.end, find_active_interval(graph, interval).end);
    if (query->is_continued)
        interval.end = MIN(interval.end, graph_get_end(graph));
    if (loop.steps.count && query->split_time && interval.start <= query->split_time) {
        remove_first_steps(&loop.steps, 1);
        loop.phase.step_count = 0;
        set_phase(&loop);
    }
    loop.phase.interval = interval;
    return loop;
}

// A window's first work may be queued behind work that the trace lacks.
static void skip_untraced_backlog(const struct graph *graph, struct loop *loop)
{
    if (loop->steps.count >= MIN_LOOP_STEPS) {
        int64_t end = loop->phase.interval.end;
        remove_first_steps(&loop->steps, 1);
        set_phase(loop);
        loop->phase.interval.end = end;
    } else if (!loop->steps.count && graph->work.count) {
        struct time_interval *interval = &loop->phase.interval;
        interval->start = CLAMP(graph->vertices.items[graph->work.items[0]].start, interval->start,
                                interval->end);
    }
}

struct step_structure steps_detect(const struct graph *graph, struct step_query query)
{
    struct step_structure structure = {.is_annotated = query.annotated.count > 0};
    struct loop loop = structure.is_annotated ? copy_annotated_steps(graph, &query)
                                              : find_main_loop(graph, &query);
    struct time_interval range = query.range;
    if (!loop.steps.count && !structure.is_annotated)
        loop.phase.interval = find_active_interval(graph, range);
    if (query.opens_window)
        skip_untraced_backlog(graph, &loop);
    // Work that was submitted within `range` can run after it.
    size_t step_count = loop.steps.count;
    while (loop.steps.count > 1 && loop.steps.items[loop.steps.count - 1].end > range.end)
        loop.steps.count--;
    if (loop.steps.count < step_count)
        set_phase(&loop);
    *ARRAY_PUSH(&structure.phases) = loop.phase;
    structure.steps = loop.steps;
    structure.marker = loop.phase.marker;
    // The layers of the partial step at a window's edge are no loop of their own.
    bool has_marker = loop.steps.count && !structure.is_annotated;
    if (has_marker && !query.opens_window)
        add_other_phases(graph, (struct time_interval){range.start, loop.first_call}, &loop,
                         &structure);
    if (has_marker && !query.closes_window)
        add_other_phases(graph, (struct time_interval){loop.phase.interval.end, range.end}, &loop,
                         &structure);
    ARRAY_SORT(&structure.phases, compare_phases);
    structure.steady.start = structure.phases.items[0].interval.start;
    ARRAY_FOREACH (phase, &structure.phases) {
        structure.steady.end = MAX(structure.steady.end, phase->interval.end);
        structure.step_count += phase->step_count;
    }
    return structure;
}

void steps_free(struct step_structure *structure)
{
    free(structure->phases.items);
    free(structure->steps.items);
}

#include "analysis/graph/profiler.h"

#include "analysis/graph/call_order.h"
#include "analysis/graph/critical_path.h"
#include "analysis/graph/host_blame.h"
#include "analysis/graph/kernel_versions.h"
#include "analysis/graph/late_wake_ups.h"
#include "analysis/graph/lead_thread.h"
#include "analysis/graph/segment_findings.h"
#include "analysis/graph/startup_findings.h"
#include "analysis/graph/tuning_trials.h"
#include "analysis/huge_pages.h"
#include "analysis/thresholds.h"
#include "recording/windows.h"

#include <stdlib.h>

void profiler_init(struct profiler *profiler, const struct catalog *catalog)
{
    *profiler = (struct profiler){.graph.catalog = catalog, .samples.catalog = catalog};
    graph_clear(&profiler->graph);
}

static void free_profile(struct profile *profile)
{
    breakdown_free(&profile->breakdown);
    figures_free(&profile->figures);
    findings_free(&profile->findings);
}

void profiler_free(struct profiler *profiler)
{
    graph_free(&profiler->graph);
    host_samples_free(&profiler->samples);
    free(profiler->analyzers.items);
    free(profiler->annotated_steps.items);
    free_profile(&profiler->current);
    free_profile(&profiler->selected);
}

static void merge_profile(struct profile *profile, const struct profile *source)
{
    breakdown_merge(&profile->breakdown, &source->breakdown);
    figures_merge(&profile->figures, &source->figures, &profile->breakdown);
    segment_findings_merge(&profile->findings, &source->findings);
}

// Scales two profiles so that each weighs in their sum as the time that it stands for.
static void weight_profiles(struct profile *earlier, struct profile *later)
{
    const struct breakdown *a = &earlier->breakdown, *b = &later->breakdown;
    double traced_ns = a->steady_ns + b->steady_ns, untraced_ns = a->untraced_ns + b->untraced_ns;
    if (!a->process || untraced_ns == 0)
        return;
    struct profile *const profiles[] = {earlier, later};
    for (size_t i = 0; i < COUNT_OF(profiles); i++) {
        struct breakdown *breakdown = &profiles[i]->breakdown;
        double factor = (1 + breakdown->untraced_ns / breakdown->steady_ns) * traced_ns /
                        (traced_ns + untraced_ns);
        breakdown_scale(breakdown, factor);
        idle_stacks_scale(&profiles[i]->figures.idle_stacks, factor);
        segment_findings_scale(&profiles[i]->findings, factor);
    }
}

// A later window stands for the time since the previous one. The first stands only for itself,
// since it is no sample of the run: it is longer than the others, and may hold a warm-up.
static double get_untraced_ns(const struct profiler *profiler, const struct breakdown *earlier,
                              struct time_interval steady)
{
    int64_t start = earlier->process ? earlier->steady.end
                                     : MAX(profiler->window.previous_end, profiler->interval.start);
    return profiler->window.is_later ? (double)MAX(steady.start - start, 0) : 0;
}

// Host time is attributed to the call after it. Where the steady state ends after the process's
// last call, an empty repetition of that call stands in for the next one.
static void add_closing_call(struct graph *graph, int64_t time)
{
    for (int index = (int)graph->vertices.count - 1; index; index--) {
        struct vertex last = graph->vertices.items[index];
        if (last.is_background)
            continue;
        if (last.end >= time)
            return;
        if (last.kind == VERTEX_CALL) {
            *ARRAY_PUSH(&graph->vertices) = (struct vertex){time,
                                                            time,
                                                            index,
                                                            .action = last.action,
                                                            .thread = last.thread,
                                                            .kind = VERTEX_CALL};
            return;
        }
    }
}

// Fills in the fields of `segment` after `keeps_path_vertices`.
static void analyze_segment(struct graph_segment *segment, struct step_query query)
{
    const struct graph *graph = segment->graph;
    struct time_interval *steady = &segment->structure.steady;
    late_wake_ups_truncate_samples(graph, segment->samples,
                                   segment_get_run(segment)->sample_interval_ns);
    call_order_link(segment);
    host_find_lead_thread(segment);
    tuning_mark_trials(segment->graph);
    query.samples = segment->samples;
    query.lead_thread = segment->lead_thread;
    segment->structure = steps_detect(graph, query);
    if (!segment->structure.steps.count && kernel_versions_merge(segment->graph)) {
        steps_free(&segment->structure);
        segment->structure = steps_detect(graph, query);
    }
    // What precedes a window's first whole step is neither start-up nor steady.
    if (query.opens_window)
        segment->interval.start = MAX(steady->start, segment->interval.start);
    steady->start =
        query.has_startup ? MAX(steady->start, segment->interval.start) : segment->interval.start;
    steady->end = MAX(MIN(steady->end, segment->interval.end), steady->start);
    if (!segment->structure.is_annotated)
        add_closing_call(segment->graph, steady->end);
    host_blame_gaps(segment);
    critical_path_trace(segment);
    segment->gpus = gpu_usage_measure(graph, *steady);
    size_t edits_size = graph->vertices.count * sizeof *segment->edits;
    segment->edits = memset(huge_pages_reallocate(NULL, 0, edits_size), 0, edits_size);
    segment->baseline_end =
        replay_graph(segment->graph, segment->edits, segment->overhead_ns, steady->end);
}

// `earlier` is the breakdown of the process's earlier segments.
static struct step_query create_step_query(const struct profiler *profiler,
                                           const struct breakdown *earlier, bool ends_window)
{
    const struct current_window *window = &profiler->window;
    struct step_query query = {profiler->annotated_steps,
                               profiler->interval,
                               .known_marker = earlier->marker,
                               .closes_window = ends_window && window->is_cut,
                               .is_continued = !ends_window,
                               .split_time = profiler->split_time,
                               .ends_process = ends_window && !window->is_cut};
    struct time_interval *range = &query.range;
    range->start = earlier->process ? earlier->steady.end : range->start;
    query.opens_window = window->is_later && range->start <= window->interval.start;
    range->start = query.opens_window ? window->interval.start : range->start;
    query.has_startup = !earlier->process && range->start == 0;
    range->end = MIN(range->end, profiler->trailing_count ? profiler->untimed_since : INT64_MAX);
    range->end = MIN(range->end, window->next_start ? window->next_start : INT64_MAX);
    while (query.closes_window && query.annotated.count &&
           query.annotated.items[query.annotated.count - 1].end >= window->interval.end)
        query.annotated.count--;
    return query;
}

// Whether a later window is too short to hold a whole step. A part of one would bias the breakdown.
static bool lacks_whole_step(const struct current_window *window,
                             const struct step_structure *structure,
                             const struct breakdown *earlier)
{
    return window->is_later && earlier->step_count &&
           (!structure->steps.count || structure->marker != earlier->marker) &&
           (double)interval_get_duration(window->interval) <
               MIN_WINDOW_STEPS * breakdown_get_steady_ns(earlier) / (double)earlier->step_count;
}

static void add_segment(struct profiler *profiler, struct profile *profile, bool ends_window)
{
    const struct catalog *catalog = profiler->graph.catalog;
    const struct run *run = &catalog->runs.items[catalog->processes.items[profiler->process].run];
    if (profiler->discards_segments)
        return;
    // Without its times, work that ran would look like an idle GPU.
    if (!profiler->graph.work.count ||
        (double)profiler->untimed_count > MAX_UNTIMED_SHARE * (double)profiler->launch_count)
        return;
    struct step_query query = create_step_query(profiler, &profile->breakdown, ends_window);
    struct graph_segment segment = {&profiler->graph, &profiler->samples, profiler->process,
                                    query.range,
                                    .overhead_ns = run->source ? 0 : RECORDING_OVERHEAD_NS};
    segment.kernels = profiler->kernels;
    segment.keeps_path_vertices = profiler->show_segment || profiler->needs_figures;
    analyze_segment(&segment, query);
    if (lacks_whole_step(&profiler->window, &segment.structure, &profile->breakdown)) {
        segment_free(&segment);
        return;
    }
    struct profile result = {.breakdown = breakdown_create(&segment)};
    result.breakdown.window_count =
        query.opens_window || (profiler->window.interval.end && !profile->breakdown.process);
    if (profiler->needs_figures)
        result.figures = figures_create(&segment);
    if (segment_get_steady_ns(&segment) > 0)
        result.breakdown.untraced_ns = segment.untraced_ns =
            get_untraced_ns(profiler, &profile->breakdown, segment.structure.steady);
    if (profiler->show_segment)
        profiler->show_segment(profiler->listener_context, &segment);
    ARRAY_FOREACH (analyzer, &profiler->analyzers)
        (*analyzer)(&segment, &result.findings);
    startup_findings_add(&segment, &result.findings);
    if (segment_get_steady_ns(&segment) > 0) {
        weight_profiles(profile, &result);
        merge_profile(profile, &result);
    }
    free_profile(&result);
    segment_free(&segment);
}

// `split_time` is that of the call that has filled the graph, or 0 at the end of a window.
static void end_segment(struct profiler *profiler, int64_t split_time)
{
    add_segment(profiler, &profiler->current, !split_time);
    profiler->split_time = split_time;
    graph_clear(&profiler->graph);
    // A range is added before its first call, so the next window's first may be here already.
    // Within a window, the last step continues in the next segment.
    interval_list *steps = &profiler->annotated_steps;
    size_t kept_count = 0;
    ARRAY_FOREACH (step, steps)
        if ((profiler->window.next_start && step->start >= profiler->window.next_start) ||
            (split_time && step->end > split_time))
            steps->items[kept_count++] = *step;
    steps->count = kept_count;
    profiler->launch_count = profiler->untimed_count = profiler->trailing_count = 0;
}

// Steps are the ranges of one thread. A range within another is skipped later.
void profiler_add_range(struct profiler *profiler, const struct span *range)
{
    if (!is_step_range(range->name) || profiler->annotated_steps.count == MAX_SEGMENT_VERTICES)
        return;
    if (!profiler->annotated_steps.count)
        profiler->step_thread = range->thread;
    if (range->thread == profiler->step_thread)
        *ARRAY_PUSH(&profiler->annotated_steps) = (struct time_interval){range->start, range->end};
}

// The call at `time`, which is the window's first, stays with the segment that it ends.
static void enter_window(struct profiler *profiler, int64_t time)
{
    const struct catalog *catalog = profiler->graph.catalog;
    const struct trace_window *window = windows_find(catalog, profiler->process, time),
                              *last = windows_find(catalog, profiler->process, INT64_MAX);
    if (!windows_are_scheduled(catalog, profiler->process)) {
        profiler->window.next_start = INT64_MAX;
    } else if (window) {
        if (profiler->window.interval.end)
            end_segment(profiler, 0);
        profiler->window =
            (struct current_window){{window->start, window->end},
                                    window == last ? INT64_MAX : window[1].start,
                                    .previous_end = window[-1].end,
                                    .is_later = window[-1].process == window->process,
                                    .is_cut = window->end_reason != NULL};
    }
}

void profiler_add_call(struct profiler *profiler, const struct analyzed_call *call)
{
    if (call->host.start >= profiler->window.next_start && !call->host.count)
        enter_window(profiler, call->host.start);
    enum call_kind kind = call->action->kind;
    if (call_launches_kernels(kind) && !call->action->error && !call->host.count) {
        if (!call->own.timed && !profiler->trailing_count++)
            profiler->untimed_since = call->host.start;
        if (call->own.timed) {
            profiler->untimed_count += profiler->trailing_count;
            profiler->launch_count += profiler->trailing_count + 1;
            profiler->trailing_count = 0;
        }
    }
    if (profiler->graph.vertices.count >= MAX_SEGMENT_VERTICES)
        end_segment(profiler, call->host.start);
}

static double get_own_ns(const struct breakdown *breakdown)
{
    return breakdown_get_steady_ns(breakdown) -
           part_table_sum(&breakdown->parts, ACTIVITY_COMMUNICATION);
}

static double get_collective_share(const struct breakdown *breakdown)
{
    double ns = 0;
    ARRAY_FOREACH (gpu, &breakdown->gpus)
        ns += gpu->collective_ns;
    return ns / breakdown_get_steady_ns(breakdown);
}

// The late rank spends the least time in collectives. Shares are compared, because the ranks'
// traces may differ in length.
static bool is_limiting(const struct profile *profile, const struct profile *other)
{
    if (!profile->breakdown.process || !other->breakdown.process)
        return profile->breakdown.process != 0;
    double share = get_collective_share(&profile->breakdown),
           other_share = get_collective_share(&other->breakdown);
    if (share > 0 && other_share > 0)
        return share < other_share;
    return get_own_ns(&profile->breakdown) > get_own_ns(&other->breakdown);
}

void profiler_end_process(struct profiler *profiler, struct steady_summary *summary)
{
    end_segment(profiler, 0);
    profiler->window = (struct current_window){0};
    profiler->annotated_steps.count = 0;
    steady_summary_update(summary, &profiler->current.breakdown);
    profiler->process_count += profiler->current.breakdown.process != 0;
    if (is_limiting(&profiler->current, &profiler->selected)) {
        free_profile(&profiler->selected);
        profiler->selected = profiler->current;
        profiler->current = (struct profile){0};
    }
    free_profile(&profiler->current);
}

struct profile profiler_take_snapshot(struct profiler *profiler)
{
    struct profile profile = {0};
    merge_profile(&profile, &profiler->current);
    size_t vertex_count = profiler->graph.vertices.count;
    add_segment(profiler, &profile, true);
    profiler->graph.vertices.count = vertex_count; // without a closing call
    int process_count = profiler->process_count + (profile.breakdown.process != 0);
    if (!is_limiting(&profile, &profiler->selected)) {
        free_profile(&profile);
        merge_profile(&profile, &profiler->selected);
    }
    profile.breakdown.process_count = process_count;
    breakdown_finish(&profile.breakdown);
    segment_findings_finish(&profile.findings, &profile.breakdown);
    figures_finish(&profile.figures, profiler->graph.catalog);
    return profile;
}

#include "analysis/graph/breakdown.h"

#include "analysis/graph/request_arrivals.h"

#include <math.h>
#include <stdlib.h>

static void add_slow_step(struct breakdown *breakdown, struct slow_step step)
{
    struct slow_step *slot = ARRAY_PUSH(&breakdown->slow_steps);
    for (; slot > breakdown->slow_steps.items &&
           interval_get_duration(slot[-1].interval) < interval_get_duration(step.interval);
         slot--)
        *slot = slot[-1];
    *slot = step;
    breakdown->slow_steps.count = MIN(breakdown->slow_steps.count, MAX_SLOW_STEPS);
}

// Compares the step's part of the critical path with that of a step of median duration.
static void explain_slow_step(const struct graph_segment *segment, struct time_interval typical,
                              struct slow_step *step)
{
    double *excess_ns = xcalloc(segment->parts.list.count + 1, sizeof *excess_ns);
    ARRAY_FOREACH (piece, &segment->path)
        excess_ns[piece->part] += (double)(interval_get_overlap(piece->interval, step->interval) -
                                           interval_get_overlap(piece->interval, typical));
    for (size_t i = 0; i < segment->parts.list.count; i++)
        if (excess_ns[i] > step->part.steady_ns) {
            step->part = segment->parts.list.items[i];
            step->part.steady_ns = excess_ns[i];
        }
    free(excess_ns);
}

static void add_steps(struct breakdown *breakdown, const struct graph_segment *segment)
{
    const interval_list *steps = &segment->structure.steps;
    double median_ns = intervals_get_median_ns(steps);
    struct time_interval typical = {0};
    ARRAY_FOREACH (step, steps) {
        breakdown->step_count++;
        if (breakdown->steps.count < MAX_STORED_STEPS)
            *ARRAY_PUSH(&breakdown->steps) = *step;
        double step_ns = (double)interval_get_duration(*step);
        if (step_ns == median_ns)
            typical = *step;
        if (is_slow_step(step_ns, median_ns))
            add_slow_step(breakdown, (struct slow_step){*step, .number = breakdown->step_count});
    }
    if (steps->count)
        *ARRAY_PUSH(&breakdown->segment_medians) =
            (struct segment_median){median_ns, (double)steps->count};
    ARRAY_FOREACH (step, &breakdown->slow_steps)
        explain_slow_step(segment, typical, step);
}

static struct call_site_share *get_call_site(struct breakdown *breakdown, int site)
{
    ARRAY_FOREACH (share, &breakdown->call_sites)
        if (share->site == site)
            return share;
    struct call_site_share *share = ARRAY_PUSH(&breakdown->call_sites);
    *share = (struct call_site_share){.site = site};
    return share;
}

static float get_own_ns(const struct graph *graph, const struct vertex *call)
{
    enum call_kind kind = graph_get_action(graph, call)->kind;
    if (call->kind != VERTEX_CALL ||
        (kind != CALL_COPY && kind != CALL_ALLOCATE && kind != CALL_FREE))
        return 0;
    return MAX((float)(call->end - call->start) - call->wait_ns - call->setup_ns - call->tool_ns,
               0);
}

static int compare_call_sites(const void *left, const void *right)
{
    const struct call_site_share *a = left, *b = right;
    return compare_descending(a->steady_ns + a->startup_ns, b->steady_ns + b->startup_ns);
}

// After a long loop, a framework moves the model back to the host or saves it.
static bool is_one_time(const struct graph_segment *segment, const struct vertex *call, int site)
{
    const struct step_structure *structure = &segment->structure;
    return call->start < structure->steady.start ||
           (call->start >= structure->steady.end && structure->step_count >= MIN_PACED_STEPS &&
            segment->graph->catalog->sites.items[site].python);
}

// Replays the costliest lines with shorter calls.
static void add_call_sites(struct breakdown *breakdown, const struct graph_segment *segment)
{
    const struct graph *graph = segment->graph;
    struct map indexes = {0};
    ARRAY_FOREACH (call, &graph->vertices) {
        float own_ns = get_own_ns(graph, call);
        int site = graph_get_action(graph, call)->site;
        if (own_ns == 0)
            continue;
        size_t index = xmap_intern(&indexes, (uint64_t)site, 0);
        struct call_site_share *share = ARRAY_AT(&breakdown->call_sites, index);
        share->site = site;
        *(is_one_time(segment, call, site) ? &share->startup_ns : &share->steady_ns) += own_ns;
    }
    map_clear(&indexes);
    ARRAY_SORT(&breakdown->call_sites, compare_call_sites);
    breakdown->call_sites.count = MIN(breakdown->call_sites.count, MAX_REPLAYED_SITES);
    ARRAY_FOREACH (share, &breakdown->call_sites) {
        share->traced_ns = share->steady_ns;
        if (!segment_is_significant(segment, 2 * share->steady_ns))
            continue;
        ARRAY_FOREACH (call, &graph->vertices)
            if (graph_get_action(graph, call)->site == share->site &&
                segment_is_steady(segment, call))
                share->cut_ns += segment_get_edit(segment, call)->own_cut_ns =
                    REPLAYED_CALL_CUT * get_own_ns(graph, call);
        share->saving_ns += segment_predict_saving(segment);
    }
}

static void add_totals(struct breakdown *breakdown, const struct part_table *parts,
                       const gpu_usage_list *gpus)
{
    ARRAY_FOREACH (part, &parts->list) {
        if (part->steady_ns == 0 && part->startup_ns == 0)
            continue;
        int index = part_table_get_index(&breakdown->parts, part->activity, &part->site);
        struct path_part *sum = &breakdown->parts.list.items[index];
        sum->steady_ns += part->steady_ns;
        sum->startup_ns += part->startup_ns;
        sum->count += part->count;
    }
    ARRAY_FOREACH (gpu, gpus) {
        struct gpu_usage *sum = ARRAY_AT(&breakdown->gpus, gpu->gpu);
        sum->gpu = gpu->gpu;
        sum->compute_ns += gpu->compute_ns;
        sum->communication_ns += gpu->communication_ns;
        sum->copy_ns += gpu->copy_ns;
        sum->collective_ns += gpu->collective_ns;
    }
}

struct breakdown breakdown_create(const struct graph_segment *segment)
{
    const struct step_structure *structure = &segment->structure;
    int64_t replay_end = replay_graph(segment->graph, segment->edits, 0, structure->steady.end);
    struct breakdown breakdown = {segment->process,
                                  .startup_ns =
                                      (double)(structure->steady.start - segment->interval.start),
                                  structure->steady,
                                  segment_get_steady_ns(segment),
                                  .segment_count = 1,
                                  .replay_ns = (double)(replay_end - structure->steady.start),
                                  .bare_steady_ns = segment_get_steady_ns(segment) -
                                                    (double)(replay_end - segment->baseline_end),
                                  .is_annotated = structure->is_annotated,
                                  structure->marker,
                                  .history = step_history_create(segment)};
    ARRAY_FOREACH (phase, &structure->phases)
        *ARRAY_PUSH(&breakdown.phases) = *phase;
    breakdown.arrival_bound_ns = request_arrivals_measure_bound_ns(segment);
    add_totals(&breakdown, &segment->parts, &segment->gpus);
    add_steps(&breakdown, segment);
    add_call_sites(&breakdown, segment);
    return breakdown;
}

// A loop that a segment's end has cut goes on in the next.
static void add_phase(struct breakdown *breakdown, const struct phase *phase)
{
    struct phase *last =
        breakdown->phases.count ? &breakdown->phases.items[breakdown->phases.count - 1] : NULL;
    // An annotated segment without steps continues the last step.
    if (last && ((last->marker == phase->marker && last->step_count &&
                  (phase->step_count || breakdown->is_annotated)) ||
                 fabs(phase->step_median_ns - last->step_median_ns) <= last->step_median_ns / 4)) {
        last->interval.end = phase->interval.end;
        last->step_count += phase->step_count;
    } else if (breakdown->phases.count < MAX_STORED_STEPS) {
        *ARRAY_PUSH(&breakdown->phases) = *phase;
    }
}

void breakdown_merge(struct breakdown *breakdown, const struct breakdown *source)
{
    if (!source->process)
        return;
    if (!breakdown->process)
        breakdown->steady.start = source->steady.start;
    breakdown->process = source->process;
    breakdown->startup_ns += source->startup_ns;
    breakdown->steady.end = source->steady.end;
    breakdown->steady_ns += source->steady_ns;
    breakdown->untraced_ns += source->untraced_ns;
    breakdown->segment_count += source->segment_count;
    breakdown->window_count += source->window_count;
    breakdown->marker = source->step_count ? source->marker : breakdown->marker;
    step_history_append(&breakdown->history, &source->history);
    breakdown->replay_ns += source->replay_ns;
    breakdown->bare_steady_ns += source->bare_steady_ns;
    breakdown->arrival_bound_ns += source->arrival_bound_ns;
    breakdown->is_annotated |= source->is_annotated;
    add_totals(breakdown, &source->parts, &source->gpus);
    ARRAY_FOREACH (phase, &source->phases)
        add_phase(breakdown, phase);
    ARRAY_FOREACH (step, &source->steps)
        if (breakdown->steps.count < MAX_STORED_STEPS)
            *ARRAY_PUSH(&breakdown->steps) = *step;
    ARRAY_FOREACH (median, &source->segment_medians)
        *ARRAY_PUSH(&breakdown->segment_medians) = *median;
    ARRAY_FOREACH (step, &source->slow_steps)
        add_slow_step(
            breakdown,
            (struct slow_step){step->interval, step->number + breakdown->step_count, step->part});
    breakdown->step_count += source->step_count;
    ARRAY_FOREACH (share, &source->call_sites) {
        struct call_site_share *sum = get_call_site(breakdown, share->site);
        sum->startup_ns += share->startup_ns;
        sum->steady_ns += share->steady_ns;
        sum->cut_ns += share->cut_ns;
        sum->saving_ns += share->saving_ns;
        sum->traced_ns += share->traced_ns;
    }
}

void breakdown_scale(struct breakdown *breakdown, double factor)
{
    breakdown->replay_ns *= factor;
    breakdown->bare_steady_ns *= factor;
    breakdown->arrival_bound_ns *= factor;
    ARRAY_FOREACH (part, &breakdown->parts.list)
        part->steady_ns *= factor;
    ARRAY_FOREACH (median, &breakdown->segment_medians)
        median->step_count *= factor;
    ARRAY_FOREACH (gpu, &breakdown->gpus) {
        gpu->compute_ns *= factor;
        gpu->communication_ns *= factor;
        gpu->copy_ns *= factor;
        gpu->collective_ns *= factor;
    }
    ARRAY_FOREACH (share, &breakdown->call_sites) {
        share->steady_ns *= factor;
        share->cut_ns *= factor;
        share->saving_ns *= factor;
    }
}

double breakdown_get_weighted_step_count(const struct breakdown *breakdown)
{
    if (breakdown->untraced_ns == 0)
        return (double)breakdown->step_count;
    double count = 0;
    ARRAY_FOREACH (median, &breakdown->segment_medians)
        count += median->step_count;
    return count;
}

static int compare_segment_medians(const void *left, const void *right)
{
    const struct segment_median *a = left, *b = right;
    return COMPARE(a->step_ns, b->step_ns);
}

double breakdown_get_step_median_ns(const struct breakdown *breakdown)
{
    if (breakdown->untraced_ns == 0)
        return intervals_get_median_ns(&breakdown->steps);
    __auto_type medians = breakdown->segment_medians;
    ARRAY_DUPLICATE(&medians);
    ARRAY_SORT(&medians, compare_segment_medians);
    double remaining_count = breakdown_get_weighted_step_count(breakdown) / 2, median_ns = 0;
    for (size_t i = 0; i < medians.count && remaining_count >= 0; i++) {
        median_ns = medians.items[i].step_ns;
        remaining_count -= medians.items[i].step_count;
    }
    free(medians.items);
    return median_ns;
}

static int compare_steady_times(const void *left, const void *right)
{
    const struct path_part *a = left, *b = right;
    return a->steady_ns != b->steady_ns ? compare_descending(a->steady_ns, b->steady_ns)
                                        : compare_descending(a->startup_ns, b->startup_ns);
}

void breakdown_finish(struct breakdown *breakdown)
{
    ARRAY_SORT(&breakdown->parts.list, compare_steady_times);
    breakdown->step_median_ns =
        breakdown->step_count ? breakdown_get_step_median_ns(breakdown) : NAN;
    if (breakdown->phases.count == 1 && breakdown->step_count)
        breakdown->phases.items->step_median_ns = breakdown->step_median_ns;
    breakdown->changes = step_time_changes_find(&breakdown->history);
    ARRAY_FOREACH (gpu, &breakdown->gpus)
        gpu->idle_ns = breakdown_get_steady_ns(breakdown) - gpu->compute_ns -
                       gpu->communication_ns - gpu->copy_ns;
}

void breakdown_free(struct breakdown *breakdown)
{
    free(breakdown->steps.items);
    free(breakdown->segment_medians.items);
    free(breakdown->phases.items);
    free(breakdown->slow_steps.items);
    free(breakdown->history.items);
    free(breakdown->changes.items);
    free(breakdown->gpus.items);
    free(breakdown->call_sites.items);
    part_table_free(&breakdown->parts);
    *breakdown = (struct breakdown){0};
}

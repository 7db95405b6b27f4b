#include "analysis/graph/last_epoch.h"

#include "analysis/thresholds.h"

// The number of steps in an epoch, or 0. Each earlier epoch ends with a slow step.
static size_t find_epoch_length(const interval_list *steps)
{
    double median_ns = intervals_get_median_ns(steps), max_excess_ns = 0;
    size_t count = steps->count, epoch_length = 0;
    for (size_t length = 2; 2 * length <= count; length++) {
        size_t distance = length; // from the last step
        double excess_ns = 0;
        for (; distance < count; distance += length) {
            double ns = (double)interval_get_duration(steps->items[count - 1 - distance]);
            if (!is_slow_step(ns, median_ns))
                break;
            excess_ns += ns - median_ns;
        }
        if (distance >= count && excess_ns > max_excess_ns &&
            (count % length == 0 || count > 3 * length)) {
            max_excess_ns = excess_ns;
            epoch_length = length;
        }
    }
    return epoch_length;
}

static size_t find_lead_samples(const struct step_query *query, struct time_interval interval,
                                const struct host_sample **first)
{
    return host_samples_find(query->samples, query->lead_thread, interval.start, interval.end,
                             first);
}

// The end of the lead thread's samples within `tail` that stay at the lines of `pause`.
static int64_t follow_samples(const struct step_query *query, struct time_interval pause,
                              struct time_interval tail)
{
    struct map sites = {0};
    const struct host_sample *samples = NULL;
    for (size_t i = find_lead_samples(query, pause, &samples); i-- > 0;)
        xmap_put(&sites, (uint64_t)samples[i].site, 0, true);
    int64_t end = tail.start;
    for (size_t i = 0, count = find_lead_samples(query, tail, &samples); i < count; i++)
        if (samples[i].site && map_get(&sites, (uint64_t)samples[i].site, 0))
            end = MIN(samples[i].end, tail.end);
    map_clear(&sites);
    return end;
}

// The end of the last call or work within `tail` that repeats one of `pause`.
static int64_t follow_calls(const struct graph *graph, struct time_interval pause,
                            struct time_interval tail)
{
    struct map actions = {0};
    int64_t end = tail.start;
    ARRAY_FOREACH (vertex, &graph->vertices) {
        if (vertex->kind == VERTEX_JOIN || vertex->is_background || vertex->end <= pause.start)
            continue;
        if (vertex->start < pause.end && graph_get_action(graph, vertex)->kind != CALL_OTHER)
            xmap_put(&actions, (uint64_t)vertex->action, 0, true);
        else if (vertex->end <= tail.end && map_get(&actions, (uint64_t)vertex->action, 0))
            end = MAX(end, vertex->end);
    }
    map_clear(&actions);
    return end;
}

int64_t last_epoch_find_end(const struct graph *graph, const struct step_query *query,
                            const interval_list *steps)
{
    struct time_interval last = steps->items[steps->count - 1];
    size_t length = query->ends_process ? find_epoch_length(steps) : 0;
    if (!length)
        return last.end;
    struct time_interval pause = steps->items[steps->count - 1 - length];
    double max_ns = MAX_LAST_PAUSE_FACTOR * (double)interval_get_duration(pause);
    struct time_interval tail = {last.end, MIN(last.start + (int64_t)max_ns, query->range.end)};
    if (tail.end <= tail.start)
        return last.end;
    int64_t sample_end = follow_samples(query, pause, tail),
            call_end = follow_calls(graph, pause, tail);
    return MAX(sample_end, call_end);
}

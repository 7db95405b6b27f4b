#include "analysis/graph/request_arrivals.h"

#include "analysis/thresholds.h"

#include <math.h>
#include <stdlib.h>

// The mean deviation of `lag` consecutive steps from their mean duration.
static double measure_deviation_ns(const interval_list *steps, size_t lag)
{
    const struct time_interval *items = steps->items;
    size_t last = steps->count - 1;
    double mean_ns = (double)(items[last].start - items[0].start) / (double)last, sum_ns = 0;
    for (size_t i = lag; i <= last; i++)
        sum_ns += fabs((double)(items[i].start - items[i - lag].start) - (double)lag * mean_ns);
    return sum_ns / (double)(steps->count - lag);
}

// On a fixed schedule, the step after a late one is short, so deviations do not accumulate.
static bool follows_schedule(const interval_list *steps)
{
    return steps->count > 3 * (size_t)SCHEDULE_LAG_STEPS &&
           measure_deviation_ns(steps, SCHEDULE_LAG_STEPS) <
               MAX_SCHEDULE_DRIFT * measure_deviation_ns(steps, 1);
}

// Whether a thread of the job that sleeps at `idle_time` waits for a reply at `busy_time`.
static bool has_waiting_client(const struct graph_segment *segment, int64_t idle_time,
                               int64_t busy_time)
{
    for (int thread = 1; (size_t)thread < segment->samples->threads.count; thread++) {
        const struct host_sample *before = host_samples_get(segment->samples, thread, idle_time),
                                 *after = host_samples_get(segment->samples, thread, busy_time);
        if (before && after && before->state == THREAD_SLEEP && host_sample_awaits_other(after))
            return true;
    }
    return false;
}

// `waits` are latest first. Clients outside the job have no samples, and count as independent.
static bool clients_follow_replies(const struct graph_segment *segment, const interval_list *waits)
{
    size_t probe_count = MIN(waits->count - 1, MAX_CLIENT_PROBES), waiting_count = 0;
    for (size_t i = 0; i < probe_count; i++) {
        const struct time_interval *next = &waits->items[i * (waits->count - 1) / probe_count],
                                   *wait = next + 1;
        waiting_count += has_waiting_client(segment, (wait->start + wait->end) / 2,
                                            (wait->end + next->start) / 2);
    }
    return (double)waiting_count >= MIN_WAITING_CLIENT_SHARE * (double)probe_count &&
           !follows_schedule(&segment->structure.steps);
}

double request_arrivals_measure_bound_ns(const struct graph_segment *segment)
{
    double idle_ns = part_table_sum(&segment->parts, ACTIVITY_IDLE), bound_ns = 0;
    if (idle_ns < MIN_SERVER_IDLE_SHARE * segment_get_steady_ns(segment))
        return 0;
    interval_list waits = {0};
    ARRAY_FOREACH (piece, &segment->path)
        if (segment->parts.list.items[piece->part].activity != ACTIVITY_IDLE)
            continue;
        else if (waits.count && waits.items[waits.count - 1].start == piece->interval.end)
            waits.items[waits.count - 1].start = piece->interval.start;
        else
            *ARRAY_PUSH(&waits) = piece->interval;
    if (waits.count >= MIN_LOOP_STEPS && !clients_follow_replies(segment, &waits))
        bound_ns = (double)(waits.items[0].end - segment->structure.steady.start) - idle_ns;
    free(waits.items);
    return bound_ns;
}

#include "analysis/graph/step_history.h"

#include <stdlib.h>

// A bin that is full gives up its smallest part for a larger one.
static void add_part(struct history_bin *bin, const struct path_part *part, double ns)
{
    struct path_part *smallest = bin->parts;
    for (struct path_part *known = bin->parts; known < bin->parts + bin->part_count; known++) {
        if (path_part_is_same(known, part)) {
            known->steady_ns += ns;
            return;
        }
        smallest = known->steady_ns < smallest->steady_ns ? known : smallest;
    }
    if (bin->part_count < MAX_BIN_PARTS)
        smallest = &bin->parts[bin->part_count++];
    if (ns > smallest->steady_ns)
        *smallest = (struct path_part){part->activity, part->site, .steady_ns = ns};
}

// The path is latest first. `*path_end` is past its earliest interval that no bin has used up.
// `sums_ns` is a zeroed buffer with an element for each part.
static void add_path(struct history_bin *bin, const struct graph_segment *segment, size_t *path_end,
                     double *sums_ns)
{
    const struct path_interval *path = segment->path.items;
    size_t first = *path_end, end = *path_end;
    while (first && path[first - 1].interval.start < bin->interval.end) {
        first--;
        sums_ns[path[first].part] +=
            (double)interval_get_overlap(path[first].interval, bin->interval);
    }
    *path_end = MIN(first + 1, end);
    for (size_t i = first; i < end; i++) {
        const struct path_part *part = &segment->parts.list.items[path[i].part];
        double ns = sums_ns[path[i].part];
        sums_ns[path[i].part] = 0;
        if (ns > 0 && part->activity != ACTIVITY_IDLE) {
            bin->total_ns += ns;
            add_part(bin, part, ns);
        }
    }
}

step_history step_history_create(const struct graph_segment *segment)
{
    const interval_list *steps = &segment->structure.steps;
    size_t bin_count = MIN(steps->count, MAX_HISTORY_BINS), path_end = segment->path.count;
    double *sums_ns = xcalloc(segment->parts.list.count + 1, sizeof *sums_ns);
    step_history history = {0};
    for (size_t i = 0; i < bin_count; i++) {
        size_t first = i * steps->count / bin_count, end = (i + 1) * steps->count / bin_count;
        struct history_bin *bin = ARRAY_PUSH(&history);
        bin->interval =
            (struct time_interval){steps->items[first].start, steps->items[end - 1].end};
        bin->marker = segment->structure.marker;
        bin->step_count = (int64_t)(end - first);
        add_path(bin, segment, &path_end, sums_ns);
    }
    free(sums_ns);
    return history;
}

// Bins of different loops are merged last, and the one with more steps then stands for both.
static void merge_bins(struct history_bin *bin, const struct history_bin *next)
{
    if (bin->marker != next->marker) {
        *bin = next->step_count > bin->step_count ? *next : *bin;
        return;
    }
    bin->interval.end = next->interval.end;
    bin->step_count += next->step_count;
    bin->total_ns += next->total_ns;
    for (int i = 0; i < next->part_count; i++)
        add_part(bin, &next->parts[i], next->parts[i].steady_ns);
}

static int64_t get_merge_cost(const struct history_bin *bin)
{
    return bin[0].step_count + bin[1].step_count +
           (bin[0].marker != bin[1].marker ? INT64_MAX / 2 : 0);
}

void step_history_reduce(step_history *history, size_t max_count)
{
    while (history->count > max_count) {
        struct history_bin *kept = history->items, *last = kept + history->count - 1;
        int64_t min_cost = INT64_MAX;
        for (const struct history_bin *bin = history->items; bin < last; bin++)
            min_cost = MIN(min_cost, get_merge_cost(bin));
        for (struct history_bin *bin = history->items; bin <= last; bin++, kept++) {
            bool merges =
                bin < last && history->count > max_count && get_merge_cost(bin) == min_cost;
            *kept = *bin;
            if (merges) {
                merge_bins(kept, ++bin);
                history->count--;
            }
        }
    }
}

void step_history_append(step_history *history, const step_history *source)
{
    ARRAY_FOREACH (bin, source)
        *ARRAY_PUSH(history) = *bin;
    step_history_reduce(history, MAX_HISTORY_BINS);
}

#include "analysis/causes/boost_advice.h"

#include "copy/cost_model.h"

void boost_estimate_add(struct boost_estimate *estimate, const struct analyzed_call *call,
                        enum part part)
{
    int64_t bytes = call->own.bytes;
    if ((size_t)bytes < COPY_WAKEUP_BREAK_EVEN_BYTES)
        return;
    double lost_ns = (double)call->parts[part];
    double fault_speedup =
        bytes < BOOST_MIN_HUGE_PAGE_BYTES ? BOOST_SMALL_FAULT_SPEEDUP : BOOST_SPEEDUP;
    double remaining_ns = part == PART_STAGING
                              ? BOOST_WAKEUP_NS + (double)call->parts[PART_TRANSFER] / BOOST_SPEEDUP
                              : lost_ns / fault_speedup;
    estimate->saving_ns += MAX(lost_ns - remaining_ns, 0);
    estimate->bytes += (double)bytes;
}

static bool has_boosted_copies(const struct catalog *catalog)
{
    ARRAY_FOREACH (action, &catalog->actions)
        if (action->memory == MEM_BOOSTED)
            return true;
    return false;
}

void boost_describe_saving(double saving_ns, const struct catalog *catalog,
                           const struct site_stats *stats, metric_list *metrics)
{
    if (saving_ns > 0 && saving_ns >= MIN_BOOST_SAVING_SHARE * stats->cost_ns &&
        !has_boosted_copies(catalog))
        metrics_add_time(metrics, "boost_saving", saving_ns);
}

void boost_estimate_describe(const struct boost_estimate *estimate, const struct catalog *catalog,
                             const struct site_stats *stats, metric_list *metrics)
{
    double bytes = estimate->bytes, break_even_bytes = COPY_INIT_BREAK_EVEN_BYTES;
    if (bytes < break_even_bytes || catalog->gpus.items[stats->gpu].facts.coherent)
        return;
    // Copies go to the driver until their sum reaches the break-even point of initialization.
    double unboosted_bytes = MAX(break_even_bytes - bytes / (double)stats->count, 0);
    double saving_ns = estimate->saving_ns * (1 - unboosted_bytes / bytes) - BOOST_INIT_NS;
    boost_describe_saving(saving_ns, catalog, stats, metrics);
}

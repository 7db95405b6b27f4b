#include "analysis/graph/startup_findings.h"

#include "analysis/thresholds.h"

static const struct {
    enum cause cause;
    const char *fix;
} RULES[ACTIVITY_COUNT] = {
    [ACTIVITY_HOST] = {CAUSE_HOST_GAP, "shorten-host-work"},
    [ACTIVITY_BLOCKED] = {CAUSE_HOST_BLOCKED, "overlap-startup-wait"},
    [ACTIVITY_DATA_LOADER] = {CAUSE_DATA_LOADER, "overlap-startup-wait"},
};

void startup_findings_add(const struct graph_segment *segment, finding_list *findings)
{
    if (segment->structure.steps.count)
        return;
    double total_ns = (double)(segment->structure.steady.end - segment->interval.start);
    ARRAY_FOREACH (part, &segment->parts.list) {
        if (!RULES[part->activity].fix || !part->site.file ||
            part->startup_ns < MAX(MIN_STARTUP_FINDING_SHARE * total_ns, MIN_STARTUP_FINDING_NS))
            continue;
        // No GPU work overlaps this time, so all of it would be saved.
        struct finding *finding =
            segment_add_finding(segment, findings, RULES[part->activity].cause, &part->site,
                                part->startup_ns, part->startup_ns);
        finding->count = 1;
        finding->one_time = true;
        finding->fix = RULES[part->activity].fix;
        metric_list *metrics = &finding->metrics;
        ((struct metric *)metrics_find(metrics, "share"))->number = part->startup_ns / total_ns;
        metrics_add_flag(metrics, "in_startup", true);
        metrics_add_keyword(metrics, "activity", activity_get_name(part->activity));
        segment_add_callee(segment, (int)(part - segment->parts.list.items), metrics);
    }
}

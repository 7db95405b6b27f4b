// A framework compiles code again and again, long after start-up.
#include "analysis/explain/pass.h"

static void analyze_segment(const struct graph_segment *segment, finding_list *findings)
{
    // Without a loop, code is compiled once, as in any start-up.
    if (!segment->structure.steps.count)
        return;
    int part;
    struct finding *finding =
        segment_report_activity(segment, findings, CAUSE_RECOMPILE, ACTIVITY_COMPILE, &part);
    if (!finding)
        return;
    metrics_add_time(&finding->metrics, "mean_duration", finding->cost_ns / (double)finding->count);
    finding->fix = "compile-once";
}

const struct pass recompile_pass = {.analyze_segment = analyze_segment};

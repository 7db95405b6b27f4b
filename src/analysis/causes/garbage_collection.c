// Python's garbage collector holds up the thread that feeds the GPU.
#include "analysis/explain/pass.h"

static void analyze_segment(const struct graph_segment *segment, finding_list *findings)
{
    int part;
    struct finding *finding = segment_report_activity(segment, findings, CAUSE_GARBAGE_COLLECTION,
                                                      ACTIVITY_GARBAGE_COLLECTION, &part);
    if (!finding)
        return;
    metrics_add_time(&finding->metrics, "mean_pause", finding->cost_ns / (double)finding->count);
    // Automatic collections that take this long come far less often than once a step.
    metrics_add_flag(&finding->metrics, "in_each_step",
                     !finding->one_time && 2 * finding->count > segment->structure.step_count);
    finding->fix = "freeze-objects";
}

const struct pass garbage_collection_pass = {.analyze_segment = analyze_segment};

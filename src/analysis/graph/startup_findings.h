// In a program without a loop, the host's work before the first GPU work may be most of the job.
#pragma once

#include "analysis/graph/segment.h"

// Adds a one-time finding for each line that takes much of such a program's time in start-up.
void startup_findings_add(const struct graph_segment *segment, finding_list *findings);

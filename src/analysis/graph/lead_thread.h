// Chooses the thread whose stack samples explain the time before a call.
#pragma once

#include "analysis/graph/segment.h"

bool host_runs_user_code(const struct host_samples *samples, int thread);

// The main thread of `process`, or 0 if it has no samples.
int host_find_main_thread(const struct host_samples *samples, int process);

// The process that ran before `process` began: its image before an exec, or else its parent; or 0.
int host_find_predecessor(const struct catalog *catalog, int process);

// Sets `segment->lead_thread`, and each call's `is_preparing`.
void host_find_lead_thread(struct graph_segment *segment);

// The thread whose samples explain the gap before `call`.
int host_choose_thread(const struct graph_segment *segment, const struct vertex *call);

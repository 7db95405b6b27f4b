// A checkpoint or a validation after every few steps lengthens those steps. After the loop's last
// step no further call marks its end, so it is found by its lines.
#pragma once

#include "analysis/graph/graph.h"
#include "analysis/graph/step_query.h"

// Returns the end of the last of `steps`, including such a pause if one is due after it. `steps`
// must include the warm-up.
int64_t last_epoch_find_end(const struct graph *graph, const struct step_query *query,
                            const interval_list *steps);

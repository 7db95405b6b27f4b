// Runs one copy through the ring: workers copy slices while the caller submits DMA transfers.
#pragma once

#include "copy/device_state.h"
#include "copy/request.h"

// The caller must have acquired `state`. With `wait`, the copy is complete on return. Without it,
// the copy must be an upload of under 4 MiB, which is staged and queued. After false the target may
// be partly written, and the GPU no longer uses the ring.
bool copy_pipeline_run(struct device_state *state, const struct copy_request *request, bool wait,
                       struct copy_cost *cost);

// Stages a linear upload in `pinned` instead of the ring, and submits no transfer. The caller must
// have acquired `state`. After false `pinned` may be partly written.
bool copy_pipeline_stage(struct device_state *state, const struct copy_request *request,
                         char *pinned, struct copy_cost *cost);

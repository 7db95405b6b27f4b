// How one copy is partitioned and how many workers it uses. All the engine's tuning is here.
#pragma once

#include "copy/device_state.h"
#include "copy/pages.h"
#include "copy/populator.h"
#include "copy/request.h"

struct copy_plan {
    int workers;
    memcpy_function copy_bytes;
    int64_t help_delay_ns; // how long the caller leaves a ready slice to the workers

    // A slice is what one thread copies at a time. The slice grid starts `skew` bytes before the
    // copy. Each slice that is empty as a result populates one slice at the end of the buffer
    // instead.
    size_t slice_bytes, skew;
    bool populate; // each slice populates its own pages

    bool has_faults; // a sample of the host buffer is not mapped
    enum copy_page_advice page_advice;
    struct populate_plan populate_plan;
    int64_t populate_delay_ns; // how long the caller leaves populating to the workers

    // A chunk is one transfer over the bus.
    size_t min_chunk_bytes, max_chunk_bytes;
    size_t span; // of the ring
};

// May advise huge pages for a download's target, and updates the state's upload history.
struct copy_plan copy_plan_create(struct device_state *state, const struct copy_request *request);

// The size of a download's next chunk, after `submitted` of its `bytes`.
size_t copy_plan_next_download_bytes(const struct copy_plan *plan, size_t submitted, size_t bytes);

// How long an upload may delay its next chunk, with `in_flight` bytes on the bus.
int64_t copy_plan_refill_delay_ns(size_t in_flight);

// Populates a copy's host pages on the workers, ahead of the slices that access them.
#pragma once

#include "copy/worker_pool.h"

#include <stdatomic.h>

// A task populates one unit: `unit_bytes` at a multiple of `unit_bytes`.
struct populate_plan {
    char *start, *end;                       // NULL if the copy needs no populating
    char *read_ahead_start, *read_ahead_end; // pages of a mapped file for the next copy
    size_t unit_bytes;
    bool writable;
    // Successive tasks use different page tables, because each table has one lock.
    bool interleaved;
};

struct populator {
    struct populate_plan plan;
    uintptr_t origin;               // of unit 0
    size_t row_count, column_count; // the units in address order; tasks run column by column
    size_t task_count;
    atomic_long fault_count;
    atomic_bool has_failed; // a page is inaccessible
};

// Adds the background tasks of the pool's current job.
void populator_start(struct populator *populator, const struct populate_plan *plan,
                     struct worker_pool *pool);

// Releases more tasks, and returns the address up to which all pages are populated, or NULL if the
// plan only reads ahead. Check `has_failed` afterwards.
char *populator_poll(struct populator *populator, struct worker_pool *pool);

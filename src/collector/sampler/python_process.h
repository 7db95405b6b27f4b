// The CPython interpreter of another process: its threads, their stacks, the GIL and the collector.
#pragma once

#include "base/repeated_cost.h"
#include "collector/sampler/address_space.h"
#include "stacks/python_reader.h"

struct python_process {
    struct python_reader reader; // `layout` is NULL until an interpreter is found
    uintptr_t runtime, interpreter, gil;
    struct map thread_states, thread_ids; // each by the other
    struct map codes;
    int64_t first_search_ns, next_search_ns;
    struct repeated_cost listing_cost;
};

// What is kept of a thread between samples. Zero it to start.
struct python_thread {
    uintptr_t state, pthread, outermost_code;
};

void python_process_free(struct python_process *python);

// Returns the node of the thread's Python stack, or 0 if it has none.
uint32_t python_process_sample(struct python_process *python, struct address_space *space, int tid,
                               struct python_thread *thread, int64_t now);

bool python_process_is_gil_address(const struct python_process *python, uint64_t address);

// The thread id that holds the GIL, or 0.
int python_process_get_gil_holder(const struct python_process *python);

bool python_process_is_collecting(const struct python_process *python);

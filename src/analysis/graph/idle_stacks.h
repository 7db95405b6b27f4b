// The host's sampled stacks while no GPU of the process works, in the steady state.
#pragma once

#include "analysis/graph/segment.h"

// Whose stack a sample shows.
enum stack_owner {
    OWNER_SUBMITTER,     // the thread that submits the GPU's next work
    OWNER_LOADER_WORKER, // the others are threads that the submitter waits for
    OWNER_GIL_HOLDER,
    OWNER_OTHER_THREAD,
};

struct idle_stack {
    enum stack_owner owner;
    int python_stack, native_stack;
    enum sample_state state;
    bool in_gc;
    double ns;
};

struct idle_stacks {
    ARRAY(struct idle_stack) list;
    struct map indexes;
    double idle_ns; // including the time without a sample
};

struct idle_stacks idle_stacks_collect(const struct graph_segment *segment);
void idle_stacks_merge(struct idle_stacks *stacks, const struct idle_stacks *source);
void idle_stacks_scale(struct idle_stacks *stacks, double factor);
void idle_stacks_free(struct idle_stacks *stacks);

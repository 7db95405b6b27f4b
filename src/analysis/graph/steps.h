// Finds the program's loops and their steps, and so separates start-up from the steady state.
#pragma once

#include "analysis/graph/graph.h"
#include "analysis/graph/step_query.h"

// One loop, or a stretch of the program that has none.
struct phase {
    struct time_interval interval;
    int64_t step_count; // 0 if there is no loop
    double step_median_ns;
    int marker; // the action that begins each step; 0 for annotated steps
};

struct step_structure {
    struct time_interval steady;
    ARRAY(struct phase) phases; // in order
    interval_list steps;        // of the longest phase
    int marker;                 // of that phase
    int64_t step_count;         // of all phases
    bool is_annotated;          // the steps are the program's own ranges
};

struct step_structure steps_detect(const struct graph *graph, struct step_query query);
void steps_free(struct step_structure *structure);

// Whether a range of this name marks one step, as "ProfilerStep#3" and "iteration 7" do.
bool is_step_range(const char *name);

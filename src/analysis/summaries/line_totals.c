// The table of GPU time by line of the user's code.
#include "analysis/explain/pass.h"

#include <stdlib.h>

// The work of one shape from one origin. Rows are built from these when they are reported.
struct shape_total {
    struct work_origin origin;
    int shape;
    int64_t count;
    double ns;
};

struct line_totals {
    ARRAY(struct shape_total) shapes;
    struct map indexes;
};

static void observe_call(struct pass_context *context, const struct analyzed_call *call)
{
    struct line_totals *state = context->state;
    for (size_t i = 0; i < call->work_count; i++) {
        const struct work *work = &call->work[i];
        struct work_origin origin = call->origins[i];
        if (!time_filter_overlaps(context->process->filter, work->start, work->end))
            continue;
        size_t index = xmap_intern(&state->indexes,
                                   (uint64_t)origin.group << 1 | origin.is_backward, work->shape);
        struct shape_total *total = ARRAY_AT(&state->shapes, index);
        *total = (struct shape_total){origin, work->shape, total->count + 1,
                                      total->ns + (double)(work->end - work->start)};
    }
}

static int compare_lines(const void *left, const void *right)
{
    const struct line_total *a = left, *b = right;
    return a->gpu_ns != b->gpu_ns ? compare_descending(a->gpu_ns, b->gpu_ns)
                                  : a->site.line - b->site.line;
}

static void report(const struct pass_context *context, struct explanation *explanation)
{
    const struct line_totals *state = context->state;
    const struct catalog *catalog = context->catalog;
    struct map row_indexes = {0}, kernel_indexes = {0};
    ARRAY(double) kernel_ns = {0}; // of each kernel at each line
    ARRAY_FOREACH (total, &state->shapes) {
        const struct shape *shape = &catalog->shapes.items[total->shape];
        const struct kernel *kernel = &catalog->kernels.items[shape->kernel];
        int site = groups_get_action(context->groups, total->origin.group)->site;
        // Work without a call, and a call without a location, share a row.
        site = site_has_location(&catalog->sites.items[site]) ? site : 0;
        size_t row_index = xmap_intern(&row_indexes, site, total->origin.is_backward);
        struct line_total *row = ARRAY_AT(&explanation->totals.lines, row_index);
        row->site = catalog->sites.items[site];
        row->is_backward = total->origin.is_backward;
        row->count += total->count;
        row->gpu_ns += total->ns;
        row->kind_ns[shape->kind] += total->ns;
        if (shape->kind != WORK_KERNEL)
            continue;
        size_t index = xmap_intern(&kernel_indexes, row_index, (uintptr_t)kernel->symbol);
        row->distinct_kernel_count += index == kernel_ns.count;
        double ns = *ARRAY_AT(&kernel_ns, index) += total->ns;
        if (ns > row->top_kernel_ns) {
            row->top_kernel = kernel->name;
            row->top_kernel_ns = ns;
        }
    }
    ARRAY_SORT(&explanation->totals.lines, compare_lines);
    free(kernel_ns.items);
    map_clear(&row_indexes);
    map_clear(&kernel_indexes);
}

static void free_state(void *untyped_state)
{
    struct line_totals *state = untyped_state;
    free(state->shapes.items);
    map_clear(&state->indexes);
}

const struct pass line_totals_pass = {
    .state_size = sizeof(struct line_totals),
    .keeps_state = true,
    .free_state = free_state,
    .observe_call = observe_call,
    .observe_earlier_work = observe_call,
    .report = report,
};

#include "copy/populator.h"

#include "base/macros.h"
#include "copy/pages.h"

static void populate_unit(void *argument, size_t task_index)
{
    struct populator *populator = argument;
    const struct populate_plan *plan = &populator->plan;
    size_t unit_count = populator->row_count * populator->column_count;
    if (task_index >= unit_count) {
        char *start = plan->read_ahead_start + (task_index - unit_count) * COPY_HUGE_PAGE;
        copy_pages_map_cached(start, MIN(COPY_HUGE_PAGE, (size_t)(plan->read_ahead_end - start)));
        return;
    }
    size_t unit = task_index % populator->row_count * populator->column_count +
                  task_index / populator->row_count;
    uintptr_t first = populator->origin + unit * plan->unit_bytes;
    uintptr_t start = MAX(first, (uintptr_t)plan->start),
              end = MIN(first + plan->unit_bytes, (uintptr_t)plan->end);
    if (start >= end)
        return;
    long earlier_faults = copy_pages_count_faults();
    if (!copy_pages_populate((char *)start, end - start, plan->writable))
        populator->has_failed = true;
    populator->fault_count += copy_pages_count_faults() - earlier_faults;
}

void populator_start(struct populator *populator, const struct populate_plan *plan,
                     struct worker_pool *pool)
{
    size_t row_bytes = plan->interleaved || !plan->end ? COPY_HUGE_PAGE : plan->unit_bytes;
    uintptr_t origin = (uintptr_t)plan->start - (uintptr_t)plan->start % row_bytes;
    *populator = (struct populator){
        .plan = *plan,
        .origin = origin,
        .row_count = howmany((uintptr_t)plan->end - origin, row_bytes),
        .column_count = plan->interleaved ? row_bytes / plan->unit_bytes : 1,
    };
    populator->task_count =
        populator->row_count * populator->column_count +
        howmany((size_t)(plan->read_ahead_end - plan->read_ahead_start), COPY_HUGE_PAGE);
    worker_pool_set_background_task(pool, populate_unit, populator);
}

char *populator_poll(struct populator *populator, struct worker_pool *pool)
{
    size_t completed = worker_pool_count_background_completed(pool);
    worker_pool_release_background_tasks(pool, populator->task_count);
    size_t last_column_start = (populator->column_count - 1) * populator->row_count;
    size_t row_count = MAX(completed, last_column_start) - last_column_start;
    uintptr_t end =
        populator->origin + row_count * populator->column_count * populator->plan.unit_bytes;
    return (char *)CLAMP(end, (uintptr_t)populator->plan.start, (uintptr_t)populator->plan.end);
}

#include "import/trace_queues.h"

#include "base/macros.h"

#include <stdlib.h>

// The driver queues 1,024 launches. Clock skew can make a few of them appear complete.
enum { QUEUE_DEPTH = 1000 };

// A launch that takes this many times the median was blocked.
static const double BLOCKED_FACTOR = 2;

struct queue {
    ARRAY(int64_t) ends; // of the work of the last QUEUE_DEPTH calls, as a ring
    size_t calls;
    double median_ns; // of a launch with room in the queue
};

void trace_find_full_queues(struct trace *trace)
{
    ARRAY(struct queue) queues = {0};
    ARRAY_FOREACH (call, &trace->calls) {
        // The work of a placeholder is in the queue too. XLA may record no graph launches.
        if (!call->work_count || (call->api >= 0 && !call_submits_work(call->kind)))
            continue;
        struct queue *queue = ARRAY_AT(&queues, (size_t)call->stream);
        int64_t *oldest = ARRAY_AT(&queue->ends, queue->calls % QUEUE_DEPTH);
        bool full = queue->calls++ >= QUEUE_DEPTH && *oldest > call->start;
        *oldest = trace->work.items[call->first_work + call->work_count - 1].end;
        double ns = (double)(call->end - call->start);
        if (full && ns > BLOCKED_FACTOR * queue->median_ns && *oldest > call->end)
            *ARRAY_PUSH(&trace->spans) =
                (struct span){SPAN_QUEUE_FULL, .thread = trace->threads.items[call->thread].id,
                              .start = call->start + (int64_t)queue->median_ns, .end = call->end};
        else if (!full && call->kind == CALL_LAUNCH) // steps towards the median
            queue->median_ns = queue->median_ns == 0
                                   ? MIN(ns, 10 * MICROSECOND)
                                   : queue->median_ns * (ns > queue->median_ns ? 1.02 : 0.98);
    }
    ARRAY_FOREACH (queue, &queues)
        free(queue->ends.items);
    free(queues.items);
}

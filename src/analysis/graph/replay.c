// An edge that determined a vertex's start keeps its measured delay. The other edge gets a typical
// delay, so that it binds as soon as a change makes it the later one.
#include "analysis/graph/replay.h"

#include "analysis/huge_pages.h"
#include "analysis/thresholds.h"

static int64_t subtract_cut(int64_t ns, float cut_ns)
{
    return cut_ns > 0 ? MAX(ns - (int64_t)cut_ns, MIN(ns, 0)) : ns;
}

static int64_t replay_call_start(const struct graph *graph, const int64_t *ends,
                                 const struct vertex *call, const struct vertex_edit *edit)
{
    if (!call->host)
        return call->start;
    int64_t gap_start =
        MAX(ends[call->host], call->waits_in_gap && !edit->skips_wait ? ends[call->gap_work] : 0);
    return gap_start +
           subtract_cut(call->start - graph_get_gap_start(graph, call), edit->gap_cut_ns);
}

static int64_t replay_call(const struct graph *graph, const int64_t *ends,
                           const struct vertex *call, const struct vertex_edit *edit,
                           float overhead_ns)
{
    int64_t start = replay_call_start(graph, ends, call, edit);
    int64_t own_ns = call->end - call->start - (int64_t)call->wait_ns;
    float cut_ns = edit->own_cut_ns;
    if (call_submits_work(graph_get_action(graph, call)->kind))
        cut_ns += MIN(overhead_ns, MAX_OVERHEAD_SHARE * (float)own_ns);
    int64_t end = start + subtract_cut(own_ns, cut_ns);
    if (!call->gpu || edit->skips_wait)
        return end;
    int64_t tail_ns = call->wait_ns > 0 ? call->end - graph->vertices.items[call->gpu].end : own_ns;
    return MAX(end, ends[call->gpu] + subtract_cut(tail_ns, cut_ns));
}

static int64_t replay_work(const struct graph *graph, const int64_t *ends,
                           const struct vertex *work, const struct vertex_edit *edit,
                           bool is_captured)
{
    const struct vertex *call = &graph->vertices.items[work->host];
    int64_t host_delay = work->start - call->end,
            gpu_delay = work->start - graph->vertices.items[work->gpu].end;
    if (work->ends_with_call)
        return MAX(ends[work->host] + work->end - call->end, ends[work->gpu]);
    if (graph_is_gpu_bound(graph, work))
        host_delay = MIN(host_delay, TYPICAL_LAUNCH_LATENCY_NS);
    else
        gpu_delay = MIN(gpu_delay, TYPICAL_DISPATCH_GAP_NS);
    gpu_delay = is_captured ? MIN(gpu_delay, GRAPH_NODE_GAP_NS) : gpu_delay;
    int64_t start = ends[work->host] + host_delay;
    if (work->gpu)
        start = MAX(start, ends[work->gpu] + gpu_delay);
    return start + subtract_cut(work->end - work->start, edit->own_cut_ns);
}

int64_t replay_graph(struct graph *graph, const struct vertex_edit *edits, float overhead_ns,
                     int64_t horizon)
{
    if (graph->replay_capacity < graph->vertices.count) {
        graph->replay_capacity = graph->vertices.capacity;
        graph->replay_ends =
            huge_pages_reallocate(graph->replay_ends, 0, graph->replay_capacity * sizeof(int64_t));
    }
    int64_t *ends = graph->replay_ends, last_end = 0, measured_end = 0;
    ends[0] = 0;
    size_t next_call = 0; // the first that has not returned at `horizon`
    for (size_t i = 1; i < graph->vertices.count; i++) {
        const struct vertex *vertex = &graph->vertices.items[i];
        if (vertex->kind == VERTEX_CALL)
            ends[i] = replay_call(graph, ends, vertex, &edits[i], overhead_ns);
        else if (vertex->kind == VERTEX_WORK)
            ends[i] = replay_work(graph, ends, vertex, &edits[i], edits[vertex->host].is_captured);
        else
            ends[i] = MAX(ends[vertex->host], ends[vertex->gpu]);
        // Overlapping calls in a damaged file could otherwise add up without bound.
        ends[i] = CLAMP(ends[i], -EVENT_MAX_QUANTITY, 4 * EVENT_MAX_QUANTITY);
        if (vertex->is_background)
            continue;
        if (vertex->end <= horizon) {
            last_end = MAX(last_end, ends[i]);
            measured_end = MAX(measured_end, vertex->end);
        } else if (!next_call && vertex->kind == VERTEX_CALL) {
            next_call = i;
        }
    }
    // The time since the last vertex is in the gap before the next call, which an edit may shorten.
    int64_t end = last_end + horizon - measured_end;
    if (edits[next_call].gap_cut_ns > 0) {
        const struct vertex *call = &graph->vertices.items[next_call];
        int64_t start = replay_call_start(graph, ends, call, &edits[next_call]);
        end = MAX(MIN(start + horizon - call->start, end), last_end);
    }
    return end;
}

#include "analysis/graph/graph.h"

#include "analysis/huge_pages.h"

#include <stdlib.h>

static int get_index(const struct graph *graph, uint64_t id)
{
    return id > graph->base ? (int)(id - graph->base) : 0;
}

static struct vertex *get_vertex(const struct graph *graph, uint64_t id)
{
    return &graph->vertices.items[get_index(graph, id)];
}

// Inlined, the caller's fields are stored in the array, and not copied from the stack.
__attribute__((always_inline)) static inline uint64_t add_vertex(struct graph *graph,
                                                                 struct vertex vertex)
{
    // A segment ends after a call, so that call's work may exceed the limit.
    ARRAY_RESERVE_IF_LARGE(&graph->vertices, MAX_SEGMENT_VERTICES + MIN_LARGE_ARRAY_COUNT);
    *ARRAY_PUSH(&graph->vertices) = vertex;
    return graph->base + graph->vertices.count - 1;
}

// Whether `later` follows `earlier` directly, or through one join.
static bool is_near_predecessor(const struct vertex *vertices, int earlier, int later)
{
    const struct vertex *vertex = &vertices[later], *previous = &vertices[vertex->gpu];
    return vertex->gpu == earlier || (vertex->kind == VERTEX_JOIN && vertex->host == earlier) ||
           (previous->kind == VERTEX_JOIN &&
            (previous->host == earlier || previous->gpu == earlier));
}

uint64_t graph_add_join(struct graph *graph, uint64_t first, uint64_t second)
{
    int earlier = get_index(graph, MIN(first, second)),
        later = get_index(graph, MAX(first, second));
    const struct vertex *vertices = graph->vertices.items;
    if (!earlier || earlier == later || is_near_predecessor(vertices, earlier, later))
        return MAX(first, second);
    int64_t end = MAX(vertices[earlier].end, vertices[later].end);
    return add_vertex(graph, (struct vertex){end, end, later, earlier, .kind = VERTEX_JOIN});
}

// A launch that blocks on a full queue returns when earlier work completes.
static int find_last_completed(struct graph *graph, int64_t time)
{
    while (graph->completed_count < graph->work.count &&
           graph->vertices.items[graph->work.items[graph->completed_count]].end <= time)
        graph->completed_count++;
    return graph->completed_count ? graph->work.items[graph->completed_count - 1] : 0;
}

void graph_add_call(struct graph *graph, const struct analyzed_call *call)
{
    const int64_t *parts = call->parts;
    struct vertex vertex = {
        call->host.start,
        call->host.end,
        0, // set by call_order_link
        parts[PART_QUEUE] ? find_last_completed(graph, call->host.end)
                          : get_index(graph, call->awaited_vertex),
        call->host.action,
        .thread = call->host.thread,
        .setup_ns = (float)(parts[PART_STARTUP] + parts[PART_JIT] + parts[PART_LOAD]),
        .tool_ns = (float)parts[PART_TOOL],
        .kind = VERTEX_CALL,
        .is_background = call->is_background,
    };
    vertex.follows_migration = call->host_migration_ns > call->idle_before_ns;
    if (vertex.gpu)
        vertex.wait_ns = (float)CLAMP(graph->vertices.items[vertex.gpu].end - vertex.start, 0,
                                      MAX(vertex.end - vertex.start, 0));
    graph->submitter = add_vertex(graph, vertex);
    // A placeholder has the time of its work, and so says nothing of the host.
    if (call->action->driver_call)
        graph->last_call = graph->submitter;
}

uint64_t graph_add_work(struct graph *graph, const struct work *work, int origin_action,
                        uint64_t after)
{
    const struct vertex *call = get_vertex(graph, graph->submitter);
    bool ends_with_call = graph->catalog->shapes.items[work->shape].kind == WORK_COPY &&
                          graph_get_action(graph, call)->kind == CALL_COPY &&
                          work->start + (work->end - work->start) / 2 <= call->end &&
                          call->end > call->start;
    uint64_t id = add_vertex(
        graph, (struct vertex){work->start, work->end, get_index(graph, graph->submitter),
                               get_index(graph, after), call->action, .shape = work->shape,
                               work->queue, (float)work->size, origin_action, .kind = VERTEX_WORK,
                               .ends_with_call = ends_with_call});
    *ARRAY_PUSH(&graph->work) = get_index(graph, id);
    if (work->end >= get_vertex(graph, graph->last_work)->end)
        graph->last_work = id;
    return id;
}

int64_t graph_get_end(const struct graph *graph)
{
    return MAX(get_vertex(graph, graph->last_call)->end, get_vertex(graph, graph->last_work)->end);
}

void graph_clear(struct graph *graph)
{
    graph->base += graph->vertices.count;
    graph->vertices.count = graph->work.count = graph->completed_count = 0;
    *ARRAY_PUSH(&graph->vertices) = (struct vertex){0};
}

void graph_free(struct graph *graph)
{
    free(graph->vertices.items);
    free(graph->work.items);
    free(graph->replay_ends);
}

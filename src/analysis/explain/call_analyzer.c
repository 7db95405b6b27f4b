#include "analysis/explain/call_analyzer.h"

#include "recording/windows.h"

#include <stdlib.h>

// Of spans without a thread. A real program has at most a few for each thread.
enum { MAX_OPEN_SPANS = 1024 };

struct analyzed_thread {
    bool is_listed;  // in process_threads
    bool drives_gpu; // it has submitted work or waited for some
    span_queue spans;
    struct library_thread_state library;

    // An asynchronous copy is pending until the thread's next call shows whether it is a whole
    // statement.
    bool has_pending_copy;
    struct analyzed_call pending_copy;
    struct frontier pending_prerequisite;
};

void call_analyzer_init(struct call_analyzer *analyzer, struct groups *groups, struct graph *graph,
                        struct call_observer observer)
{
    *analyzer = (struct call_analyzer){groups->catalog, groups, .observer = observer,
                                       .captures = {.groups = groups}};
    dependencies_init(&analyzer->dependencies, graph);
}

static void clear_process(struct call_analyzer *analyzer)
{
    ARRAY_FOREACH (id, &analyzer->process_threads) {
        struct analyzed_thread *thread = &analyzer->threads.items[*id];
        free(thread->spans.items);
        free(thread->pending_copy.blames.items);
        *thread = (struct analyzed_thread){0};
    }
    analyzer->process_threads.count = 0;
    migrations_clear(&analyzer->migrations);
    graph_captures_clear(&analyzer->captures);
}

void call_analyzer_free(struct call_analyzer *analyzer)
{
    clear_process(analyzer);
    dependencies_free(&analyzer->dependencies);
    backward_cache_free(&analyzer->backward);
    free(analyzer->origins.items);
    free(analyzer->threads.items);
    free(analyzer->process_threads.items);
    free(analyzer->call.blames.items);
}

void call_analyzer_begin_process(struct call_analyzer *analyzer, int process)
{
    clear_process(analyzer);
    dependencies_begin_process(&analyzer->dependencies);
    analyzer->process = process;
    analyzer->last_group = 0;
    analyzer->host_end = 0;
    analyzer->has_untimed_kernels = false;
    analyzer->has_scheduled_windows = windows_are_scheduled(analyzer->catalog, process);
    analyzer->window_start = 0;
    analyzer->library = (struct library_process_state){0};
}

static struct analyzed_thread *get_thread(struct call_analyzer *analyzer, int id)
{
    struct analyzed_thread *thread = ARRAY_AT(&analyzer->threads, id);
    if (!thread->is_listed)
        *ARRAY_PUSH(&analyzer->process_threads) = id;
    thread->is_listed = true;
    // The catalog's rows may have moved since the copy was analyzed.
    thread->pending_copy.action =
        &analyzer->catalog->actions.items[thread->pending_copy.host.action];
    return thread;
}

void call_analyzer_add_span(struct call_analyzer *analyzer, const struct span *span)
{
    if (span->kind == SPAN_GPU_FAULT || span->kind == SPAN_MIGRATE_H2D ||
        span->kind == SPAN_MIGRATE_D2H) {
        migrations_add(&analyzer->migrations, span);
    } else {
        span_queue *spans = &get_thread(analyzer, span->thread)->spans;
        *ARRAY_PUSH(spans) = *span;
    }
}

static void emit_statement(struct call_analyzer *analyzer, struct analyzed_call *call)
{
    classify_waits(analyzer->groups, call);
    library_mark_statement(&analyzer->library, call);
    analyzer->observer.observe_statement(analyzer->observer.context, call);
}

static void emit_pending_copy(struct call_analyzer *analyzer, struct analyzed_thread *thread)
{
    if (thread->has_pending_copy)
        emit_statement(analyzer, &thread->pending_copy);
    thread->has_pending_copy = false;
}

void call_analyzer_end_process(struct call_analyzer *analyzer)
{
    ARRAY_FOREACH (id, &analyzer->process_threads)
        emit_pending_copy(analyzer, get_thread(analyzer, *id));
}

static void summarize_own_work(const struct catalog *catalog, struct analyzed_call *call)
{
    const struct action *action = call->action;
    int context = catalog->streams.items[call->host.stream].context;
    struct own_work *own = &call->own;
    *own = (struct own_work){
        .timed = call->work_count > 0,
        .start = call->work_count ? call->work[call->work_count - 1].end : 0,
        .end = call->work_count ? call->work[call->work_count - 1].end : 0,
        .bytes = action->kind == CALL_COPY || action->kind == CALL_MEMSET ? call->host.bytes : 0,
        .direction = action->direction,
        .memory = action->memory,
        .gpu = catalog->contexts.items[context].gpu,
    };
    int64_t copied_bytes = 0;
    // In descending order of end, the union can grow only at its start.
    for (size_t i = call->work_count; i-- > 0;) {
        const struct work *work = &call->work[i];
        const struct shape *shape = &catalog->shapes.items[work->shape];
        own->busy_ns += MAX(0, MIN(work->end, own->start) - work->start);
        own->start = MIN(own->start, work->start);
        own->gpu = shape->gpu;
        if (action->kind == CALL_COPY && shape->kind == WORK_COPY) {
            own->has_mixed_directions |= copied_bytes && own->direction != shape->direction;
            own->direction = shape->direction;
            own->memory = action->memory == MEM_UNKNOWN ? shape->memory : action->memory;
            copied_bytes = MIN(copied_bytes + work->size, INT64_MAX / 4);
        }
    }
    // A copy between GPUs without peer access runs as a download and an upload.
    if (own->has_mixed_directions &&
        (action->direction == COPY_D2D || action->direction == COPY_PEER)) {
        own->has_mixed_directions = false;
        own->direction = action->direction;
    } else if (own->has_mixed_directions) {
        own->direction = COPY_UNKNOWN;
    }
    if (!own->bytes)
        own->bytes = copied_bytes;
    if (own->timed && call_submits_work(action->kind) && !action->asynchronous &&
        own->end > call->host.end + MIN_EARLY_RETURN_NS)
        own->submission = RETURNED_EARLY;
}

static void check_early_return(const struct catalog *catalog, struct analyzed_call *call)
{
    struct own_work *own = &call->own;
    // The GPU's clock may be late, but a synchronous call cannot have returned early.
    if (call_is_synchronous(call))
        own->submission = RETURNED_AS_EXPECTED;
    if (own->submission == RETURNED_EARLY && call->action->kind == CALL_COPY &&
        (double)own->bytes > get_copy_limit_gb_per_s(catalog, own->gpu, own->direction) *
                                 (double)call_get_duration(call))
        own->submission = RETURNED_ABOVE_RATE_LIMIT;
}

static void set_origins(struct call_analyzer *analyzer, struct analyzed_call *call)
{
    struct work_origin origin = {
        call->host.action, call->group,
        call_is_backward(&analyzer->backward, analyzer->catalog, &call->host)};
    for (size_t i = 0; i < call->work_count; i++)
        *ARRAY_AT(&analyzer->origins, i) = origin;
    graph_captures_add_call(&analyzer->captures, call, origin, analyzer->origins.items);
    call->origins = analyzer->origins.items;
}

static bool completes_pending_copy(const struct analyzed_thread *thread,
                                   const struct analyzed_call *call)
{
    const struct analyzed_call *copy = &thread->pending_copy;
    return thread->has_pending_copy && call->action->kind == CALL_SYNC_STREAM &&
           !call->action->error && call->action->site && call->action->site == copy->action->site &&
           call->host.stream == copy->host.stream &&
           call->host.start - copy->host.end < MAX_STATEMENT_GAP_NS;
}

static void merge_into_pending_copy(struct analyzed_thread *thread,
                                    const struct analyzed_call *call)
{
    struct analyzed_call *copy = &thread->pending_copy;
    int64_t gap_ns = call->host.start - copy->host.end;
    for (int part = 0; part < PART_COUNT; part++)
        copy->parts[part] += call->parts[part];
    copy->parts[PART_OVERHEAD] += gap_ns;
    ARRAY_FOREACH (blame, &call->blames)
        *ARRAY_PUSH(&copy->blames) = *blame;
    copy->host.end = call->host.end;
    copy->backlog_ns = call->backlog_ns;
    copy->queued_ns += call->queued_ns;
}

static void set_pending_copy(struct analyzed_thread *thread, struct analyzed_call *call,
                             struct frontier before)
{
    __auto_type spare_blames = thread->pending_copy.blames;
    thread->pending_copy = *call;
    thread->pending_copy.work = NULL;
    thread->pending_copy.work_count = 0;
    thread->pending_prerequisite = before;

    thread->has_pending_copy = true;
    call->blames = spare_blames;
}

// A span that names no thread goes to the first call around it. One outside all calls is not the
// driver's: NVRTC reports its cache in the same way.
static void assign_threadless_spans(struct call_analyzer *analyzer, struct analyzed_thread *thread,
                                    const struct analyzed_call *call)
{
    span_queue *threadless = &analyzer->threads.items[0].spans;
    size_t end = threadless->first, kept_count = 0;
    if (!call->host.thread)
        return;
    for (; end < threadless->count && threadless->items[end].start <= call->host.end; end++) {
        const struct span *span = &threadless->items[end];
        if (span->start < call->host.start)
            continue;
        if (span->end > call->host.end) {
            if (kept_count < MAX_OPEN_SPANS)
                threadless->items[threadless->first + kept_count++] = *span;
            continue;
        }
        struct span *slot = ARRAY_PUSH(&thread->spans);
        for (; slot > thread->spans.items + thread->spans.first && slot[-1].start > span->start;
             slot--)
            *slot = slot[-1];
        *slot = *span;
    }
    driver_spans_drop(threadless, end, kept_count);
}

// A thread beside the main one may poll the free memory on a timer, or pin batches, without ever
// delaying the GPU's work.
static bool is_background_call(const struct catalog *catalog, struct analyzed_thread *thread,
                               const struct analyzed_call *call)
{
    enum call_kind kind = call->action->kind;
    thread->drives_gpu |= call_submits_work(kind) || call_synchronizes(kind);
    if (thread->drives_gpu || kind == CALL_INIT || kind == CALL_LOAD)
        return false;
    const struct thread *row = &catalog->threads.items[call->host.thread];
    return kind == CALL_OTHER || row->tid != catalog->processes.items[row->process].pid;
}

static void set_relative_times(struct call_analyzer *analyzer, struct analyzed_call *call,
                               struct frontier before)
{
    const struct action *action = call->action;
    int64_t gpu_end = analyzer->dependencies.gpu_end;
    // After one kernel without times, an idle GPU can no longer be told from a busy one.
    if (!call->own.timed && call_launches_kernels(action->kind) && !action->error)
        analyzer->has_untimed_kernels = true;
    if (analyzer->migrations.down.count && call->host.start > analyzer->host_end)
        call->host_migration_ns =
            migrations_sum_between(&analyzer->migrations.down, analyzer->host_end, call->host.start)
                .ns;
    if (!analyzer->has_untimed_kernels && analyzer->last_group && !call->is_background)
        call->idle_before_ns =
            MAX(0, call->host.start - MAX(gpu_end, analyzer->host_end) - call->host_migration_ns);
    call->backlog_ns = MAX(0, analyzer->dependencies.kernel_end - call->host.end);
    call->ready = before.end;
    call->previous_group = analyzer->last_group;
    call->previous_end = analyzer->host_end;
    if (!call->is_background) {
        analyzer->host_end = MAX(analyzer->host_end, call->host.end);
        analyzer->last_group = call->group;
    }
}

// No gap before a window is idle time, and the untimed kernels before it have no effect in it.
static void track_window(struct call_analyzer *analyzer, struct analyzed_call *call)
{
    call->is_between_windows = call->host.count;
    const struct trace_window *window =
        call->own.timed ? windows_find(analyzer->catalog, analyzer->process, call->host.start)
                        : NULL;
    if (window && window->start != analyzer->window_start) {
        analyzer->window_start = window->start;
        analyzer->has_untimed_kernels = false;
        analyzer->last_group = 0;
    }
}

static struct blame infer_wait_source(struct call_analyzer *analyzer,
                                      const struct analyzed_call *call)
{
    int after = call->host.after;
    if (after)
        return (struct blame){groups_find(analyzer->groups, after),
                              .kernel = analyzer->catalog->actions.items[after].kernel};
    return (struct blame){.group = dependencies_get_untimed_group(&analyzer->dependencies, call)};
}

void call_analyzer_add_call(struct call_analyzer *analyzer, const struct call *host,
                            const struct work *work, size_t work_count)
{
    const struct catalog *catalog = analyzer->catalog;
    struct analyzed_thread *thread = get_thread(analyzer, host->thread);
    struct analyzed_call *call = &analyzer->call;
    // A memset or an initializer of this size compiles to `rep stos`, which is slow to start.
    size_t offset = offsetof(struct analyzed_call, parts);
    explicit_bzero((char *)call + offset, sizeof *call - offset);
    call->host = *host;
    call->action = &catalog->actions.items[host->action];
    call->work = work;
    call->work_count = work_count;
    call->blames.count = 0;
    summarize_own_work(catalog, call);
    call->group = groups_find_directed(analyzer->groups, host->action, call->own.direction);
    set_origins(analyzer, call);
    check_early_return(catalog, call);
    if (analyzer->has_scheduled_windows)
        track_window(analyzer, call);

    bool completes = completes_pending_copy(thread, call);
    struct attribution_input input;
    explicit_bzero(&input, sizeof input);
    input.run = &catalog->runs.items[catalog->processes.items[analyzer->process].run];
    input.dependencies = &analyzer->dependencies;
    input.migrations = &analyzer->migrations;
    input.before = completes ? thread->pending_prerequisite
                             : dependencies_get_prerequisite(&analyzer->dependencies, call);
    input.context = dependencies_get_context_work(&analyzer->dependencies, call);
    input.inferred = infer_wait_source(analyzer, call);
    input.completed = completes ? &thread->pending_copy : NULL;
    assign_threadless_spans(analyzer, thread, call);
    driver_spans_attribute(&thread->spans, call, &input.driver);
    call->is_background = is_background_call(catalog, thread, call);
    set_relative_times(analyzer, call, input.before);
    attribute_call_time(&input, call);
    library_adjust_call(&thread->library, call);
    // The synchronize that completes a copy waits for that copy too.
    if (completes)
        call->awaited_vertex = dependencies_get_prerequisite(&analyzer->dependencies, call).vertex;
    if (!host->count)
        graph_add_call(analyzer->dependencies.graph, call);
    dependencies_add_call(&analyzer->dependencies, call, input.before);

    analyzer->observer.observe_call(analyzer->observer.context, call);

    if (completes)
        merge_into_pending_copy(thread, call);
    emit_pending_copy(analyzer, thread);
    if (call->action->kind == CALL_COPY && call->action->asynchronous && !call->action->error &&
        !call->host.count)
        set_pending_copy(thread, call, input.before);
    else if (!completes)
        emit_statement(analyzer, call);
}

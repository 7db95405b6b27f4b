#include "collector/spool_process.h"

#include "base/command_line.h"
#include "base/macros.h"
#include "driver/hooks.h"
#include "recording/names.h"
#include "recording/windows.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

// The low KIND_BITS of a key in `mappings`. The other bits of that word hold a `detail`.
enum mapping_kind {
    MAPPING_GPU,
    MAPPING_CONTEXT,
    MAPPING_THREAD,
    MAPPING_STREAM,
    MAPPING_HANDLE_NAME,
    MAPPING_HANDLE_DEBUG,
    MAPPING_DEBUG_SYMBOL,
    MAPPING_KERNEL,
    MAPPING_ERROR,
    MAPPING_ERROR_TEXT,
    MAPPING_ACTION,
    MAPPING_SHAPE,
    MAPPING_LAUNCH_CONFIG,
    MAPPING_LOCAL_BYTES,
    KIND_BITS = 4
};

// Relative to the run's start. The difference of two such times is within EVENT_MAX_QUANTITY.
static const int64_t MAX_TIME_NS = EVENT_MAX_QUANTITY / 2;

// A map cannot hold 0, and a reused handle must be able to clear its flag.
enum { IS_DEBUG = 1, IS_NOT_DEBUG = 2 };

static uint64_t get_mapping(const struct spool_process *process, enum mapping_kind kind,
                            uint64_t detail, uint64_t key)
{
    return map_get(&process->mappings, detail << KIND_BITS | kind, key);
}

static uint64_t put_mapping(struct spool_process *process, enum mapping_kind kind, uint64_t detail,
                            uint64_t key, uint64_t value)
{
    xmap_put(&process->mappings, detail << KIND_BITS | kind, key, value);
    return value;
}

static uint64_t intern_text(struct spool_process *process, const char *text)
{
    return (uintptr_t)catalog_intern_text(process->catalog, text);
}

static int add_kernel(struct spool_process *process, const char *symbol)
{
    if (!symbol)
        return 0;
    char *name = format_kernel_name(symbol);
    struct kernel kernel = {
        symbol, name, get_mapping(process, MAPPING_DEBUG_SYMBOL, 0, (uintptr_t)symbol) == IS_DEBUG};
    int id = catalog_add(process->catalog, TABLE_KERNELS, &kernel);
    free(name);
    return id;
}

static void add_gpu(struct spool_process *process, const struct spool_note *note, const char *facts)
{
    struct gpu gpu = {.run = process->run, .ordinal = (int)note->id};
    if (note->length != sizeof gpu.facts || get_mapping(process, MAPPING_GPU, 0, note->id))
        return;
    memcpy(&gpu.facts, facts, sizeof gpu.facts);
    put_mapping(process, MAPPING_GPU, 0, note->id, catalog_add(process->catalog, TABLE_GPUS, &gpu));
}

static int intern_context(struct spool_process *process, uint32_t device, uint64_t handle)
{
    uint64_t id = get_mapping(process, MAPPING_CONTEXT, device, handle);
    struct context context = {process->id, (int)get_mapping(process, MAPPING_GPU, 0, device)};
    return (int)(id ? id
                    : put_mapping(process, MAPPING_CONTEXT, device, handle,
                                  catalog_add(process->catalog, TABLE_CONTEXTS, &context)));
}

static void add_handle(struct spool_process *process, const struct spool_note *note,
                       const char *text)
{
    bool debug = note->id || (note->value && get_mapping(process, MAPPING_HANDLE_DEBUG, 0,
                                                         note->value) == IS_DEBUG);
    uint64_t name = *text ? intern_text(process, text)
                          : get_mapping(process, MAPPING_HANDLE_NAME, 0, note->value);
    put_mapping(process, MAPPING_HANDLE_DEBUG, 0, note->key, debug ? IS_DEBUG : IS_NOT_DEBUG);
    if (*text)
        user_frame_add_kernel(process->catalog, &process->kernel_stems, text);
    if (name)
        put_mapping(process, MAPPING_HANDLE_NAME, 0, note->key, name);
    if (name && debug)
        put_mapping(process, MAPPING_DEBUG_SYMBOL, 0, name, IS_DEBUG);
}

static int add_stream(struct spool_process *process, int context, enum stream_kind kind)
{
    return catalog_add(process->catalog, TABLE_STREAMS, &(struct stream){context, kind});
}

static int64_t to_run_time(const struct spool_process *process, uint64_t clock_ns)
{
    return CLAMP((int64_t)(clock_ns - process->origin_ns), -MAX_TIME_NS, MAX_TIME_NS);
}

bool spool_process_is_valid_interval(const struct spool_process *process, int64_t start,
                                     int64_t end)
{
    return start > 0 && end >= start && start > process->origin_ns - MAX_TIME_NS &&
           end < process->origin_ns + MAX_TIME_NS;
}

static void begin_range(struct spool_process *process, const struct spool_stream *stream,
                        const struct spool_note *note, const char *name)
{
    *ARRAY_PUSH(&process->open_ranges) =
        (struct open_range){note->key,
                            {SPAN_RANGE, process->id, stream->thread, xstrdup(name),
                             .start = to_run_time(process, note->value)}};
}

static struct trace_window *find_window(const struct spool_process *process, int64_t time)
{
    return (struct trace_window *)windows_find(process->catalog, process->id, time);
}

bool spool_process_is_between_windows(const struct spool_process *process, int64_t clock_ns)
{
    int64_t time = to_run_time(process, clock_ns);
    const struct trace_window *window = find_window(process, time);
    return window && time >= window->end;
}

static void write_span(struct spool_process *process, const struct span *span)
{
    if (time_filter_overlaps(process->interval, span->start, span->end))
        writer_add_span(process->writer, span);
}

// No range is recorded between windows, so one that is open at a window's end ends there.
static void end_range(struct spool_process *process, size_t index, int64_t end)
{
    struct open_range *range = &process->open_ranges.items[index];
    const struct trace_window *window = find_window(process, range->span.start);
    range->span.end = MAX(window ? MIN(end, window->end) : end, range->span.start);
    write_span(process, &range->span);
    free((char *)range->span.name);
    memmove(range, range + 1, (--process->open_ranges.count - index) * sizeof *range);
}

static void end_range_by_key(struct spool_process *process, const struct spool_note *note)
{
    for (size_t i = process->open_ranges.count; i-- > 0;)
        if (process->open_ranges.items[i].key == note->key) {
            end_range(process, i, to_run_time(process, note->value));
            return;
        }
}

// The shared file has all windows in order. A thread may also note an end, and the earliest counts.
static void add_window_edge(struct spool_process *process, const struct spool_note *note,
                            const char *reason)
{
    struct catalog *catalog = process->catalog;
    int64_t time = to_run_time(process, note->value);
    struct trace_window *window = find_window(process, time);
    if (window && time < window->end) {
        window->end = time;
        window->end_reason = *reason ? catalog_intern_text(catalog, reason) : NULL;
    }
    if (note->id && window == find_window(process, INT64_MAX))
        catalog_add(catalog, TABLE_WINDOWS,
                    &(struct trace_window){process->id, time, MAX_TIME_NS, NULL});
}

static void add_thread(struct spool_process *process, struct spool_stream *stream,
                       const struct spool_note *note, const char *name)
{
    stream->thread = note->id ? (int)get_mapping(process, MAPPING_THREAD, 0, note->key) : 0;
    if (!stream->thread)
        stream->thread =
            catalog_add(process->catalog, TABLE_THREADS,
                        &(struct thread){process->id, .tid = (int)note->key, .name = name});
    put_mapping(process, MAPPING_THREAD, 0, note->key, stream->thread);
}

void spool_process_add_definition(struct spool_process *process, const struct spool_stream *stream,
                                  const struct spool_note *note)
{
    const char *text = stream->reader.text;
    switch (note->type) {
    case NOTE_MODULE:
    case NOTE_STACK:
    case NOTE_PYTHON:
    case NOTE_CALL_PATH:
        if (!process->has_definitions)
            call_path_loader_add_note(&process->call_paths, stream->number, note, text);
        break;
    case NOTE_HANDLE:
        add_handle(process, note, text);
        break;
    case NOTE_LOCAL_MEMORY:
        put_mapping(process, MAPPING_LOCAL_BYTES, 0,
                    get_mapping(process, MAPPING_HANDLE_NAME, 0, note->key), MAX(note->id, 1));
        break;
    case NOTE_ERROR:
        put_mapping(process, MAPPING_ERROR, 0, note->id, intern_text(process, text));
        put_mapping(process, MAPPING_ERROR_TEXT, 0, note->id,
                    intern_text(process, text + strlen(text) + 1));
        break;
    default:
        break;
    }
}

void spool_process_add_note(struct spool_process *process, struct spool_stream *stream,
                            const struct spool_note *note)
{
    struct catalog *catalog = process->catalog;
    struct process *row = &catalog->processes.items[process->id];
    const char *text = stream->reader.text;
    switch (note->type) {
    case NOTE_CORRELATION:
        *ARRAY_PUSH(&stream->correlations) = note->id;
        break;
    case NOTE_PROCESS: {
        char *command = command_line_redact(text, note->length);
        row->command = catalog_intern_text(catalog, command);
        free(command);
        row->rank_plus_one = MAX((int)note->id, 0);
        row->ranks = (int)note->key;
        break;
    }
    case NOTE_THREAD:
        add_thread(process, stream, note, text);
        break;
    case NOTE_CONTEXT:
        stream->context = intern_context(process, note->id, note->key);
        break;
    case NOTE_GPU:
        add_gpu(process, note, text);
        break;
    case NOTE_STREAM:
        put_mapping(process, MAPPING_STREAM, 0, note->key,
                    add_stream(process, stream->context, note->id % STREAM_KIND_COUNT));
        break;
    case NOTE_KERNEL:
        put_mapping(process, MAPPING_KERNEL, 0, note->id, intern_text(process, text));
        user_frame_add_kernel(catalog, &process->kernel_stems, text);
        break;
    case NOTE_RANGE_BEGIN:
        begin_range(process, stream, note, text);
        break;
    case NOTE_RANGE_END:
        end_range_by_key(process, note);
        break;
    case NOTE_GPU_TIMES:
        process->cupti_reported = true;
        add_window_edge(process, note, text);
        if (*text && strcmp(text, WINDOW_END_SCHEDULED) != 0)
            row->no_gpu_times = catalog_intern_text(catalog, text);
        break;
    case NOTE_NO_MIGRATIONS:
        row->no_migrations = catalog_intern_text(catalog, text);
        break;
    case NOTE_DROPPED:
        row->dropped_records += (uint32_t)note->value;
        break;
    default:
        spool_process_add_definition(process, stream, note);
    }
}

void spool_process_write_span(struct spool_process *process, const struct spool_span *span)
{
    if (span->kind >= SPAN_KIND_COUNT || span->end == span->start ||
        !spool_process_is_valid_interval(process, span->start, span->end))
        return;
    int thread = (int)get_mapping(process, MAPPING_THREAD, 0, span->thread);
    // A thread that never called CUDA is one of CUPTI's own, and does not delay the program.
    if (thread || !span->thread)
        write_span(process, &(struct span){span->kind, process->id, thread, NULL,
                                           to_run_time(process, span->start),
                                           to_run_time(process, span->end),
                                           (int64_t)MIN(span->value, EVENT_MAX_QUANTITY)});
}

const struct call_path *spool_process_get_call_path(struct spool_process *process,
                                                    const struct spool_stream *stream,
                                                    const struct spool_call *call)
{
    const struct hook *hook = &hooks[call->hook % HOOK_TABLE_SIZE];
    // A first launch also starts the driver and loads the code.
    bool in_launch = hook->kind == CALL_LAUNCH || hook->kind == CALL_LOAD ||
                     hook->kind == CALL_INIT || call->hook == HOOK_RUNTIME;
    return call_path_loader_resolve(&process->call_paths, stream->number, call->site, hook->symbol,
                                    in_launch ? &process->kernel_stems : NULL);
}

static int add_action(struct spool_process *process, const struct call_path *path,
                      const struct spool_call *call, const char *kernel)
{
    const struct hook *hook = &hooks[call->hook % HOOK_TABLE_SIZE];
    struct action action = {
        .api = path->api ? path->api : hook->name,
        .driver_call = hook->name,
        .kind = call->captured ? CALL_CAPTURED : hook->kind,
        .site = path->site,
        .kernel = add_kernel(process, kernel),
        .direction = call->direction % COPY_DIRECTION_COUNT,
        .memory = call->memory % MEMORY_CLASS_COUNT,
        .asynchronous = strstr(hook->name, "Async") || call_launches_kernels(hook->kind),
    };
    char *number = xasprintf("error %d", call->result);
    if (call->result) {
        const char *name = (const char *)get_mapping(process, MAPPING_ERROR, 0, call->result);
        action.error = name ? name : number;
        action.error_text = (const char *)get_mapping(process, MAPPING_ERROR_TEXT, 0, call->result);
    }
    int id = catalog_add(process->catalog, TABLE_ACTIONS, &action);
    free(number);
    return id;
}

int spool_process_intern_action(struct spool_process *process, const struct spool_stream *stream,
                                const struct spool_call *call)
{
    const struct hook *hook = &hooks[call->hook % HOOK_TABLE_SIZE];
    bool names_kernel = hook->kind == CALL_LAUNCH || hook->effect == NAMES_KERNEL;
    uint64_t kernel = names_kernel ? get_mapping(process, MAPPING_HANDLE_NAME, 0, call->object) : 0;
    const struct call_path *path = spool_process_get_call_path(process, stream, call);
    uint64_t path_index = path - process->call_paths.paths.items;
    // Bits: path 30, hook 9, result 10, direction 3, memory 3, captured 1.
    uint64_t detail = path_index << 26 | (call->hook & 511) << 17 | (call->result & 1023) << 7 |
                      (call->direction & 7) << 4 | (call->memory & 7) << 1 | (call->captured & 1);
    uint64_t id = get_mapping(process, MAPPING_ACTION, detail, kernel);
    return (int)(id ? id
                    : put_mapping(process, MAPPING_ACTION, detail, kernel,
                                  add_action(process, path, call, (const char *)kernel)));
}

int spool_process_intern_stream(struct spool_process *process, const struct spool_stream *stream,
                                uint64_t handle)
{
    // Nothing is known to order a stream whose creation was not seen.
    enum stream_kind kind = STREAM_NON_BLOCKING;
    uint64_t owner = 0;
    if (handle == SPOOL_LEGACY_STREAM) {
        kind = STREAM_LEGACY;
        owner = stream->context;
    } else if (handle == SPOOL_PER_THREAD_STREAM) {
        kind = STREAM_BLOCKING;
        owner = (uint64_t)stream->thread << 28 | stream->context;
    }
    uint64_t id = get_mapping(process, MAPPING_STREAM, owner, handle);
    return (int)(id ? id
                    : put_mapping(process, MAPPING_STREAM, owner, handle,
                                  add_stream(process, stream->context, kind)));
}

static int intern_shape(struct spool_process *process, const struct spool_work *work)
{
    // Bits: name 32, device 8, kind 2, direction 3, memory 3.
    uint64_t detail = (uint64_t)work->name << 16 | (work->device & 255) << 8 |
                      (work->kind & 3) << 6 | (work->direction & 7) << 3 | (work->memory & 7);
    uint16_t block_threads = (uint16_t)((uint64_t)work->block[0] * work->block[1] * work->block[2]);
    uint64_t key =
        (uint64_t)work->shared_bytes << 32 | (uint64_t)block_threads << 16 | work->registers;
    uint64_t id = get_mapping(process, MAPPING_SHAPE, detail, key);
    if (id)
        return (int)id;
    struct shape shape = {
        .kind = work->kind % WORK_KIND_COUNT,
        .gpu = (int)get_mapping(process, MAPPING_GPU, 0, work->device),
        .kernel =
            add_kernel(process, (const char *)get_mapping(process, MAPPING_KERNEL, 0, work->name)),
        .direction = work->direction % COPY_DIRECTION_COUNT,
        .memory = work->memory % MEMORY_CLASS_COUNT,
        .block_threads = block_threads,
        .registers = (int)work->registers,
        .shared_bytes = (int)work->shared_bytes,
    };
    return (int)put_mapping(process, MAPPING_SHAPE, detail, key,
                            catalog_add(process->catalog, TABLE_SHAPES, &shape));
}

static int intern_launch_config(struct spool_process *process, const struct spool_work *work)
{
    uint64_t symbol = get_mapping(process, MAPPING_KERNEL, 0, work->name),
             local_bytes = MAX(work->local_bytes,
                               symbol ? get_mapping(process, MAPPING_LOCAL_BYTES, 0, symbol) : 0);
    // Bits: local_bytes 27, block 3 x 11. The key has the grid.
    uint64_t detail = local_bytes << 33 | (uint64_t)work->block[2] << 22 |
                      (uint64_t)work->block[1] << 11 | work->block[0];
    uint64_t id = get_mapping(process, MAPPING_LAUNCH_CONFIG, detail, work->bytes);
    struct launch_config config = {{(int)work->grid.x, work->grid.y, work->grid.z},
                                   {work->block[0], work->block[1], work->block[2]},
                                   (int)MIN(local_bytes, GIB) + 1};
    return (int)(id ? id
                    : put_mapping(process, MAPPING_LAUNCH_CONFIG, detail, work->bytes,
                                  catalog_add(process->catalog, TABLE_LAUNCH_CONFIGS, &config)));
}

void spool_process_write_work(struct spool_process *process, const struct spool_work *work)
{
    bool is_kernel = work->kind == WORK_KERNEL;
    uint64_t size = is_kernel ? (uint64_t)work->grid.x * work->grid.y * work->grid.z : work->bytes;
    writer_add_work(process->writer,
                    &(struct work){intern_shape(process, work), (int)work->queue,
                                   work->start - process->origin_ns, work->end - process->origin_ns,
                                   (int64_t)MIN(size, EVENT_MAX_QUANTITY),
                                   is_kernel ? intern_launch_config(process, work) : 0});
}

void spool_process_finish(struct spool_process *process)
{
    while (process->open_ranges.count)
        end_range(process, process->open_ranges.count - 1, process->latest_ns);
    struct trace_window *window = find_window(process, INT64_MAX);
    if (window && window->end == MAX_TIME_NS)
        window->end = MAX(window->start, process->latest_end_ns);
    call_path_loader_free(&process->call_paths);
    free(process->open_ranges.items);
    map_clear(&process->mappings);
    map_clear(&process->kernel_stems);
}

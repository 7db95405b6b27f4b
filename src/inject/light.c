#include "inject/light.h"

#include "base/macros.h"
#include "base/map.h"
#include "base/tsc_clock.h"
#include "driver/cuda_api.h"
#include "timer/baseline.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { CALLS_BEFORE = 4, CALLS_AFTER = 2, RECENT_CALLS = 2 * CALLS_BEFORE };

// While a series stays below this, its baseline is not updated: that is most of the cost of a call,
// and no such baseline can move the threshold of BASELINE_MIN_STALL_NS by much.
static const int64_t QUIET_NS = 25 * MICROSECOND;

// A gap this long is an outlier before there is a baseline. From a tenth of it on, an outlier
// competes for a row of `stalls`.
static const int64_t LONG_GAP_NS = 100 * MILLISECOND;

// A thread's first calls are all kept, so that a short program is recorded whole.
enum { INITIAL_CALLS = SPOOL_MAX_KEPT_CALLS / 2, MAX_JOB_BYTES_FOR_INITIAL = 16 * MIB };

// Rows reserved for totals without a site, which are used once the other rows are full.
enum { RESERVED_TOTALS = 512 };

// The shortest time that counts as a wait: synchronizing an idle stream takes some time too.
static const int64_t MIN_WAIT_NS = 20 * MICROSECOND;

// An asynchronous pageable download only "might be" synchronous. If the driver does not wait for
// the stream, the stream may be waiting for this thread, so our own wait needs a timeout.
static const int64_t DOWNLOAD_TIMEOUT_NS = 200 * MILLISECOND;
static atomic_bool downloads_are_deferred;

// Bounds a copy's own share of the synchronize that completes it.
static const double SLOWEST_LINK_GB_PER_S = 3;

struct call_history {
    bool is_quiet;
    struct baseline duration, gap;
    uint32_t wait_rows[2]; // the totals of calls that waited, and of those whose wait is unknown
};

struct light {
    struct spool_light *file;
    struct spool_mapping mapping;
    struct spool_writer *writer; // counts the calls for which no row is left
    struct map totals;
    struct call_history histories[SPOOL_MAX_TOTALS];
    struct spool_light_call recent[RECENT_CALLS];
    uint64_t call_count, retain_until, retained_until;
    int64_t last_end;
    uint32_t last_launch;
    uint64_t context;
    struct map last_launches; // of the other contexts
};

// The stream that was last found idle, or 0 if any work has been submitted since. A legacy stream
// is identified by its context.
static _Atomic uint64_t idle_stream;

struct light *light_open(struct spool_writer *writer)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s" SPOOL_LIGHT_SUFFIX, writer->path);
    struct light *light = calloc(1, sizeof *light);
    int error = light ? spool_mapping_create(&light->mapping, path, sizeof *light->file) : ENOMEM;
    if (error) {
        spool_writer_count_loss(writer, 0, error);
        free(light);
        return NULL;
    }
    light->file = (struct spool_light *)light->mapping.start;
    light->file->header.start_ns = tsc_clock_now_ns();
    light->writer = writer;
    // A job of many short processes keeps the first calls of only its first ones.
    light->retain_until =
        spool_space_get_used_bytes() < MAX_JOB_BYTES_FOR_INITIAL ? INITIAL_CALLS : 0;
    return light;
}

// Returns whether the stream is idle within `timeout_ns`. Does not query it if that could
// invalidate a capture which has just begun, or began in a call that is not wrapped.
static bool wait_for_stream(uint64_t handle, int64_t timeout_ns)
{
    CUstream stream = (CUstream)handle;
    CUstreamCaptureMode mode;
    CUstreamCaptureStatus capture;
    if (!cuda_capture_relax(&mode))
        return false;
    bool is_idle = cuda.StreamIsCapturing(stream, &capture) == CUDA_SUCCESS &&
                   capture == CU_STREAM_CAPTURE_STATUS_NONE &&
                   cuda_wait_for_stream(stream, timeout_ns) == CUDA_SUCCESS;
    cuda_capture_restore(mode);
    return is_idle;
}

void light_enter_context(struct light *light, uint64_t context)
{
    map_put(&light->last_launches, light->context, 0, light->last_launch + 1);
    uint64_t last = map_get(&light->last_launches, context, 0);
    light->last_launch = last ? (uint32_t)last - 1 : 0;
    light->context = context;
}

int64_t light_wait_before_copy(const struct light *light, const struct spool_call *record,
                               bool capturing)
{
    const struct hook *hook = &hooks[record->hook];
    if (hook->kind != CALL_COPY || capturing ||
        (record->direction != COPY_H2D && record->direction != COPY_D2H)) {
        if (idle_stream && (call_submits_work(hook->kind) || hook->kind == CALL_ENQUEUE ||
                            hook->kind == CALL_EVENT_WAIT))
            idle_stream = 0;
        return hook->kind == CALL_FREE || capturing ? -1 : 0;
    }
    bool staged = record->memory == MEM_PAGEABLE && record->bytes > SMALL_COPY_BYTES;
    bool blocks_on_stream =
        record->memory == MEM_PAGEABLE
            ? (hook->stream ? record->direction == COPY_D2H && !downloads_are_deferred
                            : record->direction == COPY_D2H || staged)
            : record->memory == MEM_PINNED && !hook->stream;
    if (!blocks_on_stream) {
        idle_stream = 0;
        return staged && !wait_for_stream(record->stream, 0) ? -1 : 0;
    }
    uint64_t stream = record->stream == SPOOL_LEGACY_STREAM ? light->context : record->stream;
    if (stream && idle_stream == stream)
        return 0;
    int64_t start = tsc_clock_now_ns();
    idle_stream = stream == SPOOL_PER_THREAD_STREAM ? 0 : stream;
    if (!wait_for_stream(record->stream, hook->stream ? DOWNLOAD_TIMEOUT_NS : CUDA_NO_TIMEOUT))
        idle_stream = 0;
    return tsc_clock_now_ns() - start;
}

static uint32_t add_total(struct light *light, const struct spool_call *record)
{
    struct spool_light *file = light->file;
    // Row 0 means none.
    uint32_t row = MAX(file->header.total_count, 1);
    int error = row == SPOOL_MAX_TOTALS
                    ? SPOOL_TOO_MANY_TOTALS
                    : spool_mapping_commit(&light->mapping, &file->totals[row],
                                           sizeof *file->totals, SPOOL_ESSENTIAL);
    if (error) {
        spool_writer_count_loss(light->writer, 0, error);
        return 0;
    }
    file->totals[row].call = (struct spool_call){
        SPOOL_CALL,        record->captured,
        record->direction, record->memory,
        record->hook,      record->result,
        record->site,      .object = hooks[record->hook].kind == CALL_LAUNCH ? record->object : 0};
    __atomic_store_n(&file->header.total_count, row + 1, __ATOMIC_RELEASE);
    return row;
}

static uint64_t get_total_kernel(const struct spool_call *record)
{
    return hooks[record->hook].kind == CALL_LAUNCH ? record->object : 0;
}

__attribute__((cold, noinline)) static uint32_t insert_total(struct light *light,
                                                             const struct spool_call *record)
{
    struct spool_call prototype = *record;
    if (light->file->header.total_count >= SPOOL_MAX_TOTALS - RESERVED_TOTALS)
        prototype.object = prototype.bytes = prototype.site = 0;
    uint64_t key = spool_get_total_key(&prototype), kernel = get_total_kernel(&prototype);
    uint32_t row = (uint32_t)map_get(&light->totals, key, kernel);
    if (!row && (row = add_total(light, &prototype)))
        map_put(&light->totals, key, kernel, row);
    return row;
}

static inline uint32_t find_total(struct light *light, const struct spool_call *record)
{
    uint32_t row =
        (uint32_t)map_get(&light->totals, spool_get_total_key(record), get_total_kernel(record));
    return row ? row : insert_total(light, record);
}

// Without space, the call is still in the totals.
static bool retain_call(struct light *light, uint64_t index)
{
    struct spool_light *file = light->file;
    struct spool_light_call *slot = &file->kept[file->header.kept_count % SPOOL_MAX_KEPT_CALLS];
    if (file->header.kept_count < SPOOL_MAX_KEPT_CALLS &&
        spool_mapping_commit(&light->mapping, slot, sizeof *slot, SPOOL_OPTIONAL) != 0) {
        light->retain_until = 0;
        return false;
    }
    *slot = light->recent[index % RECENT_CALLS];
    __atomic_store_n(&file->header.kept_count, file->header.kept_count + 1, __ATOMIC_RELEASE);
    return true;
}

// `call` is the last one that was retained.
static void retain_stall(struct light *light, const struct spool_light_call *call,
                         int64_t excess_ns)
{
    struct spool_light *file = light->file;
    struct spool_stall *shortest = file->stalls;
    if (spool_mapping_commit(&light->mapping, file->stalls, sizeof file->stalls, SPOOL_OPTIONAL))
        return;
    for (int i = 1; i < SPOOL_MAX_STALLS; i++)
        shortest = file->stalls[i].excess_ns < shortest->excess_ns ? &file->stalls[i] : shortest;
    if (excess_ns > shortest->excess_ns)
        *shortest = (struct spool_stall){*call, file->header.kept_count - 1, excess_ns};
}

// Updates the baselines with the newest call, and retains it if it is near an outlier.
__attribute__((noinline)) static void inspect_call(struct light *light,
                                                   struct call_history *history)
{
    uint64_t index = light->call_count - 1;
    const struct spool_light_call *call = &light->recent[index % RECENT_CALLS];
    int64_t start = call->call.start;
    bool is_new = history->gap.count < BASELINE_INITIAL_SAMPLES;
    float duration_excess =
              baseline_add(&history->duration, start, (float)(call->call.end - start)),
          gap_excess = baseline_add(&history->gap, start, (float)call->gap_ns),
          excess_ns = is_new && call->gap_ns >= LONG_GAP_NS ? (float)call->gap_ns
                                                            : MAX(duration_excess, gap_excess);
    history->is_quiet = !is_new && MAX(history->duration.median + history->duration.spread,
                                       history->gap.median + history->gap.spread) < (float)QUIET_NS;
    if (excess_ns >= BASELINE_MIN_STALL_NS) {
        for (uint64_t earlier = MAX(light->retained_until, index - MIN(index, CALLS_BEFORE));
             earlier < index; earlier++)
            retain_call(light, earlier);
        light->retain_until = MAX(light->retain_until, index + 1 + CALLS_AFTER);
    }
    if (index >= light->retain_until || !retain_call(light, index))
        return;
    light->retained_until = index + 1;
    if (excess_ns >= (float)LONG_GAP_NS / 10)
        retain_stall(light, call, (int64_t)excess_ns);
}

static inline void add_to_total(struct light *light, uint32_t row, struct call_history *history,
                                const struct spool_light_call *call)
{
    struct spool_light_call *total = &light->file->totals[row];
    int64_t duration_ns = call->call.end - call->call.start;
    total->count++;
    total->call.end += duration_ns;
    total->gap_ns += call->gap_ns;
    total->after = call->after;
    if (light->call_count++ < light->retain_until || !history->is_quiet ||
        MAX(duration_ns, call->gap_ns) >= QUIET_NS)
        inspect_call(light, history);
}

static void count_call(struct light *light, const struct spool_light_call *source)
{
    struct spool_light_call *call = &light->recent[light->call_count % RECENT_CALLS];
    *call = *source;
    uint32_t row = find_total(light, &call->call);
    struct call_history *history = &light->histories[row];
    if (row && (call->wait_ns >= MIN_WAIT_NS || call->wait_ns < 0)) {
        uint32_t *wait_row = &history->wait_rows[call->wait_ns < 0];
        row =
            *wait_row ? *wait_row : (*wait_row = add_total(light, &light->file->totals[row].call));
    }
    struct spool_light_call *total = &light->file->totals[call->total = row];
    total->call.bytes += call->call.bytes;
    total->faults += call->faults;
    total->wait_ns += call->wait_ns;
    if (call_launches_kernels(hooks[call->call.hook].kind))
        light->last_launch = row;
    add_to_total(light, row, history, call);
}

static int64_t get_time_beyond_copy(const struct spool_call *record, uint64_t bytes)
{
    return record->end - record->start - (int64_t)((double)bytes / SLOWEST_LINK_GB_PER_S);
}

// As in PyTorch's .item(), where the copy returns at once and the synchronize does the waiting.
static bool completes_copy(const struct spool_call *copy, const struct spool_call *record)
{
    return hooks[record->hook].kind == CALL_SYNC_STREAM && record->site == copy->site &&
           record->stream == copy->stream && !record->result;
}

// Returns the whole wait of a download that the driver took over after DOWNLOAD_TIMEOUT_NS.
static int64_t complete_timed_out_wait(const struct spool_call *record, int64_t wait_ns)
{
    int64_t call_ns = record->end - record->start - wait_ns;
    if (!record->result && call_ns < MILLISECOND && !wait_for_stream(record->stream, 0))
        downloads_are_deferred = true;
    return MAX(wait_ns, get_time_beyond_copy(record, record->bytes));
}

static void count_held_copy(struct light *light)
{
    struct spool_light_call *held = &light->file->header.held;
    if (held->count)
        count_call(light, held);
    held->count = 0;
}

void light_pause(struct light *light)
{
    count_held_copy(light);
    idle_stream = 0;
}

void light_resume(struct light *light, int64_t last_end_ns)
{
    light->last_end = last_end_ns;
    idle_stream = 0;
}

bool light_is_stalled(const struct light *light)
{
    return light->last_end && tsc_clock_now_ns() - light->last_end >= LONG_GAP_NS;
}

static int64_t measure_gap(struct light *light, const struct spool_call *record)
{
    int64_t gap_ns = light->last_end ? record->start - light->last_end : 0;
    light->last_end = record->end;
    return gap_ns;
}

void light_add_launch(struct light *light, const struct spool_call *record)
{
    if (idle_stream)
        idle_stream = 0;
    if (light->file->header.held.count)
        count_held_copy(light);
    // The compiler drops the fields that are 0 in a launch from the key.
    uint64_t key = spool_get_total_key(&(struct spool_call){
        .direction = record->direction, record->memory, record->hook, .site = record->site});
    uint32_t row = (uint32_t)map_get(&light->totals, key, record->object);
    row = row ? row : insert_total(light, record);
    struct spool_light_call *call = &light->recent[light->call_count % RECENT_CALLS];
    call->call = *record;
    call->count = 1;
    call->faults = call->wait_ns = 0;
    call->gap_ns = measure_gap(light, record);
    call->after = light->last_launch;
    light->last_launch = call->total = row;
    add_to_total(light, row, &light->histories[row], call);
}

void light_add_call(struct light *light, const struct spool_call *record, int64_t wait_ns)
{
    if (wait_ns >= DOWNLOAD_TIMEOUT_NS && hooks[record->hook].stream)
        wait_ns = complete_timed_out_wait(record, wait_ns);
    struct spool_light_call *held = &light->file->header.held;
    int64_t gap_ns = measure_gap(light, record);
    if (held->count) {
        bool merged = completes_copy(&held->call, record);
        int64_t beyond_copy = get_time_beyond_copy(record, held->call.bytes);
        if (merged && held->wait_ns >= 0 && beyond_copy >= MIN_WAIT_NS)
            held->wait_ns += beyond_copy - MIN_WAIT_NS / 2;
        held->call.end = merged ? record->end : held->call.end;
        count_held_copy(light);
        if (merged) {
            // Its time is the copy's, but it is a call.
            light->file->totals[find_total(light, record)].count++;
            return;
        }
    }
    struct spool_light_call call = {*record, 1,      record->faults,
                                    wait_ns, gap_ns, .after = light->last_launch};
    if (hooks[record->hook].kind == CALL_COPY && hooks[record->hook].stream && !record->result)
        *held = call;
    else
        count_call(light, &call);
}

#include "inject/recorder.h"

#include "base/macros.h"
#include "base/tsc_clock.h"
#include "driver/cuda_api.h"
#include "inject/arguments.h"
#include "inject/boost.h"
#include "inject/call_notes.h"
#include "inject/capture.h"
#include "inject/cupti_records.h"
#include "inject/driver_binding.h"
#include "inject/handle_version.h"
#include "inject/light.h"
#include "inject/runtime.h"

#include <errno.h>
#include <sys/resource.h>

// One call in this many has the recorder's overhead measured.
enum { OVERHEAD_SAMPLING_PERIOD = 64 };

static const int64_t MIN_SLOW_NS = 50 * MICROSECOND;

static void on_cupti_callback(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *);

static bool is_captured(const struct hook *hook, uint64_t stream)
{
    CUstreamCaptureStatus status;
    return graph_capture_count > 0 && stream != SPOOL_LEGACY_STREAM && hook->kind != CALL_OTHER &&
           cuda.StreamIsCapturing((CUstream)stream, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static void describe_call(struct thread_state *thread, const struct invocation *call,
                          struct spool_call *record)
{
    const struct hook *hook = &hooks[call->id];
    *record = (struct spool_call){
        .hook = call->id,
        .direction = hook->direction,
        .memory = hook->memory,
        .stream = arguments_get_stream(call),
        .object = call->arguments[hook->object],
        .bytes = hook->kind == CALL_LAUNCH ? 0 : arguments_get_bytes(call),
    };
    record->site = call_path_find_id(&thread->call_paths, &thread->writer, call->frame,
                                     (thread->light ? CALL_PATH_SITE_ONLY : 0) |
                                         (hook->kind == CALL_COPY ? CALL_PATH_IS_RARE : 0));
    if (hook->kind == CALL_LAUNCH)
        record->object = handle_add_version(record->object);

    // A created stream determines its context, but the default streams depend on the current one.
    // Only launches and copies are frequent enough to rely on having seen each switch.
    // A summary needs the context of each launch, whatever its stream.
    if (thread->context_checked
            ? record->stream <= SPOOL_PER_THREAD_STREAM && !call_submits_work(hook->kind)
            : record->stream <= SPOOL_PER_THREAD_STREAM || thread->light)
        call_notes_update_context(thread, hook);
    record->captured = is_captured(hook, record->stream);

    // While tracing, CUPTI's record gives the memory class of a small copy.
    if (hook->kind == CALL_COPY &&
        (record->bytes >= MIN_INSPECTED_BYTES || !capture_is_tracing() || thread->summarizing))
        arguments_classify_copy(call, &record->direction, &record->memory);
    if (hook->memory == MEM_MANAGED)
        capture_enable_migrations();
}

__attribute__((always_inline)) static inline int execute_timed(const struct invocation *call,
                                                               struct spool_call *record)
{
    record->start = tsc_clock_now_ns();
    __atomic_store_n(&record->type, SPOOL_CALL, __ATOMIC_RELEASE);
    bool boosted = false;
    int result = boost_call(call, &boosted);
    record->end = tsc_clock_now_ns();
    if (boosted)
        record->memory = MEM_BOOSTED;
    record->result = (uint16_t)result;
    return result;
}

static int execute_counting_faults(const struct invocation *call, struct spool_call *record)
{
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    int result = execute_timed(call, record);
    // The copy engine takes its faults on other threads.
    if (record->memory == MEM_BOOSTED)
        return result;
    getrusage(RUSAGE_THREAD, &after);
    record->faults = after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt;
    record->system_us = (after.ru_stime.tv_sec - before.ru_stime.tv_sec) * 1000000 +
                        after.ru_stime.tv_usec - before.ru_stime.tv_usec;
    return result;
}

__attribute__((always_inline)) static inline void commit_record(struct thread_state *thread,
                                                                const struct invocation *call,
                                                                struct spool_call *record,
                                                                int64_t wait_ns)
{
    const struct hook *hook = &hooks[call->id];
    struct spool_writer *writer = &thread->writer;
    if (record->result != CUDA_SUCCESS) {
        thread->driver_call_failed = true;
        call_notes_write_failure(thread, call, record);
    } else if (hook->effect == RETURNS_MEMORY) {
        record->object = *(const word *)call->arguments[1];
    } else if (thread->new_kernel && call->arguments[hook->object] == thread->new_kernel &&
               hook->kind == CALL_LAUNCH && !record->captured) {
        call_notes_write_local_memory(thread);
    }
    if (thread->light)
        light_add_call(thread->light, record, wait_ns);
    else if (thread->summarizing)
        writer->header->lost++;
    else
        spool_writer_append(writer, (const union spool_record *)record);
    record->type = 0;
    if (hook->effect)
        call_notes_write_effect(thread, call, record->result);
}

// The time that CUPTI takes to start is added to the call, and marked as cuwhy's own.
__attribute__((cold, noinline)) static void start_capture(struct thread_state *thread,
                                                          struct spool_call *record)
{
    enum call_kind kind = hooks[record->hook].kind;
    // A module may be registered before cuInit, and attaching CUPTI could invalidate a graph
    // capture.
    bool can_trace = record->result == CUDA_SUCCESS && kind != CALL_LOAD &&
                     graph_capture_count == 0 && hooks[record->hook].effect != BEGINS_CAPTURE;
    capture_start(can_trace, call_submits_work(kind), on_cupti_callback);
    struct spool_span span = {SPOOL_SPAN, SPAN_TOOL, (uint32_t)gettid(), .start = record->end,
                              .end = tsc_clock_now_ns()};
    if (span.end - span.start >= MIN_SLOW_NS && runtime_is_tracing_requested()) {
        spool_writer_append(&thread->writer, &(union spool_record){.span = span});
        record->end = span.end;
    }
}

static int record_every_call(struct thread_state *thread, const struct invocation *call,
                             int *saved_errno)
{
    struct spool_header *header = thread->writer.header;
    struct spool_call *record = &header->pending;
    bool sampled = thread->call_count % OVERHEAD_SAMPLING_PERIOD == 0;
    int64_t entry_ns = sampled ? tsc_clock_now_ns() : 0, overhead_before_ns = header->overhead_ns;

    describe_call(thread, call, record);
    int64_t wait_ns = 0;
    if (thread->light) {
        record->type = SPOOL_CALL;
        wait_ns = light_wait_before_copy(thread->light, record, graph_capture_count > 0);
    }
    errno = *saved_errno;
    bool may_fault = record->memory == MEM_PAGEABLE && record->bytes >= MIN_INSPECTED_BYTES;
    int result = may_fault ? execute_counting_faults(call, record) : execute_timed(call, record);
    *saved_errno = errno;
    record->start -= MAX(wait_ns, 0);
    if (capture_is_starting())
        start_capture(thread, record);
    commit_record(thread, call, record, wait_ns);

    // Slow paths time themselves, and are too rare to scale up.
    if (sampled && header->overhead_ns == overhead_before_ns) {
        int64_t own_ns = tsc_clock_now_ns() - entry_ns - (record->end - record->start);
        header->overhead_ns += OVERHEAD_SAMPLING_PERIOD * MIN(own_ns, 2 * MICROSECOND);
    }
    return result;
}

void recorder_record_finished_call(struct thread_state *thread, const struct invocation *call,
                                   const struct spool_call *measured)
{
    const struct hook *hook = &hooks[call->id];
    if (hook->effect == SWITCHES_CONTEXT)
        thread->context_checked = false;
    if (hook->only_if_slow &&
        (measured->end - measured->start < MIN_SLOW_NS || measured->result != CUDA_SUCCESS))
        return;
    struct spool_call record;
    describe_call(thread, call, &record);
    record.type = SPOOL_CALL;
    record.start = measured->start;
    record.end = measured->end;
    record.result = measured->result;
    record.correlation = measured->correlation;
    if (record.memory == MEM_PAGEABLE) {
        record.faults = measured->faults;
        record.system_us = measured->system_us;
    }
    commit_record(thread, call, &record, 0);
}

__attribute__((noinline)) static int record_if_slow(struct thread_state *thread,
                                                    const struct invocation *call, int *saved_errno)
{
    errno = *saved_errno;
    int64_t start = tsc_clock_now_ns();
    int result = boost_call(call, &(bool){false});
    int64_t end = tsc_clock_now_ns();
    *saved_errno = errno;
    recorder_record_finished_call(
        thread, call, &(struct spool_call){.start = start, .end = end, .result = (uint16_t)result});
    return result;
}

// Most calls of a long run are summarized launches. This is record_every_call for those that need
// no note, no query of the driver and no measurement of the overhead.
static bool is_plain_launch(const struct thread_state *thread, const struct invocation *call)
{
    const struct hook *hook = &hooks[call->id];
    return thread->light && hook->kind == CALL_LAUNCH && thread->context_checked &&
           thread->call_count % OVERHEAD_SAMPLING_PERIOD != 0 && graph_capture_count == 0 &&
           call->arguments[hook->object] != thread->new_kernel && !capture_is_starting();
}

static int summarize_launch(struct thread_state *thread, const struct invocation *call,
                            int *saved_errno)
{
    const struct hook *hook = &hooks[call->id];
    struct spool_call *record = &thread->writer.header->pending;
    *record = (struct spool_call){
        SPOOL_CALL,
        .direction = hook->direction,
        .memory = hook->memory,
        .hook = call->id,
        .site = call_path_find_id(&thread->call_paths, &thread->writer, call->frame,
                                  CALL_PATH_SITE_ONLY),
        .stream = arguments_get_stream(call),
        .object = handle_add_version(call->arguments[hook->object]),
    };
    errno = *saved_errno;
    record->start = tsc_clock_now_ns();
    int result = boost_call(call, &(bool){false});
    record->end = tsc_clock_now_ns();
    *saved_errno = errno;
    if ((record->result = (uint16_t)result) == CUDA_SUCCESS)
        light_add_launch(thread->light, record);
    else
        commit_record(thread, call, record, 0);
    record->type = 0;
    return result;
}

// The collector may remove earlier windows, so each one names its thread and its context again.
__attribute__((cold, noinline)) static void enter_window(struct thread_state *thread)
{
    // Only the summary can show a stall that began before the window, so it gets one more call.
    thread->delays_window = !thread->delays_window && thread->light && capture_is_scheduled() &&
                            light_is_stalled(thread->light);
    if (thread->delays_window)
        return;
    if (thread->light) {
        light_pause(thread->light);
        thread->inactive_light = thread->light;
    }
    thread->light = NULL;
    thread->summarizing = thread->context_checked = false;
    thread->context = NULL;
    thread->window_number = capture_window_number;
    runtime_write_thread_note(thread, true);
}

// A failure is retried at the thread's next call, since a shortage may pass.
__attribute__((cold, noinline)) static void enter_summary(struct thread_state *thread)
{
    thread->summarizing = true;
    capture_note_suspension(&thread->writer);
    thread->light = thread->inactive_light ? thread->inactive_light : light_open(&thread->writer);
    if (thread->light) {
        light_enter_context(thread->light, (word)thread->context);
        light_resume(thread->light, thread->writer.header->pending.end);
    }
}

int recorder_record_call(const struct invocation *call)
{
    int saved_errno = errno;
    runtime_reentrancy_guard = true;
    struct thread_state *thread = runtime_get_thread();
    if (!thread) {
        runtime_reentrancy_guard = false;
        errno = saved_errno;
        return boost_call_unrecorded(call);
    }
    if (capture_is_summarizing()) {
        if (!thread->light)
            enter_summary(thread);
    } else if (thread->summarizing || thread->window_number != capture_window_number) {
        enter_window(thread);
    }
    thread->call_count += !hooks[call->id].only_if_slow;
    int result = is_plain_launch(thread, call)  ? summarize_launch(thread, call, &saved_errno)
                 : hooks[call->id].only_if_slow ? record_if_slow(thread, call, &saved_errno)
                                                : record_every_call(thread, call, &saved_errno);
    runtime_reentrancy_guard = false;
    errno = saved_errno;
    return result;
}

__attribute__((noinline)) void recorder_check_runtime_call(struct thread_state *thread,
                                                           const CUpti_CallbackData *call)
{
    int result = call->callbackSite == CUPTI_API_EXIT ? *(const int *)call->functionReturnValue : 0;
    if (result != 0 && !thread->driver_call_failed) {
        int saved_errno = errno;
        bool saved_guard = runtime_reentrancy_guard;
        int64_t now = tsc_clock_now_ns();
        runtime_reentrancy_guard = true;
        recorder_record_finished_call(
            thread, &(struct invocation){HOOK_RUNTIME, .frame = __builtin_dwarf_cfa()},
            &(struct spool_call){.start = now, .end = now, .result = (uint16_t)result});
        runtime_reentrancy_guard = saved_guard;
        errno = saved_errno;
    }
    thread->driver_call_failed = false;
}

// For a call that has had an id already, or that is summarized while CUPTI is enabled.
__attribute__((cold, noinline)) static void note_correlation(struct thread_state *thread,
                                                             uint32_t correlation)
{
    struct spool_call *record = &thread->writer.header->pending;
    struct spool_note note = {NOTE_SUMMARIZED, .id = correlation, .value = record->start};
    if (!thread->summarizing)
        note = (struct spool_note){NOTE_CORRELATION, .id = record->correlation};
    if (thread->summarizing ? capture_is_resuming() : record->correlation != correlation)
        spool_writer_add_note(&thread->writer, note, NULL);
    record->correlation = correlation;
}

// Gives the thread's pending call the id that CUPTI assigned to its GPU work.
static void set_correlation(uint32_t correlation)
{
    struct thread_state *thread = runtime_current_thread;
    if (!thread || !thread->writer.header->pending.type)
        return;
    struct spool_call *record = &thread->writer.header->pending;
    if (thread->summarizing || record->correlation)
        note_correlation(thread, correlation);
    else
        record->correlation = correlation;
}

static void on_cupti_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                              const void *data)
{
    (void)unused, (void)id;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        cupti_session_report_module(data);
        return;
    }
    const CUpti_CallbackData *call = data;
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API) {
        if (runtime_current_thread && !runtime_reentrancy_guard)
            recorder_check_runtime_call(runtime_current_thread, call);
    } else if (call->callbackSite == CUPTI_API_ENTER) {
        set_correlation(cupti_records_map_correlation(call->correlationId));
    } else if (cupti_session_awaits_detach) {
        capture_detach();
    }
}

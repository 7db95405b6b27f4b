// CUPTI's program-counter sampling has these restrictions:
// - It cannot run beside the tracing of concurrent kernels, nor beside the counter sampler.
// - Its functions can deadlock with another thread's launch, copy or flush of activity records.
// - They invalidate a capture, and may wait for a running kernel, which may wait for the program.
// - It reports only code that was loaded while it was enabled.
// So it is enabled only within single calls, while the context is idle and no other thread is in
// the driver: around each load of code with line information, and around the sampled launch.
#include "inject/pc_sampling.h"

#include "base/macros.h"
#include "base/tsc_clock.h"
#include "driver/cuda_api.h"
#include "inject/arguments.h"
#include "inject/call_notes.h"
#include "inject/capture.h"
#include "inject/pc_handshake.h"
#include "inject/pc_idle.h"
#include "inject/pc_kernels.h"
#include "inject/pc_session.h"
#include "inject/runtime.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

// A kernel is hot once it has taken this long, and this share of the time since its first launch.
static const int64_t MIN_HOT_NS = 5 * MILLISECOND, HOT_SHARE_DIVISOR = 100;

// A program may calibrate itself with its first launches, so these are spared unless they are long.
static const int64_t WARM_UP_LAUNCHES = 7, MAX_WARM_UP_NS = 200 * MILLISECOND;

// The program is delayed by at most this, plus this share of its time.
static const int64_t BASE_BUDGET_NS = 1500 * MILLISECOND, BUDGET_SHARE_DIVISOR = 40;

// Loads leave this much of that budget to launches, since a compiler may load hundreds of modules.
static const int64_t LAUNCH_RESERVE_NS = 750 * MILLISECOND;

// Work that takes longer may be waiting for a later call of the program.
static const int64_t GPU_TIMEOUT_NS = 2 * SECOND;

static const int64_t EXCLUSIVE_TIMEOUT_NS = 20 * MILLISECOND, SHARED_TIMEOUT_NS = 10 * SECOND,
                     FLUSH_THREAD_TIMEOUT_NS = SECOND;

// Each attempt to end an unfinished session may cost GPU_TIMEOUT_NS.
enum { MAX_END_ATTEMPTS = 3 };

bool pc_sampling_is_enabled;

// Every call that could conflict with CUPTI's functions holds this as a reader.
static pthread_rwlock_t driver_lock = PTHREAD_RWLOCK_INITIALIZER;

// graph_capture_count includes a capture only after its first call has been recorded.
static atomic_int uncounted_capture_count;
static INJECT_THREAD_LOCAL bool has_uncounted_capture;

static int64_t start_ns;
static _Atomic int64_t spent_ns;
static atomic_bool is_stopped; // by a failure, or by the user
static atomic_bool is_lock_abandoned;

// Its sampled kernel outlasted the timeout, so sampling is still enabled.
static _Atomic(CUcontext) unfinished_context;
static atomic_int end_attempt_count;

static void reset_after_fork(void)
{
    driver_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    uncounted_capture_count = has_uncounted_capture;
    pc_kernels_reset();
    pc_handshake_reset();
}

__attribute__((constructor)) static void read_environment(void)
{
    pc_sampling_is_enabled = getenv(COUNTERS_ENV);
    if (!pc_sampling_is_enabled)
        return;
    const char *setting = getenv("CUWHY_PC_SAMPLING");
    is_stopped = setting && strcmp(setting, "0") == 0;
    start_ns = clock_now_ns();
    pthread_atfork(NULL, NULL, reset_after_fork);
}

// Marks the time since `span_start_ns` as cuwhy's own.
static void add_tool_span(int64_t span_start_ns)
{
    struct spool_span span = {SPOOL_SPAN, SPAN_TOOL, (uint32_t)gettid(), span_start_ns,
                              .end = tsc_clock_now_ns()};
    spool_writer_append(&runtime_current_thread->writer, &(union spool_record){.span = span});
}

static bool lock_shared(void)
{
    if (pthread_rwlock_tryrdlock(&driver_lock) == 0)
        return true;
    int64_t wait_start_ns = tsc_clock_now_ns();
    struct timespec deadline = clock_make_realtime_deadline(SHARED_TIMEOUT_NS);
    bool is_locked = !is_lock_abandoned && pthread_rwlock_timedrdlock(&driver_lock, &deadline) == 0;
    // The writer is blocked, possibly by this thread.
    is_lock_abandoned |= !is_locked;
    add_tool_span(wait_start_ns);
    return is_locked;
}

static int execute_shared(const struct invocation *call)
{
    bool is_locked = lock_shared();
    int result = driver_binding_call(call);
    if (hooks[call->id].effect == BEGINS_CAPTURE) {
        uncounted_capture_count++;
        has_uncounted_capture = true;
    }
    if (is_locked)
        pthread_rwlock_unlock(&driver_lock);
    return result;
}

static bool is_capturing(void)
{
    return uncounted_capture_count || graph_capture_count;
}

static bool has_budget(int64_t reserve_ns)
{
    return !is_stopped && spent_ns + reserve_ns <=
                              BASE_BUDGET_NS + (clock_now_ns() - start_ns) / BUDGET_SHARE_DIVISOR;
}

// The flush thread takes both of these locks every 50 ms.
static bool lock_cupti(void)
{
    int64_t deadline_ns = clock_now_ns() + FLUSH_THREAD_TIMEOUT_NS;
    struct timespec deadline = clock_make_realtime_deadline(FLUSH_THREAD_TIMEOUT_NS);
    if (!cupti_session_pause_flushing(&deadline))
        return false;
    for (; capture_is_tracing() && clock_now_ns() < deadline_ns; poll(NULL, 0, 1))
        if (capture_try_lock_tracing())
            return true;
    cupti_session_resume_flushing();
    return false;
}

static bool lock_exclusive(void)
{
    if (is_lock_abandoned || is_capturing() || !capture_is_tracing())
        return false;
    int64_t wait_start_ns = clock_now_ns();
    struct timespec deadline = clock_make_realtime_deadline(EXCLUSIVE_TIMEOUT_NS);
    bool has_driver = pthread_rwlock_timedwrlock(&driver_lock, &deadline) == 0,
         has_cupti = has_driver && !is_capturing() && lock_cupti();
    if (has_driver && !has_cupti)
        pthread_rwlock_unlock(&driver_lock);
    spent_ns += clock_now_ns() - wait_start_ns;
    return has_cupti;
}

static void unlock_exclusive(void)
{
    capture_unlock();
    cupti_session_resume_flushing();
    pthread_rwlock_unlock(&driver_lock);
}

// Only a timeout is charged. In any other wait, the GPU was busy with the program's work.
static bool wait_until_idle(CUcontext context)
{
    int64_t span_start_ns = tsc_clock_now_ns();
    bool is_idle = pc_idle_wait(context, GPU_TIMEOUT_NS);
    if (!is_idle)
        spent_ns += tsc_clock_now_ns() - span_start_ns;
    add_tool_span(span_start_ns);
    return is_idle;
}

// As lock_exclusive, and fails unless the context becomes idle.
static bool lock_idle_context(const struct pc_gpu *gpu, CUcontext context)
{
    if (pc_idle_is_waiting() || !lock_exclusive())
        return false;
    // Another thread may have left a session unfinished since the caller's check.
    if (!is_stopped && wait_until_idle(context))
        return true;
    if (!is_stopped) {
        status_set_message("earlier GPU work did not end within 2 s");
        pc_session_write_failure(gpu, COUNTER_STATUS_FAILED);
    }
    unlock_exclusive();
    return false;
}

static void charge_time(int64_t span_start_ns)
{
    spent_ns += tsc_clock_now_ns() - span_start_ns;
    add_tool_span(span_start_ns);
}

static void report_failure(const struct pc_gpu *gpu, enum counter_status status)
{
    is_stopped = true;
    pc_session_write_failure(gpu, status);
}

static int execute_load(const struct invocation *call, const struct pc_gpu *gpu, CUcontext context)
{
    int64_t span_start_ns = tsc_clock_now_ns();
    enum counter_status status = pc_session_enable(context, gpu, 0);
    // The counter sampler has not lent its session for this, so "in use" says nothing of launches.
    if (status != COUNTER_STATUS_SAMPLED && status != COUNTER_STATUS_IN_USE)
        report_failure(gpu, status);
    charge_time(span_start_ns);
    int result = driver_binding_call(call);
    // A library's kernel would otherwise be loaded in its first launch.
    CUfunction function;
    if (call->id == HOOK_LibraryGetKernel && result == CUDA_SUCCESS)
        driver_binding_call(&(struct invocation){
            HOOK_KernelGetFunction, NULL, {0, (word)&function, *(const word *)call->arguments[1]}});
    span_start_ns = tsc_clock_now_ns();
    pc_session_disable();
    charge_time(span_start_ns);
    return result;
}

static CUresult wait_for_stream(const struct invocation *call)
{
    return cuda_wait_for_stream((CUstream)arguments_get_stream(call), GPU_TIMEOUT_NS);
}

// Gives the kernel's duration, and shows that it ends without a further call of the program.
static int execute_timed_launch(const struct invocation *call, struct pc_kernel *kernel)
{
    int64_t span_start_ns = tsc_clock_now_ns();
    CUresult waited = wait_for_stream(call);
    add_tool_span(span_start_ns);
    int result = driver_binding_call(call);
    int64_t launch_ns = tsc_clock_now_ns();
    if (result == CUDA_SUCCESS && waited == CUDA_SUCCESS)
        waited = wait_for_stream(call);
    add_tool_span(launch_ns);
    kernel->first_launch_ns = launch_ns;
    kernel->duration_ns = MAX(tsc_clock_now_ns() - launch_ns, 1);
    kernel->is_done |= waited != CUDA_SUCCESS || result != CUDA_SUCCESS;
    // Any other wait cost nothing, since the GPU was busy with the program's work.
    if (waited == CUDA_ERROR_NOT_READY)
        spent_ns += GPU_TIMEOUT_NS;
    return result;
}

static void end_session(const struct pc_gpu *gpu, enum counter_status status)
{
    if (status != COUNTER_STATUS_SAMPLED)
        report_failure(gpu, status);
    pc_session_disable();
    pc_handshake_return(gpu);
}

static bool start_session(const struct pc_gpu *gpu, CUcontext context, struct pc_kernel *kernel)
{
    if (kernel->is_done || !pc_handshake_borrow(gpu))
        return false;
    kernel->is_done = true;
    enum counter_status status = pc_session_start(context, gpu, kernel->duration_ns);
    if (status != COUNTER_STATUS_SAMPLED)
        end_session(gpu, status);
    return status == COUNTER_STATUS_SAMPLED;
}

static int execute_sampled_launch(const struct invocation *call, struct pc_kernel *kernel,
                                  const struct pc_gpu *gpu, CUcontext context)
{
    int64_t span_start_ns = tsc_clock_now_ns();
    bool is_sampling = start_session(gpu, context, kernel);
    charge_time(span_start_ns);
    int result = driver_binding_call(call);
    if (!is_sampling)
        return result;
    bool has_ended = wait_until_idle(context);
    span_start_ns = tsc_clock_now_ns();
    if (has_ended) {
        end_session(gpu, pc_session_finish(gpu));
    } else {
        status_set_message("a sampled kernel did not end within 2 s");
        report_failure(gpu, COUNTER_STATUS_FAILED);
        pc_session_resume_tracing();
        unfinished_context = context;
    }
    charge_time(span_start_ns);
    // As a launch without GPU times, it would make the recording look incomplete.
    if (result == CUDA_SUCCESS)
        runtime_current_thread->writer.header->pending.hook = HOOK_SAMPLED_LAUNCH;
    return result;
}

// Its samples are dropped, since they include later kernels.
static void end_unfinished_session(const struct pc_gpu *gpu, CUcontext context)
{
    if (pc_idle_is_waiting() || end_attempt_count >= MAX_END_ATTEMPTS)
        return;
    end_attempt_count++;
    if (!lock_exclusive())
        return;
    if (unfinished_context && wait_until_idle(context)) {
        int64_t span_start_ns = tsc_clock_now_ns();
        unfinished_context = NULL;
        end_session(gpu, COUNTER_STATUS_SAMPLED);
        charge_time(span_start_ns);
    }
    unlock_exclusive();
}

static bool is_hot(const struct pc_kernel *kernel)
{
    int64_t total_ns = kernel->duration_ns * kernel->launch_count;
    return (kernel->launch_count > WARM_UP_LAUNCHES || total_ns > MAX_WARM_UP_NS) &&
           total_ns >= MIN_HOT_NS &&
           total_ns >= (tsc_clock_now_ns() - kernel->first_launch_ns) / HOT_SHARE_DIVISOR;
}

static int dispatch_launch(const struct invocation *call)
{
    CUcontext context;
    struct pc_gpu *gpu = pc_handshake_find_gpu(&context);
    if (!gpu)
        return execute_shared(call);
    if (!gpu->is_requested && capture_may_use_cupti()) {
        int64_t span_start_ns = tsc_clock_now_ns();
        pc_handshake_request(gpu);
        add_tool_span(span_start_ns);
    }
    pc_handshake_note_launch(gpu);
    if (context == unfinished_context && capture_is_tracing() && !is_capturing())
        end_unfinished_session(gpu, context);
    const struct hook *hook = &hooks[call->id];
    struct pc_kernel *kernel =
        hook->kind == CALL_LAUNCH ? pc_kernels_find(call->arguments[hook->object]) : NULL;
    if (!kernel || kernel->is_done)
        return execute_shared(call);
    kernel->launch_count++;
    bool is_timed = kernel->duration_ns;
    // Without the right to read counters, CUPTI would shut itself down in the sampled launch.
    if ((is_timed && !is_hot(kernel)) || !pc_handshake_is_sampled(gpu) || !has_budget(0) ||
        !(is_timed ? lock_idle_context(gpu, context) : lock_exclusive()))
        return execute_shared(call);
    int result = is_timed ? execute_sampled_launch(call, kernel, gpu, context)
                          : execute_timed_launch(call, kernel);
    unlock_exclusive();
    return result;
}

static int dispatch_load(const struct invocation *call)
{
    struct pc_load load = pc_kernels_inspect_load(call);
    // A library belongs to no context, so loading it puts no code on a GPU.
    bool loads_code =
        load.is_new && call->id != HOOK_LibraryLoadData && call->id != HOOK_LibraryLoadFromFile;
    CUcontext context;
    const struct pc_gpu *gpu = loads_code ? pc_handshake_find_gpu(&context) : NULL;
    int result;
    if (gpu && has_budget(LAUNCH_RESERVE_NS) && pc_session_is_permitted() &&
        lock_idle_context(gpu, context)) {
        result = execute_load(call, gpu, context);
        unlock_exclusive();
    } else {
        result = execute_shared(call);
    }
    if (result == CUDA_SUCCESS)
        pc_kernels_add_handle(load, call);
    return result;
}

int pc_sampling_execute(const struct invocation *call)
{
    const struct hook *hook = &hooks[call->id];
    if (has_uncounted_capture) {
        has_uncounted_capture = false;
        uncounted_capture_count--;
    }
    if (call_synchronizes(hook->kind))
        return driver_binding_call(call);
    bool launches = call_launches_kernels(hook->kind);
    if (!launches && !pc_kernels_is_load(call))
        return execute_shared(call);
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int result = launches ? dispatch_launch(call) : dispatch_load(call);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return result;
}

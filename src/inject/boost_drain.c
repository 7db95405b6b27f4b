#include "inject/boost_drain.h"

#include "base/clock.h"
#include "inject/runtime.h"
#include "inject/threads.h"

#include <pthread.h>
#include <stdlib.h>

enum { MAX_CONTEXTS = 64 };

static const int64_t POLL_PERIOD_NS = 50 * MILLISECOND;

// How long to wait for an event on a context that may be idle. The polls compete with submissions
// for the driver's locks, so only a program that submits nothing gets the longer time, which covers
// another process's time slice.
static const int64_t SHORT_IDLE_TIMEOUT_NS = 100 * MICROSECOND,
                     LONG_IDLE_TIMEOUT_NS = 5 * MILLISECOND;

// The contexts that the program has created. Green contexts are part of their primary context.
// The holder of the mutex does not call the driver.
static pthread_mutex_t contexts_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct known_context {
    CUcontext handle;
    CUdevice device;
} contexts[MAX_CONTEXTS];
static atomic_int context_count;
static atomic_bool has_overflowed, has_peer_access;

// Submissions are the readers.
static pthread_rwlock_t submission_lock = PTHREAD_RWLOCK_INITIALIZER;
static atomic_bool is_thread_running, is_retry_due;
static atomic_uint submission_count;

// Returns `context_count` if there is no such context.
static int find_context(CUcontext handle, CUdevice device)
{
    int index = 0;
    while (index < context_count &&
           (handle ? contexts[index].handle != handle : contexts[index].device != device))
        index++;
    return index;
}

void drain_add_context(CUcontext context, CUdevice device)
{
    pthread_mutex_lock(&contexts_mutex);
    int index = find_context(context, device);
    if (index == MAX_CONTEXTS)
        has_overflowed = true;
    else if (index == context_count)
        contexts[context_count++] = (struct known_context){context, device};
    pthread_mutex_unlock(&contexts_mutex);
}

CUcontext drain_remove_context(CUcontext context, CUdevice device)
{
    pthread_mutex_lock(&contexts_mutex);
    int index = find_context(context, device);
    if (index < context_count) {
        context = contexts[index].handle;
        contexts[index] = contexts[--context_count];
    }
    pthread_mutex_unlock(&contexts_mutex);
    return context;
}

int drain_count_contexts(void)
{
    return context_count;
}

void drain_note_peer_access(void)
{
    has_peer_access = true;
}

// Kernels in any context can access pinned memory.
static bool is_visible_to_all_contexts(enum allocation_kind kind)
{
    return kind == ALLOCATION_PINNED || has_peer_access;
}

bool drain_knows_context(CUcontext context)
{
    pthread_mutex_lock(&contexts_mutex);
    bool is_known = context && find_context(context, DRAIN_NOT_PRIMARY) < context_count;
    pthread_mutex_unlock(&contexts_mutex);
    return is_known;
}

bool drain_can_cache(enum allocation_kind kind)
{
    return cuda.CtxRecordEvent && !has_overflowed &&
           (context_count == 1 || !is_visible_to_all_contexts(kind));
}

void drain_begin_submission(void)
{
    pthread_rwlock_rdlock(&submission_lock);
}

void drain_end_submission(void)
{
    submission_count++;
    pthread_rwlock_unlock(&submission_lock);
}

// A context that has failed runs nothing, so an error counts as idle.
static bool is_context_busy(CUcontext context, int64_t timeout_ns)
{
    CUevent event;
    bool is_busy = false;
    if (cuda.CtxPushCurrent(context) != CUDA_SUCCESS)
        return false;
    if (cuda.EventCreate(&event, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS) {
        is_busy = cuda.CtxRecordEvent(context, event) == CUDA_SUCCESS &&
                  cuda_wait_for_event(event, timeout_ns) == CUDA_ERROR_NOT_READY;
        cuda.EventDestroy(event);
    }
    cuda.CtxPopCurrent(&(CUcontext){NULL});
    return is_busy;
}

// A drain tests each context once.
struct idle_tests {
    int64_t timeout_ns;
    unsigned submission_count; // before the first test
    uint64_t tested, busy;     // a bit for each index of `contexts`
};

// The allocator destroys no context during a release, so the entries of `contexts` are constant.
static bool is_idle(const struct allocation_request *request, struct idle_tests *tests)
{
    pthread_mutex_lock(&contexts_mutex);
    int count = context_count;
    pthread_mutex_unlock(&contexts_mutex);
    for (int index = 0; index < count; index++) {
        uint64_t bit = 1ULL << index;
        if (contexts[index].handle != request->context &&
            !is_visible_to_all_contexts(request->kind))
            continue;
        if (!(tests->tested & bit) && is_context_busy(contexts[index].handle, tests->timeout_ns))
            tests->busy |= bit;
        tests->tested |= bit;
        if (tests->busy & bit)
            return false;
    }
    return true;
}

static void unblock_submissions(void)
{
    pthread_rwlock_unlock(&submission_lock);
}

// The test can block behind another thread's free, which may wait for a submission on another GPU.
// So submissions are blocked only after it, and any submission since then ends the drain.
static bool block_submissions_if_idle(const struct allocation_request *request, void *argument)
{
    struct idle_tests *tests = argument;
    if (submission_count != tests->submission_count || !is_idle(request, tests) ||
        pthread_rwlock_trywrlock(&submission_lock) != 0)
        return false;
    if (submission_count == tests->submission_count)
        return true;
    unblock_submissions();
    return false;
}

static void release_idle(bool only_expired, int64_t timeout_ns)
{
    struct idle_tests tests = {.timeout_ns = timeout_ns, .submission_count = submission_count};
    // The test could block behind a submission that is in progress.
    if (!allocator_cached_count || pthread_rwlock_trywrlock(&submission_lock) != 0)
        return;
    unblock_submissions();
    allocator_release_idle(only_expired, &(struct release_guard){block_submissions_if_idle,
                                                                 unblock_submissions, &tests});
}

void drain_release_idle(void)
{
    release_idle(false, SHORT_IDLE_TIMEOUT_NS);
}

void drain_note_synchronization(void)
{
    if (is_retry_due && atomic_exchange(&is_retry_due, false))
        release_idle(true, SHORT_IDLE_TIMEOUT_NS);
}

static void *run_thread(void *unused)
{
    runtime_reentrancy_guard = true;
    do {
        while (allocator_cached_count) {
            unsigned earlier_count = submission_count;
            clock_sleep_ns(POLL_PERIOD_NS);
            release_idle(true, submission_count == earlier_count ? LONG_IDLE_TIMEOUT_NS
                                                                 : SHORT_IDLE_TIMEOUT_NS);
            is_retry_due = true;
        }
        is_thread_running = false;
    } while (allocator_cached_count && !atomic_exchange(&is_thread_running, true));
    return unused;
}

// Runs before the handlers that shut the driver down, which were registered earlier.
static void suspend_at_exit(void)
{
    if (allocator_is_usable)
        allocator_suspend();
}

static void register_exit_handler(void)
{
    atexit(suspend_at_exit);
}

void drain_start_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (is_thread_running || atomic_exchange(&is_thread_running, true))
        return;
    pthread_once(&once, register_exit_handler);
    if (threads_start_detached("cuwhy-drain", run_thread) != CUWHY_OK) {
        is_thread_running = false;
        allocator_release_all();
    }
}

#include "inject/boost.h"

#include "inject/attributes.h"
#include "inject/boost_allocations.h"
#include "inject/boost_copies.h"
#include "inject/boost_drain.h"
#include "inject/boost_release.h"
#include "inject/boost_uses.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

bool boost_is_enabled;
static struct boost_counters *counters;

// A process that outlives the command finds no file, and is boosted all the same.
static void map_counters(void)
{
    static struct boost_counters uncounted;
    const char *path = getenv(BOOST_ENV);
    if (!path)
        return;
    int saved_errno = errno, file = open(path, O_RDWR | O_CLOEXEC);
    void *shared = MAP_FAILED;
    if (file >= 0 && lseek(file, 0, SEEK_END) == sizeof *counters)
        shared = mmap(NULL, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (file >= 0)
        close(file);
    counters = shared == MAP_FAILED ? &uncounted : shared;
    boost_is_enabled = true;
    errno = saved_errno;
}

struct boost_counters *boost_get_counters(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, map_counters);
    return counters;
}

static int execute_submission(const struct invocation *call, bool *is_staged)
{
    enum call_kind kind = hooks[call->id].kind;
    bool has_cached_blocks = allocator_cached_count && allocator_is_usable;
    if ((kind == CALL_COPY || kind == CALL_MEMSET) &&
        (has_cached_blocks ||
         (allocator_admitted_device_count && drain_count_contexts() > 1 && allocator_is_usable)))
        boost_uses_note_transfer(call);
    if (has_cached_blocks)
        drain_begin_submission();
    *is_staged = kind == CALL_COPY && boost_copies_try(call, counters);
    int result = *is_staged ? CUDA_SUCCESS : pc_sampling_call(call);
    if (has_cached_blocks)
        drain_end_submission();
    return result;
}

static int execute_once(const struct invocation *call, bool *is_staged)
{
    enum call_kind kind = hooks[call->id].kind;
    if (call_submits_work(kind) || kind == CALL_ENQUEUE || kind == CALL_EVENT_WAIT)
        return execute_submission(call, is_staged);
    if (kind == CALL_INIT)
        boost_allocations_init(counters);
    if (!allocator_is_usable)
        return pc_sampling_call(call);
    int saved_errno = errno, result = boost_allocations_execute(call, counters);
    errno = saved_errno;
    return result;
}

// The excluded calls can have an effect although they fail.
static bool is_repeatable(const struct hook *hook)
{
    return hook->layout != LAYOUT_BATCH && hook->layout != LAYOUT_3D_BATCH &&
           hook->effect != ENDS_CAPTURE;
}

// A busy GPU may be waiting for this thread, so a request that must fail does not wait for it.
static int retry_with_empty_cache(const struct invocation *call, bool *is_staged)
{
    int result = CUDA_ERROR_OUT_OF_MEMORY;
    if (boost_release_is_overdue() || boost_allocations_is_oversized(call)) {
        drain_release_idle();
        return result;
    }
    allocator_release_and_suspend();
    if (is_repeatable(&hooks[call->id]))
        result = execute_once(call, is_staged);
    allocator_resume();
    return result;
}

// Any call may need memory: a launch, for example, loads its kernel and grows its stacks.
int boost_execute(const struct invocation *call, bool *is_staged)
{
    // A nested call may find the allocator locked. runtime_reentrancy_guard would also hide the
    // program's call from cuwhy.record().
    static INJECT_THREAD_LOCAL bool is_executing;
    if (is_executing)
        return driver_binding_call(call);
    is_executing = true;
    unsigned release_count = allocator_release_count;
    int result = execute_once(call, is_staged);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && allocator_is_usable &&
        (allocator_cached_count || allocator_release_count != release_count)) {
        result = retry_with_empty_cache(call, is_staged);
    }
    is_executing = false;
    return result;
}

void boost_mark_driver_loaded(void)
{
    if (boost_get_counters())
        counters->driver_was_found = true;
}

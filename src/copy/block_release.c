#include "copy/block_release.h"

#include "base/clock.h"

#include <pthread.h>

static const int64_t SUSPEND_TIMEOUT_NS = SECOND;

// Longer than another thread's test for an idle GPU.
static const int64_t RELEASE_LOCK_TIMEOUT_NS = 20 * MILLISECOND;

allocator_free_function *block_driver_free;
void (*block_release_cache)(void);
bool block_sees_all_calls;
atomic_uint allocator_release_count;

static atomic_int suspend_count, synchronizing_count;

// Serializes releases and the destruction of contexts, which may wait for the GPU. It is locked
// before the block table.
static pthread_mutex_t release_mutex = PTHREAD_MUTEX_INITIALIZER;
static int saved_cancel_state;

static bool lock_releases(int64_t timeout_ns)
{
    struct timespec deadline =
        clock_make_realtime_deadline(timeout_ns == CUDA_NO_TIMEOUT ? 0 : timeout_ns);
    if (timeout_ns == CUDA_NO_TIMEOUT ? pthread_mutex_lock(&release_mutex)
        : timeout_ns                  ? pthread_mutex_timedlock(&release_mutex, &deadline)
                                      : pthread_mutex_trylock(&release_mutex))
        return false;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved_cancel_state);
    return true;
}

static void unlock_releases(void)
{
    int cancel_state = saved_cancel_state;
    pthread_mutex_unlock(&release_mutex);
    pthread_setcancelstate(cancel_state, NULL);
}

bool block_begin_synchronizing(void)
{
    synchronizing_count++;
    if (suspend_count == 0)
        return true;
    synchronizing_count--;
    return false;
}

void block_end_synchronizing(void)
{
    synchronizing_count--;
}

bool block_is_suspended(void)
{
    return suspend_count > 0;
}

bool block_synchronize(void)
{
    if (!block_begin_synchronizing())
        return false;
    CUresult result = cuda.CtxSynchronize();
    block_end_synchronizing();
    return result == CUDA_SUCCESS;
}

// After the timeout, a thread that is still synchronizing is past the driver's check for captures.
void allocator_suspend(void)
{
    suspend_count++;
    for (int64_t start_ns = clock_now_ns();
         synchronizing_count > 0 && clock_now_ns() - start_ns < SUSPEND_TIMEOUT_NS;)
        sched_yield();
}

void allocator_resume(void)
{
    for (int count = suspend_count;
         count > 0 && !atomic_compare_exchange_weak(&suspend_count, &count, count - 1);)
        continue;
}

bool block_query_buffer_id(uintptr_t address, unsigned long long *id)
{
    *id = 0;
    return cuda.PointerGetAttributes(1, &(CUpointer_attribute){CU_POINTER_ATTRIBUTE_BUFFER_ID},
                                     (void *[]){id}, address) == CUDA_SUCCESS;
}

bool block_is_stale(const struct block *block)
{
    unsigned long long id;
    return block->buffer_id && block_query_buffer_id(block->allocation.address, &id) &&
           id != block->buffer_id;
}

// The driver's free can block other threads' calls while it waits, and cuCtxSynchronize does not.
// But that would invalidate a capture of which the allocator does not know.
static CUresult free_in_own_context(const struct allocation *allocation, bool may_be_busy)
{
    CUresult result = cuda.CtxPushCurrent(allocation->request.context);
    if (result != CUDA_SUCCESS)
        return result;
    if (may_be_busy && block_sees_all_calls)
        block_synchronize();
    result = allocation->is_registered
                 ? cuda.MemHostUnregister((void *)allocation->address)
                 : block_driver_free(allocation->request.kind, allocation->address);
    cuda.CtxPopCurrent(&(CUcontext){NULL});
    return result;
}

CUresult block_free_in_own_context(const struct allocation *allocation)
{
    return free_in_own_context(allocation, false);
}

// Returns whether the driver no longer has the block.
static bool free_claimed_block(const struct block *block, bool may_be_busy)
{
    if (block_is_stale(block))
        return true;
    CUstreamCaptureMode mode;
    bool is_relaxed = cuda_capture_relax(&mode);
    CUresult result = free_in_own_context(&block->allocation, may_be_busy);
    if (is_relaxed)
        cuda_capture_restore(mode);
    return result == CUDA_SUCCESS;
}

// The block counts as cached until the driver has freed it. After an error, such as a kernel's
// fault, it remains in the table until its context is destroyed.
static void release_claimed_block(struct block *block, const struct release_guard *guard)
{
    bool is_attempted = !guard || guard->begin(&block->allocation.request, guard->argument);
    bool is_freed = is_attempted && free_claimed_block(block, !guard);
    if (is_attempted && guard && guard->end)
        guard->end();
    block_table_lock();
    block->is_claimed = false;
    if (is_attempted) {
        allocator_release_count++;
        block->is_shared = true;
        block_table_uncache(block);
    }
    is_freed |= !block->is_in_table;
    if (is_freed)
        block_table_remove(block);
    block_table_unlock();
    if (is_freed)
        block_destroy(block);
}

static void release_blocks(int64_t expired_by_ns, const struct release_guard *guard)
{
    static struct block *claimed[ALLOCATOR_MAX_CACHED_BLOCKS];
    size_t count = 0;
    block_table_lock();
    for (struct block *block = block_table_get_oldest();
         block && block->expiry_ns <= expired_by_ns && count < COUNT_OF(claimed);
         block = TAILQ_NEXT(block, link)) {
        block->is_claimed = true;
        claimed[count++] = block;
    }
    block_table_unlock();
    for (size_t i = 0; i < count; i++)
        release_claimed_block(claimed[i], guard);
}

void allocator_release_idle(bool only_expired, const struct release_guard *guard)
{
    if (!lock_releases(only_expired ? 0 : RELEASE_LOCK_TIMEOUT_NS))
        return;
    if (block_begin_synchronizing()) {
        release_blocks(only_expired ? clock_now_ns() : INT64_MAX, guard);
        block_end_synchronizing();
    }
    unlock_releases();
}

void allocator_release_all(void)
{
    lock_releases(CUDA_NO_TIMEOUT);
    release_blocks(INT64_MAX, NULL);
    unlock_releases();
}

// A suspended allocator cannot synchronize, so the first release does the waiting.
void allocator_release_and_suspend(void)
{
    block_release_cache();
    allocator_suspend();
    block_release_cache();
}

static void release_address(uintptr_t address)
{
    lock_releases(CUDA_NO_TIMEOUT);
    block_table_lock();
    struct block *block = block_table_find(address);
    bool is_cached = block && block->pool;
    if (is_cached)
        block->is_claimed = true;
    block_table_unlock();
    if (is_cached)
        release_claimed_block(block, NULL);
    unlock_releases();
}

struct block *block_lock_and_find_live(uintptr_t address)
{
    for (;;) {
        block_table_lock();
        struct block *block = block_table_find(address);
        if (!block || !block->pool)
            return block;
        block_table_unlock();
        release_address(address);
    }
}

void allocator_destroy_context(CUcontext (*destroy)(void *), void *argument)
{
    lock_releases(CUDA_NO_TIMEOUT);
    CUcontext context = destroy(argument);
    if (context) {
        block_table_lock();
        block_table_discard_context(context);
        block_table_unlock();
    }
    unlock_releases();
}

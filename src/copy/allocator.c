// Decides whether the cache or the driver serves an allocation or a free.
#include "copy/allocator.h"

#include "base/cgroup.h"
#include "base/clock.h"
#include "copy/allocation_history.h"
#include "copy/pinned_pages.h"

#include <pthread.h>
#include <stdlib.h>

enum { MAX_DEVICES = 64 };

static const int64_t LIMIT_UPDATE_PERIOD_NS = 100 * MILLISECOND;

atomic_bool allocator_is_usable;

static atomic_uint fork_count;
static struct block_pool host_pool, device_pools[MAX_DEVICES];

static void count_fork(void)
{
    fork_count++;
}

// The child's mappings would keep the cached pages allocated after their release.
static void disable_in_child(void)
{
    if (!atomic_exchange(&allocator_is_usable, false) || !block_table_try_lock())
        return;
    for (const struct block *block = block_table_get_oldest(); block;
         block = TAILQ_NEXT(block, link))
        if (block->allocation.is_registered)
            pinned_pages_unmap((void *)block->allocation.address, block->allocation.request.bytes);
}

void allocator_init(allocator_free_function *driver_free, void (*release_cache)(void),
                    bool sees_all_calls)
{
    // In a forked child, the lock may belong to a thread that no longer exists.
    static atomic_bool is_initialized;
    if (is_initialized)
        return;
    block_table_lock();
    if (!is_initialized) {
        block_driver_free = driver_free;
        block_release_cache = release_cache;
        block_sees_all_calls = sees_all_calls;
        allocator_is_usable = pthread_atfork(count_fork, NULL, disable_in_child) == 0;
        is_initialized = true;
    }
    block_table_unlock();
}

static struct block_pool *find_pool(enum allocation_kind kind)
{
    CUdevice device;
    if (kind == ALLOCATION_PINNED)
        return &host_pool;
    return cuda.CtxGetDevice(&device) == CUDA_SUCCESS && device < MAX_DEVICES
               ? &device_pools[device]
               : NULL;
}

size_t allocator_get_cached_device_bytes(void)
{
    const struct block_pool *pool = allocator_cached_count ? find_pool(ALLOCATION_DEVICE) : NULL;
    return pool ? pool->bytes : 0;
}

// Takes a copy of a block, since the block itself may be discarded while the table is unlocked.
static bool discard_if_stale(const struct block *copy)
{
    if (!block_is_stale(copy))
        return false;
    block_table_lock();
    struct block *block = block_table_find(copy->allocation.address);
    if (block && block->buffer_id == copy->buffer_id)
        block_table_discard(block);
    block_table_unlock();
    return true;
}

// After a kernel's fault, the driver fails every allocation in that context.
static bool is_context_usable(void)
{
    CUresult result = cuda.StreamQuery(CU_STREAM_LEGACY);
    return result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY;
}

static bool take_from_cache(struct allocation *allocation, int64_t start_ns)
{
    block_table_lock();
    struct block *block = block_table_find_cached(&allocation->request);
    if (!block || !block_begin_synchronizing()) {
        block_table_unlock();
        return false;
    }
    struct block copy = *block;
    block_table_uncache(block);
    block->fork_count = fork_count;
    block_table_unlock();

    bool is_stale = discard_if_stale(&copy), is_hit = !is_stale && is_context_usable();
    if (is_hit) {
        *allocation = copy.allocation;
        allocation->is_reused = true;
        allocation->saving_ns = copy.allocation_ns + copy.free_ns - (clock_now_ns() - start_ns);
    } else if (!is_stale) {
        block_table_lock();
        if (block_table_find(copy.allocation.address) == block && !block->pool)
            block_table_cache(block, copy.pool);
        block_table_unlock();
    }
    block_end_synchronizing();
    return is_hit;
}

// Device memory is scarce, so it is cached only once a size repeats. So is a small pinned block,
// whose memory the driver would otherwise reuse for requests of other sizes.
static bool track_allocation(const struct allocation *allocation, int64_t start_ns)
{
    int64_t duration_ns = clock_now_ns() - start_ns;
    const struct allocation_request *request = &allocation->request;
    struct block *block = malloc(sizeof *block);
    if (!block)
        return false;
    struct allocation_history history = allocation_history_get(request);
    *block = (struct block){
        *allocation,
        // The shorter time is the less likely to include a one-time cost.
        .allocation_ns =
            history.allocation_ns ? MIN(history.allocation_ns, duration_ns) : duration_ns,
        .free_ns = history.free_ns,
        .is_admitted =
            (request->kind == ALLOCATION_PINNED && !allocation_is_small(request)) ||
            (history.freed_at_ns && start_ns - history.freed_at_ns < ALLOCATOR_TIMEOUT_NS),
        .fork_count = fork_count,
    };
    if (request->kind != ALLOCATION_ARRAY && (block->is_admitted || !block_sees_all_calls))
        block->is_admitted &= block_query_buffer_id(allocation->address, &block->buffer_id);
    block_table_lock();
    bool is_tracked = block_table_insert(block);
    block_table_unlock();
    if (!is_tracked)
        free(block);
    return is_tracked;
}

static bool allocate_pinned_pages(struct allocation *allocation, int64_t start_ns)
{
    const struct allocation_request *request = &allocation->request;
    if (request->kind != ALLOCATION_PINNED || request->bytes < PINNED_PAGES_MIN_BYTES)
        return false;
    // The kernel answers a shortage of host memory by killing a process, not with an error.
    if ((double)request->bytes > host_get_available_bytes()) {
        if (host_pool.bytes)
            block_release_cache();
        return false;
    }
    if (block_is_suspended())
        return false;
    void *address = pinned_pages_allocate(request->bytes, (unsigned)request->flags);
    allocation->address = (uintptr_t)address;
    allocation->is_registered = address;
    if (address && !track_allocation(allocation, start_ns)) {
        cuda.MemHostUnregister(address);
        pinned_pages_unmap(address, request->bytes);
        allocation->is_registered = false;
    }
    return allocation->is_registered;
}

// The driver can make a small allocation in a few microseconds, so even tracking it is a
// measurable overhead. libcuwhy must know all of its allocations.
static bool should_track(const struct allocation_request *request)
{
    return !block_sees_all_calls || !allocation_is_small(request) ||
           (allocation_history_check_repeat(request) &&
            block_table_small_count < ALLOCATOR_MAX_CACHED_BLOCKS);
}

CUresult allocator_allocate(struct allocation *allocation,
                            allocator_allocate_function *driver_allocate, const void *argument)
{
    bool is_tracked = should_track(&allocation->request), may_hit = allocator_cached_count;
    int64_t start_ns = is_tracked || may_hit ? clock_now_ns() : 0;
    if ((may_hit && take_from_cache(allocation, start_ns)) ||
        allocate_pinned_pages(allocation, start_ns))
        return CUDA_SUCCESS;
    CUresult result = driver_allocate(allocation, argument);
    if (result != CUDA_SUCCESS || !is_tracked || track_allocation(allocation, start_ns))
        return result;
    block_driver_free(allocation->request.kind, allocation->address);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static void update_limit(struct block_pool *pool, int64_t now_ns)
{
    if (pool->limit_updated_ns && now_ns - pool->limit_updated_ns < LIMIT_UPDATE_PERIOD_NS)
        return;
    size_t free_bytes = 0;
    if (pool == &host_pool)
        free_bytes = (size_t)MIN(host_get_available_bytes(), (double)(SIZE_MAX / 2));
    else
        cuda.MemGetInfo(&free_bytes, &(size_t){0});
    pool->limit_bytes = MIN((free_bytes + pool->bytes) / ALLOCATOR_FREE_MEMORY_DIVISOR,
                            (size_t)ALLOCATOR_MAX_CACHED_BYTES);
    pool->limit_updated_ns = now_ns;
}

static bool is_same_pool(const struct allocation_request *request, void *argument)
{
    const struct allocation_request *other = argument;
    return request->context == other->context &&
           (request->kind == ALLOCATION_PINNED) == (other->kind == ALLOCATION_PINNED);
}

// A full cache evicts only expired blocks: a loop over more than it holds would never hit
// otherwise. The request's context has just been synchronized, so their release does not block.
static struct block_pool *prepare_pool(struct allocation_request *request, int64_t first_expiry_ns)
{
    int64_t now_ns = clock_now_ns();
    if (first_expiry_ns <= now_ns)
        allocator_release_idle(true, &(struct release_guard){is_same_pool, .argument = request});
    struct block_pool *pool = find_pool(request->kind);
    if (pool)
        update_limit(pool, now_ns);
    return pool;
}

// A forked child shares pinned memory, and may still be reading it.
static bool is_reusable(const struct block *block)
{
    return block->is_admitted && !block->is_shared &&
           (block->allocation.request.kind != ALLOCATION_PINNED || block->fork_count == fork_count);
}

static bool can_cache(const struct block *block, const struct block_pool *pool)
{
    return is_reusable(block) && !block_is_suspended() &&
           pool->bytes + block->allocation.request.bytes <= pool->limit_bytes &&
           allocator_cached_count < ALLOCATOR_MAX_CACHED_BLOCKS;
}

// Locks the table, and returns the live block that a free names, or NULL.
static struct block *lock_and_find_freed(enum allocation_kind kind, uintptr_t address)
{
    struct block *block = block_lock_and_find_live(address);
    return block && block->allocation.address == address && block->allocation.request.kind == kind
               ? block
               : NULL;
}

static bool synchronize_if_current(CUcontext context)
{
    CUcontext current;
    return cuda.CtxGetCurrent(&current) == CUDA_SUCCESS && current == context &&
           block_synchronize();
}

// `block` is not in the table, since another thread may get its address as soon as it is freed.
static CUresult free_block(struct block *block, bool has_waited)
{
    struct allocation allocation = block->allocation;
    int64_t allocation_ns = block->allocation_ns, start_ns = clock_now_ns();
    CUresult result = allocation.is_registered
                          ? block_free_in_own_context(&allocation)
                          : block_driver_free(allocation.request.kind, allocation.address);
    if (result == CUDA_SUCCESS) {
        block_destroy(block);
    } else {
        block_table_lock();
        if (!block_table_insert(block))
            free(block);
        block_table_unlock();
    }
    int64_t end_ns = clock_now_ns();
    allocation_history_put(
        &allocation.request,
        (struct allocation_history){end_ns, allocation_ns, has_waited ? end_ns - start_ns : 0});
    return result;
}

CUresult allocator_free(enum allocation_kind kind, uintptr_t address, bool may_cache)
{
    allocation_history_count_free();
    struct block *block = lock_and_find_freed(kind, address);
    if (!block) {
        block_table_unlock();
        return block_driver_free(kind, address);
    }
    struct block copy = *block;
    const struct block *oldest = block_table_get_oldest();
    int64_t first_expiry_ns = oldest ? oldest->expiry_ns : INT64_MAX;
    block_table_unlock();

    // The free of a large block is slow enough to justify a separate wait, so that its own time is
    // known.
    struct allocation_request *request = &copy.allocation.request;
    bool has_waited = may_cache && (is_reusable(&copy) || !allocation_is_small(request)) &&
                      synchronize_if_current(request->context);
    discard_if_stale(&copy);
    struct block_pool *pool =
        has_waited && is_reusable(&copy) ? prepare_pool(request, first_expiry_ns) : NULL;

    // Another thread may have freed or exported the block during the wait.
    block = lock_and_find_freed(kind, address);
    bool is_cached = block && pool && can_cache(block, pool);
    if (is_cached)
        block_table_cache(block, pool);
    else if (block)
        block_table_remove(block);
    block_table_unlock();
    return is_cached ? CUDA_SUCCESS
           : block   ? free_block(block, has_waited)
                     : block_driver_free(kind, address);
}

struct allocation allocator_note_use(uintptr_t address, bool is_exported, CUcontext user)
{
    struct block *block = block_lock_and_find_live(address);
    struct allocation allocation = block ? block->allocation : (struct allocation){0};
    if (block)
        block->is_shared |= is_exported || (user && user != allocation.request.context);
    block_table_unlock();
    return allocation;
}

struct allocation allocator_find_live(uintptr_t address)
{
    block_table_lock();
    const struct block *block = block_table_find(address);
    struct block copy =
        block && !block->pool && block->allocation.address == address ? *block : (struct block){0};
    block_table_unlock();
    return discard_if_stale(&copy) ? (struct allocation){0} : copy.allocation;
}

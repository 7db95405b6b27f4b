#include "copy/block_table.h"

#include "base/clock.h"
#include "copy/pinned_pages.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

enum { BUCKET_COUNT = 256 };

atomic_uint allocator_cached_count, allocator_admitted_device_count, block_table_small_count;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *blocks; // a tsearch tree of address ranges
static TAILQ_HEAD(block_list, block) cached_blocks = TAILQ_HEAD_INITIALIZER(cached_blocks);
static LIST_HEAD(, block) buckets[BUCKET_COUNT];

void block_table_lock(void)
{
    pthread_mutex_lock(&mutex);
}

bool block_table_try_lock(void)
{
    return pthread_mutex_trylock(&mutex) == 0;
}

void block_table_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static uintptr_t get_end(const struct allocation *allocation)
{
    const struct allocation_request *request = &allocation->request;
    return allocation->address + (request->kind == ALLOCATION_ARRAY ? 1
                                  : allocation->pitch ? allocation->pitch * request->shape[1]
                                                      : request->bytes);
}

// Ranges that overlap compare equal.
static int compare_ranges(const void *left, const void *right)
{
    const struct allocation *a = left, *b = right;
    return (a->address >= get_end(b)) - (b->address >= get_end(a));
}

struct block *block_table_find(uintptr_t address)
{
    if (!blocks)
        return NULL;
    struct block **node = tfind(&(struct allocation){.request.bytes = 1, .address = address},
                                &blocks, compare_ranges);
    return node ? *node : NULL;
}

static void set_membership(struct block *block, bool is_in_table)
{
    const struct allocation_request *request = &block->allocation.request;
    unsigned step = is_in_table ? 1 : -1U;
    block->is_in_table = is_in_table;
    if (allocation_is_small(request))
        block_table_small_count += step;
    if (block->is_admitted && request->kind != ALLOCATION_PINNED)
        allocator_admitted_device_count += step;
}

bool block_table_insert(struct block *block)
{
    struct block **node;
    while ((node = tsearch(block, &blocks, compare_ranges)) && *node != block)
        block_table_discard(*node);
    if (node)
        set_membership(block, true);
    return node;
}

void block_table_remove(struct block *block)
{
    if (!block->is_claimed)
        block_table_uncache(block);
    if (!block->is_in_table)
        return;
    tdelete(block, &blocks, compare_ranges);
    set_membership(block, false);
}

void block_destroy(struct block *block)
{
    if (block->allocation.is_registered)
        pinned_pages_unmap((void *)block->allocation.address, block->allocation.request.bytes);
    free(block);
}

void block_table_discard(struct block *block)
{
    block_table_remove(block);
    if (!block->is_claimed)
        block_destroy(block);
}

// twalk has no argument for its callback, and the tree must not change during the walk.
static struct {
    CUcontext context;
    struct block_list blocks;
} destroyed;

static void collect_destroyed_block(const void *node, VISIT visit, int depth)
{
    (void)depth;
    struct block *block = *(struct block *const *)node;
    if ((visit == postorder || visit == leaf) &&
        block->allocation.request.context == destroyed.context) {
        block_table_uncache(block);
        TAILQ_INSERT_TAIL(&destroyed.blocks, block, link);
    }
}

void block_table_discard_context(CUcontext context)
{
    destroyed.context = context;
    TAILQ_INIT(&destroyed.blocks);
    twalk(blocks, collect_destroyed_block);
    for (struct block *block = TAILQ_FIRST(&destroyed.blocks), *next; block; block = next) {
        next = TAILQ_NEXT(block, link);
        block_table_discard(block);
    }
}

void block_table_cache(struct block *block, struct block_pool *pool)
{
    const struct allocation_request *request = &block->allocation.request;
    block->pool = pool;
    block->expiry_ns = clock_now_ns() + ALLOCATOR_TIMEOUT_NS;
    pool->bytes += request->bytes;
    TAILQ_INSERT_TAIL(&cached_blocks, block, link);
    LIST_INSERT_HEAD(&buckets[allocation_hash(request) % BUCKET_COUNT], block, bucket_link);
    allocator_cached_count++;
}

void block_table_uncache(struct block *block)
{
    if (!block->pool)
        return;
    TAILQ_REMOVE(&cached_blocks, block, link);
    LIST_REMOVE(block, bucket_link);
    block->pool->bytes -= block->allocation.request.bytes;
    block->pool = NULL;
    allocator_cached_count--;
}

struct block *block_table_find_cached(const struct allocation_request *request)
{
    struct block *block = LIST_FIRST(&buckets[allocation_hash(request) % BUCKET_COUNT]);
    while (block &&
           (block->is_claimed || memcmp(&block->allocation.request, request, sizeof *request) != 0))
        block = LIST_NEXT(block, bucket_link);
    return block;
}

struct block *block_table_get_oldest(void)
{
    return TAILQ_FIRST(&cached_blocks);
}

// The allocator's blocks by address, and the cached ones also by request and by age.
//
// The other functions require block_table_lock. Its holder must not call the driver: that can block
// behind another thread's wait for the GPU, while the GPU waits for a thread that needs this lock.
#pragma once

#include "copy/allocation.h"

#include <stdatomic.h>
#include <sys/queue.h>

// The cached memory of one GPU, or of the host.
struct block_pool {
    atomic_size_t bytes, limit_bytes;
    _Atomic int64_t limit_updated_ns;
};

struct block {
    struct allocation allocation;
    unsigned long long buffer_id;   // the driver's, or 0
    int64_t allocation_ns, free_ns; // in the driver; `free_ns` is that of an earlier, equal block
    unsigned fork_count;            // when the program got the block
    bool is_admitted;               // to the cache; constant while the block is in the table
    bool is_shared;                 // or its release has failed; it is then never cached
    bool is_claimed;                // by a release, which alone may uncache or destroy it
    bool is_in_table;
    struct block_pool *pool; // NULL unless the block is cached
    int64_t expiry_ns;
    TAILQ_ENTRY(block) link;
    LIST_ENTRY(block) bucket_link;
};

void block_table_lock(void);
bool block_table_try_lock(void);
void block_table_unlock(void);

// The block that contains `address`, or NULL.
struct block *block_table_find(uintptr_t address);

// Discards the blocks that overlap `block`, since the driver has freed them. False if out of
// memory.
bool block_table_insert(struct block *block);

// The caller owns the block afterwards.
void block_table_remove(struct block *block);

// Removes and destroys a block that the driver no longer has.
void block_table_discard(struct block *block);
void block_table_discard_context(CUcontext context);

// Frees a block that is not in the table, and unmaps its registered pages. Needs no lock.
void block_destroy(struct block *block);

void block_table_cache(struct block *block, struct block_pool *pool);
void block_table_uncache(struct block *block);

// The newest unclaimed block that is cached for `request`, or NULL.
struct block *block_table_find_cached(const struct allocation_request *request);

// The cached block that expires first, or NULL. The others follow through `link`.
struct block *block_table_get_oldest(void);

// Counts of blocks, which need no lock to read: the cached ones, the small ones, and those of
// device memory that are admitted to the cache, whether live or cached.
extern atomic_uint allocator_cached_count, block_table_small_count, allocator_admitted_device_count;

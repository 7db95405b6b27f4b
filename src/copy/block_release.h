// Returns cached blocks to the driver, and keeps the allocator's own calls out of stream captures.
//
// A cached block is one whose free has waited for the GPU, but has not reached the driver yet. To
// release it is to make that call. The driver's free waits for the GPU again, so each function
// that releases blocks says when it may block.
#pragma once

#include "copy/block_table.h"

// Selects the blocks whose release would not wait for the GPU.
struct release_guard {
    // May make calls that are illegal during a capture.
    bool (*begin)(const struct allocation_request *request, void *argument);
    void (*end)(void); // follows each release; may be NULL
    void *argument;
};

// Releases the cached blocks, or only the expired ones, that `guard` accepts. Does nothing while
// the allocator is suspended, or another thread's release is waiting.
void allocator_release_idle(bool only_expired, const struct release_guard *guard);

// Releases all cached blocks, and may block.
void allocator_release_all(void);

// Calls the `release_cache` of allocator_init and suspends the allocator, so that the cache stays
// empty until allocator_resume.
void allocator_release_and_suspend(void);

// Between these calls, which nest, no block is cached or reused, and nothing is synchronized.
void allocator_suspend(void);
void allocator_resume(void);

// Calls `destroy` while no block is being released. If that returns a context, the driver has freed
// all of its blocks.
void allocator_destroy_context(CUcontext (*destroy)(void *), void *argument);

// If this has changed since the start of a call that ran out of memory, a second attempt may
// succeed.
extern atomic_uint allocator_release_count;

// The rest is for allocator.c. Each function that calls the driver or locks the block table
// requires that the table is unlocked.

// The arguments of allocator_init.
extern allocator_free_function *block_driver_free;
extern void (*block_release_cache)(void);
extern bool block_sees_all_calls;

// These enclose the calls that would invalidate a stream capture. False while suspended.
bool block_begin_synchronizing(void);
void block_end_synchronizing(void);
bool block_is_suspended(void);

// cuCtxSynchronize, unless the allocator is suspended. Returns whether it has waited.
bool block_synchronize(void);

bool block_query_buffer_id(uintptr_t address, unsigned long long *id);

// Whether the driver has freed the block, as in a reset that libcuwhy cannot see.
bool block_is_stale(const struct block *block);

// Makes the driver's call that frees `allocation`, with its context current.
CUresult block_free_in_own_context(const struct allocation *allocation);

// Locks the table, and returns the live block that contains `address`, or NULL. It first releases a
// cached block there, so that the driver's answers about `address` are those without a cache.
struct block *block_lock_and_find_live(uintptr_t address);

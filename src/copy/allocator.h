// The caching allocator behind boost and <cuwhy/allocator.h>. Requires cuda_api_load.
#pragma once

#include "copy/block_release.h"

// Sets `address`, and `pitch` if the call has one, for the request in `allocation`.
typedef CUresult allocator_allocate_function(struct allocation *allocation, const void *argument);

// Only the first call has an effect. `release_cache` is allocator_release_all, or a variant with a
// timeout, for a request that needs the cached memory. `sees_all_calls` promises that the caller
// reports each capture and each destruction of a context.
void allocator_init(allocator_free_function *driver_free, void (*release_cache)(void),
                    bool sees_all_calls);

// The other functions require this. It is false before allocator_init, and in a forked child.
extern atomic_bool allocator_is_usable;

// Completes `allocation`, of which the caller has set `request`, with `bytes` above 0.
CUresult allocator_allocate(struct allocation *allocation,
                            allocator_allocate_function *driver_allocate, const void *argument);

// Waits and fails as the driver's free does, for any `address`. `may_cache` asserts that a wait for
// the current context covers all GPU work that can use an unshared block of this kind.
CUresult allocator_free(enum allocation_kind kind, uintptr_t address, bool may_cache);

// Call this before `address` is passed to the driver. If it is in a cached block, this releases the
// block and may block. A live block becomes shared, and so is never cached, if `is_exported`, or if
// `user` is neither NULL nor its context. Returns the live allocation, or else zeros.
struct allocation allocator_note_use(uintptr_t address, bool is_exported, CUcontext user);

// The live allocation that starts at `address`, or else zeros.
struct allocation allocator_find_live(uintptr_t address);

// The bytes that are cached on the current context's GPU.
size_t allocator_get_cached_device_bytes(void);

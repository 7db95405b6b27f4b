// Releases cached allocations without making the program wait.
//
// The driver's free waits for all work in its context, and can block other threads' calls until
// then. A kernel may in turn be waiting for one of those calls. So blocks are released only while
// their contexts are idle, and no thread can submit work.
#pragma once

#include "copy/allocator.h"

enum { DRAIN_NOT_PRIMARY = -1 };

// `device` is that of a primary context, or DRAIN_NOT_PRIMARY.
void drain_add_context(CUcontext context, CUdevice device);

// Removes `context`, or for NULL the primary context of `device`. Returns it, or NULL if unknown.
CUcontext drain_remove_context(CUcontext context, CUdevice device);

// False for a green context, whose allocations outlive it.
bool drain_knows_context(CUcontext context);

int drain_count_contexts(void);
void drain_note_peer_access(void);

// Whether only its own context can use a block of `kind`, and the driver can test that for
// idleness.
bool drain_can_cache(enum allocation_kind kind);

// These enclose a call that submits GPU work while blocks are cached.
void drain_begin_submission(void);
void drain_end_submission(void);

// Releases the cached blocks whose contexts are idle.
void drain_release_idle(void);

// Call this after the program has waited for the GPU, which may be idle only at such moments.
void drain_note_synchronization(void);

// Starts the thread that releases expired blocks, unless it is running. It ends when the cache is
// empty. Call this right after the free that cached a block.
void drain_start_thread(void);

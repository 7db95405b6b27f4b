// What each wrapped driver call does, and which argument holds what.
#pragma once

#include "base/event_kinds.h"
#include "driver/hook_list.h"

#include <stdbool.h>
#include <stdint.h>

enum hook_id {
#define ONE(name, suffix, ...) HOOK_##name##suffix,
#define TWO(name, suffix, per_thread, ...) HOOK_##name##suffix, HOOK_##name##suffix##per_thread,
    HOOK_LIST(ONE, TWO)
#undef ONE
#undef TWO
        HOOK_COUNT,
    // Stands for a call that the runtime refused before it reached the driver.
    HOOK_RUNTIME = HOOK_COUNT,
    // Stands for a launch whose program counters were sampled, in place of tracing its kernel.
    HOOK_SAMPLED_LAUNCH,
    HOOK_TABLE_SIZE,
    // The wrappers from here to HOOK_COUNT record nothing.
    FIRST_BOOST_ONLY_HOOK = HOOK_PointerGetAttribute
};

// Calls that take a structure where others take plain arguments.
enum hook_layout {
    LAYOUT_PLAIN,
    LAYOUT_2D,
    LAYOUT_3D,
    LAYOUT_BATCH,
    LAYOUT_3D_BATCH,
    LAYOUT_LAUNCH_CONFIG,
};

// Those up to CREATES_STREAM return a handle through the first argument.
enum hook_effect {
    NO_EFFECT,
    RETURNS_MEMORY,
    LOADS_IMAGE,
    LOADS_FILE,
    DERIVES_HANDLE,
    NAMES_KERNEL,
    CREATES_STREAM,
    BEGINS_CAPTURE,
    ENDS_CAPTURE,
    SWITCHES_CONTEXT,
};

struct hook {
    const char *name, *symbol; // "cuMemcpyHtoD", "cuMemcpyHtoD_v2_ptds"
    int version;
    bool per_thread;   // stream 0 means the calling thread's default stream
    bool only_if_slow; // frequent and quick, but now and then it loads code or waits
    uint8_t kind, direction, memory, layout, effect;
    // Arguments by position, from 1. The size is bytes x rows << element_shift.
    uint8_t stream, object, host, bytes, rows;
    uint8_t element_shift;
    // For boost: the argument that names an allocation, unless the call copies or sets memory.
    uint8_t pointer;
    bool exports; // the allocation passes out of the allocator's sight
};

extern const struct hook hooks[HOOK_TABLE_SIZE];

// The id of the hook whose exported symbol is `symbol`, or -1.
int hooks_find_symbol(const char *symbol);

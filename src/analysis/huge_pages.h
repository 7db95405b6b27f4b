// Large arrays in transparent huge pages. With small pages, faults take a tenth of the time of a
// large analysis.
#pragma once

#include "base/memory.h"

// An array that reaches this many items is likely to become large.
enum { MIN_LARGE_ARRAY_COUNT = 1 << 12 };

// Returns `size` bytes that begin with the first `used_size` of `memory`, which is freed. The rest
// is uninitialized, and takes no memory until it is written.
void *huge_pages_reallocate(void *memory, size_t used_size, size_t size);

// Call it before each push. Once the array is large, this reserves `max_count` items at once.
#define ARRAY_RESERVE_IF_LARGE(array, max_count)                                               \
    do {                                                                                       \
        if ((array)->count == MIN_LARGE_ARRAY_COUNT && (array)->capacity < (max_count)) {      \
            (array)->capacity = (max_count);                                                   \
            (array)->items =                                                                   \
                huge_pages_reallocate((array)->items, (array)->count * sizeof *(array)->items, \
                                      (array)->capacity * sizeof *(array)->items);             \
        }                                                                                      \
    } while (0)

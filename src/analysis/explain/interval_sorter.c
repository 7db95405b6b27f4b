#include "analysis/explain/interval_sorter.h"

#include "analysis/huge_pages.h"
#include "base/macros.h"
#include "base/min_heap.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { RADIX_BITS = 11, RADIX = 1 << RADIX_BITS, READ_COUNT = 256 };

static const size_t BLOCK_BYTES = INTERVAL_BLOCK_COUNT * sizeof(struct interval);

// The merge position in one sorted block.
struct cursor {
    int64_t start; // of `next`; the heap's key
    const struct interval *next, *end;
    struct interval *window;
    size_t offset, end_offset; // in the file
};

// A radix sort: with several streams, qsort took a tenth of the whole analysis.
static void sort_buffer(struct interval_sorter *sorter)
{
    if (!sorter->is_unsorted)
        return;
    int64_t min_start = INT64_MAX, max_start = INT64_MIN;
    ARRAY_FOREACH (interval, &sorter->buffer) {
        min_start = MIN(min_start, interval->start);
        max_start = MAX(max_start, interval->start);
    }
    struct interval *spare =
        huge_pages_reallocate(NULL, 0, sorter->buffer.capacity * sizeof *spare);
    for (int shift = 0; shift < 63 && (max_start - min_start) >> shift; shift += RADIX_BITS) {
        struct interval *items = sorter->buffer.items, *end = items + sorter->buffer.count;
        size_t offsets[RADIX + 1] = {0};
        for (const struct interval *item = items; item < end; item++)
            offsets[1 + ((item->start - min_start) >> shift & (RADIX - 1))]++;
        for (int digit = 1; digit < RADIX; digit++)
            offsets[digit] += offsets[digit - 1];
        for (const struct interval *item = items; item < end; item++)
            spare[offsets[(item->start - min_start) >> shift & (RADIX - 1)]++] = *item;
        sorter->buffer.items = spare;
        spare = items;
    }
    free(spare);
    sorter->is_unsorted = false;
}

static void spill_buffer(struct interval_sorter *sorter)
{
    if (!sorter->has_file) {
        const char *directory = getenv("TMPDIR");
        sorter->file =
            open(directory ? directory : "/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
        sorter->has_file = sorter->file >= 0;
    }
    sort_buffer(sorter);
    if (write(sorter->file, sorter->buffer.items, BLOCK_BYTES) == (ssize_t)BLOCK_BYTES) {
        sorter->block_count++;
        sorter->buffer.count = 0;
    }
}

void interval_sorter_add(struct interval_sorter *sorter, struct interval interval)
{
    ARRAY_RESERVE_IF_LARGE(&sorter->buffer, INTERVAL_BLOCK_COUNT);
    struct interval *slot = ARRAY_PUSH(&sorter->buffer);
    sorter->is_unsorted |= sorter->buffer.count > 1 && slot[-1].start > interval.start;
    *slot = interval;
    if (sorter->buffer.count == INTERVAL_BLOCK_COUNT)
        spill_buffer(sorter);
}

// Returns false at the end of the block, and after a read error, which leaves `offset` unchanged.
static bool load_next(int file, struct cursor *cursor)
{
    if (cursor->next == cursor->end) {
        size_t size = READ_COUNT * sizeof *cursor->window;
        if (cursor->offset == cursor->end_offset ||
            pread(file, cursor->window, size, (off_t)cursor->offset) != (ssize_t)size)
            return false;
        cursor->offset += size;
        cursor->next = cursor->window;
        cursor->end = cursor->window + READ_COUNT;
    }
    cursor->start = cursor->next->start;
    return true;
}

bool interval_sorter_visit(struct interval_sorter *sorter,
                           void (*visit)(void *context, const struct interval *), void *context)
{
    struct interval *windows = xcalloc(sorter->block_count * READ_COUNT + 1, sizeof *windows);
    ARRAY(struct cursor) heap = {0};
    size_t remaining_count = sorter->block_count * INTERVAL_BLOCK_COUNT + sorter->buffer.count;
    sort_buffer(sorter);
    for (size_t i = 0; i < sorter->block_count; i++) {
        struct cursor cursor = {.window = windows + i * READ_COUNT,
                                .offset = i * BLOCK_BYTES,
                                .end_offset = (i + 1) * BLOCK_BYTES};
        if (load_next(sorter->file, &cursor))
            HEAP_PUSH(&heap, &cursor);
    }
    if (sorter->buffer.count) {
        const struct interval *first = sorter->buffer.items;
        struct cursor cursor = {first->start, first, .end = first + sorter->buffer.count};
        HEAP_PUSH(&heap, &cursor);
    }
    for (; heap.count; remaining_count--) {
        struct cursor cursor = heap.items[0];
        visit(context, cursor.next++);
        if (load_next(sorter->file, &cursor))
            HEAP_REPLACE_MIN(&heap, &cursor);
        else
            HEAP_POP(&heap);
    }
    free(heap.items);
    free(windows);
    return remaining_count == 0;
}

void interval_sorter_free(struct interval_sorter *sorter)
{
    if (sorter->has_file)
        close(sorter->file);
    free(sorter->buffer.items);
}

#include "analysis/huge_pages.h"

#include "base/macros.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 * MIB };

void *huge_pages_reallocate(void *memory, size_t used_size, size_t size)
{
    // The kernel uses a huge page only for an aligned range that lies wholly within the array.
    size_t rounded_size = (size + HUGE_PAGE_BYTES - 1) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    void *larger =
        size >= HUGE_PAGE_BYTES / 4 ? aligned_alloc(HUGE_PAGE_BYTES, rounded_size) : NULL;
    if (larger)
        madvise(larger, rounded_size, MADV_HUGEPAGE);
    else
        larger = xcalloc(size, 1);
    if (used_size)
        memcpy(larger, memory, used_size);
    free(memory);
    return larger;
}

#include "copy/pages.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/system_file.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MIN_PAGE_BYTES = 4096, TOUCH_PREFETCH_BYTES = 8 * MIN_PAGE_BYTES, MAPPING_SAMPLES = 16 };

// Writing one byte allocates a whole huge page, which would inflate a sparse mapping. So the
// mapping's untouched rest may be at most this many times the target.
enum { MAX_UNTOUCHED_RATIO = 4 };

// One line of /proc/self/maps is read per this many bytes of the target. Reading it takes about 5%
// of the driver's time for those bytes.
static const size_t BYTES_PER_LINE = 16 * KIB;

static const int64_t READ_AHEAD_PAUSE_NS = SECOND;

static char *align_down_to_page(char *address)
{
    return address - (uintptr_t)address % (uintptr_t)getpagesize();
}

// Takes a write fault and leaves the value, which another thread may be reading. A separate load
// would map the zero page, and so cost a second fault; a locked instruction would serialize the
// cache misses.
static void touch_for_write(volatile char *byte)
{
#ifdef __x86_64__
    __asm__ volatile("orb $0, %0" : "+m"(*byte) : : "cc");
#else
    __atomic_fetch_or(byte, 0, __ATOMIC_RELAXED);
#endif
}

void copy_pages_touch(const struct copy_request *request, size_t from, size_t to)
{
    uintptr_t touched = 0; // rows that share a page need one touch
    bool has_gaps = request->host_pitch != request->width;
    while (from < to) {
        size_t run_bytes =
            has_gaps ? MIN(to - from, request->width - from % request->width) : to - from;
        volatile char *row = copy_request_host_address(request, from);
        uintptr_t start = (uintptr_t)row;
        for (size_t offset = MAX(start, touched) - start; offset < run_bytes;
             offset = touched - start) {
            if (request->upload)
                (void)row[offset];
            else
                touch_for_write(row + offset);
            touched = ((start + offset) | (MIN_PAGE_BYTES - 1)) + 1;
            // Each touch waits for a cache miss. A prefetch overlaps them, and never faults.
            __builtin_prefetch((char *)(touched + TOUCH_PREFETCH_BYTES));
        }
        from += run_bytes;
        uintptr_t next_row = start + run_bytes + request->host_pitch - request->width;
        if (touched > next_row)
            from += (touched - next_row) / request->host_pitch * request->width;
    }
}

bool copy_pages_populate(char *start, size_t bytes, bool writable)
{
    char *page = align_down_to_page(start);
    return madvise(page, (size_t)(start - page) + bytes,
                   writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
}

static struct rusage get_thread_usage(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage;
}

long copy_pages_count_faults(void)
{
    struct rusage usage = get_thread_usage();
    return usage.ru_minflt + usage.ru_majflt;
}

static bool is_nonresident(char *address)
{
    unsigned char present = 1;
    mincore(align_down_to_page(address), 1, &present);
    return !(present & 1);
}

static bool is_range_resident(char *start, size_t bytes)
{
    unsigned char pages[COPY_HUGE_PAGE / MIN_PAGE_BYTES], is_resident = 1;
    size_t page_count = howmany(bytes, (size_t)getpagesize());
    if (mincore(start, bytes, pages) != 0)
        return false;
    for (size_t i = 0; i < page_count; i++)
        is_resident &= pages[i];
    return is_resident;
}

// mincore reports all pages of a file as resident if the process may not write it. Only a major
// fault reveals that they are not.
void copy_pages_map_cached(char *start, size_t bytes)
{
    static _Atomic int64_t resume_ns;
    if (clock_now_ns() < resume_ns || !is_range_resident(start, bytes))
        return;
    long earlier_faults = get_thread_usage().ru_majflt;
    copy_pages_populate(start, bytes, false);
    if (get_thread_usage().ru_majflt > earlier_faults)
        resume_ns = clock_now_ns() + READ_AHEAD_PAUSE_NS;
}

bool copy_pages_would_fault(const struct copy_request *request)
{
    // Avoids the ends, where an allocator writes its metadata.
    size_t samples[] = {request->bytes / 4, request->bytes / 4 * 3};
    // mincore counts a file's cached pages as present, mapped or not. A touch tells them apart,
    // but would cost a download's target the chance of a huge page.
    if (request->upload) {
        long before = copy_pages_count_faults();
        for (size_t i = 0; i < COUNT_OF(samples); i++)
            copy_pages_touch(request, samples[i], samples[i] + 1);
        return copy_pages_count_faults() > before;
    }
    return is_nonresident(copy_request_host_address(request, samples[0])) ||
           is_nonresident(copy_request_host_address(request, samples[1]));
}

static size_t estimate_untouched(uintptr_t first, uintptr_t end)
{
    size_t step = (end - first) / MAPPING_SAMPLES, bytes = 0;
    for (size_t i = 0; i < MAPPING_SAMPLES; i++)
        bytes += is_nonresident((char *)(first + i * step + step / 2)) ? step : 0;
    return bytes;
}

enum huge_page_mode { MODE_UNKNOWN, MODE_NEVER, MODE_MADVISE, MODE_ALWAYS };

static enum huge_page_mode get_huge_page_mode(void)
{
    static _Atomic enum huge_page_mode mode;
    if (mode == MODE_UNKNOWN) {
        char modes[64];
        system_file_read_text(modes, sizeof modes, "/sys/kernel/mm/transparent_hugepage/enabled");
        mode = strstr(modes, "[madvise]")  ? MODE_MADVISE
               : strstr(modes, "[always]") ? MODE_ALWAYS
                                           : MODE_NEVER;
    }
    return prctl(PR_GET_THP_DISABLE, 0L, 0L, 0L, 0L) == 0 ? mode : MODE_NEVER;
}

bool copy_pages_are_huge_by_default(void)
{
    return get_huge_page_mode() == MODE_ALWAYS;
}

// Whether the pages on both sides of `boundary` belong to one mapping. Growing them in place always
// fails, because the next page is mapped too: with ENOMEM if they do, and EFAULT if not.
static bool is_inside_mapping(uintptr_t boundary)
{
    size_t page = (size_t)getpagesize();
    return mremap((void *)(boundary - page), 2 * page, 3 * page, 0) == MAP_FAILED &&
           errno == ENOMEM;
}

// Advises the mapping [start, end) as a whole, unless it has MADV_NOHUGEPAGE. Advice for a part
// would split it permanently, and mremap would then refuse the whole.
//
// Only /proc/self/smaps lists that flag, and reading it walks the page tables, which can take
// longer than the copy. So `block`, a huge page's range within the target, gets MADV_NOHUGEPAGE. If
// the mapping has the flag, nothing changes. Otherwise it splits, and MADV_HUGEPAGE merges it
// again. Advice for `block` alone merges it only if the mapping already had MADV_HUGEPAGE.
static enum copy_page_advice advise_mapping(uintptr_t start, uintptr_t end, uintptr_t block)
{
    uintptr_t boundary = block + COPY_HUGE_PAGE;
    if (!is_inside_mapping(boundary) ||
        madvise((void *)block, COPY_HUGE_PAGE, MADV_NOHUGEPAGE) != 0 || is_inside_mapping(boundary))
        return COPY_PAGES_SMALL;
    if (madvise((void *)block, COPY_HUGE_PAGE, MADV_HUGEPAGE) == 0 && is_inside_mapping(boundary))
        return COPY_PAGES_ALREADY_HUGE;
    madvise((void *)start, end - start, MADV_HUGEPAGE);
    return COPY_PAGES_MADE_HUGE;
}

enum copy_page_advice copy_pages_advise_huge(char *target, size_t bytes)
{
    enum huge_page_mode mode = get_huge_page_mode();
    enum copy_page_advice advice = mode == MODE_ALWAYS ? COPY_PAGES_ALREADY_HUGE : COPY_PAGES_SMALL;
    // With "c", a thread cannot be cancelled here, where it holds the device's lock.
    FILE *maps = mode == MODE_MADVISE ? fopen("/proc/self/maps", "rce") : NULL;
    if (!maps)
        return advice;
    // The kernel formats only what is read, and new blocks come early in the list.
    char *line = NULL, *rest;
    size_t capacity = 0, lines_left = bytes / BYTES_PER_LINE;
    size_t max_untouched = (1 + MAX_UNTOUCHED_RATIO) * bytes;
    uintptr_t target_end = (uintptr_t)target + bytes, end = 0;
    while (end < target_end && lines_left-- > 0 && getline(&line, &capacity, maps) > 0) {
        uintptr_t start = strtoull(line, &rest, 16);
        end = strtoull(rest + 1, &rest, 16);
        uintptr_t block = roundup(MAX(start, (uintptr_t)target), COPY_HUGE_PAGE);
        // Private, writable and anonymous: on a file the advice would change the readahead.
        if (block + COPY_HUGE_PAGE + 2 * (size_t)getpagesize() <= MIN(end, target_end) &&
            strstr(rest, " rw-p 00000000 00:00 0 ") == rest &&
            (end - start <= max_untouched || estimate_untouched(start, end) <= max_untouched)) {
            enum copy_page_advice result = advise_mapping(start, end, block);
            advice = MAX(advice, result);
        }
    }
    free(line);
    fclose(maps);
    return advice;
}

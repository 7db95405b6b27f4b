// Page faults and huge pages in the program's buffer.
//
// A worker blocks all signals, so a fault there would end the process past the program's handler.
// Each page is therefore either touched by the calling thread first, which faults as it would in
// the driver, or populated, which reports a bad page as an error.
#pragma once

#include "copy/request.h"

#define COPY_HUGE_PAGE ((size_t)2 << 20)

// Faults in each page of these offsets, for writing in a download. No byte changes its value.
void copy_pages_touch(const struct copy_request *request, size_t from, size_t to);

// The number of page faults that the calling thread has taken, also by populating.
long copy_pages_count_faults(void);

// MADV_POPULATE_READ or _WRITE. Returns false for an inaccessible page, and before Linux 5.14.
bool copy_pages_populate(char *start, size_t bytes, bool writable);

// Maps the range for reading if all of it is in the page cache. `start` is page-aligned, and
// `bytes` at most COPY_HUGE_PAGE.
void copy_pages_map_cached(char *start, size_t bytes);

// Whether a sample of the buffer is not mapped yet: never written, swapped out, or part of a file.
bool copy_pages_would_fault(const struct copy_request *request);

enum copy_page_advice {
    COPY_PAGES_SMALL,
    COPY_PAGES_MADE_HUGE,
    COPY_PAGES_ALREADY_HUGE, // by earlier advice, or by the system's setting
};

// Sets MADV_HUGEPAGE on the private anonymous mappings that hold an untouched target, unless the
// program has opted out of huge pages there, or they could waste memory.
enum copy_page_advice copy_pages_advise_huge(char *target, size_t bytes);

// Whether the system gives huge pages to anonymous memory without advice.
bool copy_pages_are_huge_by_default(void);

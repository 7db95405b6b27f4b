// The counters of `cuwhy boost`, in a file that every process of the command maps.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

// Holds the file's path, and so also turns boost on.
#define BOOST_ENV "CUWHY_BOOST"

struct boost_counters {
    // Pageable copies whose effective size is at least COPY_MIN_BYTES, and boosted memcpy calls.
    _Atomic uint64_t boosted_copies, boosted_bytes;
    _Atomic uint64_t driver_copies, driver_bytes;

    // The sums of each boosted copy's `struct copy_cost`.
    _Atomic int64_t copy_ns;
    _Atomic uint64_t effective_bytes, small_page_bytes, huge_page_bytes;

    // Allocations served from the cache, and pinned allocations built from huge pages.
    _Atomic uint64_t reused_allocations, huge_page_allocations;
    _Atomic int64_t allocation_saving_ns; // the driver's time for those calls, minus boost's
    _Atomic uint64_t release_timeouts;    // see boost_release.h

    atomic_bool driver_was_found; // by any process
};

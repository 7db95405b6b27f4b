#include "copy/allocation_history.h"

#include "base/map.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MAX_MAP_ENTRIES = 8192, RECENT_REQUEST_COUNT = 4096 };

// The second keys of `entries`.
enum { KEY_FREED_AT, KEY_ALLOCATION_DURATION, KEY_FREE_DURATION };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct map entries;

// A direct-mapped table. An entry has the upper half of a request's hash, and then `free_count` at
// the first such request.
static _Atomic uint64_t recent_requests[RECENT_REQUEST_COUNT];
static _Atomic uint32_t free_count;

struct allocation_history allocation_history_get(const struct allocation_request *request)
{
    uint64_t hash = allocation_hash(request);
    pthread_mutex_lock(&mutex);
    struct allocation_history history = {(int64_t)map_get(&entries, hash, KEY_FREED_AT),
                                         (int64_t)map_get(&entries, hash, KEY_ALLOCATION_DURATION),
                                         (int64_t)map_get(&entries, hash, KEY_FREE_DURATION)};
    pthread_mutex_unlock(&mutex);
    return history;
}

void allocation_history_put(const struct allocation_request *request,
                            struct allocation_history history)
{
    uint64_t hash = allocation_hash(request);
    pthread_mutex_lock(&mutex);
    if (entries.count >= MAX_MAP_ENTRIES)
        map_clear(&entries);
    map_put(&entries, hash, KEY_FREED_AT, (uint64_t)history.freed_at_ns);
    map_put(&entries, hash, KEY_ALLOCATION_DURATION, (uint64_t)MAX(history.allocation_ns, 1));
    if (history.free_ns > 0)
        map_put(&entries, hash, KEY_FREE_DURATION, (uint64_t)history.free_ns);
    pthread_mutex_unlock(&mutex);
}

void allocation_history_clear(void)
{
    pthread_mutex_lock(&mutex);
    map_clear(&entries);
    pthread_mutex_unlock(&mutex);
}

bool allocation_history_check_repeat(const struct allocation_request *request)
{
    uint64_t hash = allocation_hash(request);
    _Atomic uint64_t *slot = &recent_requests[hash % RECENT_REQUEST_COUNT];
    uint64_t previous = *slot, current = hash >> 32 << 32 | free_count;
    if (previous >> 32 == current >> 32)
        return previous != current;
    atomic_store_explicit(slot, current, memory_order_relaxed);
    return false;
}

void allocation_history_count_free(void)
{
    free_count++;
}

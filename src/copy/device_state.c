#include "copy/device_state.h"

#include "base/clock.h"
#include "base/macros.h"
#include "copy/cpu_budget.h"
#include "copy/pages.h"
#include "driver/gpu_facts.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { MAX_DEVICES = 64 };

static struct device_state *_Atomic device_states[MAX_DEVICES];
static atomic_int active_device_count;
static atomic_bool forked;

// A child has neither the workers nor the ring, and CUDA does not work there.
static void mark_forked(void)
{
    forked = true;
}

static struct device_state *device_state_create(int ordinal)
{
    struct gpu_facts facts;
    struct device_state *state;
    if (gpu_facts_query(ordinal, &facts) != CUWHY_OK || pthread_atfork(NULL, NULL, mark_forked) ||
        !(state = calloc(1, sizeof *state)))
        return NULL;
    struct cpu_budget budget = cpu_budget_compute(facts.pci_address);
    pthread_mutex_init(&state->lock, NULL);
    cost_model_init(&state->cost_model);
    state->coherent = facts.coherent;
    state->workers = budget.count - 1;
    state->cpus = budget.cpus;
    return state;
}

struct device_state *device_state_get(int ordinal)
{
    if (forked || ordinal < 0 || ordinal >= MAX_DEVICES)
        return NULL;
    struct device_state *existing = device_states[ordinal];
    if (existing)
        return existing;
    struct device_state *created = device_state_create(ordinal);
    if (atomic_compare_exchange_strong(&device_states[ordinal], &existing, created))
        return created;
    free(created);
    return existing;
}

static void touch_ring(void *ring, size_t page_index)
{
    for (size_t offset = 0; offset < COPY_HUGE_PAGE; offset += 4 * KIB)
        ((volatile char *)ring)[page_index * COPY_HUGE_PAGE + offset] = 0;
}

// The ring is our own mapping, which a context only pins: so it outlives any context.
static bool map_ring(struct device_state *state)
{
    char *mapping = mmap(NULL, COPY_RING_BYTES + COPY_HUGE_PAGE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return false;
    char *ring = mapping + -(uintptr_t)mapping % COPY_HUGE_PAGE;
    madvise(ring, COPY_RING_BYTES, MADV_DONTFORK);
    madvise(ring, COPY_RING_BYTES, MADV_HUGEPAGE);

    // The first touch decides a page's NUMA node, and the workers run on the GPU's node.
    size_t page_count = COPY_RING_BYTES / COPY_HUGE_PAGE;
    worker_pool_begin_job(state->pool, state->workers, touch_ring, ring);
    worker_pool_release_tasks(state->pool, page_count);
    bool on_gpu_node = state->workers == 0 || CPU_ISSET(sched_getcpu(), &state->cpus);
    for (int64_t start = clock_now_ns(); worker_pool_count_claimed(state->pool) < page_count;)
        if (on_gpu_node || clock_now_ns() - start > 20 * MILLISECOND)
            worker_pool_run_task(state->pool);
    worker_pool_end_job(state->pool, 0);

    state->can_populate = copy_pages_populate(ring, 1, true);
    state->demoting_memcpy = memcpy_select_demoting();
    state->ring = ring;
    return true;
}

static bool bind_context(struct device_state *state, unsigned long long context)
{
    struct context_resources resources = {.pinned = true, .context = context};
    CUevent *events[COPY_MAX_INFLIGHT_CHUNKS + COPY_MAX_INFLIGHT_REGIONS];
    for (int i = 0; i < COPY_MAX_INFLIGHT_CHUNKS; i++)
        events[i] = &resources.chunk_events[i];
    for (int i = 0; i < COPY_MAX_INFLIGHT_REGIONS; i++)
        events[COPY_MAX_INFLIGHT_CHUNKS + i] = &resources.inflight[i].released;

    size_t created = 0;
    while (created < COUNT_OF(events) &&
           cuda.EventCreate(events[created], CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS)
        created++;
    if (created == COUNT_OF(events) &&
        cuda.MemHostRegister(state->ring, COPY_RING_BYTES,
                             CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP) ==
            CUDA_SUCCESS) {
        state->resources = resources;
        return true;
    }
    while (created > 0)
        cuda.EventDestroy(*events[--created]);
    return false;
}

static bool device_state_prepare(struct device_state *state)
{
    // A context handle is reused after a reset, but its id is not.
    unsigned long long context;
    if (cuda.CtxGetId(NULL, &context) != CUDA_SUCCESS)
        return false;
    if (state->resources.pinned) {
        if (state->resources.context == context)
            return !state->resources.poisoned;
        // The ring stays pinned for as long as its context lives.
        struct copy_pointer ring;
        if (!copy_pointer_query((CUdeviceptr)state->ring, &ring) || ring.type)
            return false;
        state->resources.pinned = false;
    }
    if (!state->pool)
        state->pool = worker_pool_create(state->workers, &state->cpus);
    bool ready = state->pool && (state->ring || map_ring(state)) && bind_context(state, context);
    cost_model_record_init(&state->cost_model, ready);
    return ready;
}

// The lock holder saturates the bus, so waiting for a copy of similar size is faster than the
// driver.
static bool device_state_lock(struct device_state *state, size_t bytes)
{
    if (pthread_mutex_trylock(&state->lock) == 0)
        return true;
    if (state->holder_bytes / 3 > bytes)
        return false;
    struct timespec deadline = clock_make_realtime_deadline(cost_estimate_driver_ns(bytes));
    return pthread_mutex_timedlock(&state->lock, &deadline) == 0;
}

bool device_state_acquire(struct device_state *state, size_t bytes)
{
    if (!device_state_lock(state, bytes))
        return false;
    state->holder_bytes = bytes;
    active_device_count++;
    if (device_state_prepare(state))
        return true;
    device_state_release(state);
    return false;
}

void device_state_release(struct device_state *state)
{
    active_device_count--;
    pthread_mutex_unlock(&state->lock);
}

int device_state_count_workers(const struct device_state *state)
{
    int threads = (state->workers + 1) / active_device_count;
    return CLAMP(threads - 1, 0, worker_pool_get_size(state->pool));
}

static bool region_is_released(struct inflight_region *region)
{
    if (region->to && cuda.EventQuery(region->released) == CUDA_SUCCESS)
        region->from = region->to = 0;
    return !region->to;
}

char *ring_reserve(struct device_state *state, size_t bytes, size_t span)
{
    size_t from = state->cursor + bytes <= span ? state->cursor : 0, to = from + bytes;
    for (int i = 0; i < COPY_MAX_INFLIGHT_REGIONS; i++) {
        struct inflight_region *region = &state->resources.inflight[i];
        if (region->from < to && from < region->to && !region_is_released(region))
            return NULL;
    }
    state->cursor = roundup(to, 4 * KIB);
    return state->ring + from;
}

static struct inflight_region *find_free_region(struct device_state *state)
{
    for (int i = 0; i < COPY_MAX_INFLIGHT_REGIONS; i++)
        if (region_is_released(&state->resources.inflight[i]))
            return &state->resources.inflight[i];
    return NULL;
}

bool ring_can_mark_inflight(struct device_state *state)
{
    return find_free_region(state) != NULL;
}

bool ring_mark_inflight(struct device_state *state, const char *start, size_t bytes,
                        CUstream stream)
{
    struct inflight_region *region = find_free_region(state);
    if (!region || cuda.EventRecord(region->released, stream) != CUDA_SUCCESS)
        return false;
    region->from = (size_t)(start - state->ring);
    region->to = region->from + bytes;
    return true;
}

void ring_recover(struct device_state *state, CUstream stream)
{
    if (cuda.StreamSynchronize(stream) != CUDA_SUCCESS)
        state->resources.poisoned = true;
}

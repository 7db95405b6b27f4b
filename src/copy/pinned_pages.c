#include "copy/pinned_pages.h"

#include "base/macros.h"
#include "base/system_file.h"
#include "copy/device_state.h"
#include "copy/pages.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 // Linux 6.1
#endif

// Each MADV_COLLAPSE call interrupts all CPUs, so a thread gets few, large slices.
enum { SLICES_PER_THREAD = 4 };

struct fault_job {
    char *start;
    size_t bytes, slice_bytes;
    atomic_bool has_failed;
};

// The driver's pinned memory is a shared mapping, which a forked child neither copies nor loses.
static char *map_shared(size_t bytes)
{
    char *range = mmap(NULL, bytes + COPY_HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (range == MAP_FAILED)
        return NULL;
    size_t padding = -(uintptr_t)range % COPY_HUGE_PAGE;
    if (mmap(range + padding, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED,
             -1, 0) == MAP_FAILED) {
        munmap(range, bytes + COPY_HUGE_PAGE);
        return NULL;
    }
    if (padding)
        munmap(range, padding);
    munmap(range + padding + bytes, COPY_HUGE_PAGE - padding);
    return range + padding;
}

// By default a fault in shared memory never allocates a huge page, but MADV_COLLAPSE does. It needs
// one small page in each huge page's range. Registration faults whatever is left.
static void fault_slice(void *argument, size_t slice_index)
{
    struct fault_job *job = argument;
    char *slice = job->start + slice_index * job->slice_bytes;
    size_t bytes = MIN(job->slice_bytes, job->bytes - slice_index * job->slice_bytes);
    for (size_t offset = 0; offset < bytes && !job->has_failed; offset += COPY_HUGE_PAGE)
        if (!copy_pages_populate(slice + offset, 1, true))
            job->has_failed = true;
    if (job->has_failed)
        return;
    // EAGAIN means that the kernel had a temporary reference to a page.
    if (madvise(slice, bytes, MADV_COLLAPSE) != 0 && errno == EAGAIN)
        madvise(slice, bytes, MADV_COLLAPSE);
    if (!copy_pages_populate(slice, bytes, true))
        job->has_failed = true;
}

// Uses the copy engine's workers, which run on the GPU's NUMA node.
static bool fault_in_parallel(struct device_state *state, char *start, size_t bytes)
{
    size_t max_slice_count = (size_t)SLICES_PER_THREAD * (WORKER_POOL_MAX_WORKERS + 1);
    struct fault_job job = {.start = start,
                            .bytes = bytes,
                            .slice_bytes =
                                roundup(howmany(bytes, max_slice_count), COPY_HUGE_PAGE)};
    size_t slice_count = howmany(bytes, job.slice_bytes);
    if (pthread_mutex_trylock(&state->lock) != 0) {
        for (size_t i = 0; i < slice_count; i++)
            fault_slice(&job, i);
        return !job.has_failed;
    }
    state->holder_bytes = bytes;
    if (!state->pool)
        state->pool = worker_pool_create(state->workers, &state->cpus);
    if (state->pool) {
        worker_pool_begin_job(state->pool, state->workers, fault_slice, &job);
        worker_pool_release_tasks(state->pool, slice_count);
        while (worker_pool_run_task(state->pool))
            continue;
        worker_pool_end_job(state->pool, 0);
    }
    pthread_mutex_unlock(&state->lock);
    return !job.has_failed;
}

// MADV_COLLAPSE would override the system's "never". With a length of 0, madvise only checks
// whether the kernel knows the advice.
static bool has_huge_pages(void)
{
    char modes[64];
    return system_file_read_text(modes, sizeof modes,
                                 "/sys/kernel/mm/transparent_hugepage/enabled") &&
           !strstr(modes, "[never]") && madvise(NULL, 0, MADV_COLLAPSE) == 0;
}

// Otherwise registered memory has another address on the GPU, which allocated memory never has.
static bool all_devices_use_host_pointers(void)
{
    int device_count, is_supported = cuda.DeviceGetCount(&device_count) == CUDA_SUCCESS;
    for (int device = 0; is_supported && device < device_count; device++)
        if (cuda.DeviceGetAttribute(&is_supported,
                                    CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM,
                                    device) != CUDA_SUCCESS)
            return false;
    return is_supported;
}

void *pinned_pages_allocate(size_t bytes, unsigned flags)
{
    CUdevice device;
    if (flags & ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP) || !has_huge_pages() ||
        !all_devices_use_host_pointers() || cuda.CtxGetDevice(&device) != CUDA_SUCCESS)
        return NULL;
    struct device_state *state = device_state_get(device);
    size_t mapped_bytes = roundup(bytes, COPY_HUGE_PAGE);
    char *start = state && !state->coherent ? map_shared(mapped_bytes) : NULL;
    // With unified addressing, cuMemHostAlloc's memory is always portable and mapped.
    if (!start || (fault_in_parallel(state, start, mapped_bytes) &&
                   cuda.MemHostRegister(start, bytes,
                                        CU_MEMHOSTREGISTER_PORTABLE |
                                            CU_MEMHOSTREGISTER_DEVICEMAP) == CUDA_SUCCESS))
        return start;
    pinned_pages_unmap(start, bytes);
    return NULL;
}

void pinned_pages_unmap(void *address, size_t bytes)
{
    munmap(address, roundup(bytes, COPY_HUGE_PAGE));
}

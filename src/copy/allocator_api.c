// <cuwhy/allocator.h>. Unlike boost, it sees none of the program's other CUDA calls.
#include <cuwhy/allocator.h>

#include "copy/allocator.h"

static CUresult allocate_in_driver(struct allocation *allocation, const void *unused)
{
    (void)unused;
    size_t bytes = allocation->request.bytes;
    CUdeviceptr device = 0;
    void *host = NULL;
    CUresult result = allocation->request.kind == ALLOCATION_PINNED
                          ? cuda.MemHostAlloc(&host, bytes, 0)
                          : cuda.MemAlloc(&device, bytes);
    allocation->address = host ? (uintptr_t)host : device;
    return result;
}

static CUresult free_in_driver(enum allocation_kind kind, uintptr_t address)
{
    return kind == ALLOCATION_PINNED ? cuda.MemFreeHost((void *)address) : cuda.MemFree(address);
}

static cuwhy_status initialize_allocator(void)
{
    TRY(cuda_api_load(NULL));
    allocator_init(free_in_driver, allocator_release_all, false);
    return allocator_is_usable
               ? CUWHY_OK
               : status_fail(CUWHY_CUDA, "CUDA cannot be used in a forked child process");
}

// As the runtime API does.
static cuwhy_status ensure_current_context(CUcontext *context)
{
    if (cuda.CtxGetCurrent(context) == CUDA_SUCCESS && *context)
        return CUWHY_OK;
    TRY(cuda_api_init(&(int){0}));
    CUDA_TRY(DevicePrimaryCtxRetain, context, 0);
    return cuda_check(cuda.CtxSetCurrent(*context), "cuCtxSetCurrent");
}

static cuwhy_status allocate_memory(enum allocation_kind kind, size_t bytes, void **pointer)
{
    if (!bytes || !pointer)
        return status_fail(CUWHY_BAD_INPUT, bytes ? "pointer is NULL" : "bytes is 0");
    TRY(initialize_allocator());
    struct allocation allocation = {.request = {kind, bytes}};
    TRY(ensure_current_context(&allocation.request.context));
    CUresult result = allocator_allocate(&allocation, allocate_in_driver, NULL);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        allocator_release_and_suspend();
        result = allocator_allocate(&allocation, allocate_in_driver, NULL);
        allocator_resume();
    }
    if (cuda_check(result, kind == ALLOCATION_PINNED ? "cuMemHostAlloc" : "cuMemAlloc") != CUWHY_OK)
        return status_fail(CUWHY_CUDA, "cannot allocate %zu bytes: %s", bytes, cuwhy_last_error());
    *pointer = (void *)allocation.address;
    return CUWHY_OK;
}

cuwhy_status cuwhy_allocate_device(size_t bytes, void **pointer)
{
    return allocate_memory(ALLOCATION_DEVICE, bytes, pointer);
}

cuwhy_status cuwhy_allocate_pinned(size_t bytes, void **pointer)
{
    return allocate_memory(ALLOCATION_PINNED, bytes, pointer);
}

// Work on another GPU may use the block, and only the driver's free waits for that.
static bool has_several_active_devices(void)
{
    int device_count, active_count = 0;
    if (cuda.DeviceGetCount(&device_count) != CUDA_SUCCESS)
        return true;
    for (int device = 0; device_count > 1 && device < device_count; device++) {
        int is_active = 1;
        cuda.DevicePrimaryCtxGetState(device, &(unsigned){0}, &is_active);
        active_count += is_active;
    }
    return active_count > 1;
}

cuwhy_status cuwhy_free(void *pointer)
{
    if (!pointer)
        return CUWHY_OK;
    TRY(initialize_allocator());
    struct allocation allocation = allocator_find_live((uintptr_t)pointer);
    if (!allocation.address)
        return status_fail(CUWHY_BAD_INPUT, "pointer %p is not a live allocation of libcuwhy",
                           pointer);
    CUDA_TRY(CtxPushCurrent, allocation.request.context);
    CUresult result =
        allocator_free(allocation.request.kind, allocation.address, !has_several_active_devices());
    cuda.CtxPopCurrent(&(CUcontext){NULL});
    return cuda_check(result,
                      allocation.request.kind == ALLOCATION_PINNED ? "cuMemFreeHost" : "cuMemFree");
}

cuwhy_status cuwhy_empty_cache(void)
{
    TRY(initialize_allocator());
    allocator_release_all();
    return CUWHY_OK;
}

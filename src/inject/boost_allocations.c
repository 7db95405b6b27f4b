#include "inject/boost_allocations.h"

#include "copy/allocation_history.h"
#include "inject/arguments.h"
#include "inject/boost_drain.h"
#include "inject/boost_release.h"
#include "inject/boost_uses.h"
#include "inject/pc_sampling.h"

#include <pthread.h>

// Other flags make an array whose memory is mapped separately.
enum {
    REUSABLE_ARRAY_FLAGS = CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_CUBEMAP |
                           CUDA_ARRAY3D_TEXTURE_GATHER
};

// A GPU quota tool must see the free of each allocation that it has seen, so this does not use the
// table `cuda`.
static CUresult free_in_driver(enum allocation_kind kind, uintptr_t address)
{
    static const enum hook_id ids[] = {[ALLOCATION_DEVICE] = HOOK_MemFree_v2,
                                       [ALLOCATION_PINNED] = HOOK_MemFreeHost,
                                       [ALLOCATION_ARRAY] = HOOK_ArrayDestroy};
    return driver_binding_call(&(struct invocation){ids[kind], .arguments = {0, address}});
}

// 0 for compressed, packed and planar formats, which are not cached.
static size_t get_channel_bytes(CUarray_format format)
{
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4;
    default:
        return 0;
    }
}

static struct allocation_request describe_array(CUDA_ARRAY3D_DESCRIPTOR shape)
{
    size_t bytes = get_channel_bytes(shape.Format) * shape.NumChannels * shape.Width *
                   MAX(shape.Height, 1) * MAX(shape.Depth, 1);
    return (struct allocation_request){ALLOCATION_ARRAY,
                                       shape.Flags & ~REUSABLE_ARRAY_FLAGS ? 0 : bytes, shape.Flags,
                                       .shape = {shape.Width, shape.Height, shape.Depth,
                                                 (uint64_t)shape.Format << 32 | shape.NumChannels}};
}

// `bytes` is 0 for a call that the allocator must only pass on.
static struct allocation_request describe_request(const struct invocation *call)
{
    const word *arguments = call->arguments;
    const CUDA_ARRAY_DESCRIPTOR *plane = (const void *)arguments[2];
    switch (arguments[1] && arguments[2] ? call->id : HOOK_COUNT) {
    case HOOK_MemAlloc_v2:
        return (struct allocation_request){ALLOCATION_DEVICE, .bytes = arguments[2]};
    case HOOK_MemAllocPitch_v2:
        return (struct allocation_request){
            ALLOCATION_DEVICE, arguments_get_bytes(call),
            .shape = {arguments[3], arguments[4], (unsigned)arguments[5]}};
    case HOOK_MemAllocHost_v2:
        return (struct allocation_request){ALLOCATION_PINNED, .bytes = arguments[2]};
    case HOOK_MemHostAlloc:
        return (struct allocation_request){ALLOCATION_PINNED, arguments[2],
                                           .flags = (unsigned)arguments[3]};
    case HOOK_ArrayCreate_v2:
        return describe_array((CUDA_ARRAY3D_DESCRIPTOR){plane->Width, plane->Height, 0,
                                                        plane->Format, plane->NumChannels, 0});
    case HOOK_Array3DCreate_v2:
        return describe_array(*(const CUDA_ARRAY3D_DESCRIPTOR *)arguments[2]);
    default:
        return (struct allocation_request){0};
    }
}

static CUresult allocate_in_driver(struct allocation *allocation, const void *argument)
{
    const struct invocation *call = argument;
    CUresult result = pc_sampling_call(call);
    if (result == CUDA_SUCCESS) {
        allocation->address = *(const word *)call->arguments[1];
        allocation->pitch =
            call->id == HOOK_MemAllocPitch_v2 ? *(const size_t *)call->arguments[2] : 0;
    }
    return result;
}

static int execute_allocation(const struct invocation *call, struct boost_counters *counters)
{
    struct allocation allocation = {.request = describe_request(call)};
    if (!allocation.request.bytes ||
        cuda.CtxGetCurrent(&allocation.request.context) != CUDA_SUCCESS ||
        !drain_knows_context(allocation.request.context))
        return pc_sampling_call(call);
    CUresult result = allocator_allocate(&allocation, allocate_in_driver, call);
    if (result != CUDA_SUCCESS)
        return result;
    *(word *)call->arguments[1] = allocation.address;
    if (allocation.pitch)
        *(size_t *)call->arguments[2] = allocation.pitch;
    if (allocation.is_reused) {
        counters->reused_allocations++;
        counters->allocation_saving_ns += allocation.saving_ns;
    } else if (allocation.is_registered) {
        counters->huge_page_allocations++;
    }
    return result;
}

// A block occupies more than its size: its rows are padded, and it may keep a 2 MiB chunk mapped.
bool boost_allocations_is_oversized(const struct invocation *call)
{
    struct allocation_request request = describe_request(call);
    size_t max_cached_bytes =
        2 * (allocator_get_cached_device_bytes() + allocator_cached_count * 2 * MIB);
    size_t free_bytes;
    return request.bytes && request.kind != ALLOCATION_PINNED &&
           cuda.MemGetInfo(&free_bytes, &(size_t){0}) == CUDA_SUCCESS &&
           request.bytes > free_bytes + max_cached_bytes;
}

static int execute_free(enum allocation_kind kind, const struct invocation *call)
{
    if (!call->arguments[1])
        return pc_sampling_call(call);
    CUresult result = allocator_free(kind, call->arguments[1], drain_can_cache(kind));
    if (allocator_cached_count)
        drain_start_thread();
    return result;
}

// To the program, the allocator's registered memory must look like cuMemHostAlloc's.
static int execute_pointer_call(const struct invocation *call)
{
    bool depends_on_registration = call->id == HOOK_MemHostUnregister ||
                                   call->id == HOOK_MemHostRegister_v2 ||
                                   call->id == HOOK_MemHostGetFlags;
    if (!depends_on_registration && !allocator_cached_count && !boost_uses_is_export(call))
        return pc_sampling_call(call);
    struct allocation allocation = boost_uses_note_pointer(call);
    if (!allocation.is_registered)
        return pc_sampling_call(call);
    if (call->id == HOOK_MemHostUnregister)
        return CUDA_ERROR_INVALID_VALUE;
    int result = pc_sampling_call(call);
    // CUDA documents this query only for allocated memory, so it may fail for registered memory.
    if (call->id == HOOK_MemHostGetFlags && call->arguments[1] &&
        (result == CUDA_SUCCESS || result == CUDA_ERROR_INVALID_VALUE)) {
        *(unsigned *)call->arguments[1] = allocation.request.flags | CU_MEMHOSTALLOC_DEVICEMAP;
        return CUDA_SUCCESS;
    }
    return result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED ? CUDA_ERROR_INVALID_VALUE : result;
}

// The call must not wait for a busy GPU, so the blocks that remain cached are reported as free.
// Other threads may cache or release blocks meanwhile.
static int execute_memory_query(const struct invocation *call)
{
    size_t *free_bytes = (size_t *)call->arguments[1];
    const size_t *total_bytes = (const size_t *)call->arguments[2];
    drain_release_idle();
    size_t bytes_before = allocator_get_cached_device_bytes();
    int result = pc_sampling_call(call);
    size_t bytes_after = allocator_get_cached_device_bytes();
    allocation_history_clear();
    if (result == CUDA_SUCCESS && free_bytes)
        *free_bytes = MIN(*free_bytes + MIN(bytes_before, bytes_after),
                          total_bytes ? *total_bytes : SIZE_MAX);
    return result;
}

static bool is_capturing(const struct invocation *call)
{
    CUstreamCaptureStatus status;
    return cuda.StreamIsCapturing((CUstream)arguments_get_stream(call), &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

// During a capture only the driver knows which allocations and frees are legal.
static int execute_capture_call(const struct invocation *call)
{
    bool begins = hooks[call->id].effect == BEGINS_CAPTURE;
    bool was_capturing = !begins && is_capturing(call);
    if (begins) {
        drain_release_idle();
        allocator_suspend();
    }
    int result = pc_sampling_call(call);
    if (begins ? result != CUDA_SUCCESS
               : result == CUDA_SUCCESS || (was_capturing && !is_capturing(call)))
        allocator_resume();
    return result;
}

// A teardown is the writer: it must see whether a primary context has ended before another thread
// retains it again.
static pthread_rwlock_t context_lock = PTHREAD_RWLOCK_INITIALIZER;

struct teardown {
    const struct invocation *call;
    int result;
};

static CUcontext destroy_context(void *argument)
{
    struct teardown *teardown = argument;
    const struct invocation *call = teardown->call;
    CUdevice device = (CUdevice)call->arguments[1];
    int is_active = 0;
    if ((teardown->result = pc_sampling_call(call)) != CUDA_SUCCESS)
        return NULL;
    // cuCtxDetach pops the context if it has destroyed it.
    CUcontext current = NULL;
    if (call->id == HOOK_CtxDetach &&
        (cuda.CtxGetCurrent(&current) != CUDA_SUCCESS || current == (CUcontext)call->arguments[1]))
        return NULL;
    if (call->id == HOOK_CtxDestroy_v2 || call->id == HOOK_CtxDetach)
        return drain_remove_context((CUcontext)call->arguments[1], DRAIN_NOT_PRIMARY);
    if (call->id == HOOK_DevicePrimaryCtxRelease || call->id == HOOK_DevicePrimaryCtxRelease_v2) {
        is_active = 1;
        cuda.DevicePrimaryCtxGetState(device, &(unsigned){0}, &is_active);
    }
    return is_active ? NULL : drain_remove_context(NULL, device);
}

static int execute_teardown(const struct invocation *call)
{
    struct teardown teardown = {.call = call};
    pthread_rwlock_wrlock(&context_lock);
    allocator_destroy_context(destroy_context, &teardown);
    pthread_rwlock_unlock(&context_lock);
    return teardown.result;
}

static int execute_context_creation(const struct invocation *call)
{
    pthread_rwlock_rdlock(&context_lock);
    int result = pc_sampling_call(call);
    if (result == CUDA_SUCCESS)
        drain_add_context(*(const CUcontext *)call->arguments[1],
                          call->id == HOOK_DevicePrimaryCtxRetain ? (CUdevice)call->arguments[2]
                                                                  : DRAIN_NOT_PRIMARY);
    pthread_rwlock_unlock(&context_lock);
    return result;
}

int boost_allocations_execute(const struct invocation *call, struct boost_counters *counters)
{
    const struct hook *hook = &hooks[call->id];
    switch (call->id) {
    case HOOK_MemFree_v2:
        return execute_free(ALLOCATION_DEVICE, call);
    case HOOK_MemFreeHost:
        return execute_free(ALLOCATION_PINNED, call);
    case HOOK_ArrayDestroy:
        return execute_free(ALLOCATION_ARRAY, call);
    case HOOK_MemGetInfo_v2:
        return execute_memory_query(call);
    case HOOK_CtxEnablePeerAccess:
        drain_note_peer_access();
        return pc_sampling_call(call);
    default:
        break;
    }
    if (hook->pointer)
        return execute_pointer_call(call);
    if (hook->kind == CALL_ALLOCATE)
        return execute_allocation(call, counters);
    if (hook->kind == CALL_TEARDOWN)
        return execute_teardown(call);
    if (hook->kind == CALL_INIT && call->id != HOOK_Init)
        return execute_context_creation(call);
    if (hook->effect == BEGINS_CAPTURE || hook->effect == ENDS_CAPTURE)
        return execute_capture_call(call);
    int result = pc_sampling_call(call);
    if (call_synchronizes(hook->kind))
        drain_note_synchronization();
    return result;
}

void boost_allocations_init(struct boost_counters *counters)
{
    boost_release_init(counters);
    allocator_init(free_in_driver, boost_release_cache, true);
}

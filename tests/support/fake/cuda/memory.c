// Allocation of every kind of memory. All of it is host memory.
#include "driver.h"

static struct allocation *allocations;
static size_t pinned_bytes, device_bytes[MAX_DEVICES];

size_t fake_cuda_pinned_bytes(void)
{
    pthread_mutex_lock(&driver.lock);
    size_t bytes = pinned_bytes;
    pthread_mutex_unlock(&driver.lock);
    return bytes;
}

static struct allocation *find_overlap(uintptr_t start, size_t bytes)
{
    struct allocation *at = allocations;
    while (at && (start >= (uintptr_t)at->base + at->bytes || start + bytes <= (uintptr_t)at->base))
        at = at->next;
    return at;
}

struct allocation *memory_find(const void *address)
{
    return find_overlap((uintptr_t)address, 1);
}

bool memory_holds(const struct allocation *allocation, const char *start, size_t bytes)
{
    return bytes <= allocation->bytes - (size_t)(start - allocation->base);
}

static size_t *usage(enum memory_kind kind, CUcontext context)
{
    return kind == MEMORY_PINNED ? &pinned_bytes : &device_bytes[context->device];
}

// Allocates, unless it is given memory to register. `result` takes a pointer or a CUdeviceptr.
static CUresult add(struct allocation expected, void *result)
{
    size_t *used = usage(expected.kind, expected.context);
    REQUIRE(expected.bytes > 0, INVALID_VALUE);
    REQUIRE(expected.bytes <= driver.memory_bytes - *used, OUT_OF_MEMORY);
    expected.registered = expected.base;
    if (!expected.registered) {
        size_t alignment = expected.kind == MEMORY_DEVICE ? 512 : 4096;
        REQUIRE(posix_memalign((void **)&expected.base, alignment, expected.bytes) == 0,
                OUT_OF_MEMORY);
        memcpy(result, &expected.base, sizeof expected.base);
    }
    *used += expected.bytes;
    expected.id = object_next_id();
    expected.next = allocations;
    allocations = must_allocate(sizeof expected);
    *allocations = expected;
    return CUDA_SUCCESS;
}

static CUresult allocate(const struct call *call, enum memory_kind kind, size_t bytes, void *result)
{
    return add((struct allocation){.kind = kind, .bytes = bytes, .context = call->context}, result);
}

static void unlink_stream(struct allocation *allocation)
{
    struct allocation **link = &allocations;
    while (*link != allocation)
        link = &(*link)->next;
    *link = allocation->next;
}

static void release(struct allocation *allocation)
{
    *usage(allocation->kind, allocation->context) -= allocation->bytes;
    if (!allocation->registered)
        free(allocation->base);
    free(allocation);
}

void memory_release_context(CUcontext context)
{
    for (struct allocation **link = &allocations; *link;) {
        struct allocation *allocation = *link;
        if (allocation->context == context) {
            *link = allocation->next;
            release(allocation);
        } else {
            link = &allocation->next;
        }
    }
}

static CUresult release_when_idle(struct allocation *allocation)
{
    unlink_stream(allocation);
    allocation->context->waiting_free_count++;
    CUresult result = queue_wait_context(allocation->context);
    allocation->context->waiting_free_count--;
    pthread_cond_broadcast(&driver.progress);
    release(allocation);
    return result;
}

static struct allocation *find_start(const void *address, enum memory_kind kind)
{
    struct allocation *found = memory_find(address);
    return found && found->base == address && found->kind == kind ? found : NULL;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total)
{
    ENTER(NEEDS_CONTEXT);
    *total = driver.memory_bytes;
    *available = *total - device_bytes[call.context->device];
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes)
{
    ENTER_REPORTED(NEEDS_NO_CAPTURE, cuMemAlloc_v2, pointer, bytes);
    return allocate(&call, MEMORY_DEVICE, bytes, pointer);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height,
                            unsigned element)
{
    ENTER(NEEDS_NO_CAPTURE);
    REQUIRE(element == 4 || element == 8 || element == 16, INVALID_VALUE);
    *pitch = roundup(width, 512);
    return allocate(&call, MEMORY_DEVICE, *pitch * height, pointer);
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags)
{
    ENTER(NEEDS_NO_CAPTURE);
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, INVALID_VALUE);
    return allocate(&call, MEMORY_MANAGED, bytes, pointer);
}

CUresult cuMemFree_v2(CUdeviceptr pointer)
{
    ENTER(NEEDS_NO_CAPTURE);
    if (!pointer)
        return CUDA_SUCCESS;
    struct allocation *found = find_start((void *)pointer, MEMORY_DEVICE);
    found = found ? found : find_start((void *)pointer, MEMORY_MANAGED);
    REQUIRE(found, INVALID_VALUE);
    return release_when_idle(found);
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    CHECK(stream_resolve(&call, &stream));
    REQUIRE(!stream->capture, NOT_SUPPORTED);
    return allocate(&call, MEMORY_DEVICE, bytes, pointer);
}

static void finish_free(const struct operation *operation)
{
    release(operation->allocation);
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    CHECK(stream_resolve(&call, &stream));
    REQUIRE(!stream->capture, NOT_SUPPORTED);
    struct allocation *found = find_start((void *)pointer, MEMORY_DEVICE);
    REQUIRE(found, INVALID_VALUE);
    CHECK(queue_submit(&call, stream,
                       (struct operation){.finish = finish_free, .allocation = found}));
    unlink_stream(found);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags)
{
    ENTER(NEEDS_NO_CAPTURE);
    CHECK(allocate(&call, MEMORY_PINNED, bytes, pointer));
    memory_find(*pointer)->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost_v2(void **pointer, size_t bytes)
{
    ENTER(NEEDS_NO_CAPTURE);
    return allocate(&call, MEMORY_PINNED, bytes, pointer);
}

CUresult cuMemFreeHost(void *pointer)
{
    ENTER(NEEDS_NO_CAPTURE);
    if (!pointer)
        return CUDA_SUCCESS;
    struct allocation *found = find_start(pointer, MEMORY_PINNED);
    REQUIRE(found && !found->registered, INVALID_VALUE);
    return release_when_idle(found);
}

CUresult cuMemHostRegister_v2(void *pointer, size_t bytes, unsigned flags)
{
    ENTER(NEEDS_NO_CAPTURE);
    REQUIRE(pointer, INVALID_VALUE);
    const struct allocation *found = find_overlap((uintptr_t)pointer, bytes);
    REQUIRE(!found || found->registered, INVALID_VALUE);
    REQUIRE(!found, HOST_MEMORY_ALREADY_REGISTERED);
    return add(
        (struct allocation){
            .kind = MEMORY_PINNED, .base = pointer, .bytes = bytes, .context = call.context},
        NULL);
}

CUresult cuMemHostUnregister(void *pointer)
{
    ENTER(NEEDS_NO_CAPTURE);
    struct allocation *found = memory_find(pointer);
    REQUIRE(found, HOST_MEMORY_NOT_REGISTERED);
    REQUIRE(found->registered && found->base == pointer, INVALID_VALUE);
    return release_when_idle(found);
}

static size_t format_bytes(CUarray_format format)
{
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2;
    default:
        return 4;
    }
}

static CUresult create_array(const struct call *call, CUDA_ARRAY3D_DESCRIPTOR shape, CUarray *array)
{
    size_t row = shape.Width * shape.NumChannels * format_bytes(shape.Format);
    size_t height = MAX(shape.Height, 1), depth = MAX(shape.Depth, 1);
    char *base;
    CHECK(allocate(call, MEMORY_ARRAY, row * height * depth, &base));
    *array = object_new(ARRAY, sizeof **array, call->context);
    (*array)->region = (struct region){base, row, row * height};
    (*array)->height = height;
    (*array)->depth = depth;
    (*array)->shape = shape;
    return CUDA_SUCCESS;
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape)
{
    ENTER(NEEDS_NO_CAPTURE);
    CUDA_ARRAY3D_DESCRIPTOR flat = {shape->Width,  shape->Height,      0,
                                    shape->Format, shape->NumChannels, 0};
    return create_array(&call, flat, array);
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    ENTER(NEEDS_NO_CAPTURE);
    return create_array(&call, *shape, array);
}

CUresult cuArray3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR *shape, CUarray array)
{
    ENTER(NEEDS_CONTEXT);
    CHECK(object_check(array, ARRAY));
    *shape = array->shape;
    return CUDA_SUCCESS;
}

CUresult cuArrayDestroy(CUarray array)
{
    ENTER(NEEDS_NO_CAPTURE);
    CHECK(object_destroy(array, ARRAY));
    return release_when_idle(memory_find(array->region.base));
}

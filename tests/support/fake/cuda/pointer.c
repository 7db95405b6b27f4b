// Attribute queries and hints for allocated memory.
#include "driver.h"

static CUresult describe(CUpointer_attribute attribute, CUdeviceptr pointer, void *value)
{
    static const struct allocation pageable;
    const struct allocation *found = memory_find((void *)pointer);
    const struct allocation *in = found ? found : &pageable;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = in->context;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = !found                      ? 0
                             : in->kind == MEMORY_PINNED ? CU_MEMORYTYPE_HOST
                                                         : CU_MEMORYTYPE_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = found ? pointer : 0;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(void **)value = in->kind == MEMORY_DEVICE ? NULL : (void *)pointer;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = in->kind == MEMORY_MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = found ? in->context->device : CU_DEVICE_INVALID;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)value = in->id;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        *(CUdeviceptr *)value = (CUdeviceptr)in->base;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        *(size_t *)value = in->bytes;
        break;
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr pointer)
{
    ENTER(NEEDS_INIT);
    REQUIRE(memory_find((void *)pointer), INVALID_VALUE);
    return describe(attribute, pointer, value);
}

// Unlike the call above, this one accepts pageable memory.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr pointer)
{
    ENTER(NEEDS_INIT);
    for (unsigned i = 0; i < count; i++)
        CHECK(describe(attributes[i], pointer, values[i]));
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *bytes, CUdeviceptr pointer)
{
    ENTER(NEEDS_CONTEXT);
    const struct allocation *found = memory_find((void *)pointer);
    REQUIRE(found, NOT_FOUND);
    if (base)
        *base = (CUdeviceptr)found->base;
    if (bytes)
        *bytes = found->bytes;
    return CUDA_SUCCESS;
}

static CUresult check_range(const void *start, size_t bytes, enum memory_kind kind)
{
    const struct allocation *found = memory_find(start);
    REQUIRE(found && found->kind == kind && memory_holds(found, start, bytes), INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
                               CUdeviceptr pointer)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(memory_find((void *)pointer) && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
            INVALID_VALUE);
    return CUDA_SUCCESS;
}

// The handle cannot be opened.
CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr pointer)
{
    ENTER(NEEDS_CONTEXT);
    return check_range((void *)pointer, 1, MEMORY_DEVICE);
}

// No kernel can read the texture.
CUresult cuTexObjectCreate(CUtexObject *texture, const CUDA_RESOURCE_DESC *resource,
                           const CUDA_TEXTURE_DESC *sampling, const CUDA_RESOURCE_VIEW_DESC *view)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(resource->resType == CU_RESOURCE_TYPE_ARRAY, NOT_SUPPORTED);
    CHECK(object_check(resource->res.array.hArray, ARRAY));
    *texture = object_next_id();
    return CUDA_SUCCESS;
}

CUresult cuTexObjectDestroy(CUtexObject texture)
{
    ENTER(NEEDS_CONTEXT);
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *pointer, void *host, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    CHECK(check_range(host, 1, MEMORY_PINNED));
    *pointer = (CUdeviceptr)host;
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetFlags(unsigned *flags, void *host)
{
    ENTER(NEEDS_CONTEXT);
    CHECK(check_range(host, 1, MEMORY_PINNED));
    REQUIRE(!memory_find(host)->registered, INVALID_VALUE);
    *flags = memory_find(host)->flags | CU_MEMHOSTALLOC_DEVICEMAP;
    return CUDA_SUCCESS;
}

// Managed memory never migrates here, so a prefetch is only ordered in its stream.
CUresult cuMemPrefetchAsync(CUdeviceptr pointer, size_t bytes, CUdevice device, CUstream stream)
{
    ENTER(SUBMITS);
    CHECK(stream_resolve(&call, &stream));
    CHECK(device == CU_DEVICE_CPU ? CUDA_SUCCESS : device_check(device));
    CHECK(check_range((void *)pointer, bytes, MEMORY_MANAGED));
    return queue_submit(&call, stream, (struct operation){0});
}

CUresult cuMemPrefetchAsync_v2(CUdeviceptr pointer, size_t bytes, CUmemLocation to, unsigned flags,
                               CUstream stream)
{
    return cuMemPrefetchAsync(
        pointer, bytes, to.type == CU_MEM_LOCATION_TYPE_DEVICE ? to.id : CU_DEVICE_CPU, stream);
}

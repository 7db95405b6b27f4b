#include "copy/request.h"

#include "base/macros.h"
#include "copy/cost_model.h"

#include <limits.h>

// One side of a CUDA_MEMCPY2D.
struct side {
    CUmemorytype type;
    const void *host;
    CUdeviceptr device;
    CUarray array;
    size_t x, y, pitch;
};

bool copy_pointer_query(CUdeviceptr address, struct copy_pointer *pointer)
{
    CUpointer_attribute attributes[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    *pointer = (struct copy_pointer){0};
    void *values[] = {&pointer->type, &pointer->managed, &pointer->ordinal, &pointer->start,
                      &pointer->bytes};
    return cuda.PointerGetAttributes(COUNT_OF(attributes), attributes, values, address) ==
           CUDA_SUCCESS;
}

bool copy_pointer_get_mapped_range(CUdeviceptr address, int ordinal, CUdeviceptr *start,
                                   CUdeviceptr *end)
{
    // Reserved addresses may be mapped in part, and one mapping may serve many allocations.
    CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
                                        CU_POINTER_ATTRIBUTE_MAPPING_SIZE};
    struct copy_pointer pointer;
    CUdeviceptr base = 0;
    size_t bytes = 0;
    if (!copy_pointer_query(address, &pointer) || pointer.type != CU_MEMORYTYPE_DEVICE ||
        pointer.managed || pointer.ordinal != ordinal ||
        cuda.PointerGetAttributes(2, attributes, (void *[]){&base, &bytes}, address) !=
            CUDA_SUCCESS ||
        address - base >= bytes)
        return false;
    *start = MAX(pointer.start, base);
    *end = MIN(pointer.start + pointer.bytes, base + bytes);
    return true;
}

// Gets the addresses of a side's first and last byte. False if its pitch or offset is invalid.
static bool get_address_range(const struct side *side, const CUDA_MEMCPY2D *copy,
                              CUdeviceptr *first, CUdeviceptr *last)
{
    size_t width = copy->WidthInBytes;
    if (side->x > side->pitch || width > side->pitch - side->x || side->y > INT_MAX ||
        (side->pitch > INT_MAX && (side->y || copy->Height > 1)))
        return false;
    CUdeviceptr base = side->type == CU_MEMORYTYPE_HOST ? (CUdeviceptr)side->host : side->device;
    *first = base + side->y * side->pitch + side->x;
    *last = *first + (copy->Height - 1) * side->pitch + width - 1;
    return base && base <= *first && *first <= *last;
}

bool copy_pointer_is_pageable(CUdeviceptr address)
{
    struct copy_pointer pointer;
    return copy_pointer_query(address, &pointer) && !pointer.type && !pointer.managed;
}

// Pinned pages in the middle are harmless: the driver also treats such a buffer as pageable.
static bool resolve_host(const struct side *side, const CUDA_MEMCPY2D *copy,
                         struct copy_request *request)
{
    CUdeviceptr first, last;
    if ((side->type != CU_MEMORYTYPE_HOST && side->type != CU_MEMORYTYPE_UNIFIED) ||
        !get_address_range(side, copy, &first, &last) || !copy_pointer_is_pageable(first) ||
        !copy_pointer_is_pageable(last))
        return false;
    request->host = (char *)first;
    request->host_pitch = side->pitch;
    return true;
}

// A bad column or width fails the first transfer, before any byte is written; a bad height would
// not. Formats past CU_AD_FORMAT_FLOAT are compressed or planar, and count rows otherwise.
static bool resolve_array(const struct side *side, const CUDA_MEMCPY2D *copy,
                          struct copy_request *request)
{
    CUDA_ARRAY3D_DESCRIPTOR shape;
    if (cuda.Array3DGetDescriptor(&shape, side->array) != CUDA_SUCCESS || shape.Depth ||
        shape.Format > CU_AD_FORMAT_FLOAT || side->y > shape.Height ||
        copy->Height > shape.Height - side->y)
        return false;
    request->array = side->array;
    request->array_x = side->x;
    request->array_y = side->y;
    return true;
}

static bool resolve_device(const struct side *side, const CUDA_MEMCPY2D *copy,
                           struct copy_request *request)
{
    if (cuda.CtxGetDevice(&request->ordinal) != CUDA_SUCCESS)
        return false;
    if (side->type == CU_MEMORYTYPE_ARRAY)
        return resolve_array(side, copy, request);
    CUdeviceptr first, last;
    struct copy_pointer head, tail;
    if ((side->type != CU_MEMORYTYPE_DEVICE && side->type != CU_MEMORYTYPE_UNIFIED) ||
        !get_address_range(side, copy, &first, &last) || !copy_pointer_query(first, &head) ||
        head.type != CU_MEMORYTYPE_DEVICE || head.managed || head.ordinal != request->ordinal ||
        !copy_pointer_query(last, &tail) || tail.type != head.type || tail.start != head.start)
        return false;
    request->device = first;
    request->device_pitch = side->pitch;
    return true;
}

bool copy_stream_is_eligible(CUstream stream)
{
    CUstreamCaptureStatus capture;
    CUcontext current, owner;
    return cuda.StreamIsCapturing(stream, &capture) == CUDA_SUCCESS &&
           capture == CU_STREAM_CAPTURE_STATUS_NONE &&
           cuda.CtxGetCurrent(&current) == CUDA_SUCCESS &&
           cuda.StreamGetCtx(stream, &owner) == CUDA_SUCCESS && owner == current;
}

bool copy_stream_wait_for_legacy(CUstream stream, CUevent event, int64_t timeout_ns)
{
    unsigned flags;
    if (stream == NULL || stream == CU_STREAM_LEGACY ||
        (cuda.StreamGetFlags(stream, &flags) == CUDA_SUCCESS && flags & CU_STREAM_NON_BLOCKING))
        return true;
    return cuda.EventRecord(event, stream) == CUDA_SUCCESS &&
           cuda_wait_for_event(event, timeout_ns) == CUDA_SUCCESS;
}

bool copy_request_init(const CUDA_MEMCPY2D *copy, CUstream stream, struct copy_request *request)
{
    const struct side from = {copy->srcMemoryType, copy->srcHost, copy->srcDevice, copy->srcArray,
                              copy->srcXInBytes,   copy->srcY,    copy->srcPitch};
    const struct side to = {copy->dstMemoryType, copy->dstHost, copy->dstDevice, copy->dstArray,
                            copy->dstXInBytes,   copy->dstY,    copy->dstPitch};
    struct copy_request resolved = {.width = copy->WidthInBytes, .stream = stream};
    if (copy->Height > INT_MAX ||
        __builtin_mul_overflow(resolved.width, copy->Height, &resolved.bytes))
        return false;
    resolved.upload = resolve_host(&from, copy, &resolved);
    if (!(resolved.upload || resolve_host(&to, copy, &resolved)) ||
        !resolve_device(resolved.upload ? &to : &from, copy, &resolved))
        return false;
    if (resolved.host_pitch == resolved.width && resolved.device_pitch == resolved.width)
        resolved.width = resolved.host_pitch = resolved.device_pitch = resolved.bytes;
    else if (resolved.width > COPY_MAX_ROW_BYTES)
        return false;
    if (!copy_stream_is_eligible(stream))
        return false;
    *request = resolved;
    return true;
}

bool copy_request_init_memcpy(void *to, const void *from, size_t bytes,
                              struct copy_request *request)
{
    *request = (struct copy_request){.upload = true,
                                     .bytes = bytes,
                                     .width = bytes,
                                     .host = (char *)from,
                                     .host_pitch = bytes,
                                     .device_pitch = bytes};
    struct copy_pointer target;
    return copy_pointer_query((CUdeviceptr)to, &target) && target.type == CU_MEMORYTYPE_HOST &&
           !target.managed && (CUdeviceptr)to - target.start <= target.bytes &&
           bytes <= target.bytes - ((CUdeviceptr)to - target.start) &&
           copy_pointer_is_pageable((CUdeviceptr)from) &&
           cuda.CtxGetDevice(&request->ordinal) == CUDA_SUCCESS;
}

static bool device_is_linear(const struct copy_request *request)
{
    return request->device_pitch == request->width;
}

size_t copy_request_effective_bytes(const struct copy_request *request)
{
    return cost_get_effective_bytes(
        request->bytes, device_is_linear(request) ? request->bytes / request->width : 0);
}

bool copy_request_gains_without_workers(const struct copy_request *request)
{
    return device_is_linear(request) &&
           cost_gains_without_workers(request->width, request->host_pitch,
                                      request->bytes / request->width);
}

size_t copy_request_granularity(const struct copy_request *request)
{
    return device_is_linear(request) ? 4 * KIB : request->width;
}

CUresult copy_request_submit_chunk(const struct copy_request *request, size_t offset, size_t bytes,
                                   char *staged)
{
    if (device_is_linear(request))
        return request->upload
                   ? cuda.MemcpyHtoDAsync(request->device + offset, staged, bytes, request->stream)
                   : cuda.MemcpyDtoHAsync(staged, request->device + offset, bytes, request->stream);

    size_t row = offset / request->width;
    CUDA_MEMCPY2D rows = {.WidthInBytes = request->width, .Height = bytes / request->width};
    CUmemorytype type = request->array ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_DEVICE;
    CUdeviceptr device = request->device + row * request->device_pitch;
    size_t y = request->array ? request->array_y + row : 0;
    if (request->upload) {
        rows.srcMemoryType = CU_MEMORYTYPE_HOST;
        rows.srcHost = staged;
        rows.srcPitch = request->width;
        rows.dstMemoryType = type;
        rows.dstDevice = device;
        rows.dstPitch = request->device_pitch;
        rows.dstArray = request->array;
        rows.dstXInBytes = request->array_x;
        rows.dstY = y;
    } else {
        rows.dstMemoryType = CU_MEMORYTYPE_HOST;
        rows.dstHost = staged;
        rows.dstPitch = request->width;
        rows.srcMemoryType = type;
        rows.srcDevice = device;
        rows.srcPitch = request->device_pitch;
        rows.srcArray = request->array;
        rows.srcXInBytes = request->array_x;
        rows.srcY = y;
    }
    return cuda.Memcpy2DAsync(&rows, request->stream);
}

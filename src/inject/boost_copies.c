#include "inject/boost_copies.h"

#include "copy/engine.h"
#include "inject/arguments.h"

// A 3D copy is a 2D copy if it has one slice, or if its slices are contiguous on both sides.
static bool flatten_to_2d(const CUDA_MEMCPY3D *volume, CUDA_MEMCPY2D *plane)
{
    size_t rows = volume->Height;
    bool from_array = volume->srcMemoryType == CU_MEMORYTYPE_ARRAY,
         to_array = volume->dstMemoryType == CU_MEMORYTYPE_ARRAY;
    bool one_slice =
        volume->Depth == 1 &&
        (from_array || !volume->srcHeight || volume->srcY + rows <= volume->srcHeight) &&
        (to_array || !volume->dstHeight || volume->dstY + rows <= volume->dstHeight);
    bool contiguous = !from_array && !to_array && !volume->srcY && !volume->dstY &&
                      volume->srcHeight == rows && volume->dstHeight == rows;
    *plane = (CUDA_MEMCPY2D){
        .srcXInBytes = volume->srcXInBytes,
        .srcY = volume->srcY,
        .srcMemoryType = volume->srcMemoryType,
        .srcHost = volume->srcHost,
        .srcDevice = volume->srcDevice,
        .srcArray = volume->srcArray,
        .srcPitch = volume->srcPitch,
        .dstXInBytes = volume->dstXInBytes,
        .dstY = volume->dstY,
        .dstMemoryType = volume->dstMemoryType,
        .dstHost = volume->dstHost,
        .dstDevice = volume->dstDevice,
        .dstArray = volume->dstArray,
        .dstPitch = volume->dstPitch,
        .WidthInBytes = volume->WidthInBytes,
    };
    return (one_slice || contiguous) && !volume->srcZ && !volume->dstZ && !volume->srcLOD &&
           !volume->dstLOD && !volume->reserved0 && !volume->reserved1 &&
           !__builtin_mul_overflow(rows, volume->Depth, &plane->Height);
}

// A per-thread variant's id directly follows that of its legacy variant.
static enum hook_id get_legacy_hook_id(const struct invocation *call)
{
    return call->id - hooks[call->id].per_thread;
}

static bool try_engine(const struct invocation *call, struct copy_cost *cost)
{
    const word *arguments = call->arguments;
    CUstream stream = (CUstream)arguments_get_stream(call);
    enum copy_call kind = hooks[call->id].stream ? COPY_ASYNC : COPY_BLOCKING;
    CUmemorytype to = CU_MEMORYTYPE_UNIFIED, from = CU_MEMORYTYPE_UNIFIED;
    CUDA_MEMCPY2D plane;
    switch (get_legacy_hook_id(call)) {
    case HOOK_Memcpy:
    case HOOK_MemcpyAsync:
        break;
    case HOOK_MemcpyHtoD_v2:
    case HOOK_MemcpyHtoDAsync_v2:
        to = CU_MEMORYTYPE_DEVICE;
        from = CU_MEMORYTYPE_HOST;
        break;
    case HOOK_MemcpyDtoH_v2:
    case HOOK_MemcpyDtoHAsync_v2:
        to = CU_MEMORYTYPE_HOST;
        from = CU_MEMORYTYPE_DEVICE;
        break;
    case HOOK_Memcpy2D_v2:
    case HOOK_Memcpy2DUnaligned_v2:
    case HOOK_Memcpy2DAsync_v2:
        return copy_engine_try((const CUDA_MEMCPY2D *)arguments[1], stream, kind, cost);
    case HOOK_Memcpy3D_v2:
    case HOOK_Memcpy3DAsync_v2:
        return flatten_to_2d((const CUDA_MEMCPY3D *)arguments[1], &plane) &&
               copy_engine_try(&plane, stream, kind, cost);
    default:
        return false;
    }
    return copy_engine_try_linear(to, arguments[1], from, arguments[2], arguments[3], stream, kind,
                                  cost);
}

void boost_copies_count(struct boost_counters *counters, size_t bytes, const struct copy_cost *cost)
{
    counters->boosted_copies++;
    counters->boosted_bytes += bytes;
    counters->copy_ns += cost->duration_ns;
    counters->effective_bytes += cost->effective_bytes;
    counters->small_page_bytes += cost->small_page_bytes;
    counters->huge_page_bytes += cost->huge_page_bytes;
}

bool boost_copies_try(const struct invocation *call, struct boost_counters *counters)
{
    const struct hook *hook = &hooks[call->id];
    uint64_t bytes = hook->direction == COPY_D2D ? 0 : arguments_get_bytes(call);
    // A small copy may consist of many narrow rows, which the engine packs faster.
    if (bytes == 0 || (bytes < COPY_MIN_BYTES && hook->layout == LAYOUT_PLAIN))
        return false;
    struct copy_cost cost;
    if (try_engine(call, &cost)) {
        boost_copies_count(counters, bytes, &cost);
        return true;
    }
    if (bytes < COPY_MIN_BYTES)
        return false;
    uint8_t direction = hook->direction, memory = MEM_UNKNOWN;
    arguments_classify_copy(call, &direction, &memory);
    if (memory == MEM_PAGEABLE && direction != COPY_H2H) {
        counters->driver_copies++;
        counters->driver_bytes += bytes;
    }
    return false;
}

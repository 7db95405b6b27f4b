// <cuwhy/copy.h>: tries the engine, and falls back to the driver.
#include <cuwhy/copy.h>

#include "base/macros.h"
#include "copy/batch.h"
#include "copy/engine.h"
#include "copy/fallback.h"

#include <stdlib.h>

static atomic_ullong staged_bytes;

unsigned long long cuwhy_copy_staged_bytes(void)
{
    return staged_bytes;
}

static cuwhy_status check_result(CUresult result, const char *call)
{
    // The runtime API creates a context implicitly; the driver API does not.
    if (result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_NOT_INITIALIZED)
        return status_fail(CUWHY_CUDA, "this thread has no CUDA context: call cudaSetDevice first");
    return cuda_check(result, call);
}

static CUDA_MEMCPY2D describe_copy(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                                   size_t width, size_t height)
{
    return (CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .srcDevice = (CUdeviceptr)from,
                           .srcPitch = from_pitch,
                           .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .dstDevice = (CUdeviceptr)to,
                           .dstPitch = to_pitch,
                           .WidthInBytes = width,
                           .Height = height};
}

static cuwhy_status copy_linear(void *to, const void *from, size_t bytes, CUstream stream,
                                enum copy_call call)
{
    TRY(cuda_api_load(NULL));
    CUdeviceptr target = (CUdeviceptr)to, source = (CUdeviceptr)from;
    if (copy_engine_try_linear(CU_MEMORYTYPE_UNIFIED, target, CU_MEMORYTYPE_UNIFIED, source, bytes,
                               stream, call, NULL)) {
        staged_bytes += bytes;
        return CUWHY_OK;
    }
    if (call == COPY_BLOCKING)
        return check_result(cuda.Memcpy(target, source, bytes), "cuMemcpy");
    const CUDA_MEMCPY2D copy = describe_copy(to, bytes, from, bytes, bytes, 1);
    return check_result(call == COPY_ASYNC_API ? copy_fallback_async(&copy, stream)
                                               : cuda.MemcpyAsync(target, source, bytes, stream),
                        "cuMemcpyAsync");
}

cuwhy_status cuwhy_copy(void *to, const void *from, size_t bytes)
{
    return copy_linear(to, from, bytes, NULL, COPY_BLOCKING);
}

cuwhy_status cuwhy_copy_async(void *to, const void *from, size_t bytes, CUstream stream)
{
    return copy_linear(to, from, bytes, stream, COPY_ASYNC_API);
}

static cuwhy_status copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t width, size_t height, CUstream stream, enum copy_call call)
{
    if (width > to_pitch || width > from_pitch)
        return status_fail(CUWHY_BAD_INPUT, "width %zu exceeds to_pitch %zu or from_pitch %zu",
                           width, to_pitch, from_pitch);
    TRY(cuda_api_load(NULL));
    const CUDA_MEMCPY2D copy = describe_copy(to, to_pitch, from, from_pitch, width, height);
    if (copy_engine_try(&copy, stream, call, NULL)) {
        staged_bytes += width * height;
        return CUWHY_OK;
    }
    return call == COPY_ASYNC_API
               ? check_result(copy_fallback_async(&copy, stream), "cuMemcpy2DAsync")
               : check_result(cuda.Memcpy2DUnaligned(&copy), "cuMemcpy2DUnaligned");
}

cuwhy_status cuwhy_copy_2d(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                           size_t width, size_t height)
{
    return copy_rows(to, to_pitch, from, from_pitch, width, height, NULL, COPY_BLOCKING);
}

cuwhy_status cuwhy_copy_2d_async(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                                 size_t width, size_t height, CUstream stream)
{
    return copy_rows(to, to_pitch, from, from_pitch, width, height, stream, COPY_ASYNC_API);
}

// Under capture the copies are only recorded, and there is nothing to wait for.
static cuwhy_status finish_batch(CUstream stream)
{
    CUstreamCaptureStatus capture;
    CUstreamCaptureMode mode;
    TRY(check_result(cuda.StreamIsCapturing(stream, &capture), "cuStreamIsCapturing"));
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return CUWHY_OK;
    bool relaxed = cuda_capture_relax(&mode);
    CUresult result = cuda.StreamSynchronize(stream);
    if (relaxed)
        cuda_capture_restore(mode);
    return check_result(result, "cuStreamSynchronize");
}

static cuwhy_status copy_batch(const cuwhy_copy_item *items, size_t count, bool upload,
                               CUstream stream)
{
    if (count && !items)
        return status_fail(CUWHY_BAD_INPUT, "items is NULL, but count is %zu", count);
    TRY(cuda_api_load(NULL));
    bool *packed = calloc(count + 1, sizeof *packed), queued = false;
    if (packed)
        staged_bytes += copy_batch_try(items, count, upload, stream, packed);
    cuwhy_status status = CUWHY_OK;
    for (size_t i = 0; i < count && status == CUWHY_OK; i++) {
        if ((packed && packed[i]) || !items[i].bytes)
            continue;
        status = copy_linear(items[i].to, items[i].from, items[i].bytes, stream, COPY_ASYNC);
        queued |= status == CUWHY_OK;
        if (status != CUWHY_OK)
            status_set_message("item %zu: %s", i, cuwhy_last_error());
    }
    free(packed);
    // Also after an error, so that no copy still uses the caller's buffers.
    if (queued)
        TRY(finish_batch(stream));
    return status;
}

cuwhy_status cuwhy_upload_batch(const cuwhy_copy_item *items, size_t count, CUstream stream)
{
    return copy_batch(items, count, true, stream);
}

cuwhy_status cuwhy_download_batch(const cuwhy_copy_item *items, size_t count, CUstream stream)
{
    return copy_batch(items, count, false, stream);
}

cuwhy_status cuwhy_copy_prepare(void)
{
    TRY(cuda_api_load(NULL));
    CUdevice device;
    TRY(check_result(cuda.CtxGetDevice(&device), "cuCtxGetDevice"));
    struct device_state *state = device_state_get(device);
    CUstreamCaptureMode mode;
    bool ready = false;
    if (state && cuda_capture_relax(&mode)) {
        ready = device_state_acquire(state, GIB);
        if (ready) {
            // Optional: without the kernel, as on a CUDA 12 driver, batches go to the driver.
            copy_batch_load_kernel(state);
            device_state_release(state);
        }
        cuda_capture_restore(mode);
    }
    return ready ? CUWHY_OK
                 : status_fail(CUWHY_SYSTEM,
                               "cannot initialize staging on device %d: 64 MiB cannot be pinned, "
                               "or the staging ring belongs to another context",
                               device);
}

#include "buffer.h"

#include <cudaTypedefs.h>
#include <cuwhy/allocator.h>
#include <dlfcn.h>
#include <stdlib.h>

int buffer_allocate(struct buffer *buffer)
{
    size_t row_count = buffer->bytes / ROW_BYTES;
    void *pointer = NULL;
    CUarray array = NULL;
    int result;
    buffer->pitch = ROW_BYTES;
    if (fixture.through_api) {
        result =
            (int)(buffer->kind == BUFFER_PINNED ? cuwhy_allocate_pinned
                                                : cuwhy_allocate_device)(buffer->bytes, &pointer);
    } else if (buffer->kind == BUFFER_DEVICE) {
        return cuMemAlloc(&buffer->address, buffer->bytes);
    } else if (buffer->kind == BUFFER_PITCHED) {
        buffer->pitch = 0;
        return cuMemAllocPitch(&buffer->address, &buffer->pitch, ROW_BYTES, row_count, 4);
    } else if (buffer->kind == BUFFER_PINNED) {
        result = cuMemHostAlloc(&pointer, buffer->bytes, buffer->flags);
    } else {
        result =
            cuArray3DCreate(&array, &(CUDA_ARRAY3D_DESCRIPTOR){ROW_BYTES, row_count, 0,
                                                               CU_AD_FORMAT_UNSIGNED_INT8, 1, 0});
    }
    buffer->address = array ? (CUdeviceptr)array : (CUdeviceptr)pointer;
    return result;
}

int buffer_free(const struct buffer *buffer)
{
    if (fixture.through_api)
        return cuwhy_free((void *)buffer->address);
    return buffer->kind == BUFFER_PINNED  ? cuMemFreeHost((void *)buffer->address)
           : buffer->kind == BUFFER_ARRAY ? cuArrayDestroy((CUarray)buffer->address)
                                          : cuMemFree(buffer->address);
}

static CUmemorytype get_memory_type(const struct buffer *buffer)
{
    return buffer->kind == BUFFER_ARRAY    ? CU_MEMORYTYPE_ARRAY
           : buffer->kind == BUFFER_PINNED ? CU_MEMORYTYPE_UNIFIED
                                           : CU_MEMORYTYPE_DEVICE;
}

static CUresult copy_rows(CUDA_MEMCPY2D copy, size_t bytes, CUstream stream)
{
    copy.WidthInBytes = ROW_BYTES;
    copy.Height = bytes / ROW_BYTES;
    CUresult result = cuMemcpy2DAsync(&copy, stream);
    return result ? result : cuStreamSynchronize(stream);
}

CUresult buffer_write(const struct buffer *buffer, const void *host, size_t bytes, CUstream stream)
{
    return copy_rows((CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_HOST,
                                     .srcHost = host,
                                     .srcPitch = ROW_BYTES,
                                     .dstMemoryType = get_memory_type(buffer),
                                     .dstDevice = buffer->address,
                                     .dstArray = (CUarray)buffer->address,
                                     .dstPitch = buffer->pitch},
                     bytes, stream);
}

CUresult buffer_read(const struct buffer *buffer, void *host, size_t bytes, CUstream stream)
{
    return copy_rows((CUDA_MEMCPY2D){.srcMemoryType = get_memory_type(buffer),
                                     .srcDevice = buffer->address,
                                     .srcArray = (CUarray)buffer->address,
                                     .srcPitch = buffer->pitch,
                                     .dstMemoryType = CU_MEMORYTYPE_HOST,
                                     .dstHost = host,
                                     .dstPitch = ROW_BYTES},
                     bytes, stream);
}

struct buffer buffer_cycle(enum buffer_kind kind, size_t bytes)
{
    struct buffer buffer = {.kind = kind, .bytes = bytes};
    for (int i = 0; i < 3; i++) {
        OK(buffer_allocate(&buffer));
        OK(buffer_free(&buffer));
    }
    return buffer;
}

// A stall of a second between two cycles makes the cache miss, so this retries.
struct buffer buffer_add_to_cache(enum buffer_kind kind, size_t bytes)
{
    struct buffer buffer = buffer_cycle(kind, bytes);
    for (int attempt = 0;
         getenv("CUWHY_BOOST") && kind != BUFFER_ARRAY && !buffer_exists_in_driver(&buffer);
         attempt++) {
        EXPECT(attempt < 10);
        buffer = buffer_cycle(kind, bytes);
    }
    return buffer;
}

// libc's own dlsym returns the driver's function instead of boost's wrapper.
bool buffer_exists_in_driver(const struct buffer *buffer)
{
    void *(*find_symbol)(void *, const char *) = dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym");
    PFN_cuPointerGetAttribute_v4000 get_attribute =
        find_symbol(dlopen("libcuda.so.1", RTLD_NOW), "cuPointerGetAttribute");
    return get_attribute(&(unsigned){0}, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, buffer->address) ==
           CUDA_SUCCESS;
}

void reset_device(void)
{
    OK(cuDevicePrimaryCtxReset(0));
    OK(cuDevicePrimaryCtxRelease(0));
    fixture_start(fixture.through_api ? "api" : "driver");
}

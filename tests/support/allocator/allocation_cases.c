// allocation_cases NAME...: prints what the driver answers in each case. The output must be the
// same with and without `cuwhy boost`.
#include "base/clock.h"
#include "blocking_cases.h"
#include "buffer.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PRINT(expression) \
    printf("%s:%d: %s = %lld\n", __func__, __LINE__, #expression, (long long)(expression))

static const size_t BYTES = 4 * MIB, LARGE_BYTES = 16 * MIB + ROW_BYTES;
static CUstream stream;
static char host_rows[2 * ROW_BYTES];

static void create_stream(void)
{
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
}

static size_t get_free_bytes(void)
{
    size_t bytes;
    OK(cuMemGetInfo(&bytes, &(size_t){0}));
    return bytes;
}

static struct buffer reuse_buffer(enum buffer_kind kind, size_t bytes)
{
    struct buffer buffer = buffer_add_to_cache(kind, bytes);
    OK(buffer_allocate(&buffer));
    return buffer;
}

static void wait_for_release(const struct buffer *buffer)
{
    for (int64_t start_ns = clock_now_ns(); buffer_exists_in_driver(buffer);
         clock_sleep_ns(MILLISECOND))
        EXPECT(clock_now_ns() - start_ns < 60 * SECOND);
}

static void start_long_work(void)
{
    for (int i = 0; i < 20; i++)
        fixture_spin(MILLISECOND, stream);
}

static void test_loops(void)
{
    for (int kind = 0; kind < BUFFER_KIND_COUNT; kind++)
        for (int i = 0; i < 10; i++)
            PRINT(buffer_cycle(kind, BYTES).pitch);
}

static void test_distinct_sizes(void)
{
    for (size_t i = 1; i <= 20; i++) {
        struct buffer buffer = {.kind = BUFFER_DEVICE, .bytes = i * 2 * MIB};
        OK(buffer_allocate(&buffer));
        OK(buffer_free(&buffer));
        PRINT(buffer_exists_in_driver(&buffer));
    }
}

// The driver suballocates small buffers, and the neighbor keeps their common block allocated.
static void test_free_waits(void)
{
    const size_t sizes[] = {ROW_BYTES, MIB, BYTES, LARGE_BYTES};
    for (int kind = 0; kind < BUFFER_KIND_COUNT; kind++)
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            struct buffer neighbor = {.kind = kind, .bytes = sizes[i]};
            OK(buffer_allocate(&neighbor));
            struct buffer buffer = buffer_cycle(kind, sizes[i]);
            OK(buffer_allocate(&buffer));
            start_long_work();
            OK(buffer_free(&buffer));
            printf("kind %d, %zu bytes: cuStreamQuery = %d\n", kind, sizes[i],
                   cuStreamQuery(stream));
            OK(buffer_free(&neighbor));
        }
}

static void test_use_after_free(void)
{
    struct buffer freed;
    CUdeviceptr pointer;
    unsigned value;
#define PRINT_FREED(kind, bytes, call) (freed = buffer_add_to_cache(kind, bytes), PRINT(call))
    for (int kind = BUFFER_DEVICE; kind <= BUFFER_PITCHED; kind++) {
        size_t bytes = kind == BUFFER_PINNED ? LARGE_BYTES : BYTES;
        PRINT_FREED(kind, bytes, buffer_free(&freed));
        PRINT_FREED(kind, bytes, cuMemFree(freed.address + ROW_BYTES));
        PRINT_FREED(kind, bytes, cuMemFreeAsync(freed.address, stream));
        PRINT_FREED(
            kind, bytes,
            cuPointerGetAttribute(&value, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, freed.address + 1));
        PRINT_FREED(kind, bytes,
                    cuPointerGetAttributes(1,
                                           &(CUpointer_attribute){CU_POINTER_ATTRIBUTE_MEMORY_TYPE},
                                           (void *[]){&value}, freed.address));
        PRINT(value);
        PRINT_FREED(kind, bytes, cuMemGetAddressRange(&pointer, NULL, freed.address + bytes - 1));
        PRINT_FREED(kind, bytes, cuIpcGetMemHandle(&(CUipcMemHandle){0}, freed.address));
        PRINT_FREED(kind, bytes, cuMemsetD8(freed.address + 1, 0, 1));
    }
    PRINT_FREED(BUFFER_DEVICE, BYTES, cuMemcpyHtoD(freed.address, host_rows, 1));
    PRINT_FREED(BUFFER_DEVICE, BYTES, cuMemcpyDtoH(host_rows, freed.address + 1, 1));
    PRINT_FREED(BUFFER_PITCHED, BYTES, buffer_write(&freed, host_rows, sizeof host_rows, stream));
    PRINT_FREED(BUFFER_PITCHED, BYTES, buffer_read(&freed, host_rows, sizeof host_rows, stream));
    PRINT_FREED(BUFFER_PINNED, BYTES, cuMemHostGetFlags(&value, (void *)freed.address));
    PRINT_FREED(BUFFER_PINNED, BYTES,
                cuMemHostGetDevicePointer(&pointer, (void *)freed.address, 0));
    PRINT_FREED(BUFFER_PINNED, LARGE_BYTES, cuMemHostUnregister((void *)freed.address));
}

static CUresult create_texture(const struct buffer *array, CUtexObject *texture)
{
    const CUDA_RESOURCE_DESC resource = {.resType = CU_RESOURCE_TYPE_ARRAY,
                                         .res.array.hArray = (CUarray)array->address};
    return cuTexObjectCreate(texture, &resource, &(CUDA_TEXTURE_DESC){0}, NULL);
}

// Programs destroy an array and its texture in either order.
static void test_textures(void)
{
    for (int i = 0; i < 6; i++) {
        struct buffer array = {.kind = BUFFER_ARRAY, .bytes = BYTES};
        CUtexObject texture;
        OK(buffer_allocate(&array));
        OK(create_texture(&array, &texture));
        PRINT(i % 2 ? buffer_free(&array) : (int)cuTexObjectDestroy(texture));
        PRINT(i % 2 ? (int)cuTexObjectDestroy(texture) : buffer_free(&array));
    }
}

// The real driver dereferences an array's handle, so this case is for the fake one.
static void test_destroyed_array(void)
{
    struct buffer freed;
    PRINT_FREED(BUFFER_ARRAY, BYTES, buffer_free(&freed));
    PRINT_FREED(BUFFER_ARRAY, BYTES, create_texture(&freed, &(CUtexObject){0}));
    PRINT_FREED(BUFFER_ARRAY, BYTES, buffer_write(&freed, host_rows, sizeof host_rows, stream));
    PRINT_FREED(BUFFER_ARRAY, BYTES,
                cuArray3DGetDescriptor(&(CUDA_ARRAY3D_DESCRIPTOR){0}, (CUarray)freed.address));
}

static void test_invalid_calls(void)
{
    struct buffer device = reuse_buffer(BUFFER_DEVICE, BYTES);
    PRINT(cuMemAlloc(&(CUdeviceptr){0}, 0));
    PRINT(cuMemAlloc(&(CUdeviceptr){0}, 1ULL << 46));
    PRINT(cuMemAllocPitch(&(CUdeviceptr){0}, &(size_t){0}, ROW_BYTES, 1, 3));
    PRINT(cuMemFree(0));
    PRINT(cuMemFree(device.address + 512));
    PRINT(cuMemFreeHost((void *)device.address));
    PRINT(cuMemsetD8(device.address + BYTES - 1, 0, 2));
    OK(buffer_free(&device));
    OK(cuCtxSetCurrent(NULL));
    PRINT(buffer_allocate(&device));
    OK(cuCtxSetCurrent(fixture.context));
}

static void test_exports(void)
{
    for (int method = 0; method < 4; method++) {
        struct buffer buffer = reuse_buffer(BUFFER_DEVICE, BYTES);
        if (method == 0)
            OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, buffer.address));
        else if (method == 1)
            OK(cuPointerSetAttribute(&(unsigned){1}, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                     buffer.address + 1));
        else if (method == 2)
            OK(cuPointerGetAttribute(&(uint64_t){0}, CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                     buffer.address + 1));
        else
            OK(cuPointerGetAttributes(1, &(CUpointer_attribute){CU_POINTER_ATTRIBUTE_BUFFER_ID},
                                      (void *[]){&(uint64_t){0}}, buffer.address));
        OK(buffer_free(&buffer));
        PRINT(buffer_exists_in_driver(&buffer));
    }
}

// Each allocation fits only if the cached buffer is released.
static void test_out_of_memory(void)
{
    const size_t headroom = 256 * MIB, bytes = headroom / 16, large_bytes = headroom - bytes / 2;
    CUdeviceptr filler, pointer;
    OK(cuMemAlloc(&filler, get_free_bytes() - headroom));
    for (int kind = 0; kind < BUFFER_KIND_COUNT; kind++) {
        struct buffer large = {.kind = kind == BUFFER_PITCHED ? kind : BUFFER_DEVICE,
                               .bytes = large_bytes};
        buffer_add_to_cache(kind, bytes);
        OK(buffer_allocate(&large));
        OK(buffer_free(&large));
    }
    struct buffer cached = buffer_add_to_cache(BUFFER_DEVICE, bytes);
    PRINT(cuMemAllocAsync(&pointer, 2 * headroom, stream));
    PRINT(buffer_exists_in_driver(&cached));
    OK(cuMemFree(filler));
}

enum { PRESSURE_THREAD_COUNT = 4, PRESSURE_SIZE_COUNT = 4 };

// `argument` is the size of an occasional allocation that fits only with an empty cache, or 0.
static void *allocate_under_pressure(void *argument)
{
    uint64_t state = (uint64_t)pthread_self();
    OK(cuCtxSetCurrent(fixture.context));
    for (int i = 1; i <= 1000; i++) {
        size_t bytes = (1 + fixture_random(&state) % PRESSURE_SIZE_COUNT) * MIB;
        struct buffer buffer = {.kind = BUFFER_DEVICE,
                                .bytes = argument && i % 20 == 0 ? (size_t)argument : bytes};
        OK(buffer_allocate(&buffer));
        OK(cuMemsetD8Async(buffer.address, 0, 1, stream));
        OK(buffer_free(&buffer));
        size_t free_bytes, total_bytes;
        if (i % 50 == 0)
            EXPECT(!cuMemGetInfo(&free_bytes, &total_bytes) && free_bytes <= total_bytes);
    }
    return NULL;
}

// The real driver needs some of the memory that it reports as free, so this case is for the fake.
static void test_concurrent_pressure(void)
{
    pthread_t threads[PRESSURE_THREAD_COUNT];
    size_t large_bytes = get_free_bytes() - MIB * PRESSURE_SIZE_COUNT * (COUNT_OF(threads) - 1);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        OK(pthread_create(&threads[i], NULL, allocate_under_pressure,
                          (void *)(i == 0 ? large_bytes : 0)));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        OK(pthread_join(threads[i], NULL));
}

static void test_cache_bound(void)
{
    struct buffer buffers[12];
    size_t free_bytes = get_free_bytes(), cached_bytes = 0;
    for (int cycle = 0; cycle < 3; cycle++) {
        for (size_t i = 0; i < COUNT_OF(buffers); i++) {
            buffers[i] = (struct buffer){.kind = BUFFER_DEVICE, .bytes = free_bytes / 32};
            OK(buffer_allocate(&buffers[i]));
        }
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            OK(buffer_free(&buffers[i]));
    }
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        cached_bytes += buffer_exists_in_driver(&buffers[i]) ? buffers[i].bytes : 0;
    PRINT(cached_bytes <= MIN(free_bytes / 8, 4 * GIB));
}

static void test_memory_query(void)
{
    for (int kind = 0; kind < BUFFER_KIND_COUNT; kind++) {
        buffer_cycle(kind, BYTES);
        size_t free_bytes = get_free_bytes();
        buffer_add_to_cache(kind, BYTES);
        PRINT(free_bytes - get_free_bytes());
    }
}

// `stream` is busy until a later CUDA call, so a release before that call could deadlock.
static void test_idle_drain(void)
{
    CUstream other;
    CUdeviceptr flag;
    OK(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
    OK(cuMemAlloc(&flag, sizeof(uint32_t)));
    OK(cuMemsetD32Async(flag, 0, 1, stream));
    OK(cuStreamSynchronize(stream));
    size_t free_bytes = get_free_bytes();
    struct buffer device = buffer_add_to_cache(BUFFER_DEVICE, BYTES);
    OK(cuStreamWaitValue32(stream, flag, 1, CU_STREAM_WAIT_VALUE_EQ));
    bool was_cached = buffer_exists_in_driver(&device);
    PRINT(free_bytes - get_free_bytes());
    clock_sleep_ns(1200 * MILLISECOND);
    PRINT(buffer_exists_in_driver(&device) == was_cached);
    OK(cuStreamWriteValue32(other, flag, 1, 0));
    wait_for_release(&device);
    struct buffer pinned = buffer_add_to_cache(BUFFER_PINNED, LARGE_BYTES);
    wait_for_release(&pinned);
    OK(cuMemFree(flag));
}

static void *cycle_in_thread(void *unused)
{
    OK(cuCtxSetCurrent(fixture.context));
    buffer_cycle(BUFFER_DEVICE, BYTES);
    buffer_cycle(BUFFER_PINNED, LARGE_BYTES);
    return unused;
}

static void end_capture(void)
{
    CUgraph graph = NULL;
    PRINT(cuStreamEndCapture(stream, &graph));
    if (graph)
        OK(cuGraphDestroy(graph));
}

static void test_capture(void)
{
    const CUstreamCaptureMode modes[] = {CU_STREAM_CAPTURE_MODE_GLOBAL,
                                         CU_STREAM_CAPTURE_MODE_RELAXED};
    for (int kind = 0; kind < BUFFER_KIND_COUNT; kind++)
        for (size_t i = 0; i < COUNT_OF(modes); i++) {
            struct buffer live = reuse_buffer(kind, LARGE_BYTES),
                          cached = buffer_add_to_cache(kind, LARGE_BYTES);
            OK(cuStreamBeginCapture(stream, modes[i]));
            int result = buffer_allocate(&cached);
            PRINT(result);
            end_capture();
            OK(result ? 0 : buffer_free(&cached));
            OK(cuStreamBeginCapture(stream, modes[i]));
            PRINT(result = buffer_free(&live));
            end_capture();
            OK(result ? buffer_free(&live) : 0);
        }
    pthread_t thread;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    OK(pthread_create(&thread, NULL, cycle_in_thread, NULL));
    OK(pthread_join(thread, NULL));
    end_capture();
    buffer_add_to_cache(BUFFER_DEVICE, BYTES);
}

static void test_reset(void)
{
    for (int by_release = 0; by_release < 2; by_release++) {
        struct buffer live = reuse_buffer(BUFFER_PINNED, LARGE_BYTES);
        struct buffer cached[BUFFER_KIND_COUNT];
        for (int kind = 0; kind < BUFFER_KIND_COUNT; kind++)
            cached[kind] = buffer_add_to_cache(kind, LARGE_BYTES);
        OK(by_release ? 0 : cuDevicePrimaryCtxReset(0));
        OK(cuDevicePrimaryCtxRelease(0));
        EXPECT(!buffer_exists_in_driver(&live));
        fixture_start("driver");
        create_stream();
        for (int kind = 0; kind < BUFFER_KIND_COUNT; kind++) {
            OK(buffer_allocate(&cached[kind]));
            PRINT(buffer_write(&cached[kind], host_rows, sizeof host_rows, stream));
            OK(buffer_free(&cached[kind]));
        }
    }
}

static void test_second_context(void)
{
    CUcontext second;
    struct buffer first = buffer_add_to_cache(BUFFER_DEVICE, BYTES);
    struct buffer pinned = reuse_buffer(BUFFER_PINNED, LARGE_BYTES);
    OK(cuCtxCreate(&second, NULL, 0, 0));
    struct buffer buffer = reuse_buffer(BUFFER_DEVICE, BYTES);
    CUcontext owner;
    CUdeviceptr pinned_on_device;
    OK(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, buffer.address));
    PRINT(owner == second);
    PRINT(cuMemHostGetDevicePointer(&pinned_on_device, (void *)pinned.address, 0));
    PRINT(pinned_on_device == pinned.address);
    fixture_start("driver");
    OK(cuDevicePrimaryCtxRelease(0));
    PRINT(buffer_free(&pinned));
    PRINT(buffer_exists_in_driver(&pinned));

    // The copy runs in the first context, for which a free in the second does not wait.
    OK(buffer_allocate(&first));
    OK(cuMemcpyDtoDAsync(first.address, buffer.address, BYTES, stream));
    OK(cuStreamSynchronize(stream));
    OK(cuCtxPushCurrent(second));
    PRINT(buffer_free(&buffer));
    PRINT(buffer_exists_in_driver(&buffer));
    PRINT(buffer_free(&first));
    PRINT(buffer_exists_in_driver(&first));
    buffer_add_to_cache(BUFFER_ARRAY, BYTES);
    OK(cuCtxDestroy(second));
    OK(cuCtxSetCurrent(fixture.context));
    buffer_add_to_cache(BUFFER_PINNED, BYTES);
    get_free_bytes();
}

// PyCUDA destroys its contexts with this deprecated call. Pinned memory is cached again once only
// one context is left.
static void test_detach(void)
{
    CUcontext second;
    OK(cuCtxCreate(&second, NULL, 0, 0));
    struct buffer cached = buffer_add_to_cache(BUFFER_DEVICE, BYTES);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    OK(cuCtxDetach(second));
#pragma GCC diagnostic pop
    PRINT(buffer_exists_in_driver(&cached));
    buffer_add_to_cache(BUFFER_PINNED, BYTES);
}

// Needs two GPUs.
static void test_peer_access(void)
{
    CUcontext peer;
    OK(cuDevicePrimaryCtxRetain(&peer, 1));
    struct buffer buffer = reuse_buffer(BUFFER_DEVICE, BYTES);
    OK(cuCtxPushCurrent(peer));
    PRINT(buffer_add_to_cache(BUFFER_DEVICE, BYTES).bytes);
    OK(cuCtxEnablePeerAccess(fixture.context, 0));
    OK(cuCtxPopCurrent(&peer));
    OK(buffer_free(&buffer));
    PRINT(buffer_exists_in_driver(&buffer));
}

static void print_attributes(const struct buffer *buffer)
{
    // The mapping's extent and the ids differ between any two allocations.
    for (int attribute = 1; attribute <= CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE; attribute++) {
        uint64_t value[2] = {0};
        if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID ||
            attribute == CU_POINTER_ATTRIBUTE_P2P_TOKENS)
            continue;
        CUresult result = cuPointerGetAttribute(value, attribute, buffer->address + 1);
        value[0] -= attribute == CU_POINTER_ATTRIBUTE_CONTEXT ? (uint64_t)fixture.context
                    : value[0] >= buffer->address             ? buffer->address
                                                              : 0;
        printf("flags %u, attribute %d: %d, %llx\n", buffer->flags, attribute, result,
               (unsigned long long)value[0]);
    }
}

static void test_pinned_attributes(void)
{
    for (unsigned flags = 0; flags <= CU_MEMHOSTALLOC_WRITECOMBINED; flags++) {
        struct buffer buffer = {.kind = BUFFER_PINNED, .bytes = LARGE_BYTES, .flags = flags};
        unsigned actual_flags = 0;
        size_t range_bytes = 0;
        OK(buffer_allocate(&buffer));
        char *host = (char *)buffer.address;
        if (flags != CU_MEMHOSTALLOC_WRITECOMBINED)
            print_attributes(&buffer);
        PRINT(cuMemHostGetFlags(&actual_flags, host + 1));
        PRINT(actual_flags);
        PRINT(cuMemGetAddressRange(NULL, &range_bytes, buffer.address));
        PRINT(range_bytes);
        PRINT(cuMemHostRegister(host, LARGE_BYTES, 0));
        PRINT(cuMemHostRegister(host + MIB, MIB, 0));
        PRINT(cuMemHostUnregister(host));
        PRINT(cuMemHostUnregister(host + MIB));
        PRINT(cuMemFreeHost(host + MIB));
        PRINT(cuMemFree(buffer.address));
        PRINT(buffer_free(&buffer));
    }
}

// The fake driver's pinned memory is private, so only a real one gives the same output.
static void test_fork(void)
{
    struct buffer buffer = reuse_buffer(BUFFER_PINNED, LARGE_BYTES);
    struct buffer cached = buffer_add_to_cache(BUFFER_DEVICE, BYTES);
    volatile unsigned char *bytes = (unsigned char *)buffer.address;
    int status;
    bytes[0] = 1;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        bytes[0] += 1;
        _exit(buffer_allocate(&cached) == CUDA_ERROR_NOT_INITIALIZED &&
                      buffer_free(&buffer) == CUDA_ERROR_NOT_INITIALIZED
                  ? 0
                  : 1);
    }
    EXPECT(waitpid(child, &status, 0) == child);
    PRINT(status);
    PRINT(bytes[0]);
    bytes[0] = 7;
    fixture_invert(buffer.address, 1, stream);
    OK(cuStreamSynchronize(stream));
    PRINT(bytes[0]);
    // A child that is still running must not see the next allocation's bytes.
    OK(buffer_free(&buffer));
    PRINT(buffer_exists_in_driver(&buffer));
}

// The context is unusable afterwards.
static void test_kernel_fault(void)
{
    struct buffer live = reuse_buffer(BUFFER_DEVICE, BYTES),
                  cached = buffer_add_to_cache(BUFFER_DEVICE, BYTES);
    struct buffer pinned = reuse_buffer(BUFFER_PINNED, LARGE_BYTES);
    OK(cuLaunchKernel(fixture.trap, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL));
    PRINT(cuStreamSynchronize(stream));
    PRINT(buffer_allocate(&cached));
    PRINT(buffer_free(&live));
    PRINT(buffer_free(&pinned));
}

#define CASE(name)         \
    {                      \
#name, test_##name \
    }
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {CASE(loops),
             CASE(distinct_sizes),
             CASE(free_waits),
             CASE(use_after_free),
             CASE(textures),
             CASE(destroyed_array),
             CASE(invalid_calls),
             CASE(exports),
             CASE(out_of_memory),
             CASE(concurrent_pressure),
             CASE(cache_bound),
             CASE(memory_query),
             CASE(idle_drain),
             CASE(oversized_allocation),
             CASE(allocation_until_failure),
             CASE(blocked_release),
             CASE(blocked_context),
             CASE(detach),
             CASE(capture),
             CASE(reset),
             CASE(second_context),
             CASE(peer_access),
             CASE(pinned_attributes),
             CASE(fork),
             CASE(kernel_fault)};

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    fixture_start("driver");
    create_stream();
    for (int argument = 1; argument < argc; argument++) {
        size_t index = 0;
        while (strcmp(cases[index].name, argv[argument]) != 0)
            EXPECT(++index < COUNT_OF(cases));
        cases[index].run();
        printf("%s: done\n", argv[argument]);
    }
    return 0;
}

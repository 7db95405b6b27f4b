#include "blocking_cases.h"

#include "base/clock.h"
#include "buffer.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { DEADLOCK_TIMEOUT_S = 30 };

static const size_t BYTES = 64 * MIB;

// A stream that is busy until `flag` is 1.
struct blocked_stream {
    CUstream stream;
    CUdeviceptr flag;
};

static struct blocked_stream create_blocked_stream(void)
{
    struct blocked_stream blocked;
    OK(cuStreamCreate(&blocked.stream, CU_STREAM_NON_BLOCKING));
    OK(cuMemHostAlloc((void **)&blocked.flag, sizeof(uint32_t), 0));
    *(volatile uint32_t *)blocked.flag = 0;
    return blocked;
}

static void block_stream(struct blocked_stream blocked)
{
    alarm(DEADLOCK_TIMEOUT_S);
    OK(cuStreamWaitValue32(blocked.stream, blocked.flag, 1, CU_STREAM_WAIT_VALUE_EQ));
}

static void unblock_stream(struct blocked_stream blocked)
{
    *(volatile uint32_t *)blocked.flag = 1;
    OK(cuStreamSynchronize(blocked.stream));
    alarm(0);
}

// A program may probe for the largest allocation while a persistent kernel runs.
void test_oversized_allocation(void)
{
    struct blocked_stream blocked = create_blocked_stream();
    buffer_add_to_cache(BUFFER_DEVICE, BYTES);
    block_stream(blocked);
    printf("cuMemAlloc = %d\n", cuMemAlloc(&(CUdeviceptr){0}, 1ULL << 40));
    unblock_stream(blocked);
}

// The same with requests that are smaller than the cached block, until several have failed.
void test_allocation_until_failure(void)
{
    struct blocked_stream blocked = create_blocked_stream();
    buffer_add_to_cache(BUFFER_DEVICE, BYTES);
    block_stream(blocked);
    for (int failure_count = 0; failure_count < 100;)
        failure_count += cuMemAlloc(&(CUdeviceptr){0}, BYTES / 2) != CUDA_SUCCESS;
    unblock_stream(blocked);
}

static void *allocate_in_thread(void *buffer)
{
    OK(cuCtxSetCurrent(fixture.context));
    OK(buffer_allocate(buffer));
    return NULL;
}

// One thread needs the cached memory, and so waits for the GPU. The others must keep running.
void test_blocked_release(void)
{
    struct blocked_stream blocked = create_blocked_stream();
    struct buffer small = {.kind = BUFFER_DEVICE, .bytes = ROW_BYTES};
    struct buffer large = {.kind = BUFFER_DEVICE};
    CUstream other;
    pthread_t thread;
    OK(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
    OK(buffer_allocate(&small));
    OK(cuMemsetD8Async(small.address, 0, 1, other));
    OK(cuMemGetInfo(&large.bytes, &(size_t){0}));
    large.bytes -= BYTES / 2;
    buffer_add_to_cache(BUFFER_DEVICE, BYTES);
    block_stream(blocked);
    OK(pthread_create(&thread, NULL, allocate_in_thread, &large));
    clock_sleep_ns(200 * MILLISECOND);
    printf("cuMemsetD8Async = %d\n", cuMemsetD8Async(small.address, 0, 1, other));
    printf("cuMemGetInfo = %d\n", cuMemGetInfo(&(size_t){0}, &(size_t){0}));
    unblock_stream(blocked);
    OK(pthread_join(thread, NULL));
    OK(buffer_free(&large));
    OK(buffer_free(&small));
}

static void *free_in_thread(void *address)
{
    OK(cuCtxSetCurrent(fixture.context));
    OK(cuMemFree((CUdeviceptr)address));
    return NULL;
}

// Needs two GPUs. A free blocks all calls in the first GPU's context, while a cached block expires
// there. As in a collective, that GPU waits for calls on the second one.
void test_blocked_context(void)
{
    struct blocked_stream blocked = create_blocked_stream();
    CUcontext peer;
    CUdeviceptr managed;
    pthread_t thread;
    OK(cuDevicePrimaryCtxRetain(&peer, 1));
    OK(cuMemAllocManaged(&managed, ROW_BYTES, CU_MEM_ATTACH_GLOBAL));
    buffer_add_to_cache(BUFFER_DEVICE, BYTES);
    block_stream(blocked);
    OK(cuCtxPushCurrent(peer));
    OK(pthread_create(&thread, NULL, free_in_thread, (void *)managed));
    clock_sleep_ns(1200 * MILLISECOND);
    struct buffer buffer = buffer_cycle(BUFFER_DEVICE, BYTES);
    OK(buffer_allocate(&buffer));
    printf("cuMemsetD8Async = %d\n", cuMemsetD8Async(buffer.address, 0, 1, NULL));
    unblock_stream(blocked);
    OK(pthread_join(thread, NULL));
    OK(buffer_free(&buffer));
    OK(cuCtxPopCurrent(&peer));
}

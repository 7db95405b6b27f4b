// allocation_overhead CASE: prints how many calls the fake driver gets in a case where boost has
// little or nothing to gain.
#include "buffer.h"
#include "fake/fake.h"

#include <stdio.h>
#include <string.h>

enum { CALL_COUNT = 8000 };

static void allocate_many_small_buffers(void)
{
    static CUdeviceptr addresses[CALL_COUNT];
    for (int cycle = 0; cycle < 4; cycle++) {
        for (int i = 0; i < CALL_COUNT; i++)
            OK(cuMemAlloc(&addresses[i], ROW_BYTES));
        for (int i = CALL_COUNT; i-- > 0;)
            OK(cuMemFree(addresses[i]));
    }
}

static void allocate_distinct_pinned_buffers(void)
{
    for (size_t i = 1; i <= CALL_COUNT; i++) {
        struct buffer buffer = {.kind = BUFFER_PINNED, .bytes = 8 * i};
        OK(buffer_allocate(&buffer));
        OK(buffer_free(&buffer));
    }
}

static void set_memory_with_two_contexts(void)
{
    CUcontext peer;
    CUdeviceptr address;
    OK(cuDevicePrimaryCtxRetain(&peer, 1));
    OK(cuMemAlloc(&address, 2 * MIB));
    for (int i = 0; i < CALL_COUNT; i++)
        OK(cuMemsetD8Async(address, 0, 1, NULL));
    OK(cuCtxSynchronize());
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    fixture_start("driver");
    long start_count = fake_cuda_call_count();
    if (strcmp(argv[1], "many_small_buffers") == 0)
        allocate_many_small_buffers();
    else if (strcmp(argv[1], "distinct_pinned_buffers") == 0)
        allocate_distinct_pinned_buffers();
    else if (strcmp(argv[1], "two_contexts") == 0)
        set_memory_with_two_contexts();
    printf("%ld\n", fake_cuda_call_count() - start_count);
    return 0;
}

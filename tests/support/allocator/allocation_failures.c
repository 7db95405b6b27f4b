// allocation_failures api|driver ERROR: repeats one sequence of allocations on the fake driver, and
// each time makes another driver call fail with ERROR, including the allocator's own calls.
#include "buffer.h"
#include "fake/fake.h"

#include <cuwhy/allocator.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int injected_error, failure_count;

// Only one call fails, so a second attempt must succeed.
#define RETRY(call)                                                         \
    do {                                                                    \
        int result = (call);                                                \
        EXPECT(!result || fixture.through_api || result == injected_error); \
        failure_count += result != 0;                                       \
        EXPECT(!result || (call) == 0);                                     \
    } while (0)

static void run_sequence(enum buffer_kind kind, size_t bytes, CUstream stream)
{
    char expected[2][ROW_BYTES], actual[ROW_BYTES];
    struct buffer buffers[2] = {{.kind = kind, .bytes = bytes}, {.kind = kind, .bytes = bytes}};
    for (int cycle = 0; cycle < 3; cycle++) {
        for (int i = 0; i < 2; i++) {
            memset(expected[i], 1 + 2 * cycle + i, ROW_BYTES);
            RETRY(buffer_allocate(&buffers[i]));
            RETRY(buffer_write(&buffers[i], expected[i], ROW_BYTES, stream));
        }
        for (int i = 0; i < 2; i++) {
            RETRY(buffer_read(&buffers[i], actual, ROW_BYTES, stream));
            OK(memcmp(actual, expected[i], ROW_BYTES));
        }
        RETRY(cuLaunchKernel(fixture.spin, 1, 1, 1, 1, 1, 1, 0, stream,
                             (void *[]){&(uint64_t){MICROSECOND}}, NULL));
        for (int i = 0; i < 2; i++)
            RETRY(buffer_free(&buffers[i]));
        CUresult status = cuStreamQuery(stream);
        EXPECT(status == CUDA_SUCCESS || (int)status == injected_error);
    }
    RETRY(fixture.through_api ? (int)cuwhy_empty_cache()
                              : (int)cuMemGetInfo(&(size_t){0}, &(size_t){0}));
}

// The allocator's huge pages are the only shared anonymous memory on the fake driver.
static bool has_shared_anonymous_mapping(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096];
    bool is_found = false;
    EXPECT(maps);
    while (!is_found && fgets(line, sizeof line, maps))
        is_found = strstr(line, "/dev/zero");
    fclose(maps);
    return is_found;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 3);
    injected_error = (int)strtol(argv[2], NULL, 10);
    fixture_start(argv[1]);
    long injection_count = 0;
    for (int kind = 0; kind < (fixture.through_api ? BUFFER_PITCHED : BUFFER_KIND_COUNT); kind++)
        for (long index = 1, call_count = 1; index <= call_count; index++, injection_count++) {
            CUstream stream;
            OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
            long start_count = fake_cuda_call_count();
            failure_count = 0;
            fake_cuda_fail_nth(index, injected_error);
            run_sequence(kind, kind == BUFFER_PINNED ? 16 * MIB : 2 * MIB, stream);
            fake_cuda_fail_nth(0, CUDA_SUCCESS);
            call_count = MAX(call_count, fake_cuda_call_count() - start_count);
            EXPECT(failure_count <= 1);
            OK(cuStreamDestroy(stream));
            // A failed cuCtxPopCurrent leaves an entry on the context stack.
            while (cuCtxPopCurrent(&(CUcontext){NULL}) == CUDA_SUCCESS)
                continue;
            reset_device();
            EXPECT(fake_cuda_pinned_bytes() == 0);
            EXPECT(fixture.through_api || !has_shared_anonymous_mapping());
        }
    printf("injections=%ld\n", injection_count);
    return 0;
}

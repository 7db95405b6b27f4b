// checkpoint_copies CASE [MODULE FUNCTION]
//
// The copies of loading and saving a checkpoint, through the driver's calls. Each case checks every
// byte. FUNCTION is looked up in MODULE, and replaces memcpy.
#include "fixture.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const size_t FILE_BYTES = 48 * MIB, MIN_TENSOR_BYTES = MIB, PAGE_BYTES = 4 * KIB;
static char *expected;
static CUdeviceptr device;
static uint64_t seed = 1;
static void *(*module_memcpy)(void *, const void *, size_t);

// Maps a file that holds `expected` over the start of an untouched mapping of twice its size. One
// byte is then changed in memory only, as a private mapping allows.
static char *map_checkpoint(void)
{
    FILE *file = tmpfile();
    EXPECT(file && fwrite(expected, FILE_BYTES, 1, file) == 1 && fflush(file) == 0);
    char *mapping = mmap(fixture_map(2 * FILE_BYTES), FILE_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_FIXED, fileno(file), 0);
    EXPECT(mapping != MAP_FAILED);
    fclose(file);
    mapping[FILE_BYTES / 2] = ++expected[FILE_BYTES / 2];
    return mapping;
}

static size_t choose_tensor_bytes(size_t offset)
{
    size_t bytes = MIN_TENSOR_BYTES + fixture_random(&seed) % (9 * MIB);
    return offset + bytes + MIN_TENSOR_BYTES > FILE_BYTES ? FILE_BYTES - offset : bytes;
}

static void expect_on_device(void)
{
    char *pinned;
    OK(cuMemAllocHost((void **)&pinned, FILE_BYTES));
    OK(cuMemcpyDtoH(pinned, device, FILE_BYTES));
    OK(memcmp(pinned, expected, FILE_BYTES));
}

static void expect_untouched(char *start, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += (size_t)getpagesize()) {
        unsigned char resident;
        OK(mincore(start + offset, 1, &resident));
        EXPECT(!(resident & 1));
    }
}

static void test_load(void)
{
    char *mapping = map_checkpoint();
    for (size_t offset = 0, bytes; offset < FILE_BYTES; offset += bytes) {
        bytes = choose_tensor_bytes(offset);
        OK(fixture_upload_async(device + offset, mapping + offset, bytes, NULL));
    }
    expect_on_device();
    expect_untouched(mapping + FILE_BYTES, FILE_BYTES);
}

static void test_save(void)
{
    OK(fixture_upload(device, expected, FILE_BYTES));
    for (size_t offset = 0, bytes; offset < FILE_BYTES; offset += bytes) {
        bytes = choose_tensor_bytes(offset);
        size_t skip = 1 + fixture_random(&seed) % (2 * MIB), mapping_bytes = skip + bytes + 1;
        char *mapping = fixture_map(mapping_bytes);
        OK(fixture_download(mapping + skip, device + offset, bytes));
        OK(memcmp(mapping + skip, expected + offset, bytes));
        EXPECT(mapping[skip - 1] == 0 && mapping[skip + bytes] == 0);
        munmap(mapping, mapping_bytes);
    }
}

static void test_staged_load(void)
{
    char *mapping = map_checkpoint(), *pinned;
    OK(cuMemAllocHost((void **)&pinned, FILE_BYTES));
    for (size_t offset = 0, bytes; offset < FILE_BYTES; offset += bytes) {
        bytes = choose_tensor_bytes(offset);
        char *target = pinned + 1 + fixture_random(&seed) % 100;
        target[-1] = target[bytes] = 7;
        errno = EDOM;
        EXPECT(module_memcpy(target, mapping + offset, bytes) == target && errno == EDOM);
        EXPECT(target[-1] == 7 && target[bytes] == 7);
        OK(cuMemcpyHtoD(device + offset, target, bytes));
    }
    expect_on_device();
}

static void test_pageable_target(void)
{
    char *target = fixture_map(FILE_BYTES);
    OK(cuMemHostRegister(target, MIB, 0));
    for (size_t skip = 0; skip <= 2 * MIB; skip += 2 * MIB) {
        module_memcpy(target + skip, expected, 4 * MIB);
        OK(memcmp(target + skip, expected, 4 * MIB));
    }
}

static char *guarded_page;
static _Thread_local volatile sig_atomic_t thread_fault_count;

static void unprotect_guarded_page(int signal_number)
{
    (void)signal_number;
    thread_fault_count++;
    mprotect(guarded_page, PAGE_BYTES, PROT_READ | PROT_WRITE);
}

// The handler must run on the calling thread: first for unmapped file pages, then for mapped ones.
static void test_protected_source(void)
{
    char *mapping = map_checkpoint(), *pinned;
    OK(cuMemAllocHost((void **)&pinned, FILE_BYTES));
    OK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = unprotect_guarded_page}, NULL));
    guarded_page = mapping + 5 * MIB;
    for (int fault_count = 1; fault_count <= 2; fault_count++) {
        memset(pinned, 0, FILE_BYTES);
        OK(mprotect(guarded_page, PAGE_BYTES, PROT_NONE));
        module_memcpy(pinned, mapping, FILE_BYTES);
        OK(memcmp(pinned, expected, FILE_BYTES));
        EXPECT(thread_fault_count == fault_count);
    }
}

// One column of a table, up and down, each after a pause.
static void test_narrow_rows(void)
{
    enum { ROW_COUNT = 20000, WIDTH = 4, PITCH = 12 };
    char *table = fixture_map((size_t)ROW_COUNT * PITCH);
    OK(fixture_upload(device, expected, FILE_BYTES)); // Initializes the engine.
    CUDA_MEMCPY2D up = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                        .srcHost = expected,
                        .srcPitch = PITCH,
                        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                        .dstDevice = device,
                        .dstPitch = WIDTH,
                        .WidthInBytes = WIDTH,
                        .Height = ROW_COUNT};
    CUDA_MEMCPY2D down = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = device,
                          .srcPitch = WIDTH,
                          .dstMemoryType = CU_MEMORYTYPE_HOST,
                          .dstHost = table,
                          .dstPitch = PITCH,
                          .WidthInBytes = WIDTH,
                          .Height = ROW_COUNT};
    usleep(5000);
    OK(cuMemcpy2DUnaligned(&up));
    usleep(5000);
    OK(cuMemcpy2DUnaligned(&down));
    for (size_t offset = 0; offset < (size_t)ROW_COUNT * PITCH; offset++)
        EXPECT(table[offset] == (offset % PITCH < WIDTH ? expected[offset] : 0));
}

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    {"load", test_load},
    {"save", test_save},
    {"staged_load", test_staged_load},
    {"pageable_target", test_pageable_target},
    {"protected_source", test_protected_source},
    {"narrow_rows", test_narrow_rows},
};

int main(int argc, char **argv)
{
    EXPECT(argc == 2 || argc == 4);
    if (argc == 4) {
        void *module = dlopen(argv[2], RTLD_NOW);
        EXPECT(module && (module_memcpy = dlsym(module, argv[3])));
    }
    fixture_start("driver");
    expected = fixture_map_random(FILE_BYTES, 1);
    OK(cuMemAlloc(&device, FILE_BYTES));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            printf("%s: ok\n", cases[i].name);
        }
    return 0;
}

#include "import/api_names.h"

#include "base/macros.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// What follows "cuda" or "cu". The first match counts.
static const struct {
    const char *pattern;
    enum call_kind kind;
    enum memory_class memory;
} api_patterns[] = {
    {"LaunchHostFunc*", CALL_OTHER, 0},
    {"Launch*", CALL_LAUNCH, 0},
    {"GraphLaunch", CALL_GRAPH, 0},
    {"Memcpy*", CALL_COPY, 0},
    {"Memset*", CALL_MEMSET, 0},
    {"StreamSynchronize", CALL_SYNC_STREAM, 0},
    {"EventSynchronize", CALL_SYNC_EVENT, 0},
    {"@(Device|Ctx|Thread)Synchronize", CALL_SYNC_CONTEXT, 0},
    {"EventRecord*", CALL_EVENT_RECORD, 0},
    {"StreamWaitEvent", CALL_EVENT_WAIT, 0},
    {"@(MallocHost|MemAllocHost|?(Mem)Host@(Alloc|Register))", CALL_ALLOCATE, MEM_PINNED},
    {"@(Malloc*|MemAlloc*|MemCreate|Array?(3D)Create)", CALL_ALLOCATE, MEM_DEVICE},
    {"?(Mem)@(FreeHost|HostUnregister)", CALL_FREE, MEM_PINNED},
    {"@(?(Mem)Free*|MemRelease|ArrayDestroy)", CALL_FREE, MEM_DEVICE},
    {"@(Init|InitDevice|CtxCreate|DevicePrimaryCtxRetain)", CALL_INIT, 0},
    {"@(DeviceReset|CtxDestroy|DevicePrimaryCtxRe@(set|lease))", CALL_TEARDOWN, 0},
    {"@(@(Module|Library)Load*|Link@(AddData|Complete))", CALL_LOAD, 0},
};

struct api api_parse_name(struct catalog *catalog, const char *name)
{
    char *stem = xstrdup(name);
    // cudaMemcpy_ptds_v7000; but __cudaLaunchKernel has its underscores in front.
    char *start = stem + strspn(stem, "_");
    start[strcspn(start, "_")] = 0;
    struct api api = {catalog_intern_text(catalog, start), .asynchronous = strstr(start, "Async")};
    const char *suffix = start + (strncmp(start, "cuda", 4) == 0 ? 4 : strspn(start, "cu"));
    for (size_t i = 0; i < COUNT_OF(api_patterns); i++)
        if (fnmatch(api_patterns[i].pattern, suffix, FNM_EXTMATCH) == 0) {
            api.kind = api_patterns[i].kind;
            api.memory = api_patterns[i].memory;
            break;
        }
    api.asynchronous |= call_launches_kernels(api.kind);
    api.capture = strstr(suffix, "BeginCapture")       ? CAPTURE_BEGINS
                  : strstr(suffix, "EndCapture")       ? CAPTURE_ENDS
                  : strstr(suffix, "GraphInstantiate") ? CAPTURE_INSTANTIATES
                                                       : CAPTURE_UNCHANGED;
    free(stem);
    return api;
}

// The runtime and the driver number alike the errors that both have.
static const struct {
    int code;
    const char *name, *text;
} errors[] = {
    {1, "CUDA_ERROR_INVALID_VALUE", "an argument is not valid"},
    {2, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {3, "CUDA_ERROR_NOT_INITIALIZED", "CUDA is not initialized"},
    {4, "CUDA_ERROR_DEINITIALIZED", "the driver is shutting down"},
    {9, "cudaErrorInvalidConfiguration", "the grid or the block is not valid"},
    {12, "cudaErrorInvalidPitchValue", "the pitch is not valid"},
    {13, "cudaErrorInvalidSymbol", "the symbol is not known"},
    {21, "cudaErrorInvalidMemcpyDirection", "the direction is not valid"},
    {98, "cudaErrorInvalidDeviceFunction", "the kernel is not known"},
    {201, "CUDA_ERROR_INVALID_CONTEXT", "there is no valid context"},
    {209, "CUDA_ERROR_NO_BINARY_FOR_GPU", "there is no code for this GPU"},
    {214, "CUDA_ERROR_ECC_UNCORRECTABLE", "a memory error could not be corrected"},
    {222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "the PTX is newer than the driver"},
    {400, "CUDA_ERROR_INVALID_HANDLE", "a handle is not valid"},
    {500, "CUDA_ERROR_NOT_FOUND", "the name was not found"},
    {600, "CUDA_ERROR_NOT_READY", "the work is not done yet"},
    {700, "CUDA_ERROR_ILLEGAL_ADDRESS", "a kernel used an illegal address"},
    {701, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", "the launch asks for too much"},
    {702, "CUDA_ERROR_LAUNCH_TIMEOUT", "a kernel ran for too long"},
    {709, "CUDA_ERROR_CONTEXT_IS_DESTROYED", "the context is gone"},
    {710, "CUDA_ERROR_ASSERT", "an assertion failed in a kernel"},
    {712, "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED", "the memory is pinned already"},
    {714, "CUDA_ERROR_HARDWARE_STACK_ERROR", "a kernel's stack overflowed"},
    {715, "CUDA_ERROR_ILLEGAL_INSTRUCTION", "a kernel ran an illegal instruction"},
    {716, "CUDA_ERROR_MISALIGNED_ADDRESS", "a kernel used a misaligned address"},
    {717, "CUDA_ERROR_INVALID_ADDRESS_SPACE", "a kernel used the wrong address space"},
    {718, "CUDA_ERROR_INVALID_PC", "a kernel jumped to an invalid address"},
    {719, "CUDA_ERROR_LAUNCH_FAILED", "a kernel failed"},
    {800, "CUDA_ERROR_NOT_PERMITTED", "it is not permitted"},
    {801, "CUDA_ERROR_NOT_SUPPORTED", "it is not supported"},
};

void api_describe_result(struct catalog *catalog, int result, struct action *action)
{
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        if (errors[i].code == result) {
            action->error = errors[i].name;
            action->error_text = errors[i].text;
            return;
        }
    char name[32];
    snprintf(name, sizeof name, "CUDA error %d", result);
    action->error = catalog_intern_text(catalog, name);
}

bool api_parse_overhead_kind(const char *name, enum span_kind *kind)
{
    *kind = strcasestr(name, " compiler")     ? SPAN_JIT
            : strcasestr(name, "loading")     ? SPAN_LOAD
            : strcasestr(name, "buffer full") ? SPAN_QUEUE_FULL
                                              : SPAN_TOOL;
    // What a tool is too old to name may be any of the above.
    return !strcasestr(name, "unknown") && !strcasestr(name, "unrecognized");
}

enum copy_direction api_get_copy_direction(int64_t cupti_kind)
{
    static const enum copy_direction directions[] = {COPY_UNKNOWN, COPY_H2D, COPY_D2H, COPY_H2D,
                                                     COPY_D2H,     COPY_D2D, COPY_D2D, COPY_D2D,
                                                     COPY_D2D,     COPY_H2H, COPY_PEER};
    return (uint64_t)cupti_kind < COUNT_OF(directions) ? directions[cupti_kind] : COPY_UNKNOWN;
}

// Pinned memory from pages that are faulted in parallel and then registered, beside cudaHostAlloc.
#pragma once

#include "probe.h"

#include <cuda.h>
#include <fstream>

#include <sys/wait.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

struct PinMethod {
    const char *name;
    int sharing; // MAP_PRIVATE, MAP_SHARED, or 0 for cudaHostAlloc
    int thread_count = 16;
    int page_advice = MADV_HUGEPAGE, fork_advice = MADV_DOFORK;
    size_t collapse_bytes = 0; // for each call of MADV_COLLAPSE, or 0 for none
};

const PinMethod HOST_ALLOC = {"cudaHostAlloc", 0};
const PinMethod PRIVATE_PAGES = {"private huge", MAP_PRIVATE};
const PinMethod SHARED_PAGES = {"shared huge", MAP_SHARED};

struct PinnedBlock {
    size_t bytes;
    char *host = nullptr, *mapping = nullptr;
    double fault_ms = 0, total_ms;

    PinnedBlock(const PinMethod &method, size_t bytes, unsigned flags = 0) : bytes(bytes)
    {
        total_ms = measure_ms([&] {
            if (method.sharing)
                register_pages(method, flags);
            else
                host = allocate_pinned(bytes, flags);
        });
    }

    // The values of cudaHostAlloc's portable and mapped flags are also cudaHostRegister's.
    void register_pages(const PinMethod &method, unsigned flags)
    {
        mapping = map_anonymous(bytes + HUGE_PAGE_BYTES, method.sharing);
        host = align_down(mapping + HUGE_PAGE_BYTES - 1, HUGE_PAGE_BYTES);
        // A huge page needs an aligned offset in the shared object too.
        REQUIRE_SYSTEM(mmap(host, bytes, PROT_READ | PROT_WRITE,
                            method.sharing | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == host);
        advise_pages(host, bytes, method.page_advice);
        advise_pages(host, bytes, method.fork_advice);
        int thread_count = std::min(method.thread_count, count_usable_cores());
        fault_ms = measure_parallel_ms(thread_count, [&](int index) {
            if (method.collapse_bytes)
                collapse_slices(method.collapse_bytes, index, thread_count);
            else
                populate_slices(host, bytes, MADV_POPULATE_WRITE, index, thread_count);
        });
        REQUIRE_CUDA(cudaHostRegister(host, bytes, flags));
    }

    // MADV_COLLAPSE ignores shmem_enabled, and needs one small page in each huge page's range.
    void collapse_slices(size_t slice_bytes, int index, int thread_count)
    {
        for (char *slice = host + index * slice_bytes; slice < host + bytes;
             slice += thread_count * slice_bytes) {
            for (size_t offset = 0; offset < slice_bytes; offset += HUGE_PAGE_BYTES)
                slice[offset] = 0;
            madvise(slice, slice_bytes, MADV_COLLAPSE);
            advise_pages(slice, slice_bytes, MADV_POPULATE_WRITE);
        }
    }

    void free_block()
    {
        REQUIRE_CUDA(mapping ? cudaHostUnregister(host) : cudaFreeHost(host));
        REQUIRE_SYSTEM(!mapping || munmap(mapping, bytes + HUGE_PAGE_BYTES) == 0);
    }

    // The value of a field of /proc/self/smaps, for the mapping that contains the block's start.
    std::string read_mapping_field(const std::string &field) const
    {
        std::ifstream smaps("/proc/self/smaps");
        bool contains_block = false;
        for (std::string line; std::getline(smaps, line);) {
            uintptr_t start, end;
            if (sscanf(line.c_str(), "%lx-%lx", &start, &end) == 2)
                contains_block = start <= (uintptr_t)host && (uintptr_t)host < end;
            else if (contains_block && line.rfind(field + ":", 0) == 0)
                return line.substr(field.size() + 1);
        }
        return "nan";
    }
};

// Returns the median time to allocate. The first time is printed too: a virtual machine's host may
// have to map the pages then.
static double print_pin_row(const PinMethod &method, size_t bytes, char *device, double driver_ms)
{
    std::vector<double> total_ms, fault_ms, free_ms;
    double up = 0, down = 0, huge_kib = 0;
    for (int index = 0; index < 3; index++) {
        PinnedBlock block(method, bytes);
        total_ms.push_back(block.total_ms);
        fault_ms.push_back(block.fault_ms);
        if (index == 0) {
            huge_kib = std::stod(block.read_mapping_field("AnonHugePages")) +
                       std::stod(block.read_mapping_field("ShmemPmdMapped"));
            up = measure_copy_gb_per_s(device, block.host, bytes);
            down = measure_copy_gb_per_s(block.host, device, bytes);
        }
        free_ms.push_back(measure_ms([&] { block.free_block(); }));
    }
    double median_ms = compute_median(total_ms);
    printf("%-22s %5zu %8.1f %8.1f %8.1f %7.1fx %7.1f %6.0f %6.1f %6.1f\n", method.name,
           bytes / MIB, total_ms[0], median_ms, method.sharing ? compute_median(fault_ms) : NAN,
           method.sharing ? driver_ms / median_ms : 1, compute_median(free_ms),
           100 * huge_kib * KIB / bytes, up, down);
    return median_ms;
}

static void print_pinning_table()
{
    const PinMethod methods[] = {
        {"private huge, 16", MAP_PRIVATE, 16},
        {"private huge, 4", MAP_PRIVATE, 4},
        {"private huge, 1", MAP_PRIVATE, 1},
        {"private small, 16", MAP_PRIVATE, 16, MADV_NOHUGEPAGE},
        {"shared huge, 16", MAP_SHARED, 16},
        {"collapsed 2 MiB, 16", MAP_SHARED, 16, MADV_HUGEPAGE, MADV_DOFORK, 2 * MIB},
        {"collapsed 32 MiB, 16", MAP_SHARED, 16, MADV_HUGEPAGE, MADV_DOFORK, 32 * MIB},
        {"collapsed 8 MiB, 8", MAP_SHARED, 8, MADV_HUGEPAGE, MADV_DOFORK, 8 * MIB}};
    char *device = allocate_device(2 * GIB);
    puts("Times are in ms, and copy rates in GB/s.");
    puts("pages, threads           MiB    first   median   faults  ceiling    free huge_%     up   "
         "down");
    for (size_t bytes : {32 * MIB, 2 * GIB}) {
        double driver_ms = NAN;
        print_row(HOST_ALLOC.name,
                  [&] { driver_ms = print_pin_row(HOST_ALLOC, bytes, device, NAN); });
        for (const PinMethod &method : methods)
            print_row(method.name, [&] { print_pin_row(method, bytes, device, driver_ms); });
    }
}

template <typename Function> static Function *find_driver_function(const char *name)
{
    void *function = nullptr;
    REQUIRE_CUDA(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
    REQUIRE(function, name);
    return (Function *)function;
}

static __global__ void increment_byte(char *byte)
{
    *byte += 1;
}

// Whether a kernel reads the host's write through device_pointer, and the host the kernel's.
static bool is_coherent(volatile char *host, char *device_pointer)
{
    *host = 41;
    increment_byte<<<1, 1>>>(device_pointer);
    REQUIRE_CUDA(cudaGetLastError());
    REQUIRE_CUDA(cudaDeviceSynchronize());
    return *host == 42;
}

// A query that fails is a result here, and is printed as E and its error code.
static std::string format_answer(int status, unsigned long long value)
{
    (void)cudaGetLastError();
    return status ? "E" + std::to_string(status) : std::to_string(value);
}

static void print_attribute_row(const PinMethod &method, unsigned flags)
{
    auto get_attribute =
        find_driver_function<decltype(cuPointerGetAttribute)>("cuPointerGetAttribute");
    auto get_range = find_driver_function<decltype(cuMemGetAddressRange)>("cuMemGetAddressRange");
    PinnedBlock block(method, 32 * MIB, flags);
    char *interior = block.host + MIB, *device_pointer;
    cudaPointerAttributes attributes;
    REQUIRE_CUDA(cudaPointerGetAttributes(&attributes, interior));
    REQUIRE_CUDA(cudaHostGetDevicePointer(&device_pointer, interior, 0));
    std::vector<std::string> cells = {std::to_string(attributes.type),
                                      attributes.hostPointer == interior ? "same" : "other",
                                      attributes.devicePointer == interior ? "same" : "other",
                                      is_coherent(interior, device_pointer) ? "yes" : "no"};
    unsigned host_flags = 0;
    int status = cudaHostGetFlags(&host_flags, interior);
    cells.push_back(format_answer(status, host_flags));
    for (CUpointer_attribute attribute :
         {CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_MAPPED,
          CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS}) {
        unsigned long long value = 0; // Holds the narrower types too, on a little-endian CPU.
        status = get_attribute(&value, attribute, (CUdeviceptr)interior);
        cells.push_back(format_answer(status, value));
    }
    CUdeviceptr base;
    size_t range_bytes = 0;
    status = get_range(&base, &range_bytes, (CUdeviceptr)device_pointer);
    cells.push_back(format_answer(status, range_bytes));
    cells.push_back(format_answer(cudaHostRegister(block.host, block.bytes, 0), 0));
    status = method.sharing ? cudaFreeHost(block.host) : cudaHostUnregister(block.host);
    cells.push_back(format_answer(status, 0));

    printf("%-14s %5u", method.name, flags);
    for (const std::string &cell : cells)
        printf(" %8s", cell.c_str());
    putchar('\n');
    if (status != cudaSuccess) // Otherwise the other kind's call has released the block.
        block.free_block();
}

static void print_attribute_table()
{
    puts("Queries of an interior pointer. Then cudaHostRegister, and the other kind's release "
         "call.");
    puts("memory         flags     type host_ptr  dev_ptr coherent getflags     size   mapped   "
         "access"
         " sync_ops    range register  release");
    for (unsigned flags : {cudaHostAllocDefault, cudaHostAllocPortable, cudaHostAllocMapped})
        for (const PinMethod &method : {HOST_ALLOC, SHARED_PAGES})
            print_row(method.name, [&] { print_attribute_row(method, flags); });
    print_row("write-combined",
              [] { print_attribute_row(HOST_ALLOC, cudaHostAllocWriteCombined); });
}

static void print_fork_row(const PinMethod &method)
{
    enum { BEFORE_FORK = 1, PARENT_VALUE, CHILD_VALUE, UNMAPPED };
    PinnedBlock block(method, 512 * MIB);
    volatile char *bytes = block.host;
    char *device_pointer;
    REQUIRE_CUDA(cudaHostGetDevicePointer(&device_pointer, block.host, 0));
    bytes[0] = bytes[1] = BEFORE_FORK;
    int pipe_ends[2];
    REQUIRE_SYSTEM(pipe(pipe_ends) == 0);
    double start_ms = now_ms();
    pid_t child = fork();
    if (child == 0) {
        char unused;
        close(pipe_ends[1]);
        if (read(pipe_ends[0], &unused, 1) != 0) // Returns 0 when the parent has closed its end.
            _exit(0);
        if (msync(block.host, getpagesize(), MS_ASYNC) != 0 && errno == ENOMEM)
            _exit(UNMAPPED);
        bytes[1] = CHILD_VALUE;
        _exit(bytes[0]);
    }
    double fork_ms = now_ms() - start_ms;
    REQUIRE_SYSTEM(child > 0);
    bytes[0] = PARENT_VALUE; // Copy-on-write here would leave the GPU with the old page.
    close(pipe_ends[0]);
    close(pipe_ends[1]);
    int status;
    REQUIRE_SYSTEM(waitpid(child, &status, 0) == child);
    const char *const VIEWS[] = {"zeros", "snapshot", "shared", "?", "unmapped"};
    const char *child_view = WIFSIGNALED(status)               ? strsignal(WTERMSIG(status))
                             : WEXITSTATUS(status) <= UNMAPPED ? VIEWS[WEXITSTATUS(status)]
                                                               : "?";
    bool has_child_write = bytes[1] == CHILD_VALUE;
    printf("%-22s %7.1f %10s %12s %12s  %s\n", method.name, fork_ms, child_view,
           has_child_write ? "yes" : "no", is_coherent(bytes, device_pointer) ? "yes" : "no",
           block.read_mapping_field("VmFlags").c_str());
    block.free_block();
}

static void print_fork_table()
{
    const PinMethod not_inherited = {"private huge, DONTFORK", MAP_PRIVATE, 16, MADV_HUGEPAGE,
                                     MADV_DONTFORK};
    puts("512 MiB                fork_ms child_sees child_writes gpu_coherent   VmFlags");
    for (const PinMethod &method : {HOST_ALLOC, PRIVATE_PAGES, not_inherited, SHARED_PAGES})
        print_row(method.name, [&] { print_fork_row(method); });
}

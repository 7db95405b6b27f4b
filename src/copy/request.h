// A validated copy between pageable memory and the current device, reduced to rows.
#pragma once

#include "driver/cuda_api.h"

#include <stdbool.h>
#include <stdint.h>

// The widest row of a pitched copy: the ring must hold several.
#define COPY_MAX_ROW_BYTES ((size_t)2 << 20)

// Offsets count the bytes copied, so they leave out the gaps between rows.
struct copy_request {
    bool upload;
    size_t bytes, width; // a linear copy is one row
    char *host;
    size_t host_pitch;
    int ordinal;
    CUdeviceptr device;
    size_t device_pitch;
    CUarray array; // replaces `device`; starts at array_x, array_y
    size_t array_x, array_y;
    CUstream stream;
};

// What a copy took, and what determines the driver's time for it.
struct copy_cost {
    int64_t duration_ns; // without the wait for earlier work
    size_t effective_bytes;
    size_t small_page_bytes, huge_page_bytes; // of a target that the driver would have faulted in
};

// Returns false unless `copy` is between pageable and device memory, and valid for the driver.
bool copy_request_init(const CUDA_MEMCPY2D *copy, CUstream stream, struct copy_request *request);

// Describes a memcpy as a linear upload. Returns false unless `from` is pageable and all of `to` is
// in one pinned allocation.
bool copy_request_init_memcpy(void *to, const void *from, size_t bytes,
                              struct copy_request *request);

// Whether work on the stream runs in the current context, and is not being captured.
bool copy_stream_is_eligible(CUstream stream);

// A blocking stream reads as idle while it waits for the legacy stream, where a host function may
// still be using the buffer. This waits for that work through `event`. False at the timeout.
bool copy_stream_wait_for_legacy(CUstream stream, CUevent event, int64_t timeout_ns);

// cost_get_effective_bytes, where rows count only if they are contiguous on the device.
size_t copy_request_effective_bytes(const struct copy_request *request);

// cost_gains_without_workers, for rows that are contiguous on the device.
bool copy_request_gains_without_workers(const struct copy_request *request);

// A transfer starts and ends at a multiple of this, or at the end of the copy.
size_t copy_request_granularity(const struct copy_request *request);

// Queues the transfer of a part of the copy to or from pinned memory.
CUresult copy_request_submit_chunk(const struct copy_request *request, size_t offset, size_t bytes,
                                   char *staged);

static inline char *copy_request_host_address(const struct copy_request *request, size_t offset)
{
    return request->host + offset / request->width * request->host_pitch + offset % request->width;
}

// The number of the copy's bytes that lie below `address` in host memory.
static inline size_t copy_request_host_offset(const struct copy_request *request,
                                              const char *address)
{
    size_t distance = (size_t)(address - request->host), column = distance % request->host_pitch;
    return distance / request->host_pitch * request->width +
           (column < request->width ? column : request->width);
}

// The result of cuPointerGetAttributes.
struct copy_pointer {
    CUmemorytype type; // 0 for pageable memory
    unsigned managed;
    int ordinal;
    CUdeviceptr start; // of its allocation, or of the addresses reserved for one
    size_t bytes;
};

bool copy_pointer_query(CUdeviceptr address, struct copy_pointer *pointer);
bool copy_pointer_is_pageable(CUdeviceptr address);

// Finds the contiguous mapped range of device `ordinal` that holds `address`. False if there is
// none.
bool copy_pointer_get_mapped_range(CUdeviceptr address, int ordinal, CUdeviceptr *start,
                                   CUdeviceptr *end);

// One interface to each kind of allocation, through the driver or through libcuwhy.
#pragma once

#include "copy/fixture.h"

enum buffer_kind { BUFFER_DEVICE, BUFFER_PINNED, BUFFER_PITCHED, BUFFER_ARRAY, BUFFER_KIND_COUNT };

// Pitched buffers and arrays have rows of this many bytes.
enum { ROW_BYTES = 2048 };

struct buffer {
    enum buffer_kind kind;
    unsigned flags;      // of cuMemHostAlloc
    size_t bytes;        // a multiple of ROW_BYTES
    CUdeviceptr address; // or the array's handle
    size_t pitch;
};

// These return a CUresult, or a cuwhy_status if `fixture.through_api`.
int buffer_allocate(struct buffer *buffer);
int buffer_free(const struct buffer *buffer);

// Copies the buffer's first `bytes` from or to `host`, and waits for `stream`.
CUresult buffer_write(const struct buffer *buffer, const void *host, size_t bytes, CUstream stream);
CUresult buffer_read(const struct buffer *buffer, void *host, size_t bytes, CUstream stream);

// Allocates and frees the buffer several times, so that the cache holds it afterwards.
struct buffer buffer_cycle(enum buffer_kind kind, size_t bytes);

// The same, but under boost it also checks that the cache holds the buffer.
struct buffer buffer_add_to_cache(enum buffer_kind kind, size_t bytes);

// Whether the driver still has the buffer. Boost does not see this query.
bool buffer_exists_in_driver(const struct buffer *buffer);

// Destroys the primary context, and then calls fixture_start again.
void reset_device(void);

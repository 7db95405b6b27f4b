// Noun phrases for calls, source locations and GPU work.
#pragma once

#include "analysis/metric.h"

// Returned by value, so that `.text` can stand among printf's arguments.
typedef struct {
    char text[400];
} phrase;

__attribute__((format(printf, 1, 2))) phrase phrase_format(const char *format, ...);

phrase phrase_format_location(const struct call_reference *call); // "blur.cu:88"
phrase phrase_format_call(const struct call_reference *call);     // "cudaMemcpy at blur.cu:88"
phrase phrase_format_work(const struct work_reference *work);     // "blur (launched at blur.cu:81)"

// "device to pageable"
phrase phrase_format_route(enum copy_direction direction, enum memory_class memory);

// "blur", or "copy, pinned to device"
phrase phrase_format_shape(const struct catalog *catalog, int shape_id);

// "1 call", "20 calls"
phrase phrase_format_count(double count, const char *singular, const char *plural);

enum { MAX_SITE_NAME_LENGTH = 34 }; // that of "aten::scaled_dot_product_attention"

// `text`, ending in "..." if it is longer than `max_length`.
phrase phrase_truncate(const char *text, int max_length);

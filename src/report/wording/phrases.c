#include "report/wording/phrases.h"

#include "base/units.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// In a sentence or beside a bar. The table of kernels has more.
enum { MAX_KERNEL_NAME_LENGTH = 36 };

phrase phrase_format(const char *format, ...)
{
    phrase result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

phrase phrase_truncate(const char *text, int max_length)
{
    return strlen(text) <= (size_t)max_length ? phrase_format("%s", text)
                                              : phrase_format("%.*s...", max_length - 3, text);
}

phrase phrase_format_location(const struct call_reference *call)
{
    const struct site *site = &call->site;
    if (site->file && site->function && site->python == SITE_PYTHON_OPERATOR)
        return phrase_format("%s in %.120s:%d",
                             phrase_truncate(site->function, MAX_SITE_NAME_LENGTH).text,
                             basename(site->file), site->line);
    if (site->file)
        return phrase_format("%.120s:%d", basename(site->file), site->line);
    if (site->python && site->function)
        return phrase_truncate(site->function, MAX_SITE_NAME_LENGTH);
    return phrase_format("%.120s", site->function ? site->function
                                   : call->api    ? call->api
                                                  : "an unknown location");
}

// Python code does not name the driver's function, so the call is described by its effect.
static const char *get_python_noun(const struct call_reference *call)
{
    static const char *const nouns[CALL_KIND_COUNT] = {
        [CALL_ALLOCATE] = "the allocation", [CALL_FREE] = "the free",
        [CALL_COPY] = "the copy",           [CALL_MEMSET] = "the memset",
        [CALL_LAUNCH] = "the launch",       [CALL_GRAPH] = "the graph launch",
    };
    if (call->direction == COPY_H2D || call->direction == COPY_D2H)
        return call->direction == COPY_H2D ? "the upload" : "the download";
    if (call->direction == COPY_D2D)
        return "the copy within the device";
    return nouns[call->kind];
}

phrase phrase_format_call(const struct call_reference *call)
{
    const char *name = call->site.python ? get_python_noun(call) : NULL;
    name = name ? name : call->api ? call->api : "a call";
    return site_has_location(&call->site)
               ? phrase_format("%.80s at %s", name, phrase_format_location(call).text)
               : phrase_format("%.80s", name);
}

phrase phrase_format_route(enum copy_direction direction, enum memory_class memory)
{
    const char *host = memory == MEM_UNKNOWN || memory == MEM_DEVICE ? "host"
                       : memory == MEM_BOOSTED                       ? "pageable (boosted)"
                                                                     : memory_class_names[memory];
    switch (direction) {
    case COPY_H2D:
        return phrase_format("%s to device", host);
    case COPY_D2H:
        return phrase_format("device to %s", host);
    case COPY_D2D:
        return phrase_format("%s to device", memory == MEM_MANAGED ? "managed" : "device");
    case COPY_H2H:
        return phrase_format("host to host");
    case COPY_PEER:
        return phrase_format("GPU to GPU");
    default:
        return phrase_format("direction unknown");
    }
}

phrase phrase_format_work(const struct work_reference *work)
{
    const struct shape *shape = &work->shape;
    const char *kernel = work->kernel ? work->kernel : "a kernel";
    phrase site = {""};
    if (site_has_location(&work->call.site))
        site = phrase_format(" (%s at %s)",
                             work->call.kind == CALL_CAPTURED ? "captured"
                             : shape->kind == WORK_KERNEL     ? "launched"
                                                              : "issued",
                             phrase_format_location(&work->call).text);
    if (work->call.kind == CALL_ENQUEUE)
        return phrase_format("what %s queued", phrase_format_call(&work->call).text);
    if (shape->kind == WORK_KERNEL)
        return phrase_format("%s%.*s%s%s", work->is_timed ? "" : "work up to ",
                             MAX_KERNEL_NAME_LENGTH, kernel,
                             strlen(kernel) > MAX_KERNEL_NAME_LENGTH ? "..." : "", site.text);
    if (shape->kind == WORK_MEMSET)
        return phrase_format("a memset%s", site.text);
    return phrase_format("a copy, %s%s", phrase_format_route(shape->direction, shape->memory).text,
                         site.text);
}

phrase phrase_format_shape(const struct catalog *catalog, int shape_id)
{
    const struct shape *shape = &catalog->shapes.items[shape_id];
    const char *kernel = catalog->kernels.items[shape->kernel].name;
    if (shape->kind == WORK_COPY)
        return phrase_format("copy, %s", phrase_format_route(shape->direction, shape->memory).text);
    return phrase_format("%s", kernel ? kernel : work_kind_names[shape->kind]);
}

phrase phrase_format_count(double count, const char *singular, const char *plural)
{
    return phrase_format("%s %s", format_count(count).text, count == 1 ? singular : plural);
}

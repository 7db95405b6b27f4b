#include "report/boost.h"

#include "base/macros.h"
#include "copy/engine.h"

#include <math.h>

static const char *describe_count(struct document *document, uint64_t count, const char *singular,
                                  const char *plural)
{
    return document_format(document, "%s %s", format_count((double)count).text,
                           count == 1 ? singular : plural);
}

static const char *describe_volume(struct document *document, uint64_t bytes, uint64_t count)
{
    return document_format(document, "%s in %s", format_bytes((double)bytes).text,
                           describe_count(document, count, "copy", "copies"));
}

static const char *describe_copies(struct document *document, const struct boost_counters *counters,
                                   bool has_allocations)
{
    const char *boosted = has_allocations ? "no copy" : "nothing", *remainder = "";
    if (counters->boosted_copies)
        boosted = describe_volume(document, counters->boosted_bytes, counters->boosted_copies);
    if (counters->driver_copies)
        remainder = document_format(
            document, ", and left %s to the driver",
            describe_volume(document, counters->driver_bytes, counters->driver_copies));
    else if (!counters->boosted_copies && !has_allocations)
        remainder = document_format(document, ": it saw no pageable copy of %s or more",
                                    format_bytes(COPY_MIN_BYTES).text);
    return document_format(document, "boosted %s%s.", boosted, remainder);
}

static const char *describe_allocations(struct document *document,
                                        const struct boost_counters *counters)
{
    const char *reused = "", *pinned = "";
    if (counters->reused_allocations)
        reused = document_format(
            document, "reused %s",
            describe_count(document, counters->reused_allocations, "allocation", "allocations"));
    if (counters->huge_page_allocations)
        pinned = document_format(
            document, "pinned %s with huge pages",
            describe_count(document, counters->huge_page_allocations, "buffer", "buffers"));
    return *reused || *pinned ? document_format(document, " It %s%s%s.", reused,
                                                *reused && *pinned ? ", and " : "", pinned)
                              : "";
}

static const char *describe_saving(struct document *document, const struct boost_counters *counters,
                                   double saving_ns)
{
    if (isnan(saving_ns) || !(counters->boosted_copies || counters->reused_allocations))
        return "";
    if (saving_ns < MILLISECOND)
        return counters->huge_page_allocations ? "" : " That saved under 1 ms.";
    // The driver's time for a pinned allocation that it never made is unknown.
    return document_format(document, " That saved about %s%s.", format_time(saving_ns).text,
                           counters->huge_page_allocations ? ", not counting the huge pages" : "");
}

void boost_fill_document(struct document *document, const struct boost_counters *counters,
                         double saving_ns)
{
    const char *allocations = describe_allocations(document, counters);
    document_add_paragraph(document, PARAGRAPH_LINE, "cuwhy: %s%s%s",
                           describe_copies(document, counters, *allocations), allocations,
                           describe_saving(document, counters, saving_ns));
    if (counters->release_timeouts)
        document_add_paragraph(
            document, PARAGRAPH_LINE,
            "cuwhy: %s needed boost's cached memory and timed out on a busy GPU, so the program "
            "may have run out of memory early. If its kernels run that long, raise "
            "CUWHY_RELEASE_TIMEOUT_S.",
            describe_count(document, counters->release_timeouts, "call", "calls"));
}

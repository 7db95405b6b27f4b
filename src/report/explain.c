#include "report/explain.h"

#include "driver/link.h"
#include "recording/windows.h"
#include "report/attached_dataset.h"
#include "report/breakdown.h"
#include "report/explain_kernels.h"
#include "report/findings.h"
#include "report/interval.h"
#include "report/rank_table.h"
#include "report/wording/phrases.h"
#include "report/wording/wording.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

// These keep the report to one screen. JSON has every row.
enum { MAX_TABLE_ROWS = 5, MAX_SITE_ROWS = 3, MAX_RELATED_FINDINGS = 3 };
enum { MAX_LINE_KERNEL_LENGTH = 36 };

// Of all GPU time. A line with less kernel time, such as a warm-up, does not justify the table.
static const double MIN_LINE_SHARE = 0.01;

// HTML is not limited to one screen.
enum { MAX_GRAPHICS_LINE_ROWS = 20 };

// Every program starts up and loads its code, so those causes usually get one line and no fix.
static bool is_routine(const struct explanation *explanation, const struct finding *finding)
{
    if (finding->cause != CAUSE_LAZY_LOAD)
        return finding->cause == CAUSE_STARTUP;
    // Loading is a full finding if no cause repeats and it outweighs the GPU's work.
    ARRAY_FOREACH (other, &explanation->findings)
        if (!other->one_time)
            return true;
    return !(finding->cost_ns > explanation->gpu_busy_ns);
}

static const char *describe_related(struct document *document, const struct finding *first,
                                    const struct finding *other)
{
    if (other->cause == CAUSE_FAILED_CALL || other->cause == CAUSE_PERIODIC_STALL || !other->site ||
        cause_is_of_kernel(other->cause) || other->outliers.count ||
        (first->site && strcmp(first->site, other->site) == 0))
        return document_format(document, "Also: %s", wording_format_evidence(other).text);
    bool gaps = other->cause == CAUSE_HOST_GAP;
    // The kernel that blocks on a full queue did not fill it.
    const char *kernel = other->cause == CAUSE_QUEUE_FULL ? NULL : other->kernel;
    return document_format(
        document, "Also at %s: %s in %s%s%s%s", basename(other->site),
        format_time(other->cost_ns).text,
        phrase_format_count((double)other->count, gaps ? "gap" : "call", gaps ? "gaps" : "calls")
            .text,
        kernel ? ", for " : "", kernel ? kernel : "", kernel && strstr(kernel, "...") ? "" : ".");
}

// Lists the findings from `first` to `end` that share its cause.
static void add_related(struct document *document, struct finding_block *block,
                        const struct finding *first, const struct finding *end)
{
    int count = 0;
    for (const struct finding *other = first + 1; other < end; other++)
        if (other->cause == first->cause && ++count <= MAX_RELATED_FINDINGS)
            *ARRAY_PUSH(&block->related) = describe_related(document, first, other);
    if (count > MAX_RELATED_FINDINGS)
        *ARRAY_PUSH(&block->related) = document_format(
            document, "Also at %d more, which --format json lists.", count - MAX_RELATED_FINDINGS);
}

// The first iteration often differs, so the counts need only agree within 10%.
static bool is_about_same_calls(const struct finding *a, const struct finding *b)
{
    return a && a->site && b->site && strcmp(a->site, b->site) == 0 &&
           fabs((double)a->count - (double)b->count) <= (double)a->count / 10;
}

// Adds the first finding of each cause, repeated causes first. Returns whether there was any.
static bool add_findings(struct document *document, const struct explanation *explanation)
{
    const finding_list *findings = &explanation->findings;
    const struct finding *last_with_parts = NULL;
    bool is_added[CAUSE_COUNT] = {0}, any = false;
    for (int one_time = 0; one_time <= 1; one_time++)
        ARRAY_FOREACH (finding, findings) {
            if (finding->one_time != one_time || is_added[finding->cause] ||
                is_routine(explanation, finding))
                continue;
            struct finding_block *block = document_add_finding(document, finding);
            if (is_about_same_calls(last_with_parts, finding))
                block->parts = NULL;
            else if (block->parts)
                last_with_parts = finding;
            add_related(document, block, finding, findings->items + findings->count);
            any = is_added[finding->cause] = true;
        }
    return any;
}

static const char *describe_no_findings(const struct explanation *explanation)
{
    if (explanation->incomplete)
        return "No cause was found, but the recording is not whole: see the notes below.";
    if (explanation->has_unattributed_time)
        return "No cause was found, but much of the CUDA time is not explained.";
    if (windows_find_scheduled_process(explanation->catalog))
        return "No cause explains a notable share of the CUDA time in the traced windows.";
    if (explanation->light)
        return "No cause that light mode can show explains a notable share of the CUDA time.";
    return explanation->imported
               ? "No cause that this trace can show explains a notable share of the CUDA time."
               : "Nothing to fix: no cause explains a notable share of the CUDA time.";
}

static void add_site_table(struct document *document, const struct explanation *explanation)
{
    struct table *table = NULL;
    int row_count = 0;
    ARRAY_FOREACH (site, &explanation->sites) {
        const struct finding_part *largest = NULL;
        ARRAY_FOREACH (part, &site->parts)
            largest = !largest || part->ns > largest->ns ? part : largest;
        if (!largest || site->kind == CALL_INIT || site->kind == CALL_LOAD ||
            site->kind == CALL_TEARDOWN)
            continue;
        if (!table) {
            document_add_section(document, "Longest calls");
            table = document_add_table(document, "lrrl");
            TABLE_ADD_HEADER(table, "Call", "count", "host time", "largest part");
        }
        // A long file name is truncated before its line number.
        const char *file = site->site ? basename(site->site) : "", *line = strrchr(file, ':');
        line = line && isdigit((unsigned char)line[1]) ? line : file + strlen(file);
        const char *call = document_format(
            document, "%s%s%.*s%.8s", phrase_truncate(site->call ? site->call : "?", 32).text,
            *file ? " at " : "", (int)MIN(line - file, 24), file, line);
        const char *part = document_format(
            document, "%.*s",
            (int)MIN(strcspn(wording_format_message(&largest->label).text, "(,"), 36),
            wording_format_message(&largest->label).text);
        TABLE_ADD_CELLS(table, TEXT_CELL(call), VALUE_CELL(CELL_INTEGER, site->count),
                        VALUE_CELL(CELL_TIME, site->host_ns), TEXT_CELL(part));
        if (++row_count == MAX_SITE_ROWS)
            break;
    }
}

static void add_omitted_count(struct document *document, size_t row_count, size_t max_row_count)
{
    if (row_count > max_row_count)
        document_add_paragraph(document, PARAGRAPH_LINE, "and %zu more", row_count - max_row_count);
}

// The text omits the table unless several lines have notable kernel time, and also if each line has
// its own single kernel.
static bool shows_line_table(const struct document *document, const struct totals *totals,
                             double total_ns)
{
    size_t site_count = 0, kernel_site_count = 0, kernel_row_count = 0, pair_count = 0;
    ARRAY_FOREACH (line, &totals->lines) {
        site_count += site_has_location(&line->site);
        kernel_site_count += site_has_location(&line->site) &&
                             line->kind_ns[WORK_KERNEL] > MIN_LINE_SHARE * total_ns;
        kernel_row_count += line->distinct_kernel_count > 0;
        pair_count += line->distinct_kernel_count;
    }
    if (document->content == CONTENT_GRAPHICS)
        return site_count > 0;
    return kernel_site_count > 1 && pair_count > MIN(kernel_row_count, totals->kernels.count);
}

static const char *get_largest_work_name(const struct line_total *line)
{
    double copy_ns = line->kind_ns[WORK_COPY], memset_ns = line->kind_ns[WORK_MEMSET];
    if (line->distinct_kernel_count && line->top_kernel_ns >= MAX(copy_ns, memset_ns))
        return line->top_kernel ? line->top_kernel : "(unnamed)";
    return copy_ns >= memset_ns ? "copies" : "memsets";
}

static void add_line_table(struct document *document, const struct totals *totals)
{
    size_t max_row_count =
        document->content == CONTENT_GRAPHICS ? MAX_GRAPHICS_LINE_ROWS : MAX_TABLE_ROWS;
    double total_ns = 0;
    ARRAY_FOREACH (line, &totals->lines)
        total_ns += line->gpu_ns;
    if (!shows_line_table(document, totals, total_ns))
        return;
    document_add_section(document, "GPU time by line");
    struct table *table = document_add_table(document, "lrrl");
    TABLE_ADD_HEADER(table, "Line", "GPU time", "share", "largest part");
    for (size_t i = 0; i < MIN(totals->lines.count, max_row_count); i++) {
        const struct line_total *line = &totals->lines.items[i];
        const char *location = document_format(
            document, "%s%s",
            phrase_format_location(&(struct call_reference){.site = line->site}).text,
            line->is_backward ? " (backward)" : "");
        TABLE_ADD_CELLS(
            table, TEXT_CELL(location), VALUE_CELL(CELL_TIME, line->gpu_ns),
            VALUE_CELL(CELL_PERCENT, line->gpu_ns / total_ns),
            TEXT_CELL(phrase_truncate(get_largest_work_name(line), MAX_LINE_KERNEL_LENGTH).text));
    }
    add_omitted_count(document, totals->lines.count, max_row_count);
}

// If the mean time implies an impossible rate, marks the cell and adds a footnote on `timer`.
static struct cell make_copy_time_cell(struct document *document, const struct copy_total *copy,
                                       double total_ns, bool is_impossible, const char *timer)
{
    if (is_impossible)
        document_add_paragraph(document, PARAGRAPH_ITEM,
                               "! %s: %s would read %s, which is impossible: the limit is %s.",
                               phrase_format_route(copy->direction, copy->memory).text, timer,
                               format_rate(copy->bytes / total_ns).text,
                               format_rate(copy->limit_gb_per_s).text);
    return (struct cell){CELL_TIME, .value = total_ns / (double)copy->count,
                         .marker = is_impossible ? "! " : NULL};
}

static void add_copy_table(struct document *document, const struct totals *totals)
{
    if (!totals->copies.count)
        return;
    document_add_section(document, "Copies");
    struct table *table = document_add_table(document, "lrrrrrrr");
    TABLE_ADD_HEADER(table, "Copy", "count", "each", "to return", "to complete", "on GPU", "rate",
                     "of limit");
    ARRAY_FOREACH (copy, &totals->copies) {
        double count = (double)copy->count, rate = copy->bytes / copy->complete_ns;
        struct cell return_time =
            make_copy_time_cell(document, copy, copy->return_ns, copy->return_impossible,
                                "the call returns early, so a host timer");
        struct cell gpu_time =
            make_copy_time_cell(document, copy, copy->gpu_ns, copy->gpu_impossible, "a profiler");
        TABLE_ADD_CELLS(
            table, TEXT_CELL(phrase_format_route(copy->direction, copy->memory).text),
            VALUE_CELL(CELL_INTEGER, count), VALUE_CELL(CELL_BYTES, copy->bytes / count),
            return_time, VALUE_CELL(CELL_TIME, copy->complete_ns / count), gpu_time,
            VALUE_CELL(CELL_RATE, rate), VALUE_CELL(CELL_PERCENT, rate / copy->limit_gb_per_s));
    }
}

static void add_range_table(struct document *document, const struct explanation *explanation)
{
    const struct totals *totals = &explanation->totals;
    if (!totals->ranges.count)
        return;
    document_add_section(document, "Ranges");
    struct table *table = document_add_table(document, "lrrr");
    TABLE_ADD_HEADER(table, explanation->imported ? "Range" : "NVTX range", "count", "host time",
                     "GPU time");
    for (size_t i = 0; i < MIN(totals->ranges.count, MAX_TABLE_ROWS); i++) {
        const struct range_total *range = &totals->ranges.items[i];
        TABLE_ADD_CELLS(table, TEXT_CELL(document_format(document, "%.64s", range->name)),
                        VALUE_CELL(CELL_INTEGER, range->count),
                        VALUE_CELL(CELL_TIME, range->host_ns),
                        VALUE_CELL(CELL_TIME, range->gpu_ns));
    }
    add_omitted_count(document, totals->ranges.count, MAX_TABLE_ROWS);
}

static void add_summary(struct document *document, const struct explanation *explanation)
{
    const struct catalog *catalog = explanation->catalog;
    const struct gpu_facts *gpu = &catalog->gpus.items[catalog->gpus.count > 1].facts;
    char link[64] = "link unknown";
    if (isfinite(link_host_limit_gb_per_s(gpu)))
        snprintf(link, sizeof link, "PCIe %d x%d%s, limit %s", gpu->pcie_generation,
                 gpu->pcie_width, explanation->imported ? " assumed" : "",
                 format_rate(link_host_limit_gb_per_s(gpu)).text);
    else if (gpu->coherent)
        strcpy(link, "coherent memory");
    bool timed = isfinite(explanation->gpu_busy_ns) && !explanation->light;
    const char *scope = time_filter_is_set(explanation->selection.filter) ? "interval"
                        : explanation->imported                           ? "trace"
                                                                          : "run";
    if (catalog->gpus.count > 1)
        document_add_paragraph(document, PARAGRAPH_ITEM, "%s (%s)%s: %s%s%s %s %s.", gpu->name,
                               link, explanation->gpus.count > 1 ? " and others" : "",
                               timed ? "busy for " : "",
                               timed ? format_time(explanation->gpu_busy_ns).text : "",
                               !timed                        ? "a"
                               : explanation->gpus.count > 1 ? " in all, over the"
                                                             : " of the",
                               format_time(explanation->wall_ns).text, scope);
    if (explanation->imported)
        return;
    document_add_paragraph(
        document, PARAGRAPH_ITEM, "cuwhy took %s to set up and %s to record %s%s.",
        format_time(explanation->own_setup_ns).text, format_time(explanation->own_calls_ns).text,
        phrase_format_count((double)explanation->calls, "call", "calls").text,
        explanation->light && !windows_find_scheduled_process(catalog)
            ? ""
            : ", beside CUPTI's cost inside each");
}

cuwhy_status explain_fill_document(struct document *document, const struct explanation *explanation)
{
    if (document->content == CONTENT_JSON)
        document->json = explain_to_json(explanation);
    interval_fill_document(document, explanation->selection.filter,
                           explanation->selected.extent_ns);
    if (document->content == CONTENT_DATASET && explanation->attached)
        attached_fill_dataset(document, explanation);
    if (!document_has_sections(document))
        return CUWHY_OK;
    breakdown_fill_document(document, explanation);
    document_add_conclusion(document);
    if (explanation->stragglers.id)
        document_add_paragraph(document, PARAGRAPH_ITEM, "%s",
                               wording_format_message(&explanation->stragglers).text);
    bool has_findings = add_findings(document, explanation);
    if (!has_findings || explanation->underused_gpu.id) {
        document_add_conclusion(document);
        document_add_paragraph(document, PARAGRAPH_BODY, "%s",
                               explanation->underused_gpu.id
                                   ? wording_format_message(&explanation->underused_gpu).text
                                   : describe_no_findings(explanation));
    }
    if (explanation->kernel_conclusion.id) {
        document_add_conclusion(document);
        document_add_paragraph(document, PARAGRAPH_BODY, "%s",
                               wording_format_message(&explanation->kernel_conclusion).text);
    }
    if (!has_findings)
        add_site_table(document, explanation);
    if (document->content == CONTENT_GRAPHICS)
        TRY(explain_add_charts(document, explanation));
    document_add_section(document, "Start-up");
    breakdown_add_startup(document, &explanation->breakdown);
    ARRAY_FOREACH (finding, &explanation->findings)
        if (is_routine(explanation, finding))
            document_add_paragraph(document, PARAGRAPH_ITEM, "[%s] %s",
                                   cause_get_name(finding->cause),
                                   wording_format_evidence(finding).text);
    rank_table_fill_document(document, &explanation->ranks);
    explain_add_kernel_table(document, explanation);
    add_line_table(document, &explanation->totals);
    add_copy_table(document, &explanation->totals);
    add_range_table(document, explanation);
    document_add_section(document, "Notes");
    ARRAY_FOREACH (note, &explanation->notes)
        document_add_paragraph(document, PARAGRAPH_ITEM, "Note: %s",
                               wording_format_message(note).text);
    if (!explanation->attached)
        add_summary(document, explanation);
    return CUWHY_OK;
}

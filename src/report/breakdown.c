#include "report/breakdown.h"

#include "analysis/thresholds.h"
#include "recording/attached_run.h"
#include "report/json.h"
#include "report/wording/phrases.h"
#include "report/wording/wording.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

// These keep the report to one screen. JSON has up to MAX_JSON_PARTS.
enum { MAX_ROWS = 5, MAX_STARTUP_ITEMS = 4, MAX_JSON_PARTS = 200 };
static const double MIN_ROW_SHARE = 0.02, MIN_STARTUP_SHARE = 0.05, WHOLE_CHANGE_SHARE = 0.95;

// A trace that begins within the loop has less.
static const double MIN_LISTED_STARTUP_NS = 5 * MILLISECOND;

// An activity at one site, or at several, of which `site` has the most.
struct row {
    const struct path_part *largest;
    double ns;
};

typedef ARRAY(struct row) row_list;

sentence activity_format_label(enum activity activity)
{
    return wording_format(phrase_format("activity/%s", activity_get_name(activity)).text,
                          &(metric_list){0});
}

enum color activity_get_color(enum activity activity)
{
    switch (activity) {
    case ACTIVITY_KERNELS:
        return COLOR_BLUE;
    case ACTIVITY_COMMUNICATION:
        return COLOR_CYAN;
    case ACTIVITY_COPIES:
        return COLOR_GREEN;
    case ACTIVITY_LAUNCHES:
    case ACTIVITY_CUDA_CALLS:
    case ACTIVITY_CUDA_SETUP:
    case ACTIVITY_AUTOTUNE:
        return COLOR_PURPLE;
    case ACTIVITY_HOST:
    case ACTIVITY_UNSAMPLED_HOST:
    case ACTIVITY_COMPILE:
    case ACTIVITY_IMPORT:
        return COLOR_ORANGE;
    case ACTIVITY_GARBAGE_COLLECTION:
    case ACTIVITY_GIL:
    case ACTIVITY_CPU_CONTENTION:
        return COLOR_PINK;
    case ACTIVITY_DATA_LOADER:
    case ACTIVITY_BLOCKED:
        return COLOR_YELLOW;
    default:
        return COLOR_GRAY;
    }
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return COMPARE(b->ns, a->ns);
}

// One row for each activity, longest first. In the steady state, each line that computes on the
// host has a row of its own.
static row_list list_rows(const struct breakdown *breakdown, bool of_startup)
{
    row_list rows = {0};
    ARRAY_AT(&rows, ACTIVITY_COUNT);
    ARRAY_FOREACH (part, &breakdown->parts.list) {
        bool stands_alone = !of_startup && part->activity == ACTIVITY_HOST;
        struct row *row = stands_alone ? ARRAY_PUSH(&rows) : &rows.items[part->activity];
        if (!row->largest || (of_startup && part->startup_ns > row->largest->startup_ns))
            row->largest = part;
        row->ns += of_startup ? part->startup_ns : part->steady_ns;
    }
    ARRAY_SORT(&rows, compare_rows);
    return rows;
}

static const struct run *get_run(const struct explanation *explanation)
{
    const struct catalog *catalog = explanation->catalog;
    return &catalog->runs.items[catalog->processes.items[explanation->breakdown.process].run];
}

// From the start of the first window's steady state to the end of the last one's.
static double get_span_ns(const struct explanation *explanation)
{
    return (double)interval_get_duration(explanation->breakdown.steady);
}

static void add_headline(struct document *document, const struct explanation *explanation)
{
    const struct breakdown *breakdown = &explanation->breakdown;
    const struct catalog *catalog = explanation->catalog;
    const struct process *process = &catalog->processes.items[breakdown->process];
    metric_list metrics = {0};
    double busy_ns = 0;
    int gpu_count = 0;
    ARRAY_FOREACH (gpu, &breakdown->gpus) {
        gpu_count += gpu->gpu != 0;
        busy_ns += gpu->compute_ns + gpu->communication_ns + gpu->copy_ns;
    }
    if (breakdown->startup_ns > 0)
        metrics_add_time(&metrics, "startup", breakdown->startup_ns);
    metrics_add_time(&metrics, "steady", breakdown_get_steady_ns(breakdown));
    if (breakdown->step_count) {
        metrics_add_count(&metrics, "step_count", (double)breakdown->step_count);
        metrics_add_time(&metrics, "step_median", breakdown->step_median_ns);
        // The rows add up to the mean step.
        double mean_ns =
            breakdown_get_steady_ns(breakdown) / breakdown_get_weighted_step_count(breakdown);
        if (breakdown->phases.count == 1 &&
            fabs(mean_ns - breakdown->step_median_ns) > breakdown->step_median_ns / 10)
            metrics_add_time(&metrics, "step_mean", mean_ns);
    }
    if (breakdown->phases.count > 1)
        metrics_add_count(&metrics, "phase_count", (double)breakdown->phases.count);
    if (breakdown->window_count) {
        metrics_add_count(&metrics, "window_count", breakdown->window_count);
        metrics_add_time(&metrics, "span", get_span_ns(explanation));
    }
    metrics_add_flag(&metrics, "several_gpus", gpu_count > 1);
    if (gpu_count)
        metrics_add_share(&metrics, "gpu_busy",
                          busy_ns / gpu_count / breakdown_get_steady_ns(breakdown));
    if (breakdown->process_count > 1 && process->rank_plus_one)
        metrics_add_integer(&metrics, "rank", process->rank_plus_one - 1);
    else if (breakdown->process_count > 1)
        metrics_add_integer(&metrics, "pid", process->pid);
    document_add_paragraph(
        document, PARAGRAPH_BODY, "%s",
        wording_format(run_is_attached(get_run(explanation)) ? "attach/breakdown" : "breakdown",
                       &metrics)
            .text);
    metrics_free(&metrics);
}

static void add_row(struct table *table, const char *label, const char *location, double ns,
                    double share, enum color color)
{
    struct cell bar = {CELL_BAR, .value = share, .color = color};
    TABLE_ADD_CELLS(table, TEXT_CELL(phrase_format("  %s", label).text), TEXT_CELL(location),
                    VALUE_CELL(CELL_TIME, ns), VALUE_CELL(CELL_PERCENT, share), bar);
}

// Times are of a mean step where the steady state is one loop.
static void add_parts(struct document *document, const struct breakdown *breakdown)
{
    double steady_ns = breakdown_get_steady_ns(breakdown), rest_ns = steady_ns;
    double divisor = breakdown->phases.count == 1 && breakdown->step_count
                         ? breakdown_get_weighted_step_count(breakdown)
                         : 1;
    struct table *table = document_add_table(document, "llrrl");
    row_list rows = list_rows(breakdown, false);
    for (const struct row *row = rows.items;
         row < rows.items + MAX_ROWS && row->ns >= MIN_ROW_SHARE * steady_ns; row++) {
        const struct path_part *part = row->largest;
        // The line says more than the operator that a trace has beside it.
        phrase name = phrase_truncate(part->site.file       ? basename(part->site.file)
                                      : part->site.function ? part->site.function
                                                            : "",
                                      MAX_SITE_NAME_LENGTH);
        phrase location =
            part->site.file ? phrase_format("%s:%d", name.text, part->site.line) : name;
        if (*location.text)
            location =
                phrase_format("%s%s", location.text,
                              part->steady_ns < DOMINANT_SITE_SHARE * row->ns ? " and more" : "");
        add_row(table, activity_format_label(part->activity).text, location.text, row->ns / divisor,
                row->ns / steady_ns, activity_get_color(part->activity));
        rest_ns -= row->ns;
    }
    if (rest_ns >= MIN_ROW_SHARE / 4 * steady_ns)
        add_row(table, "other", "", rest_ns / divisor, rest_ns / steady_ns, COLOR_GRAY);
    free(rows.items);
}

static void add_slowest_step(struct document *document, const struct slow_step *step)
{
    metric_list metrics = {0};
    metrics_add_count(&metrics, "number", (double)step->number);
    metrics_add_time(&metrics, "duration", (double)interval_get_duration(step->interval));
    metrics_add_time(&metrics, "excess", step->part.steady_ns);
    metrics_add_keyword(&metrics, "activity", activity_get_name(step->part.activity));
    metrics_add_site(&metrics, "location", &step->part.site);
    document_add_paragraph(document, PARAGRAPH_ITEM, "%s",
                           wording_format("slow-step", &metrics).text);
    metrics_free(&metrics);
}

// 0 if the recording lacks the time of its start.
static int64_t get_unix_us(const struct explanation *explanation, int64_t time)
{
    int64_t start_us = get_run(explanation)->start_unix_us;
    return start_us > 0 && start_us < INT64_MAX / 2 ? start_us + time / MICROSECOND : 0;
}

static void add_change(struct document *document, const struct explanation *explanation,
                       const struct step_time_change *change)
{
    metric_list metrics = {0};
    time_t seconds = get_unix_us(explanation, change->start) / (SECOND / MICROSECOND);
    struct tm local;
    char clock[16];
    if (seconds && localtime_r(&seconds, &local) && strftime(clock, sizeof clock, "%T", &local))
        metrics_add_text(&metrics, "clock", clock);
    double difference_ns = change->after_ns - change->before_ns,
           part_share = change->part.steady_ns / difference_ns;
    metrics_add_time(&metrics, "start", (double)change->start);
    if (change->earliest_start < change->start)
        metrics_add_time(&metrics, "earliest_start", (double)change->earliest_start);
    metrics_add_flag(&metrics, "gradual", change->is_gradual);
    metrics_add_flag(&metrics, "longer", difference_ns > 0);
    metrics_add_share(&metrics, "difference", fabs(difference_ns) / change->before_ns);
    metrics_add_time(&metrics, "before", change->before_ns);
    metrics_add_time(&metrics, "after", change->after_ns);
    if (part_share < WHOLE_CHANGE_SHARE)
        metrics_add_share(&metrics, "part_share", part_share);
    if (change->part.activity != ACTIVITY_UNEXPLAINED)
        metrics_add_keyword(&metrics, "activity", activity_get_name(change->part.activity));
    metrics_add_site(&metrics, "location", &change->part.site);
    document_add_paragraph(document, PARAGRAPH_ITEM, "%s",
                           wording_format("step-time-change", &metrics).text);
    metrics_free(&metrics);
}

void breakdown_fill_document(struct document *document, const struct explanation *explanation)
{
    const struct breakdown *breakdown = &explanation->breakdown;
    if (!breakdown->process)
        return;
    document_add_conclusion(document);
    add_headline(document, explanation);
    add_parts(document, breakdown);
    // After a change, the steps on its slower side all outlast the median.
    double usual_ns = breakdown->step_median_ns;
    ARRAY_FOREACH (change, &breakdown->changes) {
        add_change(document, explanation, change);
        usual_ns = fmax(usual_ns, fmax(change->before_ns, change->after_ns));
    }
    if (breakdown->slow_steps.count &&
        is_slow_step((double)interval_get_duration(breakdown->slow_steps.items->interval),
                     usual_ns))
        add_slowest_step(document, breakdown->slow_steps.items);
}

void breakdown_add_startup(struct document *document, const struct breakdown *breakdown)
{
    if (breakdown->startup_ns < MIN_LISTED_STARTUP_NS)
        return;
    row_list rows = list_rows(breakdown, true);
    const char *text = NULL;
    for (const struct row *row = rows.items; row < rows.items + MAX_STARTUP_ITEMS &&
                                             row->ns > MIN_STARTUP_SHARE * breakdown->startup_ns;
         row++) {
        const struct path_part *part = row->largest;
        struct call_reference call = {.site = {part->site.file, .line = part->site.line}};
        bool has_line = activity_is_sampled(part->activity) && part->activity != ACTIVITY_IMPORT &&
                        part->site.file && 2 * part->startup_ns > row->ns;
        text = document_format(document, "%s %s (%s%s%s)",
                               text ? document_format(document, "%s,", text) : "Parts of start-up:",
                               activity_format_label(part->activity).text,
                               format_time(row->ns).text, has_line ? ", mostly at " : "",
                               has_line ? phrase_format_location(&call).text : "");
    }
    if (text)
        document_add_paragraph(document, PARAGRAPH_ITEM, "%s.", text);
    free(rows.items);
}

static json_t *part_to_json(enum activity activity, const struct site *site, double ns)
{
    char *location = site_format(site);
    json_t *object =
        json_pack("{ss so so so}", "kind", activity_get_name(activity), "site", json_text(location),
                  "function", json_text(site->function), "time_ms", json_ms(ns));
    free(location);
    return object;
}

// The smallest parts are summed by kind, so that the list still adds up.
static json_t *path_parts_to_json(const struct breakdown *breakdown, bool of_startup)
{
    json_t *list = json_array();
    double rest_ns[ACTIVITY_COUNT] = {0};
    ARRAY_FOREACH (part, &breakdown->parts.list) {
        double ns = of_startup ? part->startup_ns : part->steady_ns;
        if (json_array_size(list) >= MAX_JSON_PARTS ||
            (of_startup && ns < MIN_ROW_SHARE * breakdown->startup_ns))
            rest_ns[part->activity] += ns;
        else if (ns > 0)
            json_array_append_new(list, part_to_json(part->activity, &part->site, ns));
    }
    for (enum activity activity = 0; activity < ACTIVITY_COUNT; activity++)
        if (rest_ns[activity] > 0)
            json_array_append_new(list,
                                  part_to_json(activity, &(struct site){0}, rest_ns[activity]));
    return list;
}

static json_t *gpus_to_json(const struct explanation *explanation)
{
    json_t *list = json_array();
    ARRAY_FOREACH (gpu, &explanation->breakdown.gpus)
        if (gpu->gpu)
            json_array_append_new(
                list, json_pack("{si so so so so}", "ordinal",
                                explanation->catalog->gpus.items[gpu->gpu].ordinal, "compute_ms",
                                json_ms(gpu->compute_ns), "exposed_communication_ms",
                                json_ms(gpu->communication_ns), "exposed_copy_ms",
                                json_ms(gpu->copy_ns), "idle_ms", json_ms(gpu->idle_ns)));
    return list;
}

static json_t *interval_to_json(struct time_interval interval)
{
    return json_pack("{so so}", "start_ms", json_ms((double)interval.start), "time_ms",
                     json_ms((double)interval_get_duration(interval)));
}

static json_t *phases_to_json(const struct breakdown *breakdown)
{
    json_t *list = json_array();
    ARRAY_FOREACH (phase, &breakdown->phases) {
        json_t *object = interval_to_json(phase->interval);
        json_object_set_new(object, "step_count", json_integer(phase->step_count));
        json_object_set_new(object, "step_median_ms",
                            json_ms(phase->step_count ? phase->step_median_ns : NAN));
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *slow_steps_to_json(const struct breakdown *breakdown)
{
    json_t *list = json_array();
    ARRAY_FOREACH (step, &breakdown->slow_steps) {
        json_t *object = interval_to_json(step->interval);
        json_object_set_new(object, "number", json_integer(step->number));
        json_object_set_new(
            object, "excess",
            part_to_json(step->part.activity, &step->part.site, step->part.steady_ns));
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *changes_to_json(const struct explanation *explanation)
{
    json_t *list = json_array();
    ARRAY_FOREACH (change, &explanation->breakdown.changes) {
        int64_t unix_us = get_unix_us(explanation, change->start);
        const struct path_part *part = &change->part;
        json_array_append_new(
            list, json_pack("{so so so sb so so so}", "start_ms", json_ms((double)change->start),
                            "earliest_start_ms", json_ms((double)change->earliest_start),
                            "start_unix_us", unix_us ? json_integer(unix_us) : json_null(),
                            "gradual", change->is_gradual, "step_before_ms",
                            json_ms(change->before_ns), "step_after_ms", json_ms(change->after_ns),
                            "part", part_to_json(part->activity, &part->site, part->steady_ns)));
    }
    return list;
}

json_t *breakdown_to_json(const struct explanation *explanation)
{
    const struct breakdown *breakdown = &explanation->breakdown;
    if (!breakdown->process)
        return json_null();
    return json_pack(
        "{si so so so so sI so sb so so so so so so sb so so so*}", "pid",
        explanation->catalog->processes.items[breakdown->process].pid, "startup_ms",
        json_ms(breakdown->startup_ns), "steady_ms", json_ms(breakdown_get_steady_ns(breakdown)),
        "replay_ms", json_ms(breakdown->replay_ns), "bare_steady_ms",
        json_ms(breakdown->bare_steady_ns), "step_count", (json_int_t)breakdown->step_count,
        "step_median_ms", json_ms(breakdown->step_median_ns), "steps_annotated",
        breakdown->is_annotated, "parts", path_parts_to_json(breakdown, false), "gpus",
        gpus_to_json(explanation), "startup_parts", path_parts_to_json(breakdown, true), "phases",
        phases_to_json(breakdown), "slowest_steps", slow_steps_to_json(breakdown), "changes",
        changes_to_json(explanation), "estimated",
        breakdown->window_count > 0 || run_is_attached(get_run(explanation)), "window_count",
        breakdown->window_count ? json_integer(breakdown->window_count) : json_null(), "span_ms",
        json_ms(get_span_ns(explanation)), "weighted_step_count",
        breakdown->untraced_ns > 0 ? json_real(breakdown_get_weighted_step_count(breakdown))
                                   : NULL);
}

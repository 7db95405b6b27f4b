#include "report/step_charts.h"

#include "report/breakdown.h"
#include "report/wording/phrases.h"

#include <math.h>

// A step over this many times the median gives the chart of step times a logarithmic axis.
enum { MAX_LINEAR_STEP_RATIO = 20, MAX_PHASE_BOXES = 100 };

// Of the steady state. Less idle time gets no flame graph.
static const double MIN_IDLE_SHARE = 0.01;

// What the colors of activity_get_color stand for.
static const char *const color_labels[COLOR_COUNT] = {
    [COLOR_BLUE] = "kernels",
    [COLOR_CYAN] = "communication",
    [COLOR_GREEN] = "copies",
    [COLOR_PURPLE] = "launches and other CUDA calls",
    [COLOR_ORANGE] = "host code",
    [COLOR_PINK] = "garbage collection, or waiting for the GIL or a core",
    [COLOR_YELLOW] = "DataLoader, or blocked",
    [COLOR_GRAY] = "waiting, or not known",
};

static const char *const state_labels[SAMPLE_STATE_COUNT] = {
    [THREAD_UNKNOWN] = "on the host",
    [THREAD_RUNNING] = "running",
    [THREAD_RUNNABLE] = "waiting for a core",
    [THREAD_GIL] = "waiting for the GIL",
    [THREAD_IO] = "waiting for I/O",
    [THREAD_SLEEP] = "asleep",
    [THREAD_LOCK] = "waiting for a lock",
    [THREAD_STOPPED] = "stopped",
    [THREAD_IPC] = "waiting on a socket or a pipe",
    [THREAD_CHILD] = "waiting for a child process",
    [THREAD_DEVICE] = "in a device driver",
};

static double get_duration_ns(struct time_interval interval)
{
    return (double)interval_get_duration(interval);
}

static void add_bar(struct chart *chart, enum color color, struct time_interval interval, double ns,
                    const char *tooltip)
{
    *ARRAY_PUSH(&chart->marks) = (struct mark){
        MARK_BOX, color, (double)interval.start, 0, (double)interval.end, ns, .tooltip = tooltip};
}

static const char *describe_bin(struct document *document, const struct step_bin *bin,
                                int64_t first_number)
{
    short_text first = format_count((double)first_number),
               longest = format_time(get_duration_ns(bin->longest));
    if (bin->step_count == 1)
        return document_format(document, "step %s: %s", first.text, longest.text);
    return document_format(document, "steps %s to %s: mean %s, longest %s", first.text,
                           format_count((double)(first_number + bin->step_count - 1)).text,
                           format_time(bin->total_ns / (double)bin->step_count).text, longest.text);
}

// Draws each loop whose steps are not in the series as one bar. Returns whether there is any.
static bool add_other_phases(struct document *document, struct chart *chart,
                             const struct explanation *explanation)
{
    const struct step_series *series = &explanation->figures.steps;
    int box_count = 0;
    ARRAY_FOREACH (phase, &explanation->breakdown.phases) {
        bool is_drawn = !phase->step_count || box_count == MAX_PHASE_BOXES;
        ARRAY_FOREACH (bin, &series->bins)
            is_drawn |= interval_get_overlap(bin->longest, phase->interval) > 0;
        if (is_drawn)
            continue;
        box_count++;
        add_bar(
            chart, COLOR_GREEN, phase->interval, phase->step_median_ns,
            document_format(document, "another loop: %s of %s",
                            phrase_format_count((double)phase->step_count, "step", "steps").text,
                            format_time(phase->step_median_ns).text));
    }
    return box_count > 0;
}

static void add_step_times(struct document *document, const struct explanation *explanation)
{
    const struct breakdown *breakdown = &explanation->breakdown;
    const struct step_series *series = &explanation->figures.steps;
    double median_ns = breakdown->step_median_ns, min_ns = median_ns, max_ns = median_ns;
    if (series->bins.count < 2 || !(median_ns > 0))
        return;
    document_add_section(document, "Step times");
    document_add_paragraph(
        document, PARAGRAPH_BODY,
        "The steady state starts %s into the run. The dashed line is the median step, %s.",
        format_time((double)breakdown->steady.start).text, format_time(median_ns).text);
    struct chart *chart = document_add_chart(
        document,
        (struct axis){"time from the start of the steady state", 0,
                      get_duration_ns(breakdown->steady), .format_tick = format_time_tick},
        (struct axis){"duration of a step", .format_tick = format_time_tick});
    bool has_other_phases = add_other_phases(document, chart, explanation), has_slow_steps = false;
    int64_t number = 1;
    ARRAY_FOREACH (bin, &series->bins) {
        add_bar(chart, COLOR_BLUE, bin->interval, bin->total_ns / (double)bin->step_count,
                describe_bin(document, bin, number));
        number += bin->step_count;
    }
    number = 1;
    ARRAY_FOREACH (bin, &series->bins) {
        double ns = get_duration_ns(bin->longest);
        if (is_slow_step(ns, median_ns)) {
            has_slow_steps = true;
            add_bar(chart, COLOR_ORANGE, bin->longest, ns,
                    document_format(document, "step %s: %s, %s times the median",
                                    format_count((double)(number + bin->longest_offset)).text,
                                    format_time(ns).text, format_number(ns / median_ns).text));
        }
        number += bin->step_count;
    }
    ARRAY_FOREACH (bar, &chart->marks) {
        bar->x0 -= (double)breakdown->steady.start;
        bar->x1 -= (double)breakdown->steady.start;
        min_ns = bar->y1 > 0 ? fmin(min_ns, bar->y1) : min_ns;
        max_ns = fmax(max_ns, bar->y1);
    }
    chart->y.to = 1.2 * max_ns;
    if (max_ns > MAX_LINEAR_STEP_RATIO * median_ns) {
        chart->y.scale = AXIS_LOG10;
        chart->y.from = min_ns / 3;
    }
    *ARRAY_PUSH(&chart->marks) = (struct mark){MARK_Y_RULE, .y0 = median_ns};
    document_add_legend_entry(document, COLOR_BLUE,
                              series->max_steps_per_bin ? "the mean of consecutive steps"
                                                        : "a step");
    if (has_slow_steps)
        document_add_legend_entry(document, COLOR_ORANGE, "a slow step");
    if (has_other_phases)
        document_add_legend_entry(document, COLOR_GREEN, "the median step of another loop");
}

static const char *format_track_name(struct document *document,
                                     const struct explanation *explanation,
                                     const struct step_track *track)
{
    const struct catalog *catalog = explanation->catalog;
    if (track->kind == TRACK_PATH)
        return "critical path";
    if (track->kind == TRACK_STREAM)
        return document_format(document, "GPU %d, stream %d",
                               catalog->gpus.items[track->owner].ordinal, track->queue);
    const struct thread *thread = &catalog->threads.items[track->owner];
    const char *suffix = track->kind == TRACK_CALLS ? "CUDA" : "code";
    if (thread->process != explanation->breakdown.process)
        return document_format(document, "child %d: %s", thread->tid, suffix);
    if (thread->tid == catalog->processes.items[thread->process].pid)
        return document_format(document, "main thread: %s", suffix);
    return document_format(document, "thread %d: %s", thread->tid, suffix);
}

// The line says more than the operator that a trace has beside it. Empty for an unknown site.
static phrase format_site(const char *prefix, struct site site)
{
    site.function = site.file ? NULL : site.function;
    if (!site_has_location(&site))
        return (phrase){""};
    return phrase_format("%s%.40s", prefix,
                         phrase_format_location(&(struct call_reference){.site = site}).text);
}

static phrase format_item_name(const struct catalog *catalog, enum step_track_kind kind,
                               const struct step_item *item)
{
    phrase location = format_site(" at ", item->site);
    if (kind == TRACK_PATH)
        return phrase_format("%s%s", activity_format_label(item->activity).text, location.text);
    if (kind == TRACK_STREAM)
        return phrase_format("%.64s%s", phrase_format_shape(catalog, item->shape).text,
                             location.text);
    if (kind == TRACK_CALLS)
        return phrase_format("%.36s%s", item->function ? item->function : "?", location.text);
    const char *state = item->activity == ACTIVITY_GARBAGE_COLLECTION ? "garbage collection"
                                                                      : state_labels[item->state];
    return phrase_format("%s%s%s%.48s", format_site("", item->site).text,
                         *location.text ? ", " : "", state,
                         item->function ? phrase_format(" in %.44s", item->function).text : "");
}

static struct mark make_span(enum mark_kind kind, const struct step_timeline *timeline,
                             const struct step_item *item, double top, double bottom)
{
    return (struct mark){kind, .x0 = (double)(item->interval.start - timeline->interval.start),
                         .y0 = top, .x1 = (double)(item->interval.end - timeline->interval.start),
                         .y1 = bottom};
}

static void add_timeline(struct document *document, const struct explanation *explanation,
                         const struct step_timeline *timeline, const char *title)
{
    double duration_ns = get_duration_ns(timeline->interval);
    document_add_section(document, title);
    document_add_paragraph(document, PARAGRAPH_BODY,
                           "%s%s took %s, from %s into the run. The critical path is underlined.",
                           timeline->number ? "Step " : "This interval",
                           timeline->number ? format_count((double)timeline->number).text : "",
                           format_time(duration_ns).text,
                           format_time((double)timeline->interval.start).text);
    struct chart *chart =
        document_add_chart(document,
                           (struct axis){timeline->number ? "time from the step's start"
                                                          : "time from the interval's start",
                                         0, duration_ns, .format_tick = format_time_tick},
                           (struct axis){0});
    chart->is_zoomable = true;
    bool is_used[COLOR_COUNT] = {0};
    ARRAY_FOREACH (track, &timeline->tracks) {
        double row = (double)chart->row_labels.count;
        *ARRAY_PUSH(&chart->row_labels) = format_track_name(document, explanation, track);
        ARRAY_FOREACH (item, &track->items) {
            struct mark box = make_span(MARK_BOX, timeline, item, row + 0.06, row + 0.76);
            phrase name = format_item_name(explanation->catalog, track->kind, item);
            if (item->count > 1)
                name = phrase_format("%s and %s more", name.text,
                                     format_count((double)item->count - 1).text);
            box.color = activity_get_color(item->activity);
            box.label = box.tooltip =
                document_format(document, "%s: %s", name.text, format_time(box.x1 - box.x0).text);
            is_used[box.color] = true;
            *ARRAY_PUSH(&chart->marks) = box;
        }
        ARRAY_FOREACH (item, &track->critical)
            *ARRAY_PUSH(&chart->marks) =
                make_span(MARK_UNDERLINE, timeline, item, row + 0.82, row + 0.93);
    }
    for (enum color color = 0; color < COLOR_COUNT; color++)
        if (is_used[color])
            document_add_legend_entry(document, color, color_labels[color]);
    if (timeline->omitted_track_count)
        document_add_paragraph(
            document, PARAGRAPH_BODY, "The timeline omits %s with less activity.",
            phrase_format_count(timeline->omitted_track_count, "row", "rows").text);
}

static phrase format_flame_name(const struct catalog *catalog, const struct flame_box *box)
{
    static const char *const owner_labels[] = {
        [OWNER_SUBMITTER] = "the thread that submits the next work",
        [OWNER_LOADER_WORKER] = "DataLoader workers that it waits for",
        [OWNER_GIL_HOLDER] = "the thread that holds the GIL",
        [OWNER_OTHER_THREAD] = "other threads that it waits for",
    };
    if (box->kind == FLAME_OWNER)
        return phrase_format("%s", owner_labels[box->value]);
    if (box->kind == FLAME_GC || box->kind == FLAME_STATE)
        return phrase_format("%s", box->kind == FLAME_GC ? "garbage collection"
                                                         : state_labels[box->value]);
    const struct stack_frame *frame = &catalog->frames.items[box->value];
    const char *file = frame->python || box->kind == FLAME_USER_FRAME ? frame->file : frame->module,
               *function = frame->function ? frame->function : "?";
    if (box->kind == FLAME_USER_FRAME)
        return phrase_format("%.64s (%.40s:%d)", function, basename(file), frame->line);
    return file ? phrase_format("%.64s (%.40s)", function, basename(file))
                : phrase_format("%.64s", function);
}

static void add_flame_graph(struct document *document, const struct explanation *explanation)
{
    static const struct legend_entry styles[FLAME_KIND_COUNT] = {
        [FLAME_OWNER] = {COLOR_GRAY, "whose stack"},
        [FLAME_USER_FRAME] = {COLOR_ORANGE, "your code"},
        [FLAME_PYTHON_FRAME] = {COLOR_BLUE, "Python libraries and operators"},
        [FLAME_NATIVE_FRAME] = {COLOR_GREEN, "native libraries"},
        [FLAME_GC] = {COLOR_PINK, "garbage collection"},
        [FLAME_STATE] = {COLOR_YELLOW, "not running"},
    };
    const struct flame_graph *graph = &explanation->figures.flame_graph;
    double steady_ns = breakdown_get_steady_ns(&explanation->breakdown);
    if (!graph->boxes.count || graph->sampled_ns < MIN_IDLE_SHARE * steady_ns)
        return;
    document_add_section(document, "The host while the GPU idles");
    document_add_paragraph(
        document, PARAGRAPH_BODY,
        "The GPU idled for %s, or %s of the steady state. Stacks cover %s of that. Each function "
        "is above those that it called.%s",
        format_time(graph->idle_ns).text, format_percent(graph->idle_ns / steady_ns).text,
        format_percent(graph->sampled_ns / graph->idle_ns).text,
        graph->omits_frames ? " Long chains of library frames are shortened." : "");
    struct chart *chart = document_add_chart(
        document, (struct axis){"idle time", 0, graph->sampled_ns, .format_tick = format_time_tick},
        (struct axis){0});
    chart->is_zoomable = chart->has_thin_rows = true;
    for (int row = 0; row < graph->row_count; row++)
        *ARRAY_PUSH(&chart->row_labels) = "";
    bool is_used[FLAME_KIND_COUNT] = {0};
    ARRAY_FOREACH (box, &graph->boxes) {
        const char *text = document_format(
            document, "%s: %s, %s", format_flame_name(explanation->catalog, box).text,
            format_time(box->ns).text, format_percent(box->ns / graph->idle_ns).text);
        *ARRAY_PUSH(&chart->marks) = (struct mark){MARK_BOX,
                                                   styles[box->kind].color,
                                                   box->offset_ns,
                                                   box->depth + 0.03,
                                                   box->offset_ns + box->ns,
                                                   box->depth + 0.97,
                                                   text,
                                                   text};
        is_used[box->kind] = true;
    }
    for (enum flame_kind kind = FLAME_USER_FRAME; kind < FLAME_KIND_COUNT; kind++)
        if (is_used[kind])
            document_add_legend_entry(document, styles[kind].color, styles[kind].label);
}

void step_charts_fill_document(struct document *document, const struct explanation *explanation)
{
    const struct figures *figures = &explanation->figures;
    if (!figures->typical.tracks.count) {
        add_flame_graph(document, explanation);
        return;
    }
    add_step_times(document, explanation);
    add_timeline(document, explanation, &figures->typical,
                 figures->typical.number ? "A typical step" : "The steady state");
    if (figures->worst.tracks.count && figures->worst.number != figures->typical.number)
        add_timeline(document, explanation, &figures->worst, "The slowest step");
    add_flame_graph(document, explanation);
}

// Reconciles the findings with the breakdown, so that no time counts twice and each saving is one
// that the whole program would see.
#include "analysis/explain/pass.h"
#include "analysis/thresholds.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool names_host_activity(const struct finding *finding)
{
    return metrics_find(&finding->metrics, "share") && !finding->kernel && !finding->one_time &&
           finding->cause != CAUSE_COUNT && finding->cause != CAUSE_LAUNCH_BOUND &&
           finding->cause != CAUSE_SERIAL_COPY && finding->cause != CAUSE_SERIAL_KERNELS;
}

// The replay knows what the GPU hides, and also has a last pause that no call follows.
static void move_into_stall(struct finding *finding, struct finding *stall)
{
    stall->cost_ns = fmax(stall->cost_ns, finding->cost_ns);
    stall->saving_ns = finding->saving_ns;
    const struct metric *location = metrics_find(&finding->metrics, "location");
    bool is_blocked = finding->cause == CAUSE_HOST_BLOCKED;
    if (!location || !(is_blocked || metrics_find(&finding->metrics, "sampled")->number))
        return;
    metric_list *remark = messages_add(&stall->remarks, "remark/stall-location");
    *ARRAY_PUSH(remark) = *location;
    free(stall->site);
    stall->site = finding->site;
    finding->site = NULL;
    stall->fix = finding->fix;
    metrics_add_flag(&stall->metrics, "sampled", true);
    if (!metrics_find(&stall->metrics, "python"))
        metrics_add_flag(&stall->metrics, "python", location->call.site.python);
}

// A periodic stall of the host and a cause of about the same cost are the same time. A cause that
// has a fix of its own takes the period; otherwise the stall takes the cause's line.
static void merge_host_stall(finding_list *findings, struct finding *stall)
{
    ARRAY_FOREACH (finding, findings) {
        if (!names_host_activity(finding) || finding->cost_ns < SAME_TIME_SHARE * stall->cost_ns ||
            stall->cost_ns < SAME_TIME_SHARE * finding->cost_ns)
            continue;
        bool is_generic = finding->cause == CAUSE_HOST_GAP || finding->cause == CAUSE_HOST_BLOCKED;
        if (is_generic)
            move_into_stall(finding, stall);
        else
            metrics_add_time(messages_add(&finding->remarks, "remark/period"), "period",
                             stall->period_ns);
        (is_generic ? finding : stall)->cause = CAUSE_COUNT;
        return;
    }
}

static const struct call_site_share *find_call_site(const struct explanation *explanation,
                                                    const struct finding *finding)
{
    const struct metric *call = metrics_find(&finding->metrics, "call");
    ARRAY_FOREACH (share, &explanation->breakdown.call_sites) {
        const struct site *site = &explanation->catalog->sites.items[share->site];
        if (call && site->file == call->call.site.file && site->line == call->call.site.line &&
            site->function == call->call.site.function)
            return share;
    }
    return NULL;
}

// Returns the share of the saving that falls in the steady state.
static double limit_call_finding(const struct explanation *explanation, struct finding *finding)
{
    const struct call_site_share *share = find_call_site(explanation, finding);
    if (!share || finding->cause == CAUSE_MIGRATION)
        return 1;
    if (share->cut_ns > 0)
        finding->saving_ns *= fmin(1, share->saving_ns / share->cut_ns);
    // What only the first trace window has is paid once, like start-up.
    double traced_ns = share->traced_ns + share->startup_ns,
           weighted_ns = share->steady_ns + share->startup_ns;
    finding->one_time = explanation->breakdown.step_count &&
                        explanation->breakdown.process_count == 1 &&
                        share->steady_ns / traced_ns < MAX_ONE_TIME_STEADY_SHARE;
    if (!finding->one_time && share->steady_ns != share->traced_ns)
        finding->saving_ns *= weighted_ns / traced_ns;
    return share->steady_ns / weighted_ns;
}

// A profiler's schedule takes a few steps out of a long loop, so their number says nothing. The
// queue fills only where the host runs far ahead, which no measurement of single calls does.
static int get_min_paced_steps(const struct explanation *explanation, const struct finding *finding,
                               bool is_download)
{
    const struct catalog *catalog = explanation->catalog;
    const char *source =
        catalog->runs.items[catalog->processes.items[explanation->breakdown.process].run].source;
    if (finding->cause == CAUSE_QUEUE_FULL && source && strcmp(source, "torch.profiler") == 0)
        return 0;
    if (!metrics_find(&finding->metrics, "call")->call.site.python)
        return INT_MAX;
    return is_download ? MIN_PACED_DOWNLOAD_STEPS : MIN_PACED_STEPS;
}

// A framework's loop that keeps the GPU busy has to wait somewhere: for its loss, for its next
// upload or for room in the queue. The breakdown gives that time to the kernels already. A server
// need keep it busy only while it has a request.
static bool paces_busy_loop(const struct explanation *explanation, const struct finding *finding)
{
    const struct breakdown *breakdown = &explanation->breakdown;
    const struct metric *call = metrics_find(&finding->metrics, "call"),
                        *size = metrics_find(&finding->metrics, "mean_size");
    if ((finding->cause != CAUSE_HIDDEN_WAIT && finding->cause != CAUSE_QUEUE_FULL) || !call ||
        !breakdown->process)
        return false;
    bool is_download = call->call.direction == COPY_D2H && size && size->number > MAX_SCALAR_BYTES;
    double busy_ns = 0;
    ARRAY_FOREACH (gpu, &breakdown->gpus)
        busy_ns = fmax(busy_ns, gpu->compute_ns + gpu->communication_ns);
    return breakdown->step_count >= get_min_paced_steps(explanation, finding, is_download) &&
           busy_ns >= MIN_GPU_BOUND_SHARE * (breakdown_get_steady_ns(breakdown) -
                                             part_table_sum(&breakdown->parts, ACTIVITY_IDLE));
}

// Where collectives cannot be matched, the waits for them still show which rank waits least.
static void move_outliers(struct finding *wait, struct finding *communication)
{
    if (communication->outliers.count || !wait->outliers.count)
        return;
    struct finding previous = *communication;
    communication->outliers = wait->outliers;
    communication->remarks = wait->remarks;
    wait->outliers = previous.outliers;
    wait->remarks = previous.remarks;
}

// A wait for a collective counts for exposed-communication, where that is reported.
static void remove_collective_wait(finding_list *findings, struct finding *finding)
{
    const struct metric *wait = metrics_find(&finding->metrics, "collective_wait");
    const struct finding *communication = findings_find(findings, CAUSE_EXPOSED_COMMUNICATION);
    if (!wait || !communication)
        return;
    if (wait->number > MAX_COLLECTIVE_WAIT_SHARE * finding->cost_ns) {
        move_outliers(finding, &findings->items[communication - findings->items]);
        finding->cause = CAUSE_COUNT;
    }
    finding->cost_ns -= wait->number;
}

// A fix shortens each request, but a server's run only by what it saves after the last arrival.
// Returns the part of `saving_ns` that remains.
static double limit_to_arrivals(const struct breakdown *breakdown, struct finding *finding,
                                double saving_ns)
{
    if (breakdown->arrival_bound_ns <= 0)
        return saving_ns;
    double busy_ns = breakdown->steady_ns - part_table_sum(&breakdown->parts, ACTIVITY_IDLE),
           bound_ns = saving_ns * fmin(breakdown->arrival_bound_ns / busy_ns, 1);
    double step_ns = saving_ns / breakdown_get_weighted_step_count(breakdown);
    metrics_add_time(&finding->metrics, "latency_saving", step_ns);
    metrics_add_time(messages_add(&finding->remarks, "remark/latency-saving"), "latency_saving",
                     step_ns);
    finding->saving_ns -= bound_ns;
    return saving_ns - bound_ns;
}

static void estimate_speedup(const struct explanation *explanation, struct finding *finding)
{
    const struct breakdown *breakdown = &explanation->breakdown;
    double steady_share = finding->group ? limit_call_finding(explanation, finding) : 1;
    double saving_ns = steady_share * finding->saving_ns;
    // The saving of a finding about calls is the sum over all processes.
    if (finding->one_time || !breakdown->step_count || saving_ns >= breakdown->bare_steady_ns ||
        (finding->group && breakdown->process_count > 1))
        return;
    saving_ns = limit_to_arrivals(breakdown, finding, saving_ns);
    finding->speedup = breakdown->bare_steady_ns / (breakdown->bare_steady_ns - saving_ns);
    finding->step_saving_ns = saving_ns / breakdown_get_weighted_step_count(breakdown);
}

static void report(const struct pass_context *context, struct explanation *explanation)
{
    (void)context;
    ARRAY_FOREACH (finding, &explanation->findings)
        if (finding->layer && strcmp(finding->layer, "host") == 0)
            merge_host_stall(&explanation->findings, finding);
    ARRAY_FOREACH (finding, &explanation->findings) {
        if (!finding->one_time && finding->saving_ns > 0 && finding->cause > CAUSE_DEBUG_BUILD)
            estimate_speedup(explanation, finding);
        remove_collective_wait(&explanation->findings, finding);
        if (paces_busy_loop(explanation, finding))
            finding->cause = CAUSE_COUNT;
    }
    findings_remove_cause(&explanation->findings, CAUSE_COUNT);
}

const struct pass savings_pass = {.report = report};

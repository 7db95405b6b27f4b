// Stalls with a period: in any repeated call, and in the gaps between calls.
#include "analysis/explain/pass.h"
#include "analysis/stalls/stall_attribution.h"
#include "recording/windows.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_WAIT_BASELINES = 1 << 16 };

struct repeated_call {
    struct baseline duration, gap;
    double count;
    int64_t first, last;
    float fixed_spacing_ns; // where most calls are only counted
};

// What a thread has submitted since its last blocking call.
struct submitted_work {
    uint64_t kinds[4]; // a Bloom filter of action and size class
    int64_t count;
    int64_t last_end; // of its latest call, in light mode
    bool has_missing_calls;
};

enum { EXCESS_BUCKETS = 20 };

struct wait_stats {
    struct baseline baseline;
    uint32_t count;
    uint32_t excess_counts[EXCESS_BUCKETS]; // by power of two of the time beyond the median
};

struct state {
    ARRAY(struct repeated_call) calls;
    ARRAY(struct submitted_work) submitted; // by thread
    ARRAY(struct wait_stats) waits;         // by blocking call and the work submitted before it
    struct map call_indexes, wait_numbers;
    struct map stalled_gpus; // by group: 1 + the GPU of its last stall
    struct period_detector periods;
};

static uint64_t get_size_class(int64_t size)
{
    return size > 0 ? 64 - __builtin_clzll(size) : 0;
}

static struct repeated_call *find_call(struct state *state, const struct analyzed_call *call)
{
    uint64_t size_class = call->own.bytes > SMALL_COPY_BYTES ? get_size_class(call->own.bytes) : 0;
    size_t index = xmap_intern(&state->call_indexes, call->host.action, size_class);
    return ARRAY_AT(&state->calls, index);
}

// A call that waits takes as long as the work before it, so it is compared only with the calls that
// followed the same kernels and copies. Tracks that work, and returns 1 + an index in `waits`, or
// 0.
static int find_wait(struct state *state, const struct repeated_call *repeated,
                     const struct analyzed_call *call)
{
    const struct action *action = call->action;
    struct submitted_work *submitted = ARRAY_AT(&state->submitted, call->host.thread);
    bool blocks =
        call_synchronizes(action->kind) || action->kind == CALL_FREE ||
        (action->kind == CALL_COPY && (!action->asynchronous || (action->direction == COPY_D2H &&
                                                                 action->memory == MEM_PAGEABLE)));
    // Light mode keeps a thread's first calls, and after that only those around outliers.
    if (call->host.count && !call->host.is_aggregate) {
        submitted->has_missing_calls |=
            submitted->last_end &&
            call->host.start - call->host.gap_ns > submitted->last_end + MICROSECOND;
        submitted->last_end = call->host.end;
    }
    if (submitted->has_missing_calls || call->host.is_aggregate)
        return 0;
    if (!blocks && call_submits_work(action->kind)) {
        int64_t size =
            action->kind == CALL_COPY || !call->work_count ? call->own.bytes : call->work[0].size;
        uint64_t hash = ((uint64_t)call->host.action << 16 | get_size_class(size) << 8 |
                         get_size_class((int64_t)call->work_count)) *
                        0x9e3779b97f4a7c15;
        hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
        submitted->kinds[hash >> 62] |= UINT64_C(1) << (hash >> 56 & 63);
        submitted->count++;
    }
    if (!blocks || !submitted->count)
        return 0;
    uint64_t signature = get_size_class(submitted->count),
             index = (uint64_t)(repeated - state->calls.items);
    for (size_t i = 0; i < COUNT_OF(submitted->kinds); i++)
        signature = (signature ^ signature >> 29 ^ submitted->kinds[i]) * 0x9e3779b97f4a7c15;
    *submitted = (struct submitted_work){.last_end = submitted->last_end};
    uint64_t number = map_get(&state->wait_numbers, index, signature);
    if (!number && state->waits.count == MAX_WAIT_BASELINES)
        return 0;
    if (!number)
        xmap_put(&state->wait_numbers, index, signature, number = state->waits.count + 1);
    return (int)number;
}

static size_t get_excess_bucket(float excess_ns)
{
    return MIN(get_size_class((int64_t)(excess_ns / (BASELINE_MIN_STALL_NS / 4))),
               EXCESS_BUCKETS - 1);
}

static float add_wait(struct wait_stats *wait, int64_t start, float duration)
{
    wait->count++;
    wait->excess_counts[get_excess_bucket(duration - wait->baseline.median)]++;
    return baseline_add(&wait->baseline, start, duration);
}

// A baseline needs hundreds of samples to adapt to a kernel that is often slow, and reports stalls
// until then. They are dropped in hindsight, since delays of that size proved to be common.
static void drop_common_delays(const struct state *state, stall_list *stalls)
{
    size_t kept_count = 0;
    ARRAY_FOREACH (stall, stalls) {
        const struct wait_stats *wait = stall->wait ? &state->waits.items[stall->wait - 1] : NULL;
        double similar_count = 0;
        for (size_t i = get_excess_bucket(stall->excess_ns / 2); wait && i < EXCESS_BUCKETS; i++)
            similar_count += wait->excess_counts[i];
        if (!wait || similar_count < MAX_STALL_SHARE * wait->count)
            stalls->items[kept_count++] = *stall;
    }
    stalls->count = kept_count;
}

static enum stall_layer get_stall_layer(const struct analyzed_call *call, float excess)
{
    if ((float)call->parts[PART_WAIT] > excess / 2)
        return STALL_GPU;
    if ((float)call->parts[PART_TRANSFER] > excess / 2)
        return call->own.timed ? STALL_LINK : STALL_UNKNOWN;
    return call->host.wait_ns < 0 ? STALL_UNKNOWN : STALL_DRIVER;
}

// Such a launch has delayed no work, and it may have been waiting for room in the driver's queue.
static bool is_hidden_by_backlog(const struct analyzed_call *call, float excess_ns)
{
    return call_launches_kernels(call->action->kind) && call->own.timed &&
           (float)(call->own.start - call->host.end) > excess_ns;
}

static void observe_statement(struct pass_context *context, const struct analyzed_call *call)
{
    struct state *state = context->state;
    const int64_t *parts = call->parts;
    struct repeated_call *repeated = find_call(state, call);
    int64_t start = call->host.start,
            gap = call->host.count ? call->host.gap_ns : call->idle_before_ns;
    int64_t attributed_ns = parts[PART_QUEUE] + parts[PART_STARTUP] + parts[PART_JIT] +
                            parts[PART_LOAD] + parts[PART_FAULTS] + parts[PART_TOOL];
    float duration = (float)(call_get_duration(call) - attributed_ns);
    repeated->first = repeated->count ? repeated->first : start;
    repeated->last = start;
    repeated->count += call_get_weight(call);
    if (call->host.is_aggregate) {
        if (call_get_weight(call) >= repeated->count / 2) {
            const struct catalog *catalog = context->catalog;
            const struct run *run =
                &catalog->runs.items[catalog->processes.items[context->process->id].run];
            repeated->fixed_spacing_ns = (float)((double)run->wall_ns / repeated->count);
            baseline_init(&repeated->duration, duration, repeated->fixed_spacing_ns);
            baseline_init(&repeated->gap, (float)gap, repeated->fixed_spacing_ns);
        }
        return;
    }

    float gap_excess_ns = baseline_add(&repeated->gap, start, (float)gap),
          excess_ns = baseline_add(&repeated->duration, start, duration);
    int wait = find_wait(state, repeated, call);
    if (wait)
        excess_ns = add_wait(ARRAY_AT(&state->waits, wait - 1), start, duration);
    float spacing =
        repeated->fixed_spacing_ns ? repeated->fixed_spacing_ns : repeated->duration.spacing;
    if (gap_excess_ns >= BASELINE_MIN_STALL_NS)
        period_detector_add(&state->periods,
                            &(struct stall){start - (int64_t)gap_excess_ns, start, gap_excess_ns,
                                            spacing, call->group, STALL_HOST, .wait = 0});
    if (excess_ns >= BASELINE_MIN_STALL_NS)
        xmap_put(&state->stalled_gpus, call->group, 0, 1 + call->own.gpu);
    if (excess_ns >= BASELINE_MIN_STALL_NS && !call->loads_code &&
        !is_hidden_by_backlog(call, excess_ns))
        period_detector_add(
            &state->periods,
            &(struct stall){start, call->host.end, excess_ns, spacing, call->group,
                            get_stall_layer(call, excess_ns), .wait = wait,
                            .waited_ns = fminf(excess_ns, (float)parts[PART_WAIT]),
                            .staged_ns =
                                fminf(excess_ns - fminf(excess_ns, (float)parts[PART_WAIT]),
                                      (float)parts[PART_STAGING])});
}

// Whether the stalls come with each iteration of the program's loop, or with every few.
static bool follows_program_loop(const struct state *state, const struct stall_family *family)
{
    ARRAY_FOREACH (repeated, &state->calls) {
        if (repeated->count < MAX(MIN_LOOP_CALLS_PER_STALL * (double)family->count, 3))
            continue;
        double cycle = repeated->fixed_spacing_ns
                           ? repeated->fixed_spacing_ns
                           : (double)(repeated->last - repeated->first) / (repeated->count - 1);
        // The mean includes the slow first iteration, and the median is valid only for a call made
        // once per iteration.
        const double cycles[] = {cycle, fabs(repeated->duration.spacing / cycle - 1) < 0.5
                                            ? repeated->duration.spacing
                                            : cycle};
        for (size_t i = 0; i < COUNT_OF(cycles); i++) {
            double iterations = family->period_ns / cycles[i];
            if (round(iterations) >= 1 && iterations < MIN_ITERATIONS_PER_PERIOD &&
                fabs(iterations / round(iterations) - 1) < LOOP_PERIOD_TOLERANCE)
                return true;
        }
    }
    return false;
}

// Steps that have become slower look like a stall each time that a trace window shows them.
static bool follows_windows(const struct pass_context *context, const struct stall_family *family)
{
    ARRAY_FOREACH (stall, &family->sample) {
        const struct trace_window *window =
            windows_find(context->catalog, context->process->id, stall->start);
        if (!window || stall->start > window->end ||
            family->period_ns < (double)(window->end - window->start))
            return false;
    }
    return true;
}

// The family's sample of stalls stands for all of them.
static void claim_time(const struct stall_family *family, time_claim_list *claims)
{
    double sampled_ns = 0;
    ARRAY_FOREACH (stall, &family->sample)
        sampled_ns += stall->excess_ns;
    ARRAY_FOREACH (stall, &family->sample) {
        const float sample_ns[] = {
            [CLAIM_WAIT] = stall->waited_ns, [CLAIM_STAGING] = stall->staged_ns};
        for (enum claimable_time kind = CLAIM_WAIT; kind <= CLAIM_STAGING; kind++)
            *ARRAY_PUSH(claims) = (struct time_claim){
                kind, stall->source, sample_ns[kind] * family->excess_ns / sampled_ns};
    }
}

// The one other process that `run` saw on this GPU, or NULL.
static const struct gpu_health *find_other_process(const struct catalog *catalog, int gpu)
{
    ARRAY_FOREACH (row, &catalog->health)
        if (row->health.other_pid && row->health.other_processes == 1 &&
            catalog_is_same_gpu(&catalog->gpus.items[row->gpu], &catalog->gpus.items[gpu]))
            return &row->health;
    return NULL;
}

static void add_finding(const struct pass_context *context, const struct stall_family *family,
                        finding_list *findings)
{
    const struct state *state = context->state;
    int group = stall_family_get_source(family);
    enum stall_layer layer = stall_family_get_layer(family);
    int gpu_number = (int)map_get(&state->stalled_gpus, group, 0);
    const struct gpu_health *other = layer == STALL_GPU && gpu_number
                                         ? find_other_process(context->catalog, gpu_number - 1)
                                         : NULL;
    struct finding *finding = findings_add(findings, CAUSE_PERIODIC_STALL);
    stall_family_init_finding(family, layer, finding);
    finding_set_call(finding, context->groups, group);
    if (other) {
        finding->pid = other->other_pid;
        metrics_add_integer(&finding->metrics, "pid", other->other_pid);
        metrics_add_text(&finding->metrics, "process", other->other_name);
        metrics_add_flag(&finding->metrics, "process_active", other->shared_samples);
    }
    if (layer == STALL_HOST)
        finding->fix = "find-periodic-host-work";
    else
        finding->fix = other && other->shared_samples ? "move-process" : "run-jitter";
}

static void report_process(const struct pass_context *context, struct process_report *report)
{
    const struct state *state = context->state;
    struct period_detector periods = period_detector_copy(&state->periods);
    drop_common_delays(state, &periods.stalls);
    period_detector_finish(&periods);
    ARRAY_FOREACH (family, &periods.families)
        if (!follows_program_loop(state, family) && !follows_windows(context, family)) {
            claim_time(family, &report->claims);
            add_finding(context, family, &report->findings);
        }
    period_detector_free(&periods);
}

static void free_state(void *untyped_state)
{
    struct state *state = untyped_state;
    free(state->calls.items);
    free(state->submitted.items);
    free(state->waits.items);
    map_clear(&state->call_indexes);
    map_clear(&state->wait_numbers);
    map_clear(&state->stalled_gpus);
    period_detector_free(&state->periods);
}

const struct pass periodic_stall_pass = {
    .state_size = sizeof(struct state),
    .free_state = free_state,
    .observe_statement = observe_statement,
    .report_process = report_process,
};

// One line allocates repeatedly. A line that only builds up a set of buffers, as a caching
// allocator does, is not reported.
#include "analysis/causes/boost_advice.h"
#include "analysis/causes/boost_reuse.h"
#include "analysis/explain/pass.h"

#include <stdlib.h>

struct site_data {
    double allocate_ns, free_ns, boost_saving_ns;
    int64_t growth_count;
    bool has_frees;
};

// The allocations of one site in one process.
struct history {
    int64_t unreused_free_count;
    uint64_t last_size_plus_one, launch_count_plus_one;
    int64_t same_size_length, growth_length; // of the current series
};

struct allocation {
    int group; // 0 once it is freed
    bool is_repeat;
    struct boost_block boost;
};

// For traces without addresses.
struct allocation_counts {
    int64_t live_repeats, unreused_frees, reallocations;
    int repeated_group; // of the latest repeat
};

struct state {
    uint64_t launch_count;
    ARRAY(struct history) histories;
    ARRAY(struct allocation) allocations;
    struct map history_indexes, allocation_indexes; // by group; by address
    struct allocation_counts counts[MEMORY_CLASS_COUNT];
    double unmatched_free_count, unmatched_free_ns; // aggregated frees, in light mode
    int pooled_group; // whose repeat has returned to its pool since the last synchronize
    struct boost_cache_model boost_cache;
};

static struct history *get_history(struct state *state, int group)
{
    size_t index = xmap_intern(&state->history_indexes, group, 0);
    return ARRAY_AT(&state->histories, index);
}

static void add_cost(struct site_stats *stats, const struct analyzed_call *call, double ns)
{
    stats->cost_ns += ns;
    stats->saving_ns += ns;
    // A pool's bookkeeping beside a busy GPU delays nothing.
    if (call->action->asynchronous && call_overlaps_kernels(call))
        stats->hidden_ns += ns;
}

static struct site_data *add_repeats(struct pass_context *context, const struct analyzed_call *call,
                                     double count)
{
    struct site_stats *stats = accumulator_get_site(&context->sites, call->group);
    struct site_data *data = site_get_data(stats);
    stats->count += (int64_t)count;
    stats->memory = call->action->memory;
    stats->asynchronous = call->action->asynchronous;
    data->allocate_ns += count * (double)call->parts[PART_OVERHEAD];
    add_cost(stats, call, count * (double)call->parts[PART_OVERHEAD]);
    return data;
}

static void add_free_time(struct pass_context *context, const struct analyzed_call *call,
                          int allocating_group, double ns)
{
    struct site_stats *stats = accumulator_get_site(&context->sites, allocating_group);
    struct site_data *data = site_get_data(stats);
    data->has_frees = true;
    data->free_ns += ns;
    add_cost(stats, call, ns);
}

static void add_free(struct pass_context *context, const struct analyzed_call *call,
                     int allocating_group)
{
    struct state *state = context->state;
    add_free_time(context, call, allocating_group, (double)call->parts[PART_OVERHEAD]);
    if (call->action->asynchronous)
        state->pooled_group = allocating_group;
}

// A pool releases its memory in the next synchronize, after the wait.
static void observe_synchronize(struct pass_context *context, const struct analyzed_call *call)
{
    struct state *state = context->state;
    int64_t after_wait_ns = call->parts[PART_OVERHEAD] + call->parts[PART_OTHER];
    if (state->pooled_group && after_wait_ns >= MIN_POOL_RELEASE_NS && !call->host.count)
        add_free_time(context, call, state->pooled_group, (double)after_wait_ns);
    state->pooled_group = 0;
}

// Without addresses, an allocation is a repeat if it replaces an earlier free of any site.
static void observe_without_address(struct pass_context *context, const struct analyzed_call *call)
{
    struct state *state = context->state;
    struct allocation_counts *counts = &state->counts[call->action->memory];
    if (call->action->kind == CALL_FREE) {
        counts->unreused_frees++;
        if (counts->live_repeats > 0) {
            counts->live_repeats--;
            add_free(context, call, counts->repeated_group);
        }
    } else if (counts->unreused_frees > 0) {
        counts->unreused_frees--;
        if (++counts->reallocations > MAX_STARTUP_REALLOCATIONS) {
            counts->live_repeats++;
            counts->repeated_group = call->group;
            add_repeats(context, call, 1);
        }
    }
}

static void add_boost_saving(struct pass_context *context, const struct analyzed_call *call,
                             const struct allocation *allocation)
{
    struct site_data *data =
        site_get_data(accumulator_get_site(&context->sites, allocation->group));
    data->boost_saving_ns += boost_block_get_saving_ns(allocation->boost, call);
}

// An allocation is a repeat if it replaces a free of its site, leaks, or grows an array.
static void observe_allocation(struct pass_context *context, const struct analyzed_call *call)
{
    struct state *state = context->state;
    struct history *history = get_history(state, call->group);
    uint64_t size = call->host.bytes + 1, last = history->last_size_plus_one;
    bool follows_launch = history->launch_count_plus_one != state->launch_count + 1;
    bool follows_free = history->unreused_free_count > 0;
    *history = (struct history){
        history->unreused_free_count - follows_free, size, state->launch_count + 1,
        follows_launch && size == last ? history->same_size_length + 1 : 1,
        follows_launch && size > last && size - last <= last / 2 ? history->growth_length + 1 : 1};
    bool leaks = history->same_size_length >= MIN_LEAK_LENGTH &&
                 !groups_is_python(context->groups, call->group);
    bool grows = history->growth_length >= MIN_GROWTH_LENGTH,
         is_repeat = follows_free || leaks || grows;
    size_t index = xmap_intern(&state->allocation_indexes, call->host.object, 0);
    struct allocation *allocation = ARRAY_AT(&state->allocations, index);
    *allocation = (struct allocation){call->group, is_repeat,
                                      boost_cache_model_allocate(&state->boost_cache, call)};
    if (is_repeat) {
        add_repeats(context, call, 1)->growth_count += grows;
        add_boost_saving(context, call, allocation);
    }
}

static void observe_free(struct pass_context *context, const struct analyzed_call *call)
{
    struct state *state = context->state;
    size_t number = map_get(&state->allocation_indexes, call->host.object, 0);
    struct allocation *allocation = number ? &state->allocations.items[number - 1] : NULL;
    if (!allocation || !allocation->group)
        return;
    get_history(state, allocation->group)->unreused_free_count++;
    boost_cache_model_free(&state->boost_cache, allocation->boost, call);
    if (allocation->is_repeat) {
        add_free(context, call, allocation->group);
        add_boost_saving(context, call, allocation);
    }
    allocation->group = 0;
}

static void observe_aggregate(struct pass_context *context, const struct analyzed_call *call)
{
    struct state *state = context->state;
    double count = call_get_weight(call), matched_count = MIN(count, state->unmatched_free_count);
    if (call->action->kind == CALL_FREE) {
        state->unmatched_free_count += count;
        state->unmatched_free_ns += count * (double)call->parts[PART_OVERHEAD];
    } else if (call->action->kind == CALL_ALLOCATE && matched_count > 0) {
        double free_ns = state->unmatched_free_ns * matched_count / state->unmatched_free_count;
        add_repeats(context, call, matched_count);
        add_free_time(context, call, call->group, free_ns);
        state->unmatched_free_count -= matched_count;
        state->unmatched_free_ns -= free_ns;
    }
}

static void observe_statement(struct pass_context *context, const struct analyzed_call *call)
{
    struct state *state = context->state;
    enum call_kind kind = call->action->kind;
    if (call->action->error)
        return;
    if (call->host.is_aggregate)
        observe_aggregate(context, call);
    else if (call->host.object == ADDRESS_UNKNOWN && (kind == CALL_ALLOCATE || kind == CALL_FREE))
        observe_without_address(context, call);
    else if (kind == CALL_ALLOCATE)
        observe_allocation(context, call);
    else if (kind == CALL_FREE)
        observe_free(context, call);
    else if (call_launches_kernels(kind))
        state->launch_count++;
    else if (call_synchronizes(kind))
        observe_synchronize(context, call);
}

static const char *choose_fix(const struct groups *groups, const struct site_stats *stats)
{
    const struct site_data *data = site_get_data(stats);
    bool in_library = groups_is_library(groups, stats->group);
    if (2 * data->growth_count > stats->count)
        return "allocate-final-size";
    if (stats->memory == MEM_PINNED && !in_library)
        return "pin-once";
    if (groups_is_python(groups, stats->group))
        return "keep-framework-pool";
    if (stats->asynchronous)
        return "raise-release-threshold";
    return in_library ? "keep-library-handle" : "allocate-once";
}

static void describe(const struct pass_context *context, const struct site_stats *stats,
                     struct finding *finding)
{
    const struct site_data *data = site_get_data(stats);
    metric_list *metrics = &finding->metrics;
    metrics_add_flag(metrics, "pinned", stats->memory == MEM_PINNED);
    metrics_add_flag(metrics, "asynchronous", stats->asynchronous);
    metrics_add_time(metrics, "mean_allocation", data->allocate_ns / (double)stats->count);
    if (data->has_frees)
        metrics_add_time(metrics, "mean_free", data->free_ns / (double)stats->count);
    boost_describe_saving(data->boost_saving_ns, context->catalog, stats, metrics);
    finding->fix = choose_fix(context->groups, stats);
}

static void free_state(void *untyped_state)
{
    struct state *state = untyped_state;
    free(state->histories.items);
    free(state->allocations.items);
    map_clear(&state->history_indexes);
    map_clear(&state->allocation_indexes);
    boost_cache_model_clear(&state->boost_cache);
}

const struct pass alloc_in_loop_pass = {
    .state_size = sizeof(struct state),
    .site_data_size = sizeof(struct site_data),
    .free_state = free_state,
    .observe_statement = observe_statement,
    .rule = {CAUSE_ALLOC_IN_LOOP, ALLOC_IN_LOOP_THRESHOLDS, .ignores_autotuning = true,
             .describe = describe},
};

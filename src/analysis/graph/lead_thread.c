#include "analysis/graph/lead_thread.h"

#include "analysis/graph/weight_counter.h"

bool host_runs_user_code(const struct host_samples *samples, int thread)
{
    if ((size_t)thread >= samples->threads.count)
        return false;
    const struct thread_samples *own = &samples->threads.items[thread];
    return own->user_code_ns > own->sampled_ns / 4;
}

int host_find_main_thread(const struct host_samples *samples, int process)
{
    const struct catalog *catalog = samples->catalog;
    for (size_t id = 1; id < samples->threads.count; id++)
        if (catalog->threads.items[id].process == process &&
            catalog->threads.items[id].tid == catalog->processes.items[process].pid)
            return samples->threads.items[id].list.count ? (int)id : 0;
    return 0;
}

int host_find_predecessor(const struct catalog *catalog, int process)
{
    const struct process *own = &catalog->processes.items[process];
    int image = 0, parent = 0;
    for (int id = 1; (size_t)id < catalog->processes.count; id++) {
        const struct process *other = &catalog->processes.items[id];
        if (other->run != own->run)
            continue;
        image = other->pid == own->pid && id < process ? id : image;
        parent = other->pid == own->parent_pid ? id : parent;
    }
    return image ? image : parent;
}

// Of the threads that run the user's code, the one that makes the most calls. Frameworks such as
// JAX make all calls on threads of their own, and then it is the main thread.
void host_find_lead_thread(struct graph_segment *segment)
{
    if (!segment->samples->count)
        return;
    struct weight_counter calls = {0};
    int main_thread = host_find_main_thread(segment->samples, segment->process);
    weight_counter_add(&calls, (uint64_t)main_thread, main_thread != 0);
    ARRAY_FOREACH (vertex, &segment->graph->vertices)
        if (vertex->kind == VERTEX_CALL && !vertex->is_background &&
            host_runs_user_code(segment->samples, vertex->thread))
            weight_counter_add(&calls, (uint64_t)vertex->thread, 1);
    segment->lead_thread = (int)calls.max_key;
    weight_counter_free(&calls);
    ARRAY_FOREACH (call, &segment->graph->vertices)
        if (call->kind == VERTEX_CALL)
            call->is_preparing = host_samples_is_preparing(
                segment->samples, host_choose_thread(segment, call), call->start);
}

int host_choose_thread(const struct graph_segment *segment, const struct vertex *call)
{
    bool continues = segment->graph->vertices.items[call->host].thread == call->thread;
    bool is_own = continues && host_runs_user_code(segment->samples, call->thread);
    return is_own || !segment->lead_thread ? call->thread : segment->lead_thread;
}

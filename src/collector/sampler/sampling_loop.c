#include "collector/sampler/sampling_loop.h"

#include "base/cgroup.h"
#include "base/cpus.h"
#include "base/hash.h"
#include "base/repeated_cost.h"
#include "base/system_file.h"
#include "base/tsc_clock.h"
#include "collector/processes.h"
#include "collector/sampler/native_stack.h"
#include "collector/sampler/sample_writer.h"
#include "collector/sampler/sampled_process.h"
#include "copy/cpu_budget.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static const int64_t COUNTER_INTERVAL_NS = 100 * MILLISECOND;
static const int64_t MIN_DISCOVERY_INTERVAL_NS = 5 * MILLISECOND,
                     MAX_DISCOVERY_INTERVAL_NS = SECOND;

// The sampler takes at most this share of each usable core, and of one core in all. Beyond that the
// interval grows. While the job leaves most of a core idle, the sampler delays no thread, and may
// take IDLE_CORE_SHARE. The burst pays for loading a new process's binaries.
static const double SHARE_PER_CORE = 0.005, MAX_CORE_SHARE = 0.25;
static const double IDLE_CORE_SHARE = 0.15, MIN_IDLE_CORES = 0.5;
static const double MAX_BURST_NS = 50e6;
enum { MAX_PROCESSES = 1024, DISCOVERY_BUDGET_DIVISOR = 4 };

struct sampling_loop {
    struct sampling_options options;
    struct {
        struct sampled_process *items[MAX_PROCESSES];
        size_t count;
    } processes;
    pid_list roots, pids_to_add;
    double rank_core_count, mean_running_count; // the latter of threads, over recent intervals
    double core_share, credit_ns, newest_pid, throttled_ns;
    int64_t discovered_ns, next_discovery_ns, counted_ns, charged_ns, cpu_ns;
    struct repeated_cost discovery_cost;
    struct counter_record cores;
};

// A target may start cuwhy itself, as cuwhy.record() does, and the sampler may be its descendant.
static bool is_own_helper(const struct sampling_loop *loop, int pid)
{
    ARRAY_FOREACH (root, &loop->roots)
        if (*root == pid)
            return pid == getpid();
    char path[32];
    struct stat own, other;
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    return stat(path, &other) == 0 && stat("/proc/self/exe", &own) == 0 &&
           own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

static void discover_processes(struct sampling_loop *loop, int64_t now)
{
    // The last field of loadavg is the newest process or thread of the host.
    char text[128];
    system_file_read_text(text, sizeof text, "/proc/loadavg");
    double newest_pid = strrchr(text, ' ') ? strtod(strrchr(text, ' '), NULL) : 0;
    loop->next_discovery_ns = now + MIN_DISCOVERY_INTERVAL_NS;
    if (newest_pid && newest_pid == loop->newest_pid && !loop->pids_to_add.count &&
        now - loop->discovered_ns < MAX_DISCOVERY_INTERVAL_NS)
        return;
    // A thread has its id before it is listed, so a change is followed by a second search.
    loop->discovered_ns = newest_pid == loop->newest_pid ? now : 0;
    loop->newest_pid = newest_pid;

    repeated_cost_begin(&loop->discovery_cost);
    pid_list pids = {0};
    for (size_t i = 0; i < loop->processes.count; i++)
        pid_list_add_unique(&pids, loop->processes.items[i]->pid);
    ARRAY_FOREACH (pid, &loop->pids_to_add)
        pid_list_add_unique(&pids, *pid);
    loop->pids_to_add.count = 0;
    pid_list_add_descendants(&pids);
    if (pids.count > MAX_PROCESSES)
        sample_writer_add_gap("Some processes", "the command has over 1,024", 0);
    for (size_t i = loop->processes.count; i < MIN(pids.count, MAX_PROCESSES); i++)
        if (!is_own_helper(loop, pids.items[i]))
            loop->processes.items[loop->processes.count++] = sampled_process_create(pids.items[i]);
    free(pids.items);
    for (size_t i = 0; i < loop->processes.count; i++)
        sampled_process_find_threads(loop->processes.items[i]);
    double cost_ns = (double)repeated_cost_end(&loop->discovery_cost);
    loop->next_discovery_ns += (int64_t)(cost_ns * DISCOVERY_BUDGET_DIVISOR / loop->core_share);
}

static void sample_processes(struct sampling_loop *loop)
{
    for (size_t i = loop->processes.count; i-- > 0;) {
        struct sampled_process *process = loop->processes.items[i];
        sampled_process_sample(process);
        if (!process->has_ended)
            continue;
        int pid = process->pid;
        bool may_have_new_image = process->id && !is_own_helper(loop, pid);
        sampled_process_free(process);
        if (!may_have_new_image) {
            loop->processes.items[i] = loop->processes.items[--loop->processes.count];
            continue;
        }
        // After exec it is a new process with the same pid. After exit it has no threads.
        loop->processes.items[i] = process = sampled_process_create(pid);
        sampled_process_find_threads(process);
        sampled_process_sample(process);
    }
}

static void sample_counters(struct sampling_loop *loop, int64_t now)
{
    struct cgroup_cpu cgroup = cgroup_read_cpu("");
    double cores = fmin(get_cpu_count(INT32_MAX), cgroup.quota);
    loop->rank_core_count = cores / count_local_ranks();
    cpu_set_t cpus;
    int job_pid = loop->options.job_pid;
    if (job_pid) {
        cgroup = cgroup_read_process_cpu(job_pid);
        cores = sched_getaffinity(job_pid, sizeof cpus, &cpus) == 0
                    ? fmin(CPU_COUNT(&cpus), cgroup.quota)
                    : loop->cores.value;
    }
    if (cores != loop->cores.value) {
        loop->cores = (struct counter_record){COUNTER_USABLE_CORES, now, 0, cores};
        sample_writer_add(RECORD_COUNTER, &loop->cores, sizeof loop->cores);
    }
    struct counter_record throttled = {COUNTER_THROTTLED, loop->counted_ns, now,
                                       cgroup.throttled_ns - loop->throttled_ns};
    if (loop->counted_ns && throttled.value > 0)
        sample_writer_add(RECORD_COUNTER, &throttled, sizeof throttled);
    loop->throttled_ns = cgroup.throttled_ns;
    loop->counted_ns = now;
}

static void update_core_share(struct sampling_loop *loop)
{
    enum { LOAD_SMOOTHING = 16 };
    if (loop->options.core_share > 0) {
        loop->core_share = loop->options.core_share;
        return;
    }
    int running_count = 0;
    for (size_t i = 0; i < loop->processes.count; i++)
        running_count += sampled_process_count_running(loop->processes.items[i]);
    loop->mean_running_count += (running_count - loop->mean_running_count) / LOAD_SMOOTHING;
    bool has_idle_core = loop->rank_core_count - loop->mean_running_count >= MIN_IDLE_CORES;
    loop->core_share = CLAMP(SHARE_PER_CORE * loop->rank_core_count,
                             has_idle_core ? IDLE_CORE_SHARE : SHARE_PER_CORE, MAX_CORE_SHARE);
}

// A token bucket of CPU time. A debt is repaid over many intervals: otherwise the states that are
// costly to sample would get longer intervals, and so too much of the time.
int64_t sampling_loop_get_delay(struct sampling_loop *loop)
{
    enum { DEBT_SMOOTHING = 64 };
    int64_t now = tsc_clock_now_ns(), cpu_ns = clock_thread_cpu_ns();
    double earned_ns = (double)(now - loop->charged_ns) * loop->core_share;
    loop->credit_ns = fmin(fmax(MAX_BURST_NS, loop->credit_ns), loop->credit_ns + earned_ns) -
                      (double)(cpu_ns - loop->cpu_ns);
    loop->charged_ns = now;
    loop->cpu_ns = cpu_ns;
    int64_t interval_ns =
        MAX(SAMPLING_INTERVAL_NS, (int64_t)(-loop->credit_ns / loop->core_share) / DEBT_SMOOTHING);
    return interval_ns * 2 / 3 + (int64_t)(hash_word(0, now) % (uint64_t)(interval_ns * 2 / 3));
}

// From Linux 6.12, a task with a short time slice preempts others when it wakes. Otherwise, on busy
// cores, the sampler would run mostly when the program has just blocked.
static void request_short_slice(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {sizeof attributes, SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0),
                    .runtime_ns = 100 * MICROSECOND};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

struct sampling_loop *sampling_loop_create(struct sampling_options options)
{
    if (!HAS_NATIVE_UNWINDER)
        sample_writer_add_gap("Native stacks", "they need an x86-64 processor", 0);
    if (access("/proc/thread-self/children", R_OK) != 0)
        sample_writer_add_gap("Child processes", "the kernel has no /proc/PID/task/TID/children",
                              0);
    request_short_slice();
    // Three for each thread.
    process_raise_descriptor_limit();
    struct sampling_loop *loop = xcalloc(1, sizeof *loop);
    loop->options = options;
    sampling_loop_resume(loop, options.core_share);
    loop->credit_ns = fmax(MAX_BURST_NS, (double)options.initial_credit_ns);
    return loop;
}

void sampling_loop_resume(struct sampling_loop *loop, double core_share)
{
    loop->options.core_share = core_share;
    loop->charged_ns = tsc_clock_now_ns();
    loop->cpu_ns = clock_thread_cpu_ns();
}

void sampling_loop_close_processes(struct sampling_loop *loop)
{
    for (size_t i = 0; i < loop->processes.count; i++) {
        pid_list_add_unique(&loop->pids_to_add, loop->processes.items[i]->pid);
        sampled_process_free(loop->processes.items[i]);
    }
    loop->processes.count = 0;
    loop->next_discovery_ns = 0;
}

void sampling_loop_free(struct sampling_loop *loop)
{
    sampling_loop_close_processes(loop);
    free(loop->roots.items);
    free(loop->pids_to_add.items);
    free(loop);
}

void sampling_loop_add_process(struct sampling_loop *loop, int pid)
{
    pid_list_add_unique(&loop->roots, pid);
    pid_list_add_unique(&loop->pids_to_add, pid);
    loop->next_discovery_ns = 0;
}

bool sampling_loop_has_processes(const struct sampling_loop *loop)
{
    return loop->processes.count || loop->pids_to_add.count;
}

void sampling_loop_sample(struct sampling_loop *loop)
{
    int64_t now = tsc_clock_now_ns();
    if (!loop->options.omits_counters && now - loop->counted_ns >= COUNTER_INTERVAL_NS)
        sample_counters(loop, now);
    update_core_share(loop);
    if (now >= loop->next_discovery_ns)
        discover_processes(loop, now);
    sample_processes(loop);
}

#include "copy/worker_pool.h"

#include "base/clock.h"
#include "base/macros.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// Two cache lines, which CPUs fetch together.
#define CACHE_ALIGNED _Alignas(128)

// About four times the wake-up latency of a sleeping thread.
static const int64_t SPIN_IN_JOB_NS = 200 * MICROSECOND;

// Longer than a task that clears a huge page, whose result other tasks wait for.
static const int64_t SPIN_WITH_BACKGROUND_NS = 600 * MICROSECOND;

struct worker {
    struct worker_pool *pool;
    pthread_t thread;
    int index;
    int excluded_cpu;
};

// Tasks are claimed by ticket. Tickets keep increasing across jobs, so a preempted worker cannot
// claim a task of the wrong job.
struct task_queue {
    CACHE_ALIGNED _Atomic uint64_t next_ticket;
    CACHE_ALIGNED _Atomic uint64_t released;
    CACHE_ALIGNED worker_task_function task;
    void *job;
    uint64_t first_ticket;
    CACHE_ALIGNED _Atomic uint64_t completion_slots[WORKER_POOL_MAX_PENDING]; // the ticket plus one
    CACHE_ALIGNED uint64_t completed;
};

struct worker_pool {
    struct task_queue foreground, background;
    CACHE_ALIGNED atomic_uint wake_sequence; // the futex on which workers sleep
    atomic_uint sleeping_mask;               // a bit for each worker
    CACHE_ALIGNED atomic_int active_count;
    atomic_int caller_cpu;
    _Atomic int64_t spin_ns;

    CACHE_ALIGNED
    int64_t last_wake_ns;
    int size;
    cpu_set_t cpus;
    struct worker workers[WORKER_POOL_MAX_WORKERS];
};

void cpu_relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool queue_run_task(struct task_queue *queue)
{
    uint64_t ticket = queue->next_ticket;
    do {
        if (ticket >= queue->released)
            return false;
    } while (!atomic_compare_exchange_weak(&queue->next_ticket, &ticket, ticket + 1));
    queue->task(queue->job, ticket - queue->first_ticket);
    atomic_store_explicit(&queue->completion_slots[ticket % WORKER_POOL_MAX_PENDING], ticket + 1,
                          memory_order_release);
    return true;
}

static bool queue_has_ready_task(const struct task_queue *queue)
{
    return queue->next_ticket < queue->released;
}

static void queue_begin_job(struct task_queue *queue, worker_task_function task, void *job)
{
    queue->task = task;
    queue->job = job;
    queue->first_ticket = queue->completed = queue->released;
}

static size_t queue_count_completed(struct task_queue *queue)
{
    while (queue->completion_slots[queue->completed % WORKER_POOL_MAX_PENDING] ==
           queue->completed + 1)
        queue->completed++;
    return queue->completed - queue->first_ticket;
}

static void queue_end_job(struct task_queue *queue)
{
    uint64_t claimed = atomic_exchange(&queue->next_ticket, queue->released) - queue->first_ticket;
    while (queue_count_completed(queue) < claimed)
        sched_yield();
    queue->first_ticket = queue->completed = queue->released;
}

bool worker_pool_run_task(struct worker_pool *pool)
{
    return queue_run_task(&pool->foreground);
}

bool worker_pool_run_background_task(struct worker_pool *pool)
{
    return queue_run_task(&pool->background);
}

// A worker on the caller's CPU would delay the caller's submissions.
static bool worker_may_run(const struct worker *worker)
{
    const struct worker_pool *pool = worker->pool;
    return worker->index < pool->active_count && sched_getcpu() != pool->caller_cpu;
}

static void worker_sleep(const struct worker *worker)
{
    struct worker_pool *pool = worker->pool;
    unsigned bit = 1U << worker->index, wake_sequence = pool->wake_sequence;
    pool->sleeping_mask |= bit;
    if (!(queue_has_ready_task(&pool->foreground) || queue_has_ready_task(&pool->background)) ||
        !worker_may_run(worker))
        syscall(SYS_futex, &pool->wake_sequence, FUTEX_WAIT_BITSET_PRIVATE, wake_sequence, NULL,
                NULL, bit);
    pool->sleeping_mask &= ~bit;
}

static void *worker_run(void *argument)
{
    const struct worker *worker = argument;
    struct worker_pool *pool = worker->pool;
    pthread_setname_np(pthread_self(), "cuwhy-copy");
    for (;;) {
        for (int64_t idle_since = 0; worker_may_run(worker);) {
            if (queue_run_task(&pool->foreground) || queue_run_task(&pool->background)) {
                idle_since = 0;
                continue;
            }
            int64_t now = clock_now_ns();
            idle_since = idle_since ? idle_since : now;
            if (now - idle_since >= pool->spin_ns)
                break;
            cpu_relax();
        }
        worker_sleep(worker);
    }
    return NULL;
}

struct worker_pool *worker_pool_create(int workers, const cpu_set_t *cpus)
{
    struct worker_pool *pool = aligned_alloc(_Alignof(struct worker_pool), sizeof *pool);
    if (!pool)
        return NULL;
    memset(pool, 0, sizeof *pool);
    pool->cpus = *cpus;

    // Workers inherit this mask, so the program's signals go to its own threads.
    sigset_t all, old_mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old_mask);
    for (; pool->size < MIN(workers, WORKER_POOL_MAX_WORKERS); pool->size++) {
        struct worker *worker = &pool->workers[pool->size];
        *worker = (struct worker){pool, .index = pool->size, .excluded_cpu = INT_MIN};
        if (pthread_create(&worker->thread, NULL, worker_run, worker) != 0)
            break;
        pthread_detach(worker->thread);
    }
    pthread_sigmask(SIG_SETMASK, &old_mask, NULL);
    return pool;
}

int worker_pool_get_size(const struct worker_pool *pool)
{
    return pool->size;
}

void worker_pool_begin_job(struct worker_pool *pool, int workers, worker_task_function task,
                           void *job)
{
    queue_begin_job(&pool->foreground, task, job);
    pool->last_wake_ns = 0;
    pool->caller_cpu = sched_getcpu();
    pool->spin_ns = SPIN_IN_JOB_NS;
    pool->active_count = MIN(workers, pool->size);
}

void worker_pool_set_background_task(struct worker_pool *pool, worker_task_function task, void *job)
{
    queue_begin_job(&pool->background, task, job);
    pool->spin_ns = SPIN_WITH_BACKGROUND_NS;
}

// With no idle core, the scheduler would wake the worker on the caller's CPU and preempt the
// caller.
static void worker_exclude_cpu(struct worker *worker, int cpu)
{
    if (worker->excluded_cpu == cpu)
        return;
    cpu_set_t cpus = worker->pool->cpus;
    CPU_CLR(cpu, &cpus);
    pthread_setaffinity_np(worker->thread, sizeof cpus, &cpus);
    worker->excluded_cpu = cpu;
}

void worker_pool_wake(struct worker_pool *pool)
{
    unsigned sleepers = pool->sleeping_mask & ((1U << pool->active_count) - 1);
    if (!sleepers)
        return;
    // Workers that were woken recently may not be running yet.
    int64_t now = clock_now_ns();
    if (now - pool->last_wake_ns < SPIN_IN_JOB_NS)
        return;
    pool->last_wake_ns = now;
    int cpu = sched_getcpu();
    pool->caller_cpu = cpu;
    for (int i = 0; i < pool->size; i++)
        if (sleepers >> i & 1)
            worker_exclude_cpu(&pool->workers[i], cpu);
    pool->wake_sequence++;
    syscall(SYS_futex, &pool->wake_sequence, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL,
            sleepers);
}

static size_t release_tasks(struct worker_pool *pool, struct task_queue *queue, size_t task_count)
{
    uint64_t released =
        MIN(queue->first_ticket + task_count, queue->completed + WORKER_POOL_MAX_PENDING);
    if (released > queue->released) {
        queue->released = released;
        worker_pool_wake(pool);
    }
    return queue->released - queue->first_ticket;
}

size_t worker_pool_release_tasks(struct worker_pool *pool, size_t task_count)
{
    return release_tasks(pool, &pool->foreground, task_count);
}

void worker_pool_release_background_tasks(struct worker_pool *pool, size_t task_count)
{
    release_tasks(pool, &pool->background, task_count);
}

size_t worker_pool_count_claimed(const struct worker_pool *pool)
{
    return pool->foreground.next_ticket - pool->foreground.first_ticket;
}

size_t worker_pool_count_completed(struct worker_pool *pool)
{
    return queue_count_completed(&pool->foreground);
}

size_t worker_pool_count_background_completed(struct worker_pool *pool)
{
    return queue_count_completed(&pool->background);
}

void worker_pool_end_job(struct worker_pool *pool, int64_t spin_ns)
{
    queue_end_job(&pool->foreground);
    if (pool->background.released != pool->background.first_ticket)
        queue_end_job(&pool->background);
    pool->spin_ns = spin_ns;
}

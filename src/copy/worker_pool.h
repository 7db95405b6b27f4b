// A thread pool that runs the numbered tasks of one job at a time, together with the caller.
//
// The caller releases tasks as they become ready, and any thread may claim one. Only claimed tasks
// are waited for, so a job completes even if no worker is ever scheduled.
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    WORKER_POOL_MAX_WORKERS = 15,
    WORKER_POOL_MAX_PENDING = 4096, // tasks released and not yet counted as completed
};

typedef void (*worker_task_function)(void *job, size_t task_index);

struct worker_pool;

// Starts up to `workers` threads. Returns NULL if out of memory. A pool is never freed.
struct worker_pool *worker_pool_create(int workers, const cpu_set_t *cpus);
int worker_pool_get_size(const struct worker_pool *pool);

// The functions below must not be called concurrently.
void worker_pool_begin_job(struct worker_pool *pool, int workers, worker_task_function task,
                           void *job);

// Wakes the job's workers, if they sleep.
void worker_pool_wake(struct worker_pool *pool);

// Makes the first `task_count` tasks of the job ready, as far as WORKER_POOL_MAX_PENDING allows.
// Returns the number of released tasks.
size_t worker_pool_release_tasks(struct worker_pool *pool, size_t task_count);

size_t worker_pool_count_claimed(const struct worker_pool *pool);

// The length of the completed prefix of the job's tasks.
size_t worker_pool_count_completed(struct worker_pool *pool);

// A job may also have background tasks, which workers run while no other task is ready.
void worker_pool_set_background_task(struct worker_pool *pool, worker_task_function task,
                                     void *job);
void worker_pool_release_background_tasks(struct worker_pool *pool, size_t task_count);
size_t worker_pool_count_background_completed(struct worker_pool *pool);
bool worker_pool_run_background_task(struct worker_pool *pool);

// Runs one task on this thread. Returns false if none is ready.
bool worker_pool_run_task(struct worker_pool *pool);

// Cancels unclaimed tasks and waits for claimed ones. Workers then spin for `spin_ns` and sleep.
void worker_pool_end_job(struct worker_pool *pool, int64_t spin_ns);

// The CPU's spin-wait hint.
void cpu_relax(void);

#include "inject/boost_release.h"

#include "base/clock.h"
#include "copy/allocator.h"
#include "inject/boost_drain.h"
#include "inject/runtime.h"
#include "inject/threads.h"

#include <pthread.h>
#include <stdlib.h>

enum { DEFAULT_TIMEOUT_S = 60 };

static const int64_t POLL_PERIOD_NS = 100 * MICROSECOND;

// Releases are numbered from 1. Once `finished_count` reaches a release's number, that release or a
// later one has finished.
static _Atomic uint64_t started_count, finished_count, timed_out_number;

static struct boost_counters *_Atomic boost_counters;

void boost_release_init(struct boost_counters *counters)
{
    boost_counters = counters;
}

static double get_timeout_ns(void)
{
    const char *text = getenv("CUWHY_RELEASE_TIMEOUT_S");
    double seconds = text ? strtod(text, NULL) : 0;
    return (seconds > 0 ? seconds : DEFAULT_TIMEOUT_S) * (double)SECOND;
}

static void *run_release(void *unused)
{
    runtime_reentrancy_guard = true;
    allocator_release_all();
    finished_count++;
    return unused;
}

bool boost_release_is_overdue(void)
{
    return finished_count < timed_out_number;
}

void boost_release_cache(void)
{
    if (!allocator_cached_count || boost_release_is_overdue())
        return;
    uint64_t number = ++started_count;
    if (threads_start_detached("cuwhy-release", run_release) != CUWHY_OK) {
        drain_release_idle();
        finished_count++;
        return;
    }
    double timeout_ns = get_timeout_ns();
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    for (int64_t start_ns = clock_now_ns(); finished_count < number; clock_sleep_ns(POLL_PERIOD_NS))
        if ((double)(clock_now_ns() - start_ns) > timeout_ns) {
            timed_out_number = number;
            boost_counters->release_timeouts++;
            break;
        }
    pthread_setcancelstate(cancel_state, NULL);
}

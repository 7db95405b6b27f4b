// Preloaded, it advances each thread's CPU clock once, before read number $OUTLIER_READ_NUMBER, as
// a hypervisor's pause does.
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { OUTLIER_NS = 40000000, SECOND_NS = 1000000000 };

__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *time)
{
    static _Thread_local long read_count;
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    const char *number = clock == CLOCK_THREAD_CPUTIME_ID ? getenv("OUTLIER_READ_NUMBER") : NULL;
    if (number && ++read_count >= strtol(number, NULL, 10)) {
        time->tv_sec += (time->tv_nsec + OUTLIER_NS) / SECOND_NS;
        time->tv_nsec = (time->tv_nsec + OUTLIER_NS) % SECOND_NS;
    }
    return result;
}

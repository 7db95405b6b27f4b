// Finds the job's CUDA processes that have changed their user, as under gosu or setpriv. They
// cannot reach the private spool even to mark their loss, so the mark is made for them.
#include "base/macros.h"
#include "base/repeated_cost.h"
#include "collector/monitor.h"
#include "collector/processes.h"
#include "recording/spool_format.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const int64_t SCAN_INTERVAL_NS = 200 * MILLISECOND;

// Scanning takes at most 1 / SCAN_COST_FACTOR of a core.
enum { SCAN_COST_FACTOR = 500 };

// The second field is the effective user.
static bool runs_as_other_user(int pid)
{
    char *line = process_find_entry(pid, "status", '\n', "Uid:*"), *rest;
    if (!line)
        return false;
    (void)strtoul(line + strlen("Uid:"), &rest, 10);
    bool is_other = strtoul(rest, NULL, 10) != geteuid();
    free(line);
    return is_other;
}

static int64_t scan_processes(const struct run_directory *run)
{
    // Only root can read the maps of another user's process.
    if (geteuid() != 0)
        return 3600 * SECOND;
    static struct repeated_cost cost;
    repeated_cost_begin(&cost);
    pid_list pids = {0};
    if (run->state->program_pid)
        pid_list_add_unique(&pids, run->state->program_pid);
    pid_list_add_descendants(&pids);
    ARRAY_FOREACH (pid, &pids) {
        if (!runs_as_other_user(*pid) || !process_has_entry(*pid, "maps", '\n', "*/libcuda.so*"))
            continue;
        char *path = xasprintf("%s/" SPOOL_LOSS_MARK "%d-%d", run->path, *pid, SPOOL_OTHER_USER);
        mknod(path, S_IFREG | 0600, 0);
        free(path);
    }
    free(pids.items);
    return MAX(SCAN_INTERVAL_NS, SCAN_COST_FACTOR * repeated_cost_end(&cost));
}

const struct monitor user_monitor = {.sample = scan_processes};

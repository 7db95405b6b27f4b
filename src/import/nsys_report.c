#include "import/nsys_report.h"

#include "base/memory.h"
#include "import/staged_input.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static char *quote_for_shell(const char *text, size_t length, const char *suffix)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./+,:@";
    const char *quote = strspn(text, plain) >= length ? "" : "'";
    char *word = xcalloc(4 * length + strlen(suffix) + 5, 1), *to = stpcpy(word, quote);
    to = stpcpy(to, *text == '-' ? "./" : "");
    for (size_t i = 0; i < length; i++)
        to = text[i] == '\'' ? stpcpy(to, "'\\''") : mempcpy(to, text + i, 1);
    stpcpy(stpcpy(to, suffix), quote);
    return word;
}

static cuwhy_status report_export_command(const char *path)
{
    if (staged_input_is_stream(path))
        return status_fail(CUWHY_BAD_INPUT,
                           "%s is an Nsight Systems report. Only nsys can read it, and nsys is not "
                           "on PATH",
                           path);
    const char *dot = strrchr(basename(path), '.');
    size_t stem = dot && strcmp(dot, ".sqlite") != 0 ? (size_t)(dot - path) : strlen(path);
    char *report = quote_for_shell(path, strlen(path), ""),
         *export = quote_for_shell(path, stem, ".sqlite");
    status_set_message("only nsys can read its own report, and it is not on PATH. Run: nsys export "
                       "--type sqlite --output %s "
                       "%s && cuwhy explain %s",
                       export, report, export);
    free(report);
    free(export);
    return CUWHY_BAD_INPUT;
}

// Returns an errno value. The output of nsys goes to stderr, with a progress bar on a terminal.
static int spawn_nsys(const char *path, const char *output_path, pid_t *pid)
{
    char *report = xasprintf("%s%s", *path == '-' ? "./" : "", path);
    const char *quiet = isatty(STDERR_FILENO) ? "--quiet=false" : "--quiet=true";
    const char *arguments[] = {"nsys",      "export", "--type", "sqlite", "--output",
                               output_path, quiet,    report,   NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    int error = posix_spawnp(pid, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    free(report);
    return error;
}

static cuwhy_status run_export(const char *path, const char *output_path)
{
    pid_t pid;
    int wait_status = 0, error = spawn_nsys(staged_input_resolve_path(path), output_path, &pid);
    if (error == ENOENT)
        return report_export_command(path);
    if (error)
        return status_fail(CUWHY_BAD_INPUT, "cannot run nsys to export %s: %s", path,
                           strerror(error));
    while (waitpid(pid, &wait_status, 0) < 0 && errno == EINTR)
        continue;
    if (WIFSIGNALED(wait_status))
        return status_fail(CUWHY_BAD_INPUT, "`nsys export` of %s was killed by signal %d", path,
                           WTERMSIG(wait_status));
    if (WEXITSTATUS(wait_status) != 0 || access(output_path, R_OK) != 0)
        return status_fail(CUWHY_BAD_INPUT,
                           "`nsys export` did not export %s (exit status %d). It needs an nsys at "
                           "least as new as the one that wrote the report",
                           path, WEXITSTATUS(wait_status));
    return CUWHY_OK;
}

cuwhy_status nsys_report_export(const char *path)
{
    return staged_input_create(path, run_export);
}

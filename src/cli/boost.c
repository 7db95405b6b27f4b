#include "report/boost.h"
#include "analysis/boost_saving.h"
#include "base/memory.h"
#include "cli/cli.h"
#include "inject/boost_counters.h"
#include "launcher/launcher.h"
#include "launcher/preload.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct boost_options {
    bool quiet;
    char **command;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    (void)argument;
    struct boost_options *options = state->input;
    switch (key) {
    case 'q':
        options->quiet = true;
        return 0;
    case ARGP_KEY_ARG:
        options->command = state->argv + state->next - 1;
        state->next = state->argc;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "no command to run; try `cuwhy boost -- python train.py`");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){{"quiet", 'q', NULL, 0, "Leave out the closing line", 0}, {0}},
    .parser = parse_option,
    .args_doc = "-- COMMAND [ARGUMENT...]",
    .doc = "Runs an unmodified program with its large pageable copies at the speed of the bus, and "
           "with faster allocations. Its input, output, signals and exit status pass through.",
};

// The file is written, so that a full disk shows here and not as a SIGBUS in the program. Without
// it the command is boosted, but not counted.
static int create_counters_file(const char *directory)
{
    char *path = xasprintf("%s/counters", directory);
    const struct boost_counters zeros = {0};
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0 && write(file, &zeros, sizeof zeros) != sizeof zeros)
        unlink(path);
    setenv(BOOST_ENV, path, 1);
    free(path);
    return file;
}

// Returns only if the command did not start, or had no driver.
static cuwhy_status run_boosted_command(const struct boost_options *options)
{
    struct run_directory run;
    const char *library;
    TRY(launcher_prepare(options->command, &run, &library));
    int file = create_counters_file(run.path);
    // With nothing to print afterwards, no process needs to stay.
    if (options->quiet && preload_check_driver() == CUWHY_OK) {
        run_directory_remove(run.path);
        return launcher_exec(options->command);
    }
    TRY(launcher_start(&run, options->command));
    int wait_status = launcher_wait(&run);
    struct boost_counters counters;
    bool has_counters = pread(file, &counters, sizeof counters, 0) == sizeof counters;
    run_directory_remove(run.path);
    if (has_counters && !counters.driver_was_found && wait_status == 0)
        TRY(preload_check_driver());
    if (has_counters && !options->quiet) {
        struct host_costs costs =
            counters.boosted_copies ? host_costs_measure() : (struct host_costs){0};
        struct document *document = document_open(FORMAT_TEXT, stderr);
        boost_fill_document(document, &counters, boost_saving_estimate_ns(&counters, &costs));
        document_close(document);
    }
    launcher_exit();
}

int execute_boost_command(int argc, char **argv)
{
    struct boost_options options = {0};
    cli_parse_arguments(&parser, argc, argv, ARGP_IN_ORDER, &options);
    return cli_report_status(run_boosted_command(&options));
}

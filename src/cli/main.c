#include "base/macros.h"
#include "cli/cli.h"
#include "cli/top.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; // NULL for an internal command
} commands[] = {
    {"run", execute_run_command, "Record an unmodified program, then explain where its time went"},
    {"explain", execute_explain_command, "Explain recordings; needs no GPU"},
    {"attach", execute_attach_command, "Explain a process that is already running"},
    {"top", execute_top_command, "Show each GPU and its processes live, with their leading causes"},
    {"bench", execute_bench_command,
     "Measure what the link to the GPU can do, and whether that is normal"},
    {"jitter", execute_jitter_command, "Find stalls, their period and their culprit"},
    {"boost", execute_boost_command,
     "Run an unmodified program with faster copies and allocations"},
    {"compare", execute_compare_command,
     "Compare before with after, or find the outliers of a fleet"},
    {"bandwidthtest", execute_bandwidthtest_command,
     "Stand in for NVIDIA's bandwidthTest in scripts"},
    {"record-block", execute_record_block_command, NULL},
};

static void print_help(FILE *out)
{
    fputs("Usage: cuwhy COMMAND [OPTION...]\n"
          "Tells where a CUDA program's time goes, and what each fix would save.\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (commands[i].summary)
            fprintf(out, "  %-14s %s\n", commands[i].name, commands[i].summary);
    fputs("\nStart with `cuwhy run -- ./app`. `cuwhy COMMAND --help` lists a command's options,\n"
          "and `cuwhy --version` gives the version.\n",
          out);
}

int main(int argc, char **argv)
{
    argp_err_exit_status = EXIT_USAGE;
    if (argc > 0 && strcmp(basename(argv[0]), "bandwidthTest") == 0)
        return execute_bandwidthtest_command(argc, argv);
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_help(stdout);
        return EXIT_DONE;
    }
    if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
        puts("cuwhy " CUWHY_VERSION);
        return EXIT_DONE;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (!strcmp(argv[1], commands[i].name)) {
            static char title[32];
            snprintf(title, sizeof title, "cuwhy %s", commands[i].name);
            argv[1] = title;
            return commands[i].run(argc - 1, argv + 1);
        }
    return cli_report_status(
        status_fail(CUWHY_BAD_INPUT, "unknown command '%s': `cuwhy --help` lists them", argv[1]));
}

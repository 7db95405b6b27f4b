#include "jitter/probe_loop.h"

#include "base/clock.h"
#include "base/macros.h"
#include "jitter/probes.h"
#include "jitter/system_monitor.h"
#include "timer/baseline.h"

#include <sys/prctl.h>

enum { WARM_UP_ROUNDS = 10 };

struct probe_loop {
    const struct probe_loop_config *config;
    const struct latency_sink *sink;
    struct probes probes;
    struct system_monitor monitor;
    int probe_ids[PROBE_COUNT];
    struct baseline baselines[PROBE_COUNT]; // decide which samples are diagnosed
    int64_t origin, last_end;
};

static void add_sample_to_sink(struct probe_loop *loop, enum probe probe, int64_t start,
                               int64_t end)
{
    struct latency_sample sample = {loop->probe_ids[probe], start - loop->origin,
                                    .end = end - loop->origin};
    float excess_ns = baseline_add(&loop->baselines[probe], sample.start, (float)(end - start));
    if (excess_ns > PROBE_MIN_STALL_NS)
        system_monitor_diagnose(&loop->monitor, excess_ns, probe >= PROBE_COPY, &sample);
    loop->last_end = sample.end;
    loop->sink->add_sample(loop->sink->context, &sample);
}

// In a paced round the host's probe counts from when the round was due, so a late wake-up shows.
static cuwhy_status run_round(struct probe_loop *loop, int64_t due)
{
    for (enum probe probe = 0; probe < PROBE_COUNT; probe++) {
        if (!(loop->config->probes >> probe & 1))
            continue;
        int64_t start = probe == PROBE_HOST && due ? due : clock_now_ns();
        TRY(probes_run(&loop->probes, probe));
        add_sample_to_sink(loop, probe, start, clock_now_ns());
    }
    return CUWHY_OK;
}

// Rounds that a stall has overrun are dropped, as a video pipeline drops frames.
static int64_t wait_for_round(const struct probe_loop *loop, int64_t end)
{
    int64_t interval = loop->config->interval_ns,
            due = loop->origin + ((clock_now_ns() - loop->origin) / interval + 1) * interval;
    due = MIN(due, end);
    struct timespec time = clock_to_timespec(due);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) != 0 &&
           !*loop->config->stop)
        continue;
    return due;
}

static cuwhy_status run_rounds(struct probe_loop *loop)
{
    const struct probe_loop_config *config = loop->config;
    for (int i = 0; i < WARM_UP_ROUNDS * PROBE_COUNT; i++)
        if (config->probes >> i % PROBE_COUNT & 1)
            TRY(probes_run(&loop->probes, i % PROBE_COUNT));
    // By default the kernel may wake a thread 50 us late.
    prctl(PR_SET_TIMERSLACK, 1);
    loop->origin = clock_now_ns();
    for (int64_t end = loop->origin + config->duration_ns;;) {
        system_monitor_poll(&loop->monitor, clock_now_ns());
        int64_t due = config->interval_ns ? wait_for_round(loop, end) : 0;
        // A stall or a low rate can use up the duration before the first round, which still runs.
        if (*config->stop || (loop->last_end && clock_now_ns() >= end))
            return CUWHY_OK;
        TRY(run_round(loop, due));
    }
}

cuwhy_status probe_loop_run(const struct probe_loop_config *config, const struct latency_sink *sink,
                            bool *ended_early)
{
    struct probe_loop loop = {config, .sink = sink};
    struct catalog *catalog = sink->catalog;
    cuwhy_status status = probes_open(&loop.probes, config->device, (size_t)config->copy_bytes);
    if (status == CUWHY_OK) {
        int run = catalog_add(catalog, TABLE_RUNS,
                              &(struct run){.version = CUWHY_VERSION,
                                            .probed_gpu = loop.probes.facts.name,
                                            .deadline_ns = config->deadline_ns});
        for (enum probe probe = 0; probe < PROBE_COUNT; probe++)
            if (config->probes >> probe & 1)
                loop.probe_ids[probe] =
                    catalog_add(catalog, TABLE_PROBES,
                                &(struct probe_row){probe_get_name(probe), probe_get_layer(probe)});
        system_monitor_open(&loop.monitor, catalog, loop.probes.facts.pci_address);
        status = run_rounds(&loop);
        system_monitor_close(&loop.monitor);
        catalog->runs.items[run].wall_ns = loop.last_end;
    }
    probes_close(&loop.probes);
    // The samples taken before a GPU failure are still reported.
    if (status == CUWHY_OK || loop.last_end == 0)
        return status;
    latency_sink_add_note(sink, xasprintf("The run ended early: %s.", cuwhy_last_error()));
    *ended_early = true;
    return CUWHY_OK;
}

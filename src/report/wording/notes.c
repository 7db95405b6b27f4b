// What a recording lacks, and how ranks differ. wording.h has the syntax.
#include "report/wording/wording.h"

// clang-format off
const struct wording note_wording[] = {
    {"note/still-running", "The program was still running when this was saved."},
    {"note/spool-deleted", "The spool was deleted from TMPDIR during the run. If a process made its "
        "first CUDA call after that, it is missing."},
    {"note/surviving-processes", "Still running when this was saved, after the command had ended: "
        "{processes}. Their later calls are added when they end."},
    {"note/end-unseen", "cuwhy was killed, so it did not see how the program ended."},
    {"note/killed", "The program was killed by SIG[{signal}|NAL]."
        "[{?truncated} Its calls are all here, but its last GPU times may be missing.]"},
    {"note/no-exit", "{count:process/processes} did not exit in order (killed, replaced by exec or "
        "still running), so the last GPU times may be missing."},
    {"note/unfinished-call", "At the end, thread {tid} was still inside {call}."},
    {"note/light-mode", "Recorded in light mode ([{reason}|no reason was stored]). That has no GPU "
        "times: a wait names the last kernel launched before it, and early-return, jit, "
        "queue-full, host-gap and migration cannot show."},
    {"note/summary-mode", "From {start} on, recording went on in summary, as in light mode, because "
        "{reason}. The totals of calls include that part. GPU times, the table of kernels and "
        "the causes that need them cover only the part before."},
    {"note/windows", "This long run was traced in {count:window/windows}, which cover[{?count:one}s] "
        "{traced} of its {span}. The counts, bytes and host times of calls are exact for the whole "
        "run. The breakdown, the findings and all GPU times cover the windows only, so for the "
        "whole run their shares are estimates.[ A window was cut short because {reason}.]"},
    {"note/untraced-stall", "Between windows, at {start}, the program stalled for {longest} "
        "[at {location}|before {call}]"
        "[{?in_gc}, in Python's garbage collector|, {state:stall-state}]."
        "[ It stalled there at least {count} times, for {total}.]"},
    {"stall-state/running", "where it was computing"},
    {"stall-state/runnable", "where it was waiting for a core"},
    {"stall-state/gil", "where it was waiting for the GIL"},
    {"stall-state/lock", "where it was waiting for a lock"},
    {"stall-state/io", "where it was waiting for a file"},
    {"stall-state/ipc", "where it was waiting for a pipe or a socket"},
    {"stall-state/child", "where it was waiting for a child process"},
    {"stall-state/device", "where it was waiting for a device"},
    {"stall-state/sleep", "where it was sleeping"},
    {"stall-state/stopped", "where a signal or a debugger had stopped it"},
    {"note/no-gpu-times", "GPU times are missing, so waits and staging cannot be told apart: "
        "{reason}."},
    {"note/process-without-gpu-times", "GPU times are also missing in process {pid}: {reason}."},
    {"note/calls-without-work", "GPU times are missing for "
        "{count:launch or copy/launches and copies}."},
    {"note/graphs-without-work", "{count} of {total_count} graph launches [{?count:one}has|have] no "
        "GPU records, so the GPU's busy time and the kernels' times are lower bounds."},
    {"note/clock-offset", "GPU work starts up to {offset} before its call, so the GPU's clock "
        "differs from the host's. A call's wait and its own work may each be off by that much."},
    {"note/work-outside-ranges", "Ranges leave out {time} of GPU work that other threads submitted "
        "while they were open."},
    {"note/slow-link", "The fastest large pinned copy of {@gpu-name} ran at {achieved}, {share} of "
        "PCIe {generation} x{width}. The link is slow or shared."},
    {"note/gpu-idle", "{@gpu-name} [{?incomplete}had no recorded work|was idle] for {time} ({share}) "
        "{@active-span}"},
    {"note/gpu-communicates", "{@gpu-name} ran only NCCL kernels for {time} ({share}) {@active-span}"},
    {"note/gpu-copies", "{@gpu-name} ran only copies for {time} ({share}) {@active-span}"},
    {"active-span", "of the {span} [{?in_windows}that the windows cover|from its first work to its "
        "last], and computed for {compute}. "
        "[{?broken_down}The breakdown shows where that time goes"
        "|That is unexplained[, except for up to {explained} that the findings cover]]."
        "[ It is similar for {other_count:more GPU/more GPUs}.]"},
    {"gpu-name", "GPU {gpu}[ of {host:64}]"},
    {"note/no-migrations", "Managed memory's migrations were not recorded: {reason}."},
    {"note/dropped-records", "CUPTI dropped {count:record/records}."},
    {"note/lost-records", "At least {count:record/records} could not be written[, because "
        "{reason}]. The totals leave them out."},
    {"note/trace-lacks-calls", "The trace lacks the call for "
        "{count:kernel or copy/kernels and copies}, as for work that was submitted before it "
        "began, or by a graph launch that it did not record."},
    {"note/work-without-call", "{count:kernel or copy/kernels and copies} reached the GPU by a way "
        "that cuwhy does not see, such as a graph's loop, so no call or line is known for them."},
    {"note/no-line-numbers", "The program has no line numbers. Build it with -g, which costs no "
        "speed, to see them."},
    {"note/causes-not-shown", "This trace by [{source:40}|several tools] cannot show these causes, "
        "and `cuwhy run` can: {cause}. The time of page faults counts as staging."},
    {"note/aggregates-left-out", "--from and --to leave out {count} calls that were recorded only as "
        "totals, which have no times."},
    {"note/caveat", "[{caveat}|{text}]"},
    {"note/more-caveats", "There are {count} more such notes on single files."},
    {"note/missing-ranks", "This covers {rank_count} of the job's {job_size} ranks."},

    // Where there are several ranks, or several files.
    {"ranks/only-in", "Of {total_count} {@rank}s, this is only in {@rank-names}."},
    {"ranks/sum", "That is the sum of {total_count} {@rank}s[{?alike}, which are alike]."},
    {"ranks/differ", "^{@rank-difference}"},
    {"ranks/stragglers", "In the time of kernels other than NCCL's, {@rank-difference}"},
    {"rank", "[{?by_file}file|rank]"},
    {"rank-names", "[{?whole_host}every {@rank}|{@rank}s {name} and {unnamed_count} more"
        "|{@rank}[{?plural}s] {name:and}][ on {host:64}]"},
    {"rank-difference", "{@rank-names} differ[{?plural}|s]: {time:range}, against {typical} in the "
        "[{?pair}other|median] {@rank}."},
    {0},
};
// clang-format on

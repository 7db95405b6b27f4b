// Every threshold with which `explain` or `jitter` attributes time or decides on a finding.
// Resource limits stay with the data that they bound, and what is specific to a library is in
// libraries.c.
#pragma once

#include "base/macros.h"

// When a cause is reported (fields of struct cause_rule). A share is of the program's CUDA time.
#define DEFAULT_THRESHOLDS .min_share = 0.05, .min_cost_ns = 50 * MICROSECOND
#define SMALL_COPIES_THRESHOLDS DEFAULT_THRESHOLDS, .min_count = 16
#define ALLOC_IN_LOOP_THRESHOLDS DEFAULT_THRESHOLDS, .min_site_count = 3
#define STARTUP_THRESHOLDS .min_cost_ns = MILLISECOND
#define JIT_THRESHOLDS .min_cost_ns = (100 * MICROSECOND)
#define LAZY_LOAD_THRESHOLDS .min_cost_ns = (2 * MILLISECOND)

// clang-format off
#define MIN_SECONDARY_SITE_SHARE 0.2 // of the cause's minimum cost, for all but its costliest site
#define MAX_FINDINGS_PER_CAUSE 8

// Calls and statements.
#define CLOCK_SKEW_NS (25 * MICROSECOND)           // between CUPTI's GPU times and the host's
#define MIN_EARLY_RETURN_NS (5 * MICROSECOND)      // from a call's return to the end of its work
#define MAX_STATEMENT_GAP_NS (200 * MICROSECOND)   // between a copy and its synchronize
#define MIN_MODULE_LOAD_NS (15 * MICROSECOND)      // a shorter load only looked up loaded code
#define MIN_OVERLAP_BACKLOG_NS (20 * MICROSECOND)  // of kernels, for a call to delay nothing
#define MAX_SUBMISSION_LATENCY_NS (25 * MICROSECOND) // until an idle GPU starts a copy

// Waits.
#define MIN_WAIT_NS (20 * MICROSECOND)             // a shorter one is within the clock skew
#define MIN_INFERRED_WAIT_NS MILLISECOND           // of a call that is not known to wait
#define MAX_RETURN_DELAY_NS (300 * MICROSECOND)    // of such a call, after the work has ended;
#define RETURN_DELAY_DIVISOR 20                    // or the wait divided by this,
#define LOAD_RETURN_DELAY_DIVISOR 4                // or by this if the call loads code
#define MIN_BLOCKED_NS (2 * MILLISECOND)           // work that starts so late was blocked
#define MAX_HANDOVER_NS (20 * MICROSECOND)         // from the end of the work that blocked it

// Copies.
#define TYPICAL_CALL_OVERHEAD_NS (10 * MICROSECOND)
#define MAX_CALL_OVERHEAD_NS (100 * MICROSECOND)
#define MAX_UNTIMED_FREE_OVERHEAD_NS (500 * MICROSECOND) // in light mode the rest may be a wait
#define MIN_COPY_DELAY_NS (300 * MICROSECOND)      // a copy that starts so late was queued
#define MIN_STAGED_UPLOAD_DELAY_NS (3 * MILLISECOND) // the same, where a chunk is staged first
#define MIN_STAGING_GB_PER_S 0.8                   // the slowest memcpy that is plausible
#define MIN_PAGE_FAULTS 4                          // fewer may be the driver's own
#define FAULT_COST_SPREAD 4.0                      // factor around the cost that `run` measured

// Managed memory. Pages that move with shorter pauses are one migration.
#define MAX_GPU_FAULT_PAUSE_NS (100 * MICROSECOND)
#define MAX_HOST_FAULT_PAUSE_NS (400 * MICROSECOND) // the host also maps up to 2 MiB
#define MIGRATION_SHARE_WITHOUT_CUPTI 0.72         // 0.5 to 0.9 on an H100 and an H200
#define PREFETCH_SHARE_OF_LINK 0.65
#define MIN_HOST_STALL_SHARE 0.01                  // of the cost, to be mentioned

// hidden-wait and lazy-load: shares of a site's wait or cost.
#define MIN_MAIN_SOURCE_SHARE (1.0 / 3)
#define MIN_SOLE_SOURCE_SHARE 0.95
#define MIN_LOAD_WAIT_SHARE 0.1

// small-copies. CUPTI's record takes a small copy from 6.6 to 8.8 us on an H200, and doubles the
// time of one that is only queued.
#define MAX_COPY_SERIES_GAP_NS (30 * MICROSECOND)  // shorter host gaps are saved with the copies
#define COPY_SHARE_WITHOUT_CUPTI 0.75
#define QUEUED_COPY_SHARE_WITHOUT_CUPTI 0.5
#define PACKING_GB_PER_S 8.0

// The saving of `cuwhy boost`, on the cautious side of docs/benchmarks.md.
#define BOOST_WAKEUP_NS (100 * MICROSECOND)
#define BOOST_INIT_NS (5 * MILLISECOND)
#define BOOST_SPEEDUP 8.0
#define BOOST_SMALL_FAULT_SPEEDUP 2.0              // a short copy gets few huge pages
#define BOOST_MIN_HUGE_PAGE_BYTES (32 * MIB)
#define MIN_BOOST_SAVING_SHARE 0.2                 // of the cost, to be mentioned

// alloc-in-loop.
#define MIN_LEAK_LENGTH 64                         // equal sizes, with launches and no free between
#define MIN_GROWTH_LENGTH 12                       // the same, each up to half larger than the last
#define MAX_STARTUP_REALLOCATIONS 2                // where addresses are unknown
#define MIN_POOL_RELEASE_NS (30 * MICROSECOND)     // in a synchronize, after its wait

// failed-call. A retry asks for at least the refused size divided by this.
#define RETRY_SIZE_DIVISOR 8

// The graph and its replay.
#define MAX_DISPATCH_GAP_NS (2 * MICROSECOND)      // between two queued kernels
#define TYPICAL_DISPATCH_GAP_NS 500
#define TYPICAL_LAUNCH_LATENCY_NS (3 * MICROSECOND)// from a launch's return, on an idle GPU
#define MAX_START_DELAY_NS (200 * MICROSECOND)     // work that starts later has an unknown reason
#define MAX_BLOCKING_DISTANCE 64                   // vertices searched for that reason
#define RECORDING_OVERHEAD_NS 1500.0f              // of a launch; see docs/benchmarks.md
#define MAX_OVERHEAD_SHARE 0.5f                    // of that launch
#define MAX_UNTIMED_SHARE 0.1                      // of launches, for there to be a breakdown
#define MIN_UNSEEN_WAIT_NS (200 * MICROSECOND)     // for the GPU, outside any recorded call
#define MAX_WAKE_UP_SHARE 0.1                      // of such a wait, from the work's end to a call
#define MAX_WAKE_UP_NS MILLISECOND                 // the same, to the end of a thread's blocking
#define MIN_INDEPENDENT_SHARE 0.9                  // of a gap, in samples that show no wait
#define MAX_RELATED_THREADS 256                    // that are searched for what a thread waits on
#define MAX_REPLAYED_SITES 16                      // with copies or allocations
#define REPLAYED_CALL_CUT 0.7f                     // the share of such a call that a fix removes
#define MAX_ONE_TIME_STEADY_SHARE 0.1              // of a line's time in start-up

// Steps.
#define MIN_LOOP_STEPS 3
#define MIN_OUTER_LOOP_STEPS 6                     // with fewer, the loop within is preferred
#define MIN_STEP_ACTIONS 4                         // distinct calls once a step, or half of the most
#define MIN_MARKER_SPAN_SHARE 0.6                  // of the longest span of any repeated call
#define WARM_UP_FACTOR 2.0                         // times the median step
#define MAX_WARM_UP_STEPS 5
#define MAX_FRAGMENT_SHARE 0.25                    // of the shortest other step
#define EARLY_PAUSE_FACTOR 10.0                    // times the median, in the first quarter of steps
#define MIN_EARLY_PAUSE_SHARE 0.02                 // of the loop's time
#define MAX_EARLY_PAUSES 12
#define SIMULTANEOUS_STEP_FACTOR 0.25              // of the mean; a shorter step starts with the next
#define MIN_SIMULTANEOUS_SHARE 0.4                 // of such steps, for workers to run side by side
#define MIN_WORKER_SPAN_SHARE 0.9                  // of the loop, for one worker to mark its steps
#define MIN_TYPICAL_TIME_FACTOR 2.0                // for an inner loop to replace an irregular one
#define MAX_PHASES 8
#define MIN_PHASE_SHARE 0.1                        // of the longest loop's time
#define SLOW_STEP_FACTOR 1.5                       // times the median step
#define MIN_SLOW_STEP_EXCESS_NS MILLISECOND

// Causes that concern the whole program. Shares are of the steady state.
#define MIN_SAVING_SHARE 0.1
#define MIN_SAVING_NS (2 * MILLISECOND)
#define MAX_SINGLE_PAUSE_SHARE 0.8                 // of a cause's time, for it to be repeated
#define MIN_CALLEE_SHARE 0.3                       // of a line's time, for a function to be named
#define SAME_TIME_SHARE 0.5                        // a stall and a cause with such costs are one
#define MIN_GPU_BOUND_SHARE 0.85                   // in kernels, for a loop's waits to be no finding
#define MIN_PACED_STEPS 8                          // of such a loop; fewer are a measurement
#define MIN_PACED_DOWNLOAD_STEPS 25                // the same, where it downloads more than
#define MAX_SCALAR_BYTES 64                        // a few scalars
#define MIN_LAUNCH_BOUND_COUNT 50
#define MIN_LAUNCH_BOUND_SHARE 0.2
#define WORKER_MARGIN 1.2                          // more loader workers than just suffice
#define MAX_WORKERS 16                             // where cores are unknown, or not the limit
#define MIN_WORKER_LOAD 0.5                        // of their time, for workers to be the limit
#define MIN_TUNING_TRIALS 4
#define MAX_VERTICES_PER_TRIAL 400
#define MIN_OVERLAP_SAVING_SHARE 0.8               // of what removing the host's work would save
#define MIN_OVERLAP_COMPUTE_SHARE 0.02             // of copy time; with less, copying is the job
#define MIN_SERIAL_SHARE 0.6                       // of the possible overlap that is not used
#define MIN_SERIAL_COPY_SHARE 0.2                  // that overlapping the copies would save
#define TRANSFER_BOUND_SHARE 0.75
#define MIN_SERIAL_KERNEL_NS (10 * MICROSECOND)
#define MIN_SERIAL_KERNEL_COUNT 32
#define MIN_CONCURRENT_KERNELS 4
#define MAX_CONCURRENT_KERNELS 8
#define MAX_SERIAL_SUM_FACTOR 1.25                 // the kernels' sum over the GPU's busy time
#define SERIAL_KERNELS_FACTOR 3.0                  // times MIN_SAVING_SHARE

// host-gap.
#define MIN_HOST_GAP_COUNT 3
#define MAX_LONGEST_GAP_SHARE 0.5                  // of a line's gaps, for them to be repeated
#define MIN_FAULTS_PER_GAP 50
#define MIN_HOST_GAP_NS (100 * MICROSECOND)        // shorter gaps are the cost of the next call
#define MIN_PYTHON_HOST_GAP_NS (400 * MICROSECOND)
#define MAX_FRAMEWORK_GAP_NS (2 * MILLISECOND)     // within one Python line
#define MAX_OVERLAPPABLE_GAP_RATIO 1.25            // to the GPU time between the gaps

// periodic-stall.
#define MIN_ITERATIONS_PER_PERIOD 6                // a shorter period is the program's own loop
#define LOOP_PERIOD_TOLERANCE 0.05
#define MIN_LOOP_CALLS_PER_STALL 0.7
#define MAX_STALL_SHARE (1.0 / 3)                  // of a call's executions; more are its norm

// Families of stalls. Evidence is a log likelihood ratio; see stalls/chain.h.
#define MIN_PERIOD_EVIDENCE 3.5                    // benchmarks/periods measures the false positives
#define SHORT_STALL_NS MILLISECOND                 // an idle machine has hundreds of shorter stalls,
#define MIN_SHORT_STALL_EVIDENCE 7                 // so these need a confidence of 99.9%
#define BURST_GAP_SPACINGS 1.5                     // stalls this many samples apart are one burst,
#define BURST_GAP_FACTOR 2                         // as are those within this times its length,
#define MAX_BURST_GAP_NS (6.0 * MILLISECOND)       // up to the pause between two time slices
#define SAME_PERIOD_TOLERANCE 0.03                 // of the period, also for the phase
#define MAX_PHASE_PERIODS 8                        // between bursts whose phases are compared
#define MIN_IN_PHASE_SHARE 0.7                     // of those bursts, for two families to be one
#define MIN_GPU_LAYER_SHARE 0.15                   // of lost time, for the GPU to outrank the driver
#define MIN_PREEMPTED_SHARE 0.5f                   // of a stall, for its layer to be the host
#define MIN_DIAGNOSTIC_SHARE 0.6                   // of bursts or of their time, to be evidence
#define MIN_DIAGNOSED_STALL_NS MILLISECOND         // the system monitor may skip a shorter one

// The health of a GPU. Shares of samples, of a link's limit, and of the program's time.
#define MIN_HEALTH_SAMPLES 2                       // one sample may catch a transient state
#define MIN_FAR_MEMORY_SHARE 0.8
#define MIN_THROTTLED_SHARE 0.1
#define MIN_SHARED_GPU_SHARE 0.25
#define MIN_HEALTHY_LINK_SHARE 0.9                 // each step down about halves a link
#define MIN_VIRTUAL_BRIDGE_SHARE 0.7               // that copies reach, if the bridge is real
#define SLOW_LINK_SHARE 0.5                        // large pinned copies normally reach 0.8
#define MIN_LINK_BOUND_BYTES (4 * MIB)             // a pinned copy that runs at the link's rate
#define MIN_LINK_TIME_SHARE 0.05                   // of CUDA time, for the link to matter
#define MIN_LINK_AWAKE_SHARE 0.1                   // of wall time, for the link to leave idle

// Ranks. An outlier differs from the median by a factor and by a share of the mean CUDA time.
#define OUTLIER_COST_FACTOR 1.5
#define OUTLIER_KERNEL_FACTOR 1.1
#define MIN_OUTLIER_SHARE 0.05
#define MIN_RANK_WEIGHT 0.1                        // a rank with less CUDA time is a helper process
#define MIN_EXPOSED_COMMUNICATION_SHARE 0.1        // of the median rank's steady state
#define LATE_RANK_FACTOR 2                         // over the median rank, and under the latest
#define MAX_COLLECTIVE_SKEW_NS (100 * MICROSECOND) // between the ends of one collective on two ranks,
#define MAX_COLLECTIVE_SKEW_SHARE 0.1              // plus this share of its duration
#define BETTER_ALIGNMENT_FACTOR 0.8                // of the skew, for another alignment to win

// What rules out an all-clear, or gets a note.
#define MAX_UNATTRIBUTED_SHARE 0.25                // of CUDA time
#define MAX_UNATTRIBUTED_NS (2 * MILLISECOND)
#define MIN_COMPUTE_SHARE 0.5                      // of a GPU's active span
#define MAX_EXPOSED_SHARE 0.25                     // of that span, in copies and collectives alone
#define MIN_EXPLAINED_SHARE 0.5                    // of the time without compute, by findings
#define MAX_OUTSIDE_RANGES_SHARE 0.05              // of busy time
#define MIN_CLOCK_OFFSET_NS (100 * MICROSECOND)

// The graph and its replay.
#define GRAPH_NODE_GAP_NS 100                      // between two kernels of a CUDA graph on an H200
#define MAX_UNCOVERED_INTERVALS 4                  // of sampling, for a gap's samples to stand for it
#define WAKE_UP_DELAY_DIVISOR 16                   // the sampler notices a wait's end within this part

// Steps.
#define MIN_KERNEL_VERSIONS 6                      // loaded at one line, to count as one kernel
#define MIN_WINDOW_STEPS 2                         // of the loop, for a later window to count
#define MIN_KNOWN_MARKER_SPAN_SHARE 0.25           // as MIN_MARKER_SPAN_SHARE, in a later segment

// Changes of the step time. A bin holds consecutive steps.
#define MIN_CHANGE_FACTOR 1.1                      // between the median bins before and after
#define MIN_GRADUAL_CHANGE_FACTOR 1.2              // between the first and the last quarter
#define MIN_CHANGE_BINS 5                          // on each side,
#define MIN_CHANGE_STEPS 10                        // with this many steps,
#define MIN_CHANGE_DURATION_NS (100 * MILLISECOND) // over this much time
#define CHANGE_OUTLIER_DIVISOR 10                  // the part of a side's bins that may overlap
#define MIN_ABRUPT_SHARE 0.5                       // of a change, that arises at its boundary
#define MAX_CPU_NOISE_FACTOR 1.7                   // of a line's time; up to 1.6 in real recordings,
#define MAX_CPU_NOISE_DURATION_NS (2 * SECOND)     // unless both sides last this long
#define MAX_CHANGES 3                              // more are the program's norm
#define MAX_CHANGE_SEARCH_DEPTH 5
#define COARSE_HISTORY_BINS 32

// The largest site of an activity.
#define DOMINANT_SITE_SHARE 0.9                    // of its time, for no other to be mentioned

// A finding of several segments.
#define MIN_MERGED_SAVING_SHARE 0.05               // of the steady state since the last change

// hidden-wait.
#define MAX_COLLECTIVE_WAIT_SHARE 0.5              // of its cost, beside exposed-communication

// Which kernels are judged. Shares are of the steady state.
#define MIN_JUDGED_KERNEL_NS (25 * MICROSECOND)    // a shorter launch is mostly fixed cost
#define MIN_TUNED_KERNEL_NS (5 * MICROSECOND)      // no fix makes a launch shorter than this
#define MIN_KERNEL_SPEEDUP 1.2                     // of the kernel itself, by its fix
#define MIN_KERNEL_SAVING_SHARE 0.05
#define MIN_KERNEL_SAVING_NS MILLISECOND
#define MAX_JUDGED_KERNELS 16                      // each costs a replay
#define MAX_CHAINED_OVERLAP_NS (5 * MICROSECOND)   // a dependent launch starts early by up to this
#define MIN_KERNEL_BOUND_SHARE 0.5                 // in kernels, for a pointer to --kernels
#define MIN_SERIAL_BATCHES 3                       // of small kernels, for serial-kernels to apply

// Causes that the launch shows.
#define MAX_SMALL_GRID_SHARE 0.5                   // of the multiprocessors
#define MAX_SMALL_GRID_THREAD_SHARE (1.0 / 16)     // of the resident threads: a warp a scheduler
#define MAX_TIMER_REGISTERS 16                     // the fewest that CUPTI reports
#define MAX_TIMER_JITTER_NS (4 * MICROSECOND)      // between two runs of a timer
#define MAX_JITTER_SHARE 0.1                       // runs that differ more had other arguments
#define MIN_JITTER_COUNT 3                         // for each equal pair; one preemption makes two
#define MAX_LOW_OCCUPANCY 0.25
#define MAX_LOW_REGISTER_OCCUPANCY 0.125           // if registers are the limit
#define MAX_UNTILED_REGISTERS 64                   // a thread with more hides latency by itself
#define TARGET_OCCUPANCY 0.5                       // more warps seldom help
#define MAX_OCCUPANCY_SPEEDUP 4.0
#define MIN_LOCAL_BYTES 64                         // sinf's rare slow path has a smaller frame
#define LOCAL_MEMORY_SPEEDUP 2.0
#define DATA_CENTER_TENSOR_SPEEDUP 5.0             // TF32 or FP16 over FP32: 7 to 8 at peak
#define DESKTOP_TENSOR_SPEEDUP 1.5

// Verdicts, as shares of a unit's peak.
#define MIN_BOUND_SHARE 0.6                        // below it a kernel is bound by latency, as in ncu
#define MIN_AT_LIMIT_SHARE 0.8
#define ATTAINABLE_SHARE 0.92                      // what the best kernels reach
#define MAX_IDLE_TENSOR_SHARE 0.01

// Causes that counters show. A rate is per multiprocessor and nanosecond.
#define MAX_LOW_MEASURED_OCCUPANCY 0.35
#define MAX_MEASURED_SMALL_GRID_SHARE 0.25         // of the resident threads
#define MIN_EVENT_RATE 0.0005                      // for a ratio with that divisor to be known
#define MIN_LOCAL_SECTOR_SHARE 0.25                // of the sectors at L1
#define MIN_ATOMICS_PER_NS 0.25                    // of the whole GPU; one address takes about 1
#define MIN_ATOMIC_SECTOR_SHARE 0.1                // of the sectors at L2
#define MIN_SHARED_ATOMIC_SHARE 0.5                // of the wavefronts of shared memory
#define MIN_ATOMIC_CONFLICT_SHARE 0.8              // of those; random addresses give 0.7
#define ATOMIC_SPEEDUP 8.0
#define MIN_SHARED_WAVEFRONT_RATE 0.5              // the peak is one a cycle
#define MIN_CONFLICT_SHARE 0.4                     // of those wavefronts
#define MIN_UNCOALESCED_MEMORY_SHARE 0.2           // of the peak, for the waste to matter
#define MAX_COALESCED_SECTORS 17.0                 // per load; 32 adjacent float4 take 16
#define MIN_STRIDED_SECTORS 7.0                    // per load, with other evidence; floats take 4
#define MAX_SECTORS_PER_WRITEBACK 6.0              // a writeback carries at most 4
#define MAX_SCATTERED_L2_SECTORS 2.0               // per request, which holds up to 4
#define MIN_SCATTERED_INSTRUCTION_SECTORS 4.5      // at L2; narrow coalesced accesses take 1 or 2
#define MAX_COALESCING_SPEEDUP 8.0                 // a sector holds 8 floats
#define MIN_FP64_SHARE 0.3
#define MIN_CONVERTING_FP64_SHARE 0.04
#define DATA_CENTER_FP32_SPEEDUP 2.0
#define MAX_FP32_SPEEDUP 16.0
#define MIN_HOT_LINE_SHARE 0.2                     // of a kernel's program-counter samples
#define MIN_PC_SAMPLES 10

// Attribution of counter samples.
#define MAX_UNMODELED_SHARE 0.02                   // of a sample, in overlapping or rare kernels
#define KERNEL_EDGE_NS (20 * MICROSECOND)          // the GPU fills and drains in about this
#define EDGE_GROWTH 2.5                            // from one part of a long kernel to the next
#define EDGE_PRIOR_WEIGHT 0.1                      // of a sample, for a part to equal the middle
#define BIAS_FACTOR 1.5                            // fitted with tests/unit/test_counter_attribution.c
#define MAX_EDGE_BIAS_FACTOR 4.0                   // times a sample's duration over the kernel's
#define MIN_ATTRIBUTED_SAMPLES 3.0                 // that overlap a kernel
#define MIN_SAMPLE_NOISE 0.005                     // of a counter's range
#define MAX_FRACTION_ERROR 0.05
#define MAX_LONG_FRACTION_ERROR 0.1                // the bound is pessimistic for a kernel that
#define MIN_LONG_KERNEL_SHARE 0.6                  // fills this much of its samples on average
#define MAX_RELATIVE_RATE_ERROR 0.2
#define MIN_MEASURED_SHARE 0.5                     // of a kernel's time, for it to have figures
#define MAX_CLOCK_OFFSET_NS (2 * MILLISECOND)      // between samples and kernels
#define MIN_ALIGNED_SAMPLES 64                     // to fit that offset
#define ALIGNMENT_GAIN 0.97                        // of the residual, for a nearby offset to win,
#define DISTANT_ALIGNMENT_GAIN 0.5                 // and for a distant one

// Samples alone, as from `attach`. An "interval" is that between two samples.
// Which Python code submits GPU work. A vote is one native stack taken within that code.
#define MIN_CODE_VOTES 4
#define MIN_SUBMITTING_VOTE_SHARE 0.04             // of the votes, in GPU libraries
#define MIN_USER_CODE_VOTES 24                     // for a line of the user's to compute, however briefly
#define MIN_HOST_VISIT_INTERVALS 1.7               // shorter visits are the way to the next launch
#define MIN_TUNING_VISIT_INTERVALS 8               // on average, in one convolution
#define MIN_LEAD_THREAD_SHARE 0.02                 // of the time, in GPU libraries

// Where the GPU's idle time lies.
#define BACKGROUND_SUBMISSION_RATE 0.02            // of other code, for launches that no sample hit
#define MAX_GPU_SHARE_WITHOUT_ACTIVITY 0.25        // of a thread's time, for the host to be the limit
#define MIN_SERIALIZING_WAIT_SHARE 0.08
#define MIN_SERIALIZING_WAIT_COUNT 8

// Steps, by the autocorrelation of the loop's lines.
#define LOOP_FRAME_SHARES {0.98, 0.85}             // of the time, in the frame that has the loop
#define MIN_STEP_CONTRAST 0.04                     // of the time, at other lines
#define MIN_STEP_INTERVALS 2.5
#define MIN_STEP_PROMINENCE 0.08                   // of a peak,
#define STEP_NOISE_PROMINENCE 1.4                  // plus this over the root of the changes of line
#define CHANCE_PERIOD_COUNT 2.2                    // at which no peak is prominent enough
#define MAX_ENTRIES_PER_STEP 1.6                   // into one line
#define MIN_FUNDAMENTAL_PROMINENCE_SHARE 0.7       // of the most prominent peak
#define MIN_REGULAR_STEPS 8                        // by the entries into one line,
#define MIN_REGULAR_STEP_SHARE 0.85                // of which this share differs from the median
#define REGULAR_STEP_TOLERANCE 0.25                // by at most this share of it
#define MIN_PAUSE_STEPS 3                          // a longer activity is not counted as steps

// Stalls.
#define MIN_STALL_INTERVALS 4
#define MIN_SHORT_FAMILY_COUNT 4
#define MIN_SHORT_FAMILY_CONFIDENCE 0.99
#define MIN_PRESENCE_BIN_NS (20 * MILLISECOND)     // or two steps; a rare activity is in few bins

// A stall between windows: a gap between two calls.
#define MIN_UNTRACED_STALL_NS 20e6
#define MIN_UNTRACED_STALL_RATIO 8.0               // to the mean gap before calls of its kind
#define MIN_STALLED_THREAD_SHARE 0.1               // of the calls between windows

// Loops that alternate, as training and validation do.
#define MAX_ALTERNATING_TYPICAL_SHARE 0.9          // of a loop's span, in steps of median duration
#define MAX_ALTERNATING_STEP_SHARE 0.5             // of its steps, that contain the other loop's
#define MIN_EPOCH_STEPS 9                          // fewer may accumulate the gradients of one step
#define MAX_LAST_PAUSE_FACTOR 1.5                  // times the step that ends the previous epoch

// Programs without a loop.
#define MIN_ONE_TIME_SAVING_NS (50 * MILLISECOND)
#define MIN_STARTUP_FINDING_NS (250 * MILLISECOND) // of one line,
#define MIN_STARTUP_FINDING_SHARE 0.2              // and its share of the whole run

// serializing-sync.
#define MIN_OVERLAPPED_WAIT_SHARE 0.05             // of a wait, in the host's work after it

// Servers.
#define MIN_SERVER_IDLE_SHARE 0.05                 // for arrivals to limit the steady state
#define MAX_CLIENT_PROBES 32                       // requests whose sender is looked up
#define MIN_WAITING_CLIENT_SHARE 0.75              // of those, for clients to follow the replies
#define SCHEDULE_LAG_STEPS 8                       // over which the steps' deviations are summed;
#define MAX_SCHEDULE_DRIFT 1.4                     // 1 on a fixed schedule, 2.8 for a random walk
// clang-format on

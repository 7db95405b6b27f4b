#include "copy/cost_model.h"

#include "base/clock.h"
#include "base/macros.h"

#include <stdlib.h>
#include <string.h>

// The initial credit covers a few preempted workers; the maximum bounds an undetected loss.
static const int64_t INITIAL_CREDIT_NS = 10 * MILLISECOND, MAX_CREDIT_NS = 50 * MILLISECOND;

// Small copies wake the workers once a burst has reached this size.
static const size_t MIN_BURST_BYTES = 2 * MIB;

// Below this many workers a copy must be larger to gain anything.
enum { MIN_EFFICIENT_WORKERS = 3 };

static bool is_staging_forced(void)
{
    static atomic_int setting = -1;
    if (setting < 0) {
        const char *text = getenv("CUWHY_COPY_ALWAYS");
        setting = text && strcmp(text, "1") == 0;
    }
    return setting;
}

// After a pause the caches are cold, and even the pointer queries would be a measurable overhead.
bool cost_is_isolated_small_copy(size_t bytes)
{
    static _Atomic int64_t last_ns;
    int64_t now = clock_now_ns();
    return now - atomic_exchange(&last_ns, now) > 2 * MILLISECOND &&
           bytes < COPY_WAKEUP_BREAK_EVEN_BYTES && !is_staging_forced();
}

void cost_model_init(struct cost_model *cost_model)
{
    cost_model->unamortized_bytes = COPY_INIT_BREAK_EVEN_BYTES;
    cost_model->credit_ns = INITIAL_CREDIT_NS;
}

int64_t cost_estimate_driver_ns(size_t bytes)
{
    return (int64_t)(bytes / 12);
}

size_t cost_get_effective_bytes(size_t bytes, size_t rows)
{
    // A row takes the driver 6 to 9 ns, however narrow it is.
    enum { BYTES_PER_ROW = 64 };
    return MAX(bytes, rows * BYTES_PER_ROW);
}

bool cost_gains_without_workers(size_t width, size_t pitch, size_t rows)
{
    // Fewer rows do not amortize the engine's driver calls. Wider or sparser ones are bound by
    // cache misses, which the driver has too.
    enum { MIN_ROWS = 8192, MAX_WIDTH = 32, MAX_PITCH = 64 };
    return width < pitch && width <= MAX_WIDTH && pitch <= MAX_PITCH && rows >= MIN_ROWS &&
           cost_get_effective_bytes(width * rows, rows) < COPY_WAKEUP_BREAK_EVEN_BYTES;
}

bool cost_model_amortize_init(struct cost_model *cost_model, size_t bytes)
{
    if (cost_model->unamortized_bytes > 0)
        cost_model->unamortized_bytes -= (int64_t)bytes;
    return is_staging_forced() || cost_model->unamortized_bytes <= 0;
}

void cost_model_record_init(struct cost_model *cost_model, bool succeeded)
{
    // Retries are rare enough that repeated failures cost under 1%.
    cost_model->unamortized_bytes = succeeded ? 0 : 128 * COPY_INIT_BREAK_EVEN_BYTES;
}

bool cost_covers_wakeup(size_t bytes, int workers)
{
    return is_staging_forced() ||
           bytes >= (workers < MIN_EFFICIENT_WORKERS ? 4 * MIB : COPY_WAKEUP_BREAK_EVEN_BYTES);
}

bool cost_model_is_in_burst(const struct cost_model *cost_model)
{
    return clock_now_ns() < cost_model->burst_deadline_ns;
}

static void record_burst(struct cost_model *cost_model, size_t bytes, bool continued,
                         int64_t end_ns)
{
    cost_model->burst_bytes = continued ? cost_model->burst_bytes + bytes : 0;
    cost_model->burst_deadline_ns = end_ns + cost_get_spin_ns(bytes, true);
}

// Within a burst, spinning is limited to about the time that it can save. Otherwise it is limited
// to a tenth of the copy's duration.
int64_t cost_get_spin_ns(size_t bytes, bool in_burst)
{
    int64_t driver_ns = cost_estimate_driver_ns(bytes);
    return MIN(in_burst ? 50 * MICROSECOND + driver_ns : driver_ns / 40, 500 * MICROSECOND);
}

bool cost_model_shares_small_copy(const struct cost_model *cost_model)
{
    return cost_model_is_in_burst(cost_model) && cost_model->burst_bytes >= MIN_BURST_BYTES &&
           cost_model->credit_ns >= 0;
}

bool cost_model_accepts(struct cost_model *cost_model, size_t bytes, int workers)
{
    if (is_staging_forced())
        return true;
    if (workers < MIN_EFFICIENT_WORKERS && bytes < MIB)
        return false;
    int64_t driver_ns = cost_estimate_driver_ns(bytes);
    if (cost_model->credit_ns < 0) {
        // The driver copies until the loss is 2% of its time.
        cost_model->credit_ns += driver_ns / 50;
        return false;
    }
    bool in_burst = cost_model_is_in_burst(cost_model);
    if (cost_model_amortize_init(cost_model, bytes) &&
        (cost_covers_wakeup(bytes, workers) || cost_model_shares_small_copy(cost_model)))
        return true;
    record_burst(cost_model, bytes, in_burst, clock_now_ns() + driver_ns);
    return false;
}

void cost_model_record_copy(struct cost_model *cost_model, size_t bytes, size_t worker_bytes,
                            int64_t stalled_ns, bool in_burst)
{
    // Alone, the calling thread is up to a quarter slower than the driver.
    int64_t saved_ns = cost_estimate_driver_ns(worker_bytes) * 2 / 3 -
                       cost_estimate_driver_ns(bytes - worker_bytes) / 4 - stalled_ns;
    cost_model->credit_ns = MIN(cost_model->credit_ns + saved_ns, MAX_CREDIT_NS);
    record_burst(cost_model, bytes, in_burst, clock_now_ns());
}

// The closing line of `cuwhy boost`, and its estimate of the time saved.
#include "unit.h"

#include "analysis/boost_saving.h"
#include "base/macros.h"
#include "report/boost.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const struct host_costs COSTS = {
    .fault_ns = 2000, .huge_fault_ns = 400000, .memcpy_mib_ns = 100000};

static void expect_line(const struct boost_counters *counters, const struct host_costs *costs,
                        const char *expected)
{
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    struct document *document = document_open(FORMAT_TEXT, stream);
    boost_fill_document(document, counters, boost_saving_estimate_ns(counters, costs));
    document_close(document);
    fclose(stream);
    assert_string_equal(text, expected);
    free(text);
}

static void test_saving_is_the_driver_time_less_the_boosted_time(void **state)
{
    const struct boost_counters counters = {.boosted_copies = 3,
                                            .boosted_bytes = 100 * MIB,
                                            .effective_bytes = 100 * MIB,
                                            .small_page_bytes = 1000 * (size_t)getpagesize(),
                                            .huge_page_bytes = 20 * MIB,
                                            .copy_ns = 3 * MILLISECOND,
                                            .reused_allocations = 1200,
                                            .allocation_saving_ns = 100 * MILLISECOND};
    // 10 ms of memcpy, 2 ms of small faults and 4 ms of huge ones.
    expect_line(&counters, &COSTS,
                "cuwhy: boosted 100 MiB in 3 copies. It reused 1,200 allocations. That saved about "
                "113 ms.\n");
    expect_line(&counters, &(struct host_costs){0},
                "cuwhy: boosted 100 MiB in 3 copies. It reused 1,200 allocations.\n");
    (void)state;
}

static void test_no_saving_is_claimed_for_slow_copies(void **state)
{
    const struct boost_counters counters = {
        .boosted_copies = 1, .boosted_bytes = MIB, .effective_bytes = MIB, .copy_ns = SECOND};
    expect_line(&counters, &COSTS, "cuwhy: boosted 1 MiB in 1 copy. That saved under 1 ms.\n");
    (void)state;
}

static void test_allocations_alone_need_no_host_costs(void **state)
{
    struct boost_counters counters = {.huge_page_allocations = 2};
    expect_line(&counters, &(struct host_costs){0},
                "cuwhy: boosted no copy. It pinned 2 buffers with huge pages.\n");
    counters.reused_allocations = 1;
    counters.allocation_saving_ns = 20 * MILLISECOND;
    expect_line(&counters, &(struct host_costs){0},
                "cuwhy: boosted no copy. It reused 1 allocation, and pinned 2 buffers with huge "
                "pages. That saved about 20.0 ms, not counting the huge pages.\n");
    (void)state;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_saving_is_the_driver_time_less_the_boosted_time),
        cmocka_unit_test(test_no_saving_is_claimed_for_slow_copies),
        cmocka_unit_test(test_allocations_alone_need_no_host_costs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// Which of the program's memory is marked for huge pages.
#include "unit.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/system_file.h"
#include "copy/pages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static const size_t TARGET = 8 * MIB, GUARD = 64 * KIB;

// Between guards, so that the kernel does not join it to a neighbour.
static char *map_with_guards(size_t bytes)
{
    char modes[64];
    system_file_read_text(modes, sizeof modes, "/sys/kernel/mm/transparent_hugepage/enabled");
    if (!strstr(modes, "[madvise]"))
        skip();
    char *mapping = mmap(NULL, bytes + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(mapping + GUARD, bytes, PROT_READ | PROT_WRITE), 0);
    return mapping + GUARD;
}

// Also checks that the range is all of one mapping.
static bool has_flag(const char *start, size_t bytes, const char *flag)
{
    char range[64], line[4096];
    snprintf(range, sizeof range, "%lx-%lx ", (uintptr_t)start, (uintptr_t)start + bytes);
    FILE *maps = fopen("/proc/self/smaps", "r");
    bool found = false;
    while (fgets(line, sizeof line, maps) && !(found && strstr(line, "VmFlags:")))
        found |= strstr(line, range) == line;
    fclose(maps);
    assert_true(found);
    return strstr(line, flag) != NULL;
}

static bool is_marked(const char *start, size_t bytes)
{
    return has_flag(start, bytes, " hg");
}

static void test_no_huge_page_advice_is_kept(void **state)
{
    // The target spans three mappings, each of which in turn has the advice.
    for (size_t advised = 0; advised < 3; advised++) {
        char *mapping = map_with_guards(3 * TARGET);
        assert_int_equal(madvise(mapping + TARGET, TARGET, MADV_DONTFORK), 0);
        assert_int_equal(madvise(mapping + advised * TARGET, TARGET, MADV_NOHUGEPAGE), 0);
        copy_pages_advise_huge(mapping + 16, 3 * TARGET - 32);
        for (size_t i = 0; i < 3; i++) {
            assert_int_equal(has_flag(mapping + i * TARGET, TARGET, " nh"), i == advised);
            assert_int_equal(is_marked(mapping + i * TARGET, TARGET), i != advised);
            assert_int_equal(has_flag(mapping + i * TARGET, TARGET, " dc"), i == 1);
        }
    }
    (void)state;
}

static void test_huge_page_advice_is_kept(void **state)
{
    char *mapping = map_with_guards(2 * TARGET);
    assert_int_equal(madvise(mapping, 2 * TARGET, MADV_HUGEPAGE), 0);
    mapping[0] = 1;
    copy_pages_advise_huge(mapping + 16, TARGET);
    assert_true(is_marked(mapping, 2 * TARGET));
    (void)state;
}

static void test_thp_disable_is_respected(void **state)
{
    char *mapping = map_with_guards(TARGET);
    assert_int_equal(prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L), 0);
    copy_pages_advise_huge(mapping, TARGET);
    assert_int_equal(prctl(PR_SET_THP_DISABLE, 0L, 0L, 0L, 0L), 0);
    assert_false(is_marked(mapping, TARGET));
    (void)state;
}

static void test_only_private_anonymous_writable_memory_is_marked(void **state)
{
    int file = memfd_create("target", 0);
    assert_int_equal(ftruncate(file, (off_t)TARGET), 0);
    const struct {
        int protection, flags, file;
    } kinds[] = {{PROT_READ | PROT_WRITE, MAP_SHARED, file},
                 {PROT_READ | PROT_WRITE, MAP_PRIVATE, file},
                 {PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1},
                 {PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        char *mapping = mmap(map_with_guards(TARGET), TARGET, kinds[i].protection,
                             kinds[i].flags | MAP_FIXED, kinds[i].file, 0);
        copy_pages_advise_huge(mapping, TARGET);
        assert_false(is_marked(mapping, TARGET) || has_flag(mapping, TARGET, " nh"));
    }
    close(file);
    (void)state;
}

static void test_a_mapping_is_marked_as_a_whole(void **state)
{
    const size_t starts[] = {0, 16, 64, TARGET + 12345, 2 * TARGET};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        size_t bytes = roundup(starts[i] + TARGET + i * MIB, GUARD);
        char *mapping = map_with_guards(bytes);
        copy_pages_advise_huge(mapping + starts[i], TARGET);
        assert_true(is_marked(mapping, bytes));
    }
    (void)state;
}

static void test_a_target_may_span_mappings(void **state)
{
    char *mapping = map_with_guards(4 * TARGET);
    assert_int_equal(madvise(mapping, 2 * TARGET, MADV_DONTFORK), 0);
    copy_pages_advise_huge(mapping + TARGET, 2 * TARGET);
    assert_true(is_marked(mapping, 2 * TARGET) && is_marked(mapping + 2 * TARGET, 2 * TARGET));
    (void)state;
}

// The kernel joins a new block to the older ones beside it, which hold data.
static void test_a_large_mapping_is_marked_only_if_it_is_in_use(void **state)
{
    const size_t bytes = 10 * TARGET;
    char *mapping = map_with_guards(bytes);
    copy_pages_advise_huge(mapping, TARGET);
    assert_false(is_marked(mapping, bytes));
    memset(mapping + TARGET, 1, bytes - TARGET);
    copy_pages_advise_huge(mapping, TARGET);
    assert_true(is_marked(mapping, bytes));
    (void)state;
}

static void test_a_long_list_of_mappings_is_not_read_through(void **state)
{
    const size_t page = (size_t)getpagesize(), before = 2000 * page;
    char *mapping = map_with_guards(before + TARGET);
    for (size_t offset = page; offset < before; offset += 2 * page)
        assert_int_equal(mprotect(mapping + offset, page, PROT_NONE), 0);
    copy_pages_advise_huge(mapping + before, TARGET);
    assert_false(is_marked(mapping + before, TARGET));
    munmap(mapping, before + TARGET);
    (void)state;
}

static void test_touching_reaches_each_page_of_the_rows_and_no_gap(void **state)
{
    enum { PAGE = 4096, PAGES = 64 };
    const size_t bytes = (size_t)PAGES * PAGE;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (getpagesize() != PAGE)
        skip();
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    unsigned seed = 1;
    for (int round = 0; round < 300; round++) {
        size_t width = 1 + rand_r(&seed) % (round % 2 ? 40 : 6000), lead = rand_r(&seed) % PAGE;
        size_t pitch = width + rand_r(&seed) % (round % 3 ? 20 : 6000);
        struct copy_request request = {.width = width, .host = memory + lead, .host_pitch = pitch};
        request.bytes = (bytes - lead) / pitch * width;
        size_t from = rand_r(&seed) % request.bytes;
        assert_int_equal(madvise(memory, bytes, MADV_DONTNEED), 0);
        copy_pages_touch(&request, from, request.bytes);
        unsigned char expected[PAGES] = {0}, resident[PAGES];
        for (size_t offset = from; offset < request.bytes; offset++)
            expected[(copy_request_host_address(&request, offset) - memory) / PAGE] = 1;
        assert_int_equal(mincore(memory, bytes, resident), 0);
        assert_memory_equal(expected, resident, PAGES);
    }
    (void)state;
}

static void test_touching_changes_no_byte(void **state)
{
    static char memory[64 * KIB];
    memset(memory, 7, sizeof memory);
    const struct copy_request request = {.bytes = sizeof memory,
                                         .width = sizeof memory,
                                         .host = memory,
                                         .host_pitch = sizeof memory};
    copy_pages_touch(&request, 0, request.bytes);
    assert_true(memory[0] == 7 && memcmp(memory, memory + 1, sizeof memory - 1) == 0);
    (void)state;
}

// The kernel reports every page as resident if the process may not write the file.
static bool hides_residency;

int mincore(void *start, size_t bytes, unsigned char *is_resident)
{
    int result = (int)syscall(SYS_mincore, start, bytes, is_resident);
    if (result == 0 && hides_residency)
        memset(is_resident, 1, howmany(bytes, (size_t)getpagesize()));
    return result;
}

static bool is_page_resident(char *page)
{
    unsigned char is_resident;
    assert_int_equal(syscall(SYS_mincore, page, 1, &is_resident), 0);
    return is_resident & 1;
}

// A sparse file, of which the page cache holds only what is written or read.
static char *map_sparse_file(size_t bytes)
{
    char path[] = "sparse-XXXXXX";
    int file = mkstemp(path);
    assert_int_equal(unlink(path) || ftruncate(file, (off_t)bytes), 0);
    char *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    assert_int_equal(close(file) || madvise(mapping, bytes, MADV_RANDOM), 0);
    return mapping;
}

static void test_read_ahead_skips_a_partly_cached_range(void **state)
{
    char *mapping = map_sparse_file(COPY_HUGE_PAGE);
    mapping[0] = mapping[COPY_HUGE_PAGE - 1] = 1;
    if (is_page_resident(mapping + MIB))
        skip();
    copy_pages_map_cached(mapping, COPY_HUGE_PAGE);
    assert_false(is_page_resident(mapping + MIB));
    (void)state;
}

static void test_read_ahead_pauses_after_it_has_read_the_file(void **state)
{
    char *mapping = map_sparse_file(2 * COPY_HUGE_PAGE);
    struct rusage before, after;
    int64_t start_ns = clock_now_ns();
    hides_residency = true;
    getrusage(RUSAGE_THREAD, &before);
    copy_pages_map_cached(mapping, 64 * KIB);
    getrusage(RUSAGE_THREAD, &after);
    copy_pages_map_cached(mapping + COPY_HUGE_PAGE, 64 * KIB);
    hides_residency = false;
    // A file system in memory has no major faults, and the pause ends after a second.
    if (after.ru_majflt - before.ru_majflt < 8 || clock_now_ns() - start_ns >= SECOND)
        skip();
    assert_false(is_page_resident(mapping + COPY_HUGE_PAGE));
    (void)state;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_mapping_is_marked_as_a_whole),
        cmocka_unit_test(test_touching_reaches_each_page_of_the_rows_and_no_gap),
        cmocka_unit_test(test_no_huge_page_advice_is_kept),
        cmocka_unit_test(test_huge_page_advice_is_kept),
        cmocka_unit_test(test_thp_disable_is_respected),
        cmocka_unit_test(test_only_private_anonymous_writable_memory_is_marked),
        cmocka_unit_test(test_touching_changes_no_byte),
        cmocka_unit_test(test_read_ahead_skips_a_partly_cached_range),
        cmocka_unit_test(test_read_ahead_pauses_after_it_has_read_the_file),
        cmocka_unit_test(test_a_target_may_span_mappings),
        cmocka_unit_test(test_a_large_mapping_is_marked_only_if_it_is_in_use),
        cmocka_unit_test(test_a_long_list_of_mappings_is_not_read_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

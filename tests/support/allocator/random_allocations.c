// random_allocations api|driver SEED OPERATIONS THREADS: allocates and frees among kernels,
// streams, graphs and resets, and checks the content of each buffer. Prints a hash of the driver's
// results.
#include "base/hash.h"
#include "buffer.h"

#include <cuwhy/allocator.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { SLOT_COUNT = 6, STREAM_COUNT = 2, MAX_THREADS = 8, ROUND_COUNT = 2 };

// The start of each buffer holds a pattern.
enum { PATTERN_BYTES = ROW_BYTES, PATTERN_WORDS = PATTERN_BYTES / sizeof(uint64_t) };

struct slot {
    struct buffer buffer;
    CUstream stream;
    uint64_t pattern_seed, inversion_mask;
};

struct worker {
    pthread_t thread;
    uint64_t random_state, result_hash, last_buffer_id;
    CUstream streams[STREAM_COUNT];
    struct slot slots[SLOT_COUNT];
};

static long operation_count, thread_count;

static uint64_t draw_below(struct worker *worker, uint64_t limit)
{
    return fixture_random(&worker->random_state) % limit;
}

static void fill_pattern(const struct slot *slot, uint64_t *words)
{
    uint64_t state = slot->pattern_seed;
    for (size_t i = 0; i < PATTERN_WORDS; i++)
        words[i] = fixture_random(&state) ^ slot->inversion_mask;
}

static void allocate_slot(struct worker *worker, struct slot *slot)
{
    static const size_t sizes[] = {ROW_BYTES,           64 * KIB, 64 * KIB, MIB, 2 * MIB, 2 * MIB,
                                   2 * MIB + ROW_BYTES, 16 * MIB};
    uint64_t words[PATTERN_WORDS];
    slot->buffer.kind =
        draw_below(worker, fixture.through_api ? BUFFER_PITCHED : BUFFER_KIND_COUNT);
    slot->buffer.bytes = sizes[draw_below(worker, COUNT_OF(sizes))];
    slot->stream = worker->streams[draw_below(worker, STREAM_COUNT)];
    slot->pattern_seed = fixture_random(&worker->random_state);
    slot->inversion_mask = 0;
    OK(buffer_allocate(&slot->buffer));
    fill_pattern(slot, words);
    OK(buffer_write(&slot->buffer, words, PATTERN_BYTES, slot->stream));
}

static void check_slot(const struct slot *slot)
{
    uint64_t expected[PATTERN_WORDS], actual[PATTERN_WORDS];
    fill_pattern(slot, expected);
    OK(buffer_read(&slot->buffer, actual, PATTERN_BYTES, slot->stream));
    OK(memcmp(expected, actual, PATTERN_BYTES));
}

// The delay makes the kernel overwrite the next owner's pattern if a free does not wait.
static void invert_slot(struct slot *slot)
{
    if (slot->buffer.kind == BUFFER_ARRAY)
        return;
    fixture_spin(200 * MICROSECOND, slot->stream);
    fixture_invert(slot->buffer.address, PATTERN_BYTES, slot->stream);
    slot->inversion_mask = ~slot->inversion_mask;
}

static void invert_in_graph(struct slot *slot)
{
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamBeginCapture(slot->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    invert_slot(slot);
    OK(cuStreamEndCapture(slot->stream, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphLaunch(executable, slot->stream));
    OK(cuGraphExecDestroy(executable));
    OK(cuGraphDestroy(graph));
}

// With several threads, another one could get the address between the two calls.
static void free_slot(struct worker *worker, struct slot *slot)
{
    struct buffer *buffer = &slot->buffer;
    OK(buffer_free(buffer));
    if (draw_below(worker, 8) == 0 && thread_count == 1 && buffer->kind != BUFFER_ARRAY) {
        int result = draw_below(worker, 2) || fixture.through_api
                         ? buffer_free(buffer)
                         : (int)cuMemsetD8Async(buffer->address, 0, 1, slot->stream);
        EXPECT(result != 0);
        worker->result_hash = hash_word(worker->result_hash, (uint64_t)result);
    }
    buffer->address = 0;
}

// The driver never gives two allocations the same id.
static void check_buffer_id(struct worker *worker, struct slot *slot)
{
    uint64_t id;
    if (slot->buffer.kind == BUFFER_ARRAY || fixture.through_api)
        return;
    OK(cuPointerGetAttribute(&worker->last_buffer_id, CU_POINTER_ATTRIBUTE_BUFFER_ID,
                             slot->buffer.address));
    OK(buffer_free(&slot->buffer));
    OK(buffer_allocate(&slot->buffer));
    OK(cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, slot->buffer.address));
    EXPECT(id != worker->last_buffer_id);
    free_slot(worker, slot);
}

static void run_operation(struct worker *worker)
{
    struct slot *slot = &worker->slots[draw_below(worker, SLOT_COUNT)];
    uint64_t choice = draw_below(worker, 200);
    if (!slot->buffer.address) {
        allocate_slot(worker, slot);
    } else if (choice < 50) {
        check_slot(slot);
    } else if (choice < 90) {
        invert_slot(slot);
    } else if (choice < 92) {
        // libcuwhy cannot see a capture, and its free would invalidate another thread's.
        if (!fixture.through_api || thread_count == 1)
            invert_in_graph(slot);
    } else if (choice < 96) {
        check_buffer_id(worker, slot);
    } else if (choice < 97) {
        OK(fixture.through_api ? (int)cuwhy_empty_cache()
                               : (int)cuMemGetInfo(&(size_t){0}, &(size_t){0}));
    } else {
        if (choice < 140)
            invert_slot(slot);
        else
            check_slot(slot);
        free_slot(worker, slot);
    }
}

// The buffers that remain are left to the reset.
static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    OK(cuCtxSetCurrent(fixture.context));
    memset(worker->slots, 0, sizeof worker->slots);
    for (int i = 0; i < STREAM_COUNT; i++)
        OK(cuStreamCreate(&worker->streams[i], CU_STREAM_NON_BLOCKING));
    for (long i = 0; i < operation_count / thread_count / ROUND_COUNT; i++)
        run_operation(worker);
    for (int i = 0; i < SLOT_COUNT; i++)
        if (worker->slots[i].buffer.address)
            check_slot(&worker->slots[i]);
    return NULL;
}

int main(int argc, char **argv)
{
    static struct worker workers[MAX_THREADS];
    EXPECT(argc == 5);
    uint64_t seed = strtoull(argv[2], NULL, 10), result_hash = 0;
    operation_count = strtol(argv[3], NULL, 10);
    thread_count = strtol(argv[4], NULL, 10);
    EXPECT(thread_count >= 1 && thread_count <= MAX_THREADS);
    fixture_start(argv[1]);
    for (int round = 0; round < ROUND_COUNT; round++) {
        if (round > 0)
            reset_device();
        for (long i = 0; i < thread_count; i++) {
            workers[i].random_state = fixture_random(&seed);
            OK(pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]));
        }
        for (long i = 0; i < thread_count; i++) {
            OK(pthread_join(workers[i].thread, NULL));
            result_hash = hash_word(result_hash, workers[i].result_hash);
        }
    }
    printf("operations=%ld results=%llx\n", operation_count, (unsigned long long)result_hash);
    return 0;
}

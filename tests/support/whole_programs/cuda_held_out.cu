// Held-out programs in CUDA C++. Each argument is NAME:slow, NAME:fixed or NAME:efficient.
#include "timed_loop.h"

#include <future>
#include <pthread.h>
#include <thread>
#include <vector>

const int BLOCK_SIZE = 256;
const int ROW_LENGTH = 4096;
const int CELL_COUNT = 8192 * ROW_LENGTH;

__global__ void initialize_cells(float *cells)
{
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x, hash = index * 2654435761u;
    cells[index] = (float)((hash ^ hash >> 15) * 2246822519u) * 0x1p-31f - 1;
}

__global__ void relax_cells(const float *__restrict__ source, float *__restrict__ target)
{
    int index = blockIdx.x * blockDim.x + threadIdx.x, mask = CELL_COUNT - 1;
    float horizontal = source[(index - 1) & mask] + source[(index + 1) & mask];
    float vertical = source[(index - ROW_LENGTH) & mask] + source[(index + ROW_LENGTH) & mask];
    target[index] = 0.25f * (horizontal + vertical);
}

__global__ void integrate_pendulums(float *angles)
{
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    float angle = angles[index], velocity = 0;
    for (int substep = 0; substep < 8000; substep++) {
        velocity -= 0.001f * __sinf(angle);
        angle += 0.001f * velocity;
    }
    angles[index] = angle;
}

static float *create_cells(int cell_count)
{
    float *cells;
    CHECK(cudaMalloc(&cells, cell_count * sizeof(float)));
    initialize_cells<<<cell_count / BLOCK_SIZE, BLOCK_SIZE>>>(cells);
    CHECK(cudaDeviceSynchronize());
    return cells;
}

struct Solver {
    float *field = create_cells(CELL_COUNT), *scratch = create_cells(CELL_COUNT);

    // Takes about 4 ms of an H100.
    void launch_sweeps()
    {
        for (int sweep = 0; sweep < 30; sweep++) {
            relax_cells<<<CELL_COUNT / BLOCK_SIZE, BLOCK_SIZE>>>(field, scratch);
            std::swap(field, scratch);
        }
    }
};

// Output goes through a pipe to gzip, which is slower than the solver. Fix: no compression.
static void run_gzip_output(TimedLoop &loop)
{
    const size_t SLICE_BYTES = 24 * ROW_LENGTH * sizeof(float);
    FILE *output = popen(loop.is_fixed ? "cat >/dev/null" : "gzip >/dev/null", "w");
    if (!output) {
        perror("popen");
        exit(1);
    }
    Solver solver;
    float *slice;
    CHECK(cudaMallocHost(&slice, SLICE_BYTES));
    while (loop.begin_step(28)) {
        solver.launch_sweeps();
        CHECK(cudaMemcpyAsync(slice, solver.field, SLICE_BYTES, cudaMemcpyDeviceToHost));
        CHECK(cudaStreamSynchronize(0));
        fwrite(slice, 1, SLICE_BYTES, output); // gzip_output
    }
    pclose(output);
}

// Each replica has a thread, and all use the default stream. Fix: cudaStreamPerThread.
static void run_replica_threads(TimedLoop &loop)
{
    const int REPLICA_COUNT = 6;
    cudaStream_t stream = loop.is_fixed ? cudaStreamPerThread : 0;
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, nullptr, REPLICA_COUNT + 1);
    bool is_running = true;
    auto simulate_replica = [&](float *angles) {
        for (pthread_barrier_wait(&barrier); is_running; pthread_barrier_wait(&barrier)) {
            for (int stage = 0; stage < 4; stage++)
                integrate_pendulums<<<4, BLOCK_SIZE, 0, stream>>>(angles); // replica_threads
            CHECK(cudaStreamSynchronize(stream));
            pthread_barrier_wait(&barrier);
        }
    };
    std::vector<std::thread> threads;
    for (int index = 0; index < REPLICA_COUNT; index++)
        threads.emplace_back(simulate_replica, create_cells(4 * BLOCK_SIZE));
    while (loop.begin_step(100)) {
        pthread_barrier_wait(&barrier); // Starts the step.
        pthread_barrier_wait(&barrier); // Waits for its end.
    }
    is_running = false;
    pthread_barrier_wait(&barrier);
    for (std::thread &thread : threads)
        thread.join();
}

static void run_async_snapshots(TimedLoop &loop)
{
    const int SLICE_LENGTH = 64 * ROW_LENGTH;
    const size_t SLICE_BYTES = SLICE_LENGTH * sizeof(float);
    Solver solver;
    float *staging = create_cells(SLICE_LENGTH), *slice;
    CHECK(cudaMallocHost(&slice, SLICE_BYTES));
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    cudaEvent_t staged;
    CHECK(cudaEventCreateWithFlags(&staged, cudaEventDisableTiming));
    FILE *output = tmpfile();
    auto write_snapshot = [&] {
        CHECK(cudaStreamWaitEvent(stream, staged));
        CHECK(cudaMemcpyAsync(slice, staging, SLICE_BYTES, cudaMemcpyDeviceToHost, stream));
        CHECK(cudaStreamSynchronize(stream));
        fwrite(slice, 1, SLICE_BYTES, output);
    };
    std::future<void> writer;
    while (loop.begin_step(120)) {
        solver.launch_sweeps();
        if (loop.step % 5 == 0) {
            if (writer.valid())
                writer.get();
            CHECK(cudaMemcpyAsync(staging, solver.field, SLICE_BYTES, cudaMemcpyDeviceToDevice));
            CHECK(cudaEventRecord(staged));
            writer = std::async(std::launch::async, write_snapshot);
        }
    }
    writer.get();
    fclose(output);
}

int main(int argc, char **argv)
{
    const ProgramTable programs = {
        {"gzip_output", run_gzip_output},
        {"replica_threads", run_replica_threads},
        {"async_snapshots", run_async_snapshots},
    };
    return run_programs(programs, argc, argv);
}

#include "driver/cuda_api.h"

#include "base/clock.h"
#include "base/macros.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

struct cuda_api cuda;

static const struct {
    const char *name;
    int version;
    void *slot;
} entry_points[] = {
#define X(name, version) {"cu" #name, version, &cuda.name},
    CUDA_ENTRY_POINTS(X)
#undef X
};

static cuwhy_status fill_table(PFN_cuGetProcAddress_v12000 get_proc_address)
{
    if (!get_proc_address) {
        void *driver = dlopen("libcuda.so.1", RTLD_NOW);
        if (!driver)
            return status_fail(CUWHY_NO_GPU, "no NVIDIA driver: %s", dlerror());
        get_proc_address = dlsym(driver, "cuGetProcAddress_v2");
    }
    if (!get_proc_address)
        return status_fail(CUWHY_NO_GPU, "the NVIDIA driver is older than CUDA 12.0 (525)");
    for (size_t i = 0; i < COUNT_OF(entry_points); i++) {
        void **slot = entry_points[i].slot;
        if (get_proc_address(entry_points[i].name, slot, entry_points[i].version,
                             CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL) != CUDA_SUCCESS ||
            !*slot)
            return status_fail(CUWHY_NO_GPU, "the NVIDIA driver lacks %s", entry_points[i].name);
    }
    PFN_cuEventElapsedTime_v2000 unpolled = NULL;
    get_proc_address("cuEventElapsedTime", (void **)&unpolled, 12080,
                     CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
    cuda.EventElapsedTimeUnpolled = unpolled ? unpolled : cuda.EventElapsedTime;
    get_proc_address("cuCtxRecordEvent", (void **)&cuda.CtxRecordEvent, 12050,
                     CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
    return CUWHY_OK;
}

cuwhy_status cuda_api_load(PFN_cuGetProcAddress_v12000 get_proc_address)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static atomic_bool loaded;
    if (loaded)
        return CUWHY_OK;
    pthread_mutex_lock(&lock);
    cuwhy_status status = loaded ? CUWHY_OK : fill_table(get_proc_address);
    loaded = status == CUWHY_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

cuwhy_status cuda_api_init(int *device_count)
{
    TRY(cuda_api_load(NULL));
    int count = 0;
    if (cuda_check(cuda.Init(0), "cuInit") != CUWHY_OK ||
        cuda_check(cuda.DeviceGetCount(&count), "cuDeviceGetCount") != CUWHY_OK)
        return status_fail(CUWHY_NO_GPU, "no usable GPU: %s", cuwhy_last_error());
    if (count == 0)
        return status_fail(CUWHY_NO_GPU, "no usable GPU: the driver lists no device");
    *device_count = count;
    return CUWHY_OK;
}

cuwhy_status cuda_check(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return CUWHY_OK;
    const char *name = NULL, *description = NULL;
    cuda.GetErrorName(result, &name);
    cuda.GetErrorString(result, &description);
    if (!name || !description)
        return status_fail(CUWHY_CUDA, "%s failed with error %d", call, result);
    return status_fail(CUWHY_CUDA, "%s failed: %s (%s)", call, description, name);
}

bool cuda_capture_relax(CUstreamCaptureMode *old)
{
    *old = CU_STREAM_CAPTURE_MODE_RELAXED;
    return cuda.ThreadExchangeStreamCaptureMode(old) == CUDA_SUCCESS;
}

void cuda_capture_restore(CUstreamCaptureMode old)
{
    cuda.ThreadExchangeStreamCaptureMode(&old);
}

// Pauses between two polls of a wait that began at `start_ns`. Returns false at the timeout.
static bool pause_polling(int64_t start_ns, int64_t timeout_ns)
{
    int64_t elapsed_ns = clock_now_ns() - start_ns;
    if (elapsed_ns >= timeout_ns)
        return false;
    // Spins as the driver does, until the latency of a sleep is under 1% of the wait. The system
    // call, unlike nanosleep(), is no cancellation point.
    unsigned flags = 0;
    cuda.CtxGetFlags(&flags);
    if (elapsed_ns > (flags & CU_CTX_SCHED_BLOCKING_SYNC ? 100 * MICROSECOND : 20 * MILLISECOND))
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 50 * MICROSECOND}, NULL);
    else
        sched_yield();
    return true;
}

CUresult cuda_wait_for_stream(CUstream stream, int64_t timeout_ns)
{
    if (timeout_ns == CUDA_NO_TIMEOUT)
        return cuda.StreamSynchronize(stream);
    CUresult result;
    int64_t start_ns = clock_now_ns();
    do
        result = cuda.StreamQuery(stream);
    while (result == CUDA_ERROR_NOT_READY && pause_polling(start_ns, timeout_ns));
    return result;
}

CUresult cuda_wait_for_event(CUevent event, int64_t timeout_ns)
{
    if (timeout_ns == CUDA_NO_TIMEOUT)
        return cuda.EventSynchronize(event);
    CUresult result;
    int64_t start_ns = clock_now_ns();
    do
        result = cuda.EventQuery(event);
    while (result == CUDA_ERROR_NOT_READY && pause_polling(start_ns, timeout_ns));
    return result;
}

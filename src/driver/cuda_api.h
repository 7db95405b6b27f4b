// The one table of CUDA driver entry points, loaded at run time.
#pragma once

#include "base/status.h"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <stdbool.h>
#include <stdint.h>

// Name without "cu", and the version whose signature we use. All exist in CUDA 12.0.
#define CUDA_ENTRY_POINTS(X)          \
    X(ArrayCreate, 3020)              \
    X(ArrayDestroy, 2000)             \
    X(CtxDisablePeerAccess, 4000)     \
    X(CtxEnablePeerAccess, 4000)      \
    X(Array3DGetDescriptor, 3020)     \
    X(CtxGetCurrent, 4000)            \
    X(CtxGetDevice, 2000)             \
    X(CtxGetFlags, 7000)              \
    X(CtxGetId, 12000)                \
    X(CtxPopCurrent, 4000)            \
    X(CtxPushCurrent, 4000)           \
    X(CtxSetCurrent, 4000)            \
    X(CtxSynchronize, 2000)           \
    X(DeviceCanAccessPeer, 4000)      \
    X(DeviceGetAttribute, 2000)       \
    X(DeviceGetCount, 2000)           \
    X(DeviceGetName, 2000)            \
    X(DeviceGetPCIBusId, 4010)        \
    X(DevicePrimaryCtxGetState, 7000) \
    X(DevicePrimaryCtxRelease, 11000) \
    X(DevicePrimaryCtxRetain, 7000)   \
    X(DeviceTotalMem, 3020)           \
    X(DriverGetVersion, 2020)         \
    X(EventCreate, 2000)              \
    X(EventDestroy, 4000)             \
    X(EventElapsedTime, 2000)         \
    X(EventQuery, 2000)               \
    X(EventRecord, 2000)              \
    X(EventSynchronize, 2000)         \
    X(FuncGetAttribute, 2020)         \
    X(GetErrorName, 6000)             \
    X(GetErrorString, 6000)           \
    X(Init, 2000)                     \
    X(KernelGetAttribute, 12000)      \
    X(LaunchKernel, 4000)             \
    X(MemAlloc, 3020)                 \
    X(MemAllocManaged, 6000)          \
    X(MemAllocPitch, 3020)            \
    X(MemFree, 3020)                  \
    X(MemFreeHost, 2000)              \
    X(MemGetInfo, 3020)               \
    X(MemHostAlloc, 2020)             \
    X(MemHostGetDevicePointer, 3020)  \
    X(MemHostRegister, 6050)          \
    X(MemHostUnregister, 4000)        \
    X(MemPrefetchAsync, 8000)         \
    X(Memcpy, 4000)                   \
    X(Memcpy2DAsync, 3020)            \
    X(Memcpy2DUnaligned, 3020)        \
    X(MemcpyAsync, 4000)              \
    X(MemcpyDtoDAsync, 3020)          \
    X(MemcpyDtoH, 3020)               \
    X(MemcpyDtoHAsync, 3020)          \
    X(MemcpyHtoD, 3020)               \
    X(MemcpyHtoDAsync, 3020)          \
    X(MemcpyPeerAsync, 4000)          \
    X(ModuleGetFunction, 2000)        \
    X(ModuleLoadData, 2000)           \
    X(ModuleUnload, 2000)             \
    X(PointerGetAttributes, 7000)     \
    X(StreamCreate, 2000)             \
    X(StreamDestroy, 4000)            \
    X(StreamGetCtx, 9020)             \
    X(StreamGetFlags, 5050)           \
    X(StreamIsCapturing, 10000)       \
    X(StreamQuery, 2000)              \
    X(StreamSynchronize, 2000)        \
    X(StreamWaitEvent, 3020)          \
    X(ThreadExchangeStreamCaptureMode, 10010)

// Stream 0 is the legacy default stream in all of these; pass CU_STREAM_PER_THREAD for the other.
struct cuda_api {
#define X(name, version) PFN_cu##name##_v##version name;
    CUDA_ENTRY_POINTS(X)
#undef X
    // From CUDA 12.8 on it skips a poll of each event, which is 3 us, and so may not see that work
    // has just finished or failed. Before that it is EventElapsedTime.
    PFN_cuEventElapsedTime_v2000 EventElapsedTimeUnpolled;
    PFN_cuCtxRecordEvent_v12050 CtxRecordEvent; // NULL before CUDA 12.5
};

// Usable after cuda_api_load has succeeded.
extern struct cuda_api cuda;

// Fills `cuda` once, through the given function, or libcuda.so.1's for NULL. Calls no cuInit.
cuwhy_status cuda_api_load(PFN_cuGetProcAddress_v12000 get_proc_address);

// Loads and initializes the driver. Fails with CUWHY_NO_GPU unless there is a device.
cuwhy_status cuda_api_init(int *device_count);

cuwhy_status cuda_check(CUresult result, const char *call);

// While another thread captures in global mode, a query or a wait here would invalidate its
// capture. These set this thread's capture mode to relaxed, and restore it.
bool cuda_capture_relax(CUstreamCaptureMode *old);
void cuda_capture_restore(CUstreamCaptureMode old);

#define CUDA_NO_TIMEOUT INT64_MAX

// Like cuStreamSynchronize and cuEventSynchronize, but CUDA_ERROR_NOT_READY after `timeout_ns`.
CUresult cuda_wait_for_stream(CUstream stream, int64_t timeout_ns);
CUresult cuda_wait_for_event(CUevent event, int64_t timeout_ns);

// CUDA_TRY(MemAlloc, &pointer, bytes) returns from the caller if the driver fails.
#define CUDA_TRY(name, ...) TRY(cuda_check(cuda.name(__VA_ARGS__), "cu" #name))

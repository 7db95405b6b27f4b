#include "driver.h"

#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset

// A name, the suffix of its symbol, and the CUDA version that brought that symbol.
#define PLAIN(name, suffix, version)       \
    {                                      \
#name, version, name##suffix, NULL \
    }
#define PTDS(name, suffix, version)                       \
    {                                                     \
#name, version, name##suffix, name##suffix##_ptds \
    }
#define PTSZ(name, suffix, version)                       \
    {                                                     \
#name, version, name##suffix, name##suffix##_ptsz \
    }

// The versions of a name are in rising order.
static const struct entry {
    const char *name;
    int version;
    void *legacy, *per_thread;
} entries[] = {
    PLAIN(cuArray3DCreate, _v2, 3020),
    PLAIN(cuArray3DGetDescriptor, _v2, 3020),
    PLAIN(cuArrayCreate, _v2, 3020),
    PLAIN(cuArrayDestroy, , 2000),
    PLAIN(cuCtxCreate, _v2, 3020),
    PLAIN(cuCtxCreate, _v3, 11040),
    PLAIN(cuCtxCreate, _v4, 12050),
    PLAIN(cuCtxDestroy, _v2, 4000),
    PLAIN(cuCtxDetach, , 2000),
    PLAIN(cuCtxDisablePeerAccess, , 4000),
    PLAIN(cuCtxEnablePeerAccess, , 4000),
    PLAIN(cuCtxGetCurrent, , 4000),
    PLAIN(cuCtxGetDevice, , 2000),
    PLAIN(cuCtxGetDevice, _v2, 13000),
    PLAIN(cuCtxGetFlags, , 7000),
    PLAIN(cuCtxGetId, , 12000),
    PLAIN(cuCtxPopCurrent, _v2, 4000),
    PLAIN(cuCtxPushCurrent, _v2, 4000),
    PLAIN(cuCtxRecordEvent, , 12050),
    PLAIN(cuCtxSetCurrent, , 4000),
    PLAIN(cuCtxSynchronize, , 2000),
    PLAIN(cuCtxSynchronize, _v2, 13000),
    PLAIN(cuDeviceCanAccessPeer, , 4000),
    PLAIN(cuDeviceGet, , 2000),
    PLAIN(cuDeviceGetAttribute, , 2000),
    PLAIN(cuDeviceGetCount, , 2000),
    PLAIN(cuDeviceGetName, , 2000),
    PLAIN(cuDeviceGetPCIBusId, , 4010),
    PLAIN(cuDeviceGetUuid, _v2, 11040),
    PLAIN(cuDevicePrimaryCtxGetState, , 7000),
    PLAIN(cuDevicePrimaryCtxRelease, , 7000),
    PLAIN(cuDevicePrimaryCtxRelease, _v2, 11000),
    PLAIN(cuDevicePrimaryCtxReset, , 7000),
    PLAIN(cuDevicePrimaryCtxReset, _v2, 11000),
    PLAIN(cuDevicePrimaryCtxRetain, , 7000),
    PLAIN(cuDeviceTotalMem, _v2, 3020),
    PLAIN(cuDriverGetVersion, , 2020),
    PLAIN(cuEventCreate, , 2000),
    PLAIN(cuEventDestroy, _v2, 4000),
    PLAIN(cuEventElapsedTime, , 2000),
    PLAIN(cuEventElapsedTime, _v2, 12080),
    PLAIN(cuEventQuery, , 2000),
    PTSZ(cuEventRecord, , 2000),
    PTSZ(cuEventRecordWithFlags, , 11010),
    PLAIN(cuEventSynchronize, , 2000),
    PLAIN(cuFuncGetAttribute, , 2020),
    PLAIN(cuFuncGetName, , 12030),
    PLAIN(cuFuncLoad, , 12040),
    PLAIN(cuGetErrorName, , 6000),
    PLAIN(cuGetErrorString, , 6000),
    PLAIN(cuGetProcAddress, , 11030),
    PLAIN(cuGetProcAddress, _v2, 12000),
    PLAIN(cuGraphDestroy, , 10000),
    PLAIN(cuGraphExecDestroy, , 10000),
    PLAIN(cuGraphInstantiateWithFlags, , 11040),
    PTSZ(cuGraphLaunch, , 10000),
    PLAIN(cuInit, , 2000),
    PLAIN(cuIpcGetMemHandle, , 4010),
    PLAIN(cuKernelGetAttribute, , 12000),
    PLAIN(cuKernelGetFunction, , 12000),
    PLAIN(cuKernelGetName, , 12030),
    PTSZ(cuLaunchHostFunc, , 10000),
    PTSZ(cuLaunchKernel, , 4000),
    PTSZ(cuLaunchKernelEx, , 11060),
    PLAIN(cuLibraryGetKernel, , 12000),
    PLAIN(cuLibraryLoadData, , 12000),
    PLAIN(cuLibraryUnload, , 12000),
    PTSZ(cuMemAllocAsync, , 11020),
    PLAIN(cuMemAllocHost, _v2, 3020),
    PLAIN(cuMemAllocManaged, , 6000),
    PLAIN(cuMemAllocPitch, _v2, 3020),
    PLAIN(cuMemAlloc, _v2, 3020),
    PTSZ(cuMemFreeAsync, , 11020),
    PLAIN(cuMemFreeHost, , 2000),
    PLAIN(cuMemFree, _v2, 3020),
    PLAIN(cuMemGetAddressRange, _v2, 3020),
    PLAIN(cuMemGetInfo, _v2, 3020),
    PLAIN(cuMemHostAlloc, , 2020),
    PLAIN(cuMemHostGetDevicePointer, _v2, 3020),
    PLAIN(cuMemHostGetFlags, , 2030),
    PLAIN(cuMemHostRegister, _v2, 6050),
    PLAIN(cuMemHostUnregister, , 4000),
    PTSZ(cuMemPrefetchAsync, , 8000),
    PTSZ(cuMemPrefetchAsync, _v2, 12020),
    PTDS(cuMemcpy, , 4000),
    PTSZ(cuMemcpy2DAsync, _v2, 3020),
    PTDS(cuMemcpy2DUnaligned, _v2, 3020),
    PTDS(cuMemcpy2D, _v2, 3020),
    PTSZ(cuMemcpy3DAsync, _v2, 3020),
    PTDS(cuMemcpy3D, _v2, 3020),
    PTSZ(cuMemcpyAsync, , 4000),
    PTSZ(cuMemcpyAtoHAsync, _v2, 3020),
    PTDS(cuMemcpyAtoH, _v2, 3020),
    PTSZ(cuMemcpyBatchAsync, , 12080),
    PTSZ(cuMemcpyBatchAsync, _v2, 13000),
    PTSZ(cuMemcpyDtoDAsync, _v2, 3020),
    PTDS(cuMemcpyDtoD, _v2, 3020),
    PTSZ(cuMemcpyDtoHAsync, _v2, 3020),
    PTDS(cuMemcpyDtoH, _v2, 3020),
    PTSZ(cuMemcpyHtoAAsync, _v2, 3020),
    PTDS(cuMemcpyHtoA, _v2, 3020),
    PTSZ(cuMemcpyHtoDAsync, _v2, 3020),
    PTDS(cuMemcpyHtoD, _v2, 3020),
    PTDS(cuMemcpyPeer, , 4000),
    PTSZ(cuMemcpyPeerAsync, , 4000),
    PTSZ(cuMemsetD16Async, , 3020),
    PTDS(cuMemsetD16, _v2, 3020),
    PTSZ(cuMemsetD2D8Async, , 3020),
    PTDS(cuMemsetD2D8, _v2, 3020),
    PTSZ(cuMemsetD32Async, , 3020),
    PTDS(cuMemsetD32, _v2, 3020),
    PTSZ(cuMemsetD8Async, , 3020),
    PTDS(cuMemsetD8, _v2, 3020),
    PLAIN(cuModuleGetFunction, , 2000),
    PLAIN(cuModuleLoadData, , 2000),
    PLAIN(cuModuleUnload, , 2000),
    PLAIN(cuPointerGetAttribute, , 4000),
    PLAIN(cuPointerGetAttributes, , 7000),
    PLAIN(cuPointerSetAttribute, , 6000),
    PTSZ(cuStreamBeginCapture, _v2, 10010),
    PLAIN(cuStreamCreate, , 2000),
    PLAIN(cuStreamCreateWithPriority, , 5050),
    PLAIN(cuStreamDestroy, _v2, 4000),
    PTSZ(cuStreamEndCapture, , 10000),
    PTSZ(cuStreamGetCtx, , 9020),
    PTSZ(cuStreamGetCtx, _v2, 12050),
    PTSZ(cuStreamGetFlags, , 5050),
    PTSZ(cuStreamGetId, , 12000),
    PTSZ(cuStreamIsCapturing, , 10000),
    PTSZ(cuStreamQuery, , 2000),
    PTSZ(cuStreamSynchronize, , 2000),
    PTSZ(cuStreamWaitEvent, , 3020),
    PTSZ(cuStreamWaitValue32, _v2, 11070),
    PTSZ(cuStreamWriteValue32, _v2, 11070),
    PLAIN(cuTexObjectCreate, , 5000),
    PLAIN(cuTexObjectDestroy, , 5000),
    PLAIN(cuThreadExchangeStreamCaptureMode, , 10010),
};

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status)
{
    REQUIRE(name && function && version <= get_driver_version(), INVALID_VALUE);
    REQUIRE(flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, INVALID_VALUE);
    bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, known = false;
    *function = NULL;
    for (const struct entry *entry = entries; entry < entries + COUNT_OF(entries); entry++) {
        if (strcmp(entry->name, name) != 0)
            continue;
        known = true;
        if (entry->version <= version)
            *function = per_thread && entry->per_thread ? entry->per_thread : entry->legacy;
    }
    if (status)
        *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS
                  : known   ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
                            : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags)
{
    CHECK(cuGetProcAddress_v2(name, function, version, flags, NULL));
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

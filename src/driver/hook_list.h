// The driver calls that the interposer wraps. Polls such as cuEventQuery are left alone: programs
// spin on them, and they explain nothing.
//
//   ONE(name, suffix, version, arity, fields of struct hook...)
//   TWO(name, suffix, per-thread suffix, version, arity, fields...)
//
// "cu", the name and the suffixes make the exported symbol. `version` is the one to ask
// cuGetProcAddress for. `arity` is 6 for a call whose arguments all fit in registers.
#pragma once

// clang-format off
#define HOOK_LIST(ONE, TWO) \
    ONE(Init, , 2000, 6, .kind = CALL_INIT) \
    ONE(DevicePrimaryCtxRetain, , 7000, 6, .kind = CALL_INIT) \
    ONE(CtxCreate, _v2, 3020, 6, .kind = CALL_INIT) \
    ONE(CtxCreate, _v3, 11040, 6, .kind = CALL_INIT) \
    ONE(CtxCreate, _v4, 12050, 6, .kind = CALL_INIT) \
    ONE(CtxDestroy, _v2, 4000, 6, .kind = CALL_TEARDOWN) \
    ONE(DevicePrimaryCtxReset, , 7000, 6, .kind = CALL_TEARDOWN) \
    ONE(DevicePrimaryCtxReset, _v2, 11000, 6, .kind = CALL_TEARDOWN) \
    ONE(DevicePrimaryCtxRelease, _v2, 11000, 6, .kind = CALL_TEARDOWN) \
    \
    ONE(ModuleLoad, , 2000, 6, .kind = CALL_LOAD, .effect = LOADS_FILE) \
    ONE(ModuleLoadData, , 2000, 6, .kind = CALL_LOAD, .effect = LOADS_IMAGE) \
    ONE(ModuleLoadDataEx, , 2010, 6, .kind = CALL_LOAD, .effect = LOADS_IMAGE) \
    ONE(ModuleLoadFatBinary, , 2000, 6, .kind = CALL_LOAD, .effect = LOADS_IMAGE) \
    ONE(LibraryLoadData, , 12000, 8, .kind = CALL_LOAD, .effect = LOADS_IMAGE) \
    ONE(LibraryLoadFromFile, , 12000, 8, .kind = CALL_LOAD, .effect = LOADS_FILE) \
    ONE(LibraryGetModule, , 12000, 6, .kind = CALL_LOAD, .effect = DERIVES_HANDLE) \
    ONE(KernelGetFunction, , 12000, 6, .kind = CALL_LOAD, .effect = DERIVES_HANDLE) \
    ONE(LibraryGetKernel, , 12000, 6, .kind = CALL_LOAD, .effect = NAMES_KERNEL) \
    ONE(ModuleGetFunction, , 2000, 6, .kind = CALL_LOAD, .effect = NAMES_KERNEL) \
    ONE(LinkAddData, _v2, 6050, 8, .kind = CALL_LOAD) \
    ONE(LinkComplete, , 5050, 6, .kind = CALL_LOAD) \
    \
    ONE(MemAlloc, _v2, 3020, 6, ALLOCATES(MEM_DEVICE), .bytes = 2) \
    ONE(MemAllocPitch, _v2, 3020, 6, ALLOCATES(MEM_DEVICE), .bytes = 3, .rows = 4) \
    ONE(MemAllocManaged, , 6000, 6, ALLOCATES(MEM_MANAGED), .bytes = 2) \
    ONE(MemAllocHost, _v2, 3020, 6, ALLOCATES(MEM_PINNED), .bytes = 2) \
    ONE(MemHostAlloc, , 2020, 6, ALLOCATES(MEM_PINNED), .bytes = 2) \
    ONE(MemCreate, , 10020, 6, ALLOCATES(MEM_DEVICE), .bytes = 2) \
    ONE(ArrayCreate, _v2, 3020, 6, ALLOCATES(MEM_DEVICE)) \
    ONE(Array3DCreate, _v2, 3020, 6, ALLOCATES(MEM_DEVICE)) \
    ONE(MemHostRegister, _v2, 6050, 6, .kind = CALL_ALLOCATE, .memory = MEM_PINNED, .object = 1, .bytes = 2, .pointer = 1) \
    TWO(MemAllocAsync, , _ptsz, 11020, 6, ALLOCATES(MEM_DEVICE), .bytes = 2, .stream = 3) \
    TWO(MemAllocFromPoolAsync, , _ptsz, 11020, 6, ALLOCATES(MEM_DEVICE), .bytes = 2, .stream = 4) \
    ONE(MemFree, _v2, 3020, 6, .kind = CALL_FREE, .object = 1) \
    ONE(MemFreeHost, , 2000, 6, .kind = CALL_FREE, .object = 1) \
    ONE(MemHostUnregister, , 4000, 6, .kind = CALL_FREE, .object = 1, .pointer = 1) \
    ONE(MemRelease, , 10020, 6, .kind = CALL_FREE, .object = 1) \
    ONE(ArrayDestroy, , 2000, 6, .kind = CALL_FREE, .object = 1) \
    TWO(MemFreeAsync, , _ptsz, 11020, 6, .kind = CALL_FREE, .object = 1, .stream = 2, .pointer = 1, .exports = true) \
    \
    TWO(Memcpy, , _ptds, 4000, 6, COPIES(COPY_UNKNOWN, 3)) \
    TWO(MemcpyAsync, , _ptsz, 4000, 6, COPIES(COPY_UNKNOWN, 3), .stream = 4) \
    TWO(MemcpyHtoD, _v2, _ptds, 3020, 6, COPIES(COPY_H2D, 3), .host = 2) \
    TWO(MemcpyHtoDAsync, _v2, _ptsz, 3020, 6, COPIES(COPY_H2D, 3), .host = 2, .stream = 4) \
    TWO(MemcpyDtoH, _v2, _ptds, 3020, 6, COPIES(COPY_D2H, 3), .host = 1) \
    TWO(MemcpyDtoHAsync, _v2, _ptsz, 3020, 6, COPIES(COPY_D2H, 3), .host = 1, .stream = 4) \
    TWO(MemcpyDtoD, _v2, _ptds, 3020, 6, COPIES(COPY_D2D, 3)) \
    TWO(MemcpyDtoDAsync, _v2, _ptsz, 3020, 6, COPIES(COPY_D2D, 3), .stream = 4) \
    TWO(MemcpyHtoA, _v2, _ptds, 3020, 6, COPIES(COPY_H2D, 4), .host = 3) \
    TWO(MemcpyHtoAAsync, _v2, _ptsz, 3020, 6, COPIES(COPY_H2D, 4), .host = 3, .stream = 5) \
    TWO(MemcpyAtoH, _v2, _ptds, 3020, 6, COPIES(COPY_D2H, 4), .host = 1) \
    TWO(MemcpyAtoHAsync, _v2, _ptsz, 3020, 6, COPIES(COPY_D2H, 4), .host = 1, .stream = 5) \
    TWO(MemcpyDtoA, _v2, _ptds, 3020, 6, COPIES(COPY_D2D, 4)) \
    TWO(MemcpyAtoD, _v2, _ptds, 3020, 6, COPIES(COPY_D2D, 4)) \
    TWO(MemcpyAtoA, _v2, _ptds, 3020, 6, COPIES(COPY_D2D, 5)) \
    TWO(MemcpyPeer, , _ptds, 4000, 6, COPIES(COPY_PEER, 5)) \
    TWO(MemcpyPeerAsync, , _ptsz, 4000, 6, COPIES(COPY_PEER, 5), .stream = 6) \
    TWO(Memcpy2D, _v2, _ptds, 3020, 6, COPIES_AS(LAYOUT_2D)) \
    TWO(Memcpy2DUnaligned, _v2, _ptds, 3020, 6, COPIES_AS(LAYOUT_2D)) \
    TWO(Memcpy2DAsync, _v2, _ptsz, 3020, 6, COPIES_AS(LAYOUT_2D), .stream = 2) \
    TWO(Memcpy3D, _v2, _ptds, 3020, 6, COPIES_AS(LAYOUT_3D)) \
    TWO(Memcpy3DAsync, _v2, _ptsz, 3020, 6, COPIES_AS(LAYOUT_3D), .stream = 2) \
    TWO(Memcpy3DPeer, , _ptds, 4000, 6, COPIES_AS(LAYOUT_3D)) \
    TWO(Memcpy3DPeerAsync, , _ptsz, 4000, 6, COPIES_AS(LAYOUT_3D), .stream = 2) \
    TWO(MemcpyBatchAsync, , _ptsz, 12080, 9, COPIES_AS(LAYOUT_BATCH), .stream = 9) \
    TWO(MemcpyBatchAsync, _v2, _ptsz, 13000, 8, COPIES_AS(LAYOUT_BATCH), .stream = 8) \
    TWO(Memcpy3DBatchAsync, , _ptsz, 12080, 6, COPIES_AS(LAYOUT_3D_BATCH), .stream = 5) \
    TWO(Memcpy3DBatchAsync, _v2, _ptsz, 13000, 6, COPIES_AS(LAYOUT_3D_BATCH), .stream = 4) \
    \
    TWO(MemsetD8, _v2, _ptds, 3020, 6, SETS(0, 3)) \
    TWO(MemsetD16, _v2, _ptds, 3020, 6, SETS(1, 3)) \
    TWO(MemsetD32, _v2, _ptds, 3020, 6, SETS(2, 3)) \
    TWO(MemsetD8Async, , _ptsz, 3020, 6, SETS(0, 3), .stream = 4) \
    TWO(MemsetD16Async, , _ptsz, 3020, 6, SETS(1, 3), .stream = 4) \
    TWO(MemsetD32Async, , _ptsz, 3020, 6, SETS(2, 3), .stream = 4) \
    TWO(MemsetD2D8, _v2, _ptds, 3020, 6, SETS(0, 4), .rows = 5) \
    TWO(MemsetD2D16, _v2, _ptds, 3020, 6, SETS(1, 4), .rows = 5) \
    TWO(MemsetD2D32, _v2, _ptds, 3020, 6, SETS(2, 4), .rows = 5) \
    TWO(MemsetD2D8Async, , _ptsz, 3020, 6, SETS(0, 4), .rows = 5, .stream = 6) \
    TWO(MemsetD2D16Async, , _ptsz, 3020, 6, SETS(1, 4), .rows = 5, .stream = 6) \
    TWO(MemsetD2D32Async, , _ptsz, 3020, 6, SETS(2, 4), .rows = 5, .stream = 6) \
    \
    TWO(LaunchKernel, , _ptsz, 4000, 11, .kind = CALL_LAUNCH, .object = 1, .stream = 9) \
    TWO(LaunchCooperativeKernel, , _ptsz, 9000, 10, .kind = CALL_LAUNCH, .object = 1, .stream = 9) \
    TWO(LaunchKernelEx, , _ptsz, 11060, 6, .kind = CALL_LAUNCH, .object = 2, .layout = LAYOUT_LAUNCH_CONFIG) \
    TWO(GraphLaunch, , _ptsz, 10000, 6, .kind = CALL_GRAPH, .stream = 2) \
    \
    TWO(StreamSynchronize, , _ptsz, 2000, 6, .kind = CALL_SYNC_STREAM, .stream = 1) \
    ONE(CtxSynchronize, , 2000, 6, .kind = CALL_SYNC_CONTEXT) \
    ONE(CtxSynchronize, _v2, 13000, 6, .kind = CALL_SYNC_CONTEXT) \
    ONE(EventSynchronize, , 2000, 6, .kind = CALL_SYNC_EVENT, .object = 1) \
    TWO(EventRecord, , _ptsz, 2000, 6, .kind = CALL_EVENT_RECORD, .object = 1, .stream = 2) \
    TWO(EventRecordWithFlags, , _ptsz, 11010, 6, .kind = CALL_EVENT_RECORD, .object = 1, .stream = 2) \
    TWO(StreamWaitEvent, , _ptsz, 3020, 6, .kind = CALL_EVENT_WAIT, .stream = 1, .object = 2) \
    \
    ONE(StreamCreate, , 2000, 6, .effect = CREATES_STREAM) \
    ONE(StreamCreateWithPriority, , 5050, 6, .effect = CREATES_STREAM) \
    TWO(StreamBeginCapture, _v2, _ptsz, 10010, 6, .effect = BEGINS_CAPTURE, .stream = 1) \
    TWO(StreamBeginCaptureToGraph, , _ptsz, 12030, 6, .effect = BEGINS_CAPTURE, .stream = 1) \
    TWO(StreamEndCapture, , _ptsz, 10000, 6, .effect = ENDS_CAPTURE, .stream = 1) \
    ONE(GraphInstantiateWithFlags, , 11040, 6, .kind = CALL_OTHER) \
    TWO(GraphInstantiateWithParams, , _ptsz, 12000, 6, .kind = CALL_OTHER) \
    TWO(LaunchHostFunc, , _ptsz, 10000, 6, .kind = CALL_ENQUEUE, .stream = 1) \
    TWO(StreamAddCallback, , _ptsz, 5000, 6, .kind = CALL_ENQUEUE, .stream = 1) \
    TWO(StreamWaitValue32, _v2, _ptsz, 11070, 6, .kind = CALL_ENQUEUE, .stream = 1) \
    TWO(StreamWaitValue64, _v2, _ptsz, 11070, 6, .kind = CALL_ENQUEUE, .stream = 1) \
    TWO(MemPrefetchAsync, , _ptsz, 8000, 6, .kind = CALL_ENQUEUE, .bytes = 2, .stream = 4) \
    TWO(MemPrefetchAsync, _v2, _ptsz, 12020, 6, .kind = CALL_ENQUEUE, .bytes = 2, .stream = 5) \
    TWO(MemPrefetchBatchAsync, , _ptsz, 13000, 8, .kind = CALL_ENQUEUE, .stream = 8) \
    TWO(MemDiscardAndPrefetchBatchAsync, , _ptsz, 13000, 8, .kind = CALL_ENQUEUE, .stream = 8) \
    ONE(MemMap, , 10020, 6, .bytes = 2) \
    ONE(MemSetAccess, , 10020, 6, .bytes = 2) \
    ONE(MemUnmap, , 10020, 6, .bytes = 2) \
    ONE(ModuleUnload, , 2000, 6, .kind = CALL_OTHER) \
    ONE(TexObjectCreate, , 5000, 6, .kind = CALL_OTHER, .pointer = 2) \
    \
    ONE(LibraryGetGlobal, , 12000, 6, IF_SLOW(CALL_LOAD)) \
    ONE(LibraryGetManaged, , 12000, 6, IF_SLOW(CALL_LOAD)) \
    ONE(ModuleGetGlobal, _v2, 3020, 6, IF_SLOW(CALL_LOAD)) \
    ONE(FuncGetAttribute, , 2020, 6, IF_SLOW(CALL_LOAD)) \
    ONE(FuncSetAttribute, , 9000, 6, IF_SLOW(CALL_LOAD)) \
    ONE(KernelGetAttribute, , 12000, 6, IF_SLOW(CALL_LOAD)) \
    ONE(KernelSetAttribute, , 12000, 6, IF_SLOW(CALL_LOAD)) \
    ONE(OccupancyMaxActiveBlocksPerMultiprocessorWithFlags, , 7000, 6, IF_SLOW(CALL_LOAD)) \
    ONE(CtxSetLimit, , 3010, 6, IF_SLOW(CALL_OTHER)) \
    ONE(CtxEnablePeerAccess, , 4000, 6, IF_SLOW(CALL_OTHER)) \
    ONE(MemGetInfo, _v2, 3020, 6, IF_SLOW(CALL_OTHER)) \
    ONE(MemPoolTrimTo, , 11020, 6, IF_SLOW(CALL_OTHER)) \
    ONE(StreamDestroy, _v2, 4000, 6, IF_SLOW(CALL_OTHER)) \
    ONE(GraphExecUpdate, _v2, 12000, 6, IF_SLOW(CALL_OTHER)) \
    ONE(GraphExecDestroy, , 10000, 6, IF_SLOW(CALL_OTHER)) \
    ONE(CtxSetCurrent, , 4000, 6, IF_SLOW(CALL_OTHER), .effect = SWITCHES_CONTEXT) \
    ONE(CtxPushCurrent, _v2, 4000, 6, IF_SLOW(CALL_OTHER), .effect = SWITCHES_CONTEXT) \
    ONE(CtxPopCurrent, _v2, 4000, 6, IF_SLOW(CALL_OTHER), .effect = SWITCHES_CONTEXT) \
    \
    /* FIRST_BOOST_ONLY_HOOK: these could observe a cached allocation, or need its memory. */ \
    ONE(PointerGetAttribute, , 4000, 6, IF_SLOW(CALL_OTHER), .pointer = 3) \
    ONE(PointerGetAttributes, , 7000, 6, IF_SLOW(CALL_OTHER), .pointer = 4) \
    ONE(PointerSetAttribute, , 6000, 6, IF_SLOW(CALL_OTHER), .pointer = 3, .exports = true) \
    ONE(IpcGetMemHandle, , 4010, 6, IF_SLOW(CALL_OTHER), .pointer = 2, .exports = true) \
    ONE(MemGetHandleForAddressRange, , 11070, 6, IF_SLOW(CALL_OTHER), .pointer = 2, .exports = true) \
    ONE(MemGetAddressRange, _v2, 3020, 6, IF_SLOW(CALL_OTHER), .pointer = 3) \
    ONE(MemHostGetDevicePointer, _v2, 3020, 6, IF_SLOW(CALL_OTHER), .pointer = 2) \
    ONE(MemHostGetFlags, , 2030, 6, IF_SLOW(CALL_OTHER), .pointer = 2) \
    ONE(ArrayGetDescriptor, _v2, 3020, 6, IF_SLOW(CALL_OTHER), .pointer = 2) \
    ONE(Array3DGetDescriptor, _v2, 3020, 6, IF_SLOW(CALL_OTHER), .pointer = 2) \
    ONE(SurfObjectCreate, , 5000, 6, IF_SLOW(CALL_OTHER), .pointer = 2) \
    ONE(MipmappedArrayCreate, , 5000, 6, IF_SLOW(CALL_OTHER)) \
    ONE(FuncLoad, , 12040, 6, IF_SLOW(CALL_LOAD)) \
    TWO(GraphUpload, , _ptsz, 11010, 6, IF_SLOW(CALL_OTHER)) \
    ONE(CtxDetach, , 2000, 6, IF_SLOW(CALL_TEARDOWN)) \
    ONE(DevicePrimaryCtxRelease, , 7000, 6, IF_SLOW(CALL_TEARDOWN))
// clang-format on

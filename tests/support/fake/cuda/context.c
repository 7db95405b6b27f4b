#include "driver.h"

static CUcontext primaries[MAX_DEVICES];
static _Thread_local CUcontext stack[32];
static _Thread_local size_t depth;

CUcontext context_current(void)
{
    return depth ? stack[depth - 1] : NULL;
}

static CUresult push(CUcontext context)
{
    REQUIRE(context, INVALID_CONTEXT);
    REQUIRE(depth < COUNT_OF(stack), OUT_OF_MEMORY);
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

// NULL stands for the current context.
static CUresult resolve(CUcontext *context)
{
    *context = *context ? *context : context_current();
    REQUIRE(*context, INVALID_CONTEXT);
    REQUIRE((*context)->object.kind == CONTEXT, CONTEXT_IS_DESTROYED);
    return CUDA_SUCCESS;
}

static CUcontext create(CUdevice device)
{
    CUcontext context = object_new(CONTEXT, sizeof *context, NULL);
    context->device = device;
    context->legacy = stream_new(context, 0);
    return context;
}

// A primary context keeps its handle through this, and comes back when it is next retained.
static void destroy(CUcontext context)
{
    queue_wait_context(context);
    memory_release_context(context);
    context->object.kind = DESTROYED;
    context->object.id = object_next_id();
    context->error = CUDA_SUCCESS;
    context->peers = 0;
    context->streams = context->all_work = NULL;
    context->legacy = stream_new(context, 0);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER(NEEDS_INIT);
    CHECK(device_check(device));
    if (!primaries[device])
        primaries[device] = create(device);
    *context = primaries[device];
    (*context)->object.kind = CONTEXT;
    (*context)->retains++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    ENTER(NEEDS_INIT);
    CHECK(device_check(device));
    REQUIRE(primaries[device] && primaries[device]->retains > 0, INVALID_CONTEXT);
    if (--primaries[device]->retains == 0)
        destroy(primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    ENTER(NEEDS_INIT);
    CHECK(device_check(device));
    if (primaries[device])
        destroy(primaries[device]);
    return CUDA_SUCCESS;
}

// The runtime asks for this form, which is a function of its own in the real driver too.
#undef cuDevicePrimaryCtxReset
CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    return cuDevicePrimaryCtxReset_v2(device);
}

#undef cuDevicePrimaryCtxRelease
CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    return cuDevicePrimaryCtxRelease_v2(device);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    ENTER(NEEDS_INIT);
    CHECK(device_check(device));
    *flags = 0;
    *active = primaries[device] && primaries[device]->object.kind == CONTEXT;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    ENTER(NEEDS_INIT);
    CHECK(device_check(device));
    return push(*context = create(device));
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinities, int count,
                        unsigned flags, CUdevice device)
{
    return cuCtxCreate_v2(context, flags, device);
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *options, unsigned flags,
                        CUdevice device)
{
    return cuCtxCreate_v2(context, flags, device);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    ENTER(NEEDS_INIT);
    REQUIRE(context && context != primaries[context->device], INVALID_CONTEXT);
    CHECK(resolve(&context));
    destroy(context);
    depth -= context == call.context;
    return CUDA_SUCCESS;
}

// Without cuCtxAttach, the usage count is always 1.
CUresult cuCtxDetach(CUcontext context)
{
    REQUIRE(context == context_current(), INVALID_CONTEXT);
    return cuCtxDestroy_v2(context);
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER(NEEDS_INIT);
    *context = call.context;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ENTER(NEEDS_INIT);
    depth -= depth > 0;
    return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    ENTER(NEEDS_INIT);
    return push(context);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    ENTER(NEEDS_INIT);
    REQUIRE(depth > 0, INVALID_CONTEXT);
    depth--;
    if (context)
        *context = call.context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned *flags)
{
    ENTER(NEEDS_INIT);
    *flags = CU_CTX_SCHED_AUTO;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    ENTER(NEEDS_INIT);
    CHECK(resolve(&context));
    *id = context->object.id;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context)
{
    ENTER(NEEDS_INIT);
    CHECK(resolve(&context));
    *device = context->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    return cuCtxGetDevice_v2(device, NULL);
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
    ENTER_REPORTED(NEEDS_INIT, cuCtxSynchronize_v2, context);
    CHECK(resolve(&context));
    for (CUstream stream = context->streams; stream; stream = stream->next)
        CHECK(capture_forbid(stream));
    return queue_wait_context(context);
}

CUresult cuCtxSynchronize(void)
{
    return cuCtxSynchronize_v2(NULL);
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    CHECK(resolve(&peer));
    REQUIRE(peer->device != call.context->device, INVALID_DEVICE);
    REQUIRE(!(call.context->peers & 1U << peer->device), PEER_ACCESS_ALREADY_ENABLED);
    call.context->peers |= 1U << peer->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxDisablePeerAccess(CUcontext peer)
{
    ENTER(NEEDS_CONTEXT);
    CHECK(resolve(&peer));
    REQUIRE(call.context->peers & 1U << peer->device, PEER_ACCESS_NOT_ENABLED);
    call.context->peers &= ~(1U << peer->device);
    return CUDA_SUCCESS;
}

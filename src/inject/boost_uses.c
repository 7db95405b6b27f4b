#include "inject/boost_uses.h"

#include "inject/arguments.h"
#include "inject/boost_drain.h"

#include <stddef.h>

// RDMA libraries key their registrations on these, and no two allocations may have the same id.
static bool queries_identity(const CUpointer_attribute *attributes, unsigned count)
{
    for (unsigned i = 0; attributes && i < count; i++)
        if (attributes[i] == CU_POINTER_ATTRIBUTE_P2P_TOKENS ||
            attributes[i] == CU_POINTER_ATTRIBUTE_BUFFER_ID ||
            attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID)
            return true;
    return false;
}

bool boost_uses_is_export(const struct invocation *call)
{
    const word *arguments = call->arguments;
    if (call->id == HOOK_PointerGetAttribute)
        return queries_identity(&(CUpointer_attribute){(unsigned)arguments[2]}, 1);
    if (call->id == HOOK_PointerGetAttributes)
        return queries_identity((const void *)arguments[2], (unsigned)arguments[1]);
    return hooks[call->id].exports;
}

struct allocation boost_uses_note_pointer(const struct invocation *call)
{
    word address = call->arguments[hooks[call->id].pointer];
    if (address && (call->id == HOOK_TexObjectCreate || call->id == HOOK_SurfObjectCreate))
        address = ((const CUDA_RESOURCE_DESC *)address)->res.linear.devPtr; // or the array's handle
    return allocator_note_use(address, boost_uses_is_export(call), NULL);
}

static word select_address(CUmemorytype type, const void *host, CUdeviceptr device, CUarray array)
{
    return type == CU_MEMORYTYPE_HOST    ? (word)host
           : type == CU_MEMORYTYPE_ARRAY ? (word)array
                                         : device;
}

// CUDA_MEMCPY2D and CUDA_MEMCPY3D have the same names for these fields.
#define GET_ADDRESS(copy, side)                                                        \
    select_address((copy)->side##MemoryType, (copy)->side##Host, (copy)->side##Device, \
                   (copy)->side##Array)

static void note_pair(word first, word second, bool is_exported, CUcontext user)
{
    allocator_note_use(first, is_exported, user);
    allocator_note_use(second, is_exported, user);
}

void boost_uses_note_transfer(const struct invocation *call)
{
    const struct hook *hook = &hooks[call->id];
    const word *arguments = call->arguments;
    const CUDA_MEMCPY2D *plane = (const void *)arguments[1];
    const CUDA_MEMCPY3D *volume = (const void *)arguments[1];
    const CUDA_MEMCPY3D_BATCH_OP *operations = (const void *)arguments[2];
    const word *targets = (const void *)arguments[1], *sources = (const void *)arguments[2];

    // A wait for a block's context does not cover a copy in another context's stream.
    CUcontext user = NULL;
    bool is_exported =
        drain_count_contexts() > 1 &&
        cuda.StreamGetCtx((CUstream)arguments_get_stream(call), &user) != CUDA_SUCCESS;
    switch (hook->layout) {
    case LAYOUT_2D:
        if (plane)
            note_pair(GET_ADDRESS(plane, dst), GET_ADDRESS(plane, src), is_exported, user);
        break;
    case LAYOUT_3D:
        if (volume)
            note_pair(GET_ADDRESS(volume, dst), GET_ADDRESS(volume, src), is_exported, user);
        break;
    case LAYOUT_BATCH:
        for (size_t i = 0; targets && sources && i < arguments[4]; i++)
            note_pair(targets[i], sources[i], is_exported, user);
        break;
    case LAYOUT_3D_BATCH:
        for (size_t i = 0; operations && i < arguments[1]; i++)
            note_pair(operations[i].dst.op.ptr.ptr, operations[i].src.op.ptr.ptr, is_exported,
                      user);
        break;
    default:
        // A copy's arguments before its size are addresses, offsets and contexts. An empty copy may
        // name the end of an allocation, and so the start of the next.
        for (int i = 1; arguments[hook->bytes] && i < (hook->kind == CALL_COPY ? hook->bytes : 2);
             i++)
            allocator_note_use(arguments[i], is_exported, user);
    }
}

#include "inject/driver_exports.h"

#include "inject/boost.h"
#include "inject/cupti_session.h"
#include "inject/driver_binding.h"
#include "inject/loaded_objects.h"
#include "inject/recorder.h"
#include "inject/runtime.h"

#include <string.h>

__attribute__((cold)) static bool bind_driver(void)
{
    boost_get_counters();
    if (!driver_binding_bind())
        return false;
    boost_mark_driver_loaded();
    return true;
}

// Records or boosts the call if that was requested, and executes it. Returns its CUresult.
__attribute__((noinline)) static int dispatch_call(const struct invocation *call)
{
    if (runtime_reentrancy_guard || (!driver_get_proc_address && !bind_driver()))
        return driver_binding_call(call);
    if (call->id < FIRST_BOOST_ONLY_HOOK && (runtime_current_thread || runtime_is_recording()))
        return recorder_record_call(call);
    return boost_call_unrecorded(call);
}

// A wrapper declares no stack argument that its caller does not pass: it could write to the slot.
#define PARAMETERS_6 word a, word b, word c, word d, word e, word f
#define PARAMETERS_8 PARAMETERS_6, word g, word h
#define PARAMETERS_9 PARAMETERS_8, word i
#define PARAMETERS_10 PARAMETERS_9, word j
#define PARAMETERS_11 PARAMETERS_10, word k
#define ARGUMENTS_6 a, b, c, d, e, f
#define ARGUMENTS_8 ARGUMENTS_6, g, h
#define ARGUMENTS_9 ARGUMENTS_8, i
#define ARGUMENTS_10 ARGUMENTS_9, j
#define ARGUMENTS_11 ARGUMENTS_10, k

#define WRAPPER(symbol, arity)                                                                   \
    int wrap_##symbol(PARAMETERS_##arity) INJECT_EXPORT_AS("cu" #symbol);                        \
    int wrap_##symbol(PARAMETERS_##arity)                                                        \
    {                                                                                            \
        return dispatch_call(                                                                    \
            &(struct invocation){HOOK_##symbol, __builtin_dwarf_cfa(), {0, ARGUMENTS_##arity}}); \
    }

#define ONE(name, suffix, version, arity, ...) WRAPPER(name##suffix, arity)
#define TWO(name, suffix, per_thread, version, arity, ...) \
    WRAPPER(name##suffix, arity) WRAPPER(name##suffix##per_thread, arity)
HOOK_LIST(ONE, TWO)
#undef ONE
#undef TWO

#define ONE(name, suffix, ...) wrap_##name##suffix,
#define TWO(name, suffix, per_thread, ...) wrap_##name##suffix, wrap_##name##suffix##per_thread,
static void *const wrappers[HOOK_COUNT] = {HOOK_LIST(ONE, TWO)};

#undef cuGetProcAddress
INJECT_EXPORT CUresult cuGetProcAddress(const char *name, void **function, int version,
                                        cuuint64_t flags);

// The runtime finds every entry point through this function, and first of all the function itself.
INJECT_EXPORT CUresult cuGetProcAddress_v2(const char *name, void **function, int version,
                                           cuuint64_t flags, CUdriverProcAddressQueryResult *status)
{
    PFN_cuGetProcAddress_v12000 real = driver_get_proc_address;
    if (!real && !bind_driver()) {
        real = loaded_objects_find_shadowed_symbol("cuGetProcAddress_v2");
        return real ? real(name, function, version, flags, status) : CUDA_ERROR_NOT_FOUND;
    }
    real = driver_get_proc_address;
    cupti_session_note_runtime_version(version);
    CUresult result = real(name, function, version, flags, status);
    if (result != CUDA_SUCCESS || !*function)
        return result;
    if (strcmp(name, "cuGetProcAddress") == 0) {
        *function = version >= 12000 ? (void *)cuGetProcAddress_v2 : (void *)cuGetProcAddress;
        return result;
    }
    // Wrap only a function that the driver also returns for a known version: a newer one may take
    // other arguments.
    for (int id = 0; id < HOOK_COUNT; id++) {
        void *known = NULL;
        if (strcmp(name, hooks[id].name) == 0 &&
            real(name, &known, hooks[id].version,
                 hooks[id].per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                                      : CU_GET_PROC_ADDRESS_LEGACY_STREAM,
                 NULL) == CUDA_SUCCESS &&
            known == *function) {
            // The address that a foreign hook takes of its own export resolves to our wrapper.
            if (known != wrappers[id])
                driver_functions[id] = known;
            *function = wrappers[id];
            break;
        }
    }
    return result;
}

// CUDA 11's form, which reports a missing function as an error.
CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags)
{
    if (!driver_get_proc_address && !bind_driver()) {
        PFN_cuGetProcAddress_v11030 real = loaded_objects_find_shadowed_symbol("cuGetProcAddress");
        return real ? real(name, function, version, flags) : CUDA_ERROR_NOT_FOUND;
    }
    CUresult result = cuGetProcAddress_v2(name, function, version, flags, NULL);
    return result == CUDA_SUCCESS && !*function ? CUDA_ERROR_NOT_FOUND : result;
}

void *driver_exports_find(const char *name)
{
    int id = hooks_find_symbol(name);
    if (id >= 0)
        return wrappers[id];
    return strcmp(name, "cuGetProcAddress_v2") == 0 ? (void *)cuGetProcAddress_v2
           : strcmp(name, "cuGetProcAddress") == 0  ? (void *)cuGetProcAddress
                                                    : NULL;
}

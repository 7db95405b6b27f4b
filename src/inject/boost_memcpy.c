#include "inject/boost_memcpy.h"

#include "copy/engine.h"
#include "inject/boost.h"
#include "inject/boost_copies.h"
#include "inject/driver_binding.h"
#include "inject/loaded_objects.h"
#include "inject/runtime.h"

#include <string.h>

static const char MODULE_INIT_FUNCTION[] = "PyInit__safetensors_rust";

__attribute__((noinline)) static bool try_engine(void *to, const void *from, size_t bytes)
{
    if (!driver_get_proc_address || runtime_reentrancy_guard)
        return false;
    struct copy_cost cost;
    runtime_reentrancy_guard = true;
    bool done = copy_engine_try_memcpy(to, from, bytes, &cost);
    runtime_reentrancy_guard = false;
    if (done)
        boost_copies_count(boost_get_counters(), bytes, &cost);
    return done;
}

static void *boost_memcpy(void *to, const void *from, size_t bytes)
{
    return bytes >= COPY_MIN_BYTES && try_engine(to, from, bytes) ? to : memcpy(to, from, bytes);
}

static void *select_memcpy(const struct loaded_object *object, const char *name, void *const *slot)
{
    (void)object, (void)slot;
    return strcmp(name, "memcpy") == 0 ? boost_memcpy : NULL;
}

void boost_memcpy_observe_lookup(const void *handle, const char *name)
{
    struct loaded_object module;
    if (strcmp(name, MODULE_INIT_FUNCTION) == 0 && boost_get_counters() &&
        loaded_objects_find_library("", ((const struct link_map *)handle)->l_ld, &module))
        loaded_object_rebind_imports(&module, select_memcpy);
}

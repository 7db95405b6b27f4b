// Executes the program's calls under `cuwhy boost`.
#pragma once

#include "inject/boost_counters.h"
#include "inject/pc_sampling.h"

// NULL unless the process runs under `cuwhy boost`. Needs no driver.
struct boost_counters *boost_get_counters(void);

// Set by boost_get_counters, which is called before the driver is bound.
extern bool boost_is_enabled;

int boost_execute(const struct invocation *call, bool *is_staged);

// Executes a call, and returns its CUresult. Sets `*is_staged` if the copy engine has performed it.
static inline int boost_call(const struct invocation *call, bool *is_staged)
{
    return boost_is_enabled ? boost_execute(call, is_staged) : pc_sampling_call(call);
}

// The same, for a call that is not recorded.
static inline int boost_call_unrecorded(const struct invocation *call)
{
    return boost_is_enabled ? boost_execute(call, &(bool){false}) : driver_binding_call(call);
}

// Tells `cuwhy boost`, if it is running, that this process has loaded a driver.
void boost_mark_driver_loaded(void);

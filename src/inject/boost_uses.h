// Tells the allocator which addresses a call passes to the driver.
#pragma once

#include "copy/allocator.h"
#include "inject/invocation.h"

// For a call with `hook->pointer`. Returns the live allocation that it names, or else zeros.
struct allocation boost_uses_note_pointer(const struct invocation *call);

// For a CALL_COPY or a CALL_MEMSET.
void boost_uses_note_transfer(const struct invocation *call);

// Whether the call, whose hook has a `pointer`, prevents the reuse of that allocation.
bool boost_uses_is_export(const struct invocation *call);

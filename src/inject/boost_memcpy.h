// safetensors loads a tensor to the GPU with a memcpy from its mapped file into pinned memory, and
// then an upload. That memcpy takes most of the time, so boost runs it on the engine's workers.
//
// Only that module's import is rebound: interposing memcpy would slow each call in the process.
#pragma once

// Called for each dlsym on a handle. Python looks up a module's init function before it runs any of
// the module's code.
void boost_memcpy_observe_lookup(const void *handle, const char *name);

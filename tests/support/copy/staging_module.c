// Stands in for safetensors' extension module, which fills pinned memory with memcpy.
#include <string.h>

void *PyInit__safetensors_rust(void *to, const void *from, size_t bytes);
void *PyInit_other(void *to, const void *from, size_t bytes);

void *PyInit__safetensors_rust(void *to, const void *from, size_t bytes)
{
    return memcpy(to, from, bytes);
}

void *PyInit_other(void *to, const void *from, size_t bytes)
{
    return memcpy(to, from, bytes);
}

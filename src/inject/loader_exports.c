// Interposes dlsym, so that a program gets our wrappers however it finds the driver or CUPTI, and
// dlopen, so that NVTX finds this library without the dynamic loader's lock.
//
// Both functions depend on their return address: dlsym for RTLD_NEXT and RTLD_DEFAULT, and dlopen
// for RUNPATH and $ORIGIN. So each export is a trampoline: it calls a selector with its two
// arguments, and jumps to the function that the selector returns.
#include "base/hash.h"
#include "inject/boost_memcpy.h"
#include "inject/cupti_copies.h"
#include "inject/cupti_exports.h"
#include "inject/driver_binding.h"
#include "inject/driver_exports.h"
#include "inject/environment.h"
#include "inject/loaded_objects.h"
#include "inject/runtime.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

// clang-format off
#if defined(__x86_64__)
#define LIBC_BASE_VERSION "GLIBC_2.2.5"
#define TRAMPOLINE_BODY(selector) \
    "endbr64\n" \
    "sub $24, %rsp\n .cfi_adjust_cfa_offset 24\n" \
    "mov %rdi, (%rsp)\n mov %rsi, 8(%rsp)\n" \
    "call " selector "\n" \
    "mov (%rsp), %rdi\n mov 8(%rsp), %rsi\n" \
    "add $24, %rsp\n .cfi_adjust_cfa_offset -24\n" \
    "jmp *%rax\n"
#elif defined(__aarch64__)
#define LIBC_BASE_VERSION "GLIBC_2.17"
#define TRAMPOLINE_BODY(selector) \
    "hint 34\n" /* bti c */ \
    "stp x0, x1, [sp, -32]!\n .cfi_adjust_cfa_offset 32\n" \
    "str x30, [sp, 16]\n .cfi_rel_offset x30, 16\n" \
    "bl " selector "\n" \
    "mov x16, x0\n" \
    "ldr x30, [sp, 16]\n .cfi_restore x30\n" \
    "ldp x0, x1, [sp], 32\n .cfi_adjust_cfa_offset -32\n" \
    "br x16\n"
#else
#error "the injected library supports x86-64 and AArch64"
#endif
#define EXPORT_TRAMPOLINE(name) \
    __asm__(".pushsection .text\n .p2align 4\n .globl " #name "\n .type " #name ", %function\n" \
            #name ":\n .cfi_startproc\n" TRAMPOLINE_BODY("select_" #name) ".cfi_endproc\n" \
            ".size " #name ", . - " #name "\n .popsection")
// clang-format on

typedef void *(*dlsym_function)(void *, const char *);

// Finds the next definition of `name`: libc's, or that of another interposer.
UNSANITIZED static void *find_next(const char *name, void *_Atomic *cache)
{
    if (!*cache) {
        dlsym_function libc_dlsym = dlvsym(RTLD_NEXT, "dlsym", LIBC_BASE_VERSION);
        *cache = libc_dlsym(RTLD_NEXT, name);
    }
    return *cache;
}

static void *_Atomic next_dlsym, *_Atomic next_dlopen;

// The hash of the file name that was last opened with RTLD_DEEPBIND, until its first dlsym.
static _Atomic uint64_t deep_bound_name;

// Set from a dlopen, which may load a second CUPTI, until the next dlsym on a handle.
static atomic_bool has_new_objects;

static void *get_own_symbol(void *handle, const char *name)
{
    (void)handle;
    return loaded_objects_get_own_symbol(name);
}

static void *find_wrapper(const char *name)
{
    void *wrapper = driver_exports_find(name);
    return wrapper ? wrapper : cupti_exports_find(name);
}

// Returns whether the wrapper of `name` calls `symbol`, and so can be returned in its place.
static bool bind_wrapper(const char *name, void *symbol)
{
    return driver_binding_calls(name, symbol) || cupti_exports_bind(name, symbol);
}

static void *find_redirected_symbol(void *handle, const char *name)
{
    (void)handle;
    return cupti_copies_find_redirected(name);
}

// dlsym for a name that has a wrapper, or is CUPTI's.
static void *resolve_wrapped_symbol(void *handle, const char *name)
{
    dlsym_function look_up = next_dlsym;
    void *wrapper = find_wrapper(name);
    loaded_objects_pin_retained();
    // The store keeps the last call from becoming a tail call, with the program as its caller.
    void *volatile symbol = cupti_copies_redirect(name, look_up(handle, name));
    // Programs probe for functions, and must not find one that only we define.
    if (!wrapper)
        return symbol;
    if (symbol == wrapper && !loaded_objects_find_shadowed_symbol(name))
        symbol = look_up(RTLD_NEXT, name);
    else if (symbol && bind_wrapper(name, symbol))
        symbol = wrapper;
    return symbol;
}

// "cu" and a capital, or the start of "cupti". This excludes libc's cuserid, which sanitizers look
// up.
UNSANITIZED static bool has_cuda_prefix(const char *name)
{
    return name[0] == 'c' && name[1] == 'u' &&
           (name[2] == 'p' || (name[2] >= 'A' && name[2] <= 'Z'));
}

__attribute__((used)) UNSANITIZED static void *select_dlsym(void *handle, const char *name)
{
    bool is_pseudo_handle = handle == RTLD_NEXT || handle == RTLD_DEFAULT;
    if (!is_pseudo_handle && handle == loaded_objects_get_own_handle())
        return get_own_symbol;
    void *next = find_next("dlsym", &next_dlsym);
    if (!is_pseudo_handle && deep_bound_name &&
        deep_bound_name == hash_text(basename(((const struct link_map *)handle)->l_name))) {
        deep_bound_name = 0;
        loaded_objects_redirect_imports(handle);
    }
    if (!is_pseudo_handle && has_new_objects && !runtime_reentrancy_guard) {
        has_new_objects = false;
        cupti_copies_redirect_imports();
    }
    if (!is_pseudo_handle)
        boost_memcpy_observe_lookup(handle, name);
    if (!has_cuda_prefix(name) || runtime_reentrancy_guard)
        return next;
    if (!find_wrapper(name))
        return name[2] != 'p'                         ? next
               : !is_pseudo_handle                    ? resolve_wrapped_symbol
               : find_redirected_symbol(handle, name) ? find_redirected_symbol
                                                      : next;
    // With a pseudo-handle, the loader itself finds our export where it is in the caller's scope.
    return is_pseudo_handle && loaded_objects_find_shadowed_symbol(name) ? next
                                                                         : resolve_wrapped_symbol;
}

__attribute__((used)) static void *select_dlopen(const char *path, int flags)
{
    has_new_objects = true;
    if (path && flags & RTLD_DEEPBIND)
        deep_bound_name = hash_text(basename(path));
    // libc's dlsym crashes on a handle that its dlopen has not prepared, so ours must come first.
    if (path && strcmp(basename(path), INJECT_LIBRARY_NAME) == 0 &&
        !loaded_objects_find_neighbor("dlsym", LOADED_BEFORE, &(struct loaded_object){0}))
        return loaded_objects_get_own_handle;
    return find_next("dlopen", &next_dlopen);
}

static void *resolve_versioned_symbol(void *handle, const char *name, const char *version)
{
    void *next = find_next("dlsym", &next_dlsym), *symbol = dlvsym(handle, name, version);
    return symbol == next ? loaded_objects_get_own_symbol("dlsym") : symbol;
}

static void *select_dlvsym(const struct loaded_object *object, const char *name, void *const *slot)
{
    (void)object, (void)slot;
    return strcmp(name, "dlvsym") == 0 ? resolve_versioned_symbol : NULL;
}

// A dlsym interposer earlier in LD_PRELOAD finds the next dlsym with dlvsym, which skips our
// unversioned export. Rebinding its dlvsym puts this library between it and libc.
__attribute__((constructor)) static void chain_earlier_interposer(void)
{
    struct loaded_object interposer;
    if (loaded_objects_find_neighbor("dlsym", LOADED_BEFORE, &interposer))
        loaded_object_rebind_imports(&interposer, select_dlvsym);
}

EXPORT_TRAMPOLINE(dlsym);
EXPORT_TRAMPOLINE(dlopen);

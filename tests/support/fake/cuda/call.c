// What every entry point goes through: start-up, injected faults, the lock and the observer.
#include "driver.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>

struct driver driver = {.lock = PTHREAD_MUTEX_INITIALIZER, .progress = PTHREAD_COND_INITIALIZER};

static struct {
    long calls, number;
    char name[48];
    CUresult number_error, name_error;
} faults;
static bool forked_after_init;
static _Thread_local bool next_is_per_thread;

void fake_cuda_fail_nth(long nth, CUresult error)
{
    pthread_mutex_lock(&driver.lock);
    faults.number = faults.calls + nth;
    faults.number_error = error;
    pthread_mutex_unlock(&driver.lock);
}

void fake_cuda_fail_name(const char *name, CUresult error)
{
    pthread_mutex_lock(&driver.lock);
    snprintf(faults.name, sizeof faults.name, "%.*s", name ? (int)strcspn(name, ":") : 0,
             name ? name : "");
    faults.name_error = error;
    pthread_mutex_unlock(&driver.lock);
}

long fake_cuda_call_count(void)
{
    pthread_mutex_lock(&driver.lock);
    long calls = faults.calls;
    pthread_mutex_unlock(&driver.lock);
    return calls;
}

bool fake_cuda_observe(const struct observer *observer)
{
    if (!driver.observer)
        driver.observer = observer;
    return driver.observer == observer;
}

void call_next_is_per_thread(void)
{
    next_is_per_thread = true;
}

uint32_t call_thread_id(void)
{
    static _Thread_local uint32_t id;
    return id ? id : (id = object_next_id());
}

static bool has_flags(enum needs needs, enum needs required)
{
    return (needs & required) == required;
}

static void notify_observer(const struct call *call, bool entering)
{
    if (call->api.id && call->observer->api_call)
        call->observer->api_call(entering, call->name, call->correlation, call->context,
                                 &call->api);
    else if (call->api.submits)
        call->observer->call(entering, call->name, call->correlation, call->context);
}

CUresult call_begin(struct call *call, const char *symbol, enum needs needs)
{
    static _Atomic uint32_t correlation;
    call->default_stream = next_is_per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    next_is_per_thread = false;
    REQUIRE(!forked_after_init, NOT_INITIALIZED);
    memcpy(call->name, symbol, MIN(strcspn(symbol, "_"), sizeof call->name - 1));
    call->context = context_current();
    call->correlation = ++correlation;
    call->api.submits = has_flags(needs, SUBMITS);
    if ((call->api.submits || call->api.id) && (call->observer = driver.observer))
        notify_observer(call, true);

    pthread_mutex_lock(&driver.lock);
    call->locked = true;
    if (++faults.calls == faults.number)
        CHECK(faults.number_error);
    if (strcmp(call->name, faults.name) == 0)
        CHECK(faults.name_error);
    REQUIRE(driver.ready || !has_flags(needs, NEEDS_INIT), NOT_INITIALIZED);
    if (!has_flags(needs, NEEDS_CONTEXT))
        return CUDA_SUCCESS;
    REQUIRE(call->context, INVALID_CONTEXT);
    while (driver.has_exclusive_free && call->context->waiting_free_count > 0)
        pthread_cond_wait(&driver.progress, &driver.lock);
    REQUIRE(call->context->object.kind == CONTEXT, CONTEXT_IS_DESTROYED);
    CHECK(call->context->error);
    return has_flags(needs, NEEDS_NO_CAPTURE) ? capture_forbid_unsafe(call->context) : CUDA_SUCCESS;
}

void call_end(struct call *call)
{
    if (call->locked)
        pthread_mutex_unlock(&driver.lock);
    if (call->observer)
        notify_observer(call, false);
}

static void disable_in_child(void)
{
    forked_after_init = true;
}

static void configure(void)
{
    driver.device_count = setting_device_count();
    driver.memory_bytes = (size_t)(setting("FAKE_CUDA_MEMORY_MIB", 4096) * MIB);
    driver.defers_pageable = setting("FAKE_CUDA_DEFER_PAGEABLE", 0);
    driver.has_exclusive_free = setting("FAKE_CUDA_EXCLUSIVE_FREE", 0);
    driver.link_bytes_per_ns = setting("FAKE_CUDA_LINK_GB_PER_S", 0);
    driver.coherent = setting("FAKE_CUDA_COHERENT", 0) != 0;
    pthread_atfork(NULL, NULL, disable_in_child);

    const char *fault = getenv("FAKE_CUDA_FAIL");
    if (!fault || !*fault)
        return;
    const char *code = strchr(fault, ':');
    CUresult error = code ? (CUresult)strtol(code + 1, NULL, 10) : CUDA_ERROR_UNKNOWN;
    if (isdigit((unsigned char)*fault))
        fake_cuda_fail_nth(strtol(fault, NULL, 10), error);
    else
        fake_cuda_fail_name(fault, error);
}

static void inject(void)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path && *path ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
    if (initialize)
        initialize();
}

CUresult cuInit(unsigned flags)
{
    static pthread_once_t configured = PTHREAD_ONCE_INIT, injected = PTHREAD_ONCE_INIT;
    static _Thread_local bool injecting; // the injected library may call cuInit itself
    pthread_once(&configured, configure);
    if (!injecting) {
        injecting = true;
        pthread_once(&injected, inject);
        injecting = false;
    }
    ENTER(NEEDS_NOTHING);
    REQUIRE(flags == 0, INVALID_VALUE);
    REQUIRE(driver.device_count > 0, NO_DEVICE);
    driver.ready = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    ENTER(NEEDS_NOTHING);
    *version = get_driver_version();
    return CUDA_SUCCESS;
}

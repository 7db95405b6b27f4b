#include "base/clock.h"
#include "driver.h"

struct CUevent_st {
    struct object object;
    unsigned flags;
    struct mark mark;    // of the latest record
    uint64_t generation; // counts records, so that only the latest sets the time
    int64_t time_ns;
    CUgraph capture; // if the latest record was captured
};

static bool is_pending(CUevent event)
{
    return event->mark.stream && event->mark.stream->completed < event->mark.count;
}

static CUresult check_not_captured(CUevent event)
{
    CHECK(object_check(event, EVENT));
    REQUIRE(!event->capture, CAPTURED_EVENT);
    return event->object.context->error;
}

static void stamp(const struct operation *operation)
{
    if (operation->record.event->generation == operation->record.generation)
        operation->record.event->time_ns = clock_now_ns();
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    *event = object_new(EVENT, sizeof **event, call.context);
    (*event)->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    ENTER(NEEDS_INIT);
    return object_destroy(event, EVENT);
}

static CUresult record(const struct call *call, CUevent event, CUstream stream)
{
    CHECK(stream_resolve(call, &stream));
    CHECK(object_check(event, EVENT));
    REQUIRE(event->object.context == stream->object.context, INVALID_HANDLE);
    CHECK(event->object.context->error);
    event->capture = stream->capture;
    if (stream->capture)
        return CUDA_SUCCESS;
    CHECK(queue_submit(
        call, stream,
        (struct operation){.finish = stamp, .record = {event, event->generation + 1}}));
    event->generation++;
    event->mark = (struct mark){stream, stream->submitted};
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ENTER(NEEDS_INIT);
    return record(&call, event, stream);
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags)
{
    ENTER(NEEDS_INIT);
    REQUIRE(flags == CU_EVENT_RECORD_DEFAULT, NOT_SUPPORTED);
    return record(&call, event, stream);
}

// The event gets a stream of its own, which waits for each busy stream.
CUresult cuCtxRecordEvent(CUcontext context, CUevent event)
{
    ENTER(NEEDS_INIT);
    CHECK(object_check(event, EVENT));
    REQUIRE(event->object.context == context, INVALID_HANDLE);
    for (CUstream stream = context->streams; stream; stream = stream->next)
        CHECK(capture_forbid(stream));
    if (!context->all_work)
        context->all_work = stream_new(context, CU_STREAM_NON_BLOCKING);
    for (CUstream stream = context->streams; stream; stream = stream->next)
        if (stream != context->all_work && stream->completed < stream->submitted)
            CHECK(queue_submit(&call, context->all_work,
                               (struct operation){.after = {stream, stream->submitted}}));
    event->mark = (struct mark){context->all_work, context->all_work->submitted};
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    ENTER(NEEDS_INIT);
    CHECK(check_not_captured(event));
    return is_pending(event) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTER(NEEDS_INIT);
    CHECK(check_not_captured(event));
    return queue_wait(event->mark);
}

CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end)
{
    ENTER(NEEDS_INIT);
    CHECK(check_not_captured(start));
    CHECK(check_not_captured(end));
    REQUIRE(start->generation && end->generation, INVALID_HANDLE);
    REQUIRE(start->object.context == end->object.context, INVALID_HANDLE);
    REQUIRE(!((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING), INVALID_HANDLE);
    REQUIRE(!is_pending(start) && !is_pending(end), NOT_READY);
    *milliseconds = (float)(end->time_ns - start->time_ns) / MILLISECOND;
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    return cuEventElapsedTime_v2(milliseconds, start, end);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    ENTER(NEEDS_INIT);
    CHECK(stream_resolve(&call, &stream));
    CHECK(object_check(event, EVENT));
    CHECK(stream->object.context->error);
    if (!event->capture)
        return queue_submit(&call, stream, (struct operation){.after = event->mark});
    // The stream joins the capture, whose nodes keep their order anyway.
    REQUIRE(capture_is_open(event->capture), INVALID_VALUE);
    REQUIRE(stream != stream->object.context->legacy, STREAM_CAPTURE_IMPLICIT);
    stream->capture = event->capture;
    return CUDA_SUCCESS;
}

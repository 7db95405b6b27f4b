// A server that finishes a request sooner only waits longer for the next one, unless its clients
// send that in response to the reply.
#pragma once

#include "analysis/graph/segment.h"

// The critical path's time, other than idle time, before the arrival of the last request. It is 0
// unless requests arrive at times of their own.
double request_arrivals_measure_bound_ns(const struct graph_segment *segment);

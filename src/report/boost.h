// The line that `boost` prints when the program has ended.
#pragma once

#include "inject/boost_counters.h"
#include "report/document.h"

// `saving_ns` is NAN if it is unknown.
void boost_fill_document(struct document *document, const struct boost_counters *counters,
                         double saving_ns);

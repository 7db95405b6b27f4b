// Predicts which allocations `cuwhy boost` would serve from its cache, and what that would save.
#pragma once

#include "analysis/explain/site_accumulator.h"

// An allocation or a free that the cache serves.
#define BOOST_CACHED_CALL_NS (2 * MICROSECOND)

// The freed blocks of one size and memory class.
struct cached_size {
    int64_t block_count, free_count, last_free_ns;
    bool is_admitted; // only a large pinned block is cached from its first free on
};

// Of one process. Zero it to start.
struct boost_cache_model {
    ARRAY(struct cached_size) sizes;
    struct map size_indexes;
};

struct boost_block {
    size_t size_index_plus_one; // 0 if the cache would not hold the block
    bool is_reused;
};

struct boost_block boost_cache_model_allocate(struct boost_cache_model *model,
                                              const struct analyzed_call *call);
void boost_cache_model_free(struct boost_cache_model *model, struct boost_block block,
                            const struct analyzed_call *call);
void boost_cache_model_clear(struct boost_cache_model *model);

// What boost would save of `call`, which allocates or frees `block`.
double boost_block_get_saving_ns(struct boost_block block, const struct analyzed_call *call);

#include "analysis/causes/boost_reuse.h"

#include "copy/allocation.h"

#include <stdlib.h>
#include <string.h>

static bool is_cacheable(const struct analyzed_call *call)
{
    const struct action *action = call->action;
    const char *name = action->driver_call ? action->driver_call : action->api;
    return !action->asynchronous && call->host.bytes <= ALLOCATOR_MAX_CACHED_BYTES &&
           (action->memory == MEM_DEVICE || action->memory == MEM_PINNED) &&
           !strstr(name, "Register") && !strstr(name, "MemCreate");
}

struct boost_block boost_cache_model_allocate(struct boost_cache_model *model,
                                              const struct analyzed_call *call)
{
    if (!is_cacheable(call))
        return (struct boost_block){0};
    // An array's size is not recorded, so its site stands for it.
    uint64_t site = call->host.bytes ? 0 : (uint64_t)call->group;
    size_t index = xmap_intern(&model->size_indexes, call->host.bytes,
                               site * MEMORY_CLASS_COUNT + (uint64_t)call->action->memory);
    struct cached_size *size = ARRAY_AT(&model->sizes, index);
    bool is_recent =
        size->last_free_ns && call->host.start - size->last_free_ns <= ALLOCATOR_TIMEOUT_NS;
    size->block_count = is_recent ? size->block_count : 0;
    bool is_small = call->host.bytes && call->host.bytes <= ALLOCATOR_MAX_SMALL_BYTES;
    size->is_admitted = is_small ? is_recent && size->free_count > 1
                                 : is_recent || call->action->memory == MEM_PINNED;
    bool is_reused = size->block_count > 0;
    size->block_count -= is_reused;
    return (struct boost_block){index + 1, is_reused};
}

void boost_cache_model_free(struct boost_cache_model *model, struct boost_block block,
                            const struct analyzed_call *call)
{
    if (!block.size_index_plus_one)
        return;
    struct cached_size *size = &model->sizes.items[block.size_index_plus_one - 1];
    size->block_count += size->is_admitted;
    size->free_count++;
    size->last_free_ns = call->host.end;
}

void boost_cache_model_clear(struct boost_cache_model *model)
{
    free(model->sizes.items);
    map_clear(&model->size_indexes);
}

double boost_block_get_saving_ns(struct boost_block block, const struct analyzed_call *call)
{
    return block.is_reused && !call_overlaps_kernels(call)
               ? (double)MAX(call->parts[PART_OVERHEAD] - BOOST_CACHED_CALL_NS, 0)
               : 0;
}

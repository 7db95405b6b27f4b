// The executable mappings of a sampled process.
#pragma once

#include "base/memory.h"
#include "base/repeated_cost.h"
#include "collector/sampler/elf_image.h"
#include "collector/sampler/remote_memory.h"

struct code_mapping {
    struct memory_mapping range; // owns its `path`
    bool is_opened, is_interpreter, is_user_code;
    struct elf_image *image; // NULL for generated code
    uint64_t bias, signature;
    uint32_t module_id;
    int64_t verified_ns;
};

struct address_space {
    struct remote_memory memory;
    char directory[24]; // /proc/PID
    ARRAY(struct code_mapping) mappings;
    int64_t next_reload_ns;
    struct repeated_cost reload_cost;
};

void address_space_init(struct address_space *space, int pid);
void address_space_free(struct address_space *space);

// Reads the mappings again, unless that was done too recently for its cost. Pointers to them then
// become invalid.
bool address_space_reload(struct address_space *space, int64_t now);

// Loads the mapping's binary on first use. False if another file has since taken its place.
bool address_space_open_mapping(struct address_space *space, struct code_mapping *mapping,
                                int64_t now);

// The opened mapping of `address`, or NULL. May reload.
struct code_mapping *address_space_find(struct address_space *space, uint64_t address, int64_t now);

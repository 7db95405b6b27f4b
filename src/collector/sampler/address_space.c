#include "collector/sampler/address_space.h"

#include "base/hash.h"
#include "base/macros.h"
#include "collector/sampler/sample_writer.h"
#include "stacks/code_origin.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// Reading the mappings takes the process's memory lock, so it gets under 1% of the time.
enum { RELOAD_COST_FACTOR = 128 };

// The user's own libraries are verified in each sample.
static const int64_t LIBRARY_VERIFY_INTERVAL_NS = 100 * MILLISECOND;

void address_space_init(struct address_space *space, int pid)
{
    *space = (struct address_space){.memory.pid = pid};
    snprintf(space->directory, sizeof space->directory, "/proc/%d", pid);
}

static void free_mappings(struct address_space *space)
{
    ARRAY_FOREACH (mapping, &space->mappings) {
        elf_image_release(mapping->image);
        free((char *)mapping->range.path);
    }
    free(space->mappings.items);
}

void address_space_free(struct address_space *space)
{
    free_mappings(space);
    remote_memory_close(&space->memory);
}

static int compare_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct code_mapping *mapping = item;
    return address < mapping->range.start ? -1 : address >= mapping->range.end;
}

static struct code_mapping *search_mappings(const struct address_space *space, uint64_t address)
{
    return space->mappings.count ? bsearch(&address, space->mappings.items, space->mappings.count,
                                           sizeof *space->mappings.items, compare_address)
                                 : NULL;
}

bool address_space_reload(struct address_space *space, int64_t now)
{
    if (now < space->next_reload_ns)
        return false;
    repeated_cost_begin(&space->reload_cost);
    struct address_space old = *space;
    memset(&space->mappings, 0, sizeof space->mappings);
    char *line = xasprintf("%s/maps", space->directory);
    FILE *maps = fopen(line, "re");
    if (!maps && errno != ENOENT && errno != ESRCH)
        sample_writer_add_gap("Stacks", "reading /proc/PID/maps", errno);
    struct memory_mapping range;
    for (size_t size = strlen(line) + 1; maps && getline(&line, &size, maps) > 0;) {
        if (!parse_memory_mapping(line, &range) || !range.executable)
            continue;
        struct code_mapping *previous = search_mappings(&old, range.start);
        struct code_mapping *mapping = ARRAY_PUSH(&space->mappings);
        if (previous && previous->range.start == range.start && previous->range.end == range.end &&
            previous->range.inode == range.inode) {
            *mapping = *previous;
            previous->image = NULL;
        }
        mapping->range = range;
        mapping->range.path = xstrdup(range.path);
    }
    if (maps)
        fclose(maps);
    free(line);
    free_mappings(&old);
    space->next_reload_ns = now + RELOAD_COST_FACTOR * repeated_cost_end(&space->reload_cost);
    return true;
}

// Changes if another file is mapped there, or the file is overwritten. `path` receives the kernel's
// current name for the mapping, and is left alone if there is none.
static uint64_t read_signature(const struct address_space *space,
                               const struct memory_mapping *range, char path[MODULE_PATH_BYTES])
{
    char link[80];
    snprintf(link, sizeof link, "%s/map_files/%" PRIx64 "-%" PRIx64, space->directory, range->start,
             range->end);
    ssize_t length = readlink(link, path, MODULE_PATH_BYTES - 1);
    if (length > 0)
        path[length] = 0;
    struct stat status;
    return hash_word(length > 0 ? hash_text(path) : 0,
                     stat(path, &status) == 0 ? get_file_version(&status).change_ns : 0);
}

// In a container, a path may name another file than it does here, or one that is missing here.
static bool is_other_file(const char *path_in_process, const char *own_path)
{
    struct stat other, own;
    return stat(path_in_process, &other) == 0 &&
           (stat(own_path, &own) != 0 || own.st_dev != other.st_dev || own.st_ino != other.st_ino);
}

static void load_binary(struct address_space *space, struct code_mapping *mapping,
                        const struct memory_mapping *range)
{
    struct module_file file = {.path = "[vdso]"};
    if (strcmp(range->path, file.path) == 0) {
        mapping->image = elf_image_acquire_vdso(range->end - range->start);
    } else if (*range->path == '/') {
        struct memory_mapping reachable = *range;
        char *path = xasprintf("%s/root%s", space->directory, range->path);
        if (is_other_file(path, range->path))
            reachable.path = path;
        int descriptor =
            module_file_capture(space->directory, &reachable, sample_writer_create_file, &file);
        free(path);
        mapping->image = descriptor < 0 ? NULL : elf_image_acquire(descriptor, file.version);
    }
    if (!mapping->image)
        return;
    mapping->bias = elf_image_get_bias(mapping->image, range);
    mapping->module_id = sample_writer_intern(RECORD_MODULE, &file, module_file_get_size(&file));
    mapping->is_interpreter = is_python_interpreter(file.path);
    mapping->is_user_code = is_user_binary(file.path);
}

bool address_space_open_mapping(struct address_space *space, struct code_mapping *mapping,
                                int64_t now)
{
    int64_t lifetime_ns = mapping->is_user_code ? 0 : LIBRARY_VERIFY_INTERVAL_NS;
    if (mapping->is_opened && (!mapping->range.inode || now - mapping->verified_ns <= lifetime_ns))
        return true;
    char path[MODULE_PATH_BYTES];
    snprintf(path, sizeof path, "%s", mapping->range.path);
    uint64_t signature = read_signature(space, &mapping->range, path);
    if (mapping->is_opened && signature != mapping->signature) {
        // Matches no address and no mapping until the next reload.
        mapping->range.end = mapping->range.start;
        return false;
    }
    if (!mapping->is_opened) {
        struct memory_mapping current = mapping->range;
        current.path = path;
        load_binary(space, mapping, &current);
    }
    mapping->is_opened = true;
    mapping->signature = signature;
    mapping->verified_ns = now;
    return true;
}

struct code_mapping *address_space_find(struct address_space *space, uint64_t address, int64_t now)
{
    for (int attempt = 0; attempt < 2; attempt++) {
        struct code_mapping *mapping = search_mappings(space, address);
        if (mapping && address_space_open_mapping(space, mapping, now))
            return mapping;
        if (attempt || !address_space_reload(space, now))
            break;
    }
    return NULL;
}

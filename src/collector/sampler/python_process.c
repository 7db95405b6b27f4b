#include "collector/sampler/python_process.h"

#include "base/hash.h"
#include "base/macros.h"
#include "collector/sampler/sample_writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_THREAD_STATES = 8192, MAX_CODE_OBJECTS = 1 << 12, MAX_ATTEMPTS = 4 };
enum { SMALL_MODULE_LINES = 256, SEARCH_COST_FACTOR = 512 };

// Where glibc keeps the kernel's thread id in its struct pthread. CPython has the id itself only
// from 3.11.
#ifdef __x86_64__
enum { PTHREAD_TID = 720 };
#else
enum { PTHREAD_TID = 208 };
#endif

static const int64_t MIN_SEARCH_INTERVAL_NS = 5 * MILLISECOND, MAX_SEARCH_INTERVAL_NS = 2 * SECOND;

// Code that has lived long is likely to live on. Its header is trusted for a fraction of its age,
// and its contents for all of that age.
enum { HEADER_LIFETIME_DIVISOR = 16 };
static const int64_t MAX_CODE_AGE_NS = 2 * SECOND;

struct cached_code {
    struct python_code *code; // its `version` is a hash of the pointers in its header
    uint32_t id;
    int64_t first_seen_ns, header_expiry_ns, expiry_ns;
};

static void clear_codes(struct map *codes)
{
    for (size_t i = 0; i < codes->capacity; i++) {
        struct cached_code *cached = (void *)codes->entries[i].value;
        free(cached ? cached->code : NULL);
        free(cached);
    }
    map_clear(codes);
}

void python_process_free(struct python_process *python)
{
    clear_codes(&python->codes);
    map_clear(&python->thread_states);
    map_clear(&python->thread_ids);
}

static bool read_bytes(const struct python_process *python, void *destination, uintptr_t source,
                       size_t size)
{
    return remote_memory_read(python->reader.context, destination, source, size);
}

static uintptr_t read_pointer(const struct python_process *python, uintptr_t address)
{
    uintptr_t value;
    return read_bytes(python, &value, address, sizeof value) ? value : 0;
}

// Py_Version exists from 3.11. Before that, each version added one of these functions.
static int get_minor_version(const struct code_mapping *mapping, struct remote_memory *memory)
{
    static const char *const added_in[] = {"PyConfig_Read", "PyFrame_GetBack", "PyIter_Send"};
    uint64_t address = elf_image_find_export(mapping->image, "Py_Version"), version = 0;
    if (elf_image_find_export(mapping->image, "_Py_DecRefShared")) // free-threaded
        return 0;
    if (address)
        return remote_memory_read(memory, &version, mapping->bias + address, sizeof version)
                   ? (int)(version >> 16 & 255)
                   : -1;
    int minor = 7;
    for (size_t i = 0; i < COUNT_OF(added_in); i++)
        minor += elf_image_find_export(mapping->image, added_in[i]) != 0;
    return minor;
}

static void find_runtime(struct python_process *python, struct address_space *space, int64_t now)
{
    char link[32], program[MODULE_PATH_BYTES] = "";
    snprintf(link, sizeof link, "%s/exe", space->directory);
    (void)!readlink(link, program, sizeof program - 1);
    address_space_reload(space, now);
    // The program comes first: it may link Python statically, or hold copies of its variables.
    uintptr_t code_type = 0;
    ARRAY_FOREACH (mapping, &space->mappings) {
        const char *path = mapping->range.path;
        if ((strcmp(path, program) != 0 && !is_python_interpreter(path)) ||
            !address_space_open_mapping(space, mapping, now) || !mapping->image)
            continue;
        uint64_t type = elf_image_find_export(mapping->image, "PyCode_Type");
        uint64_t runtime = elf_image_find_export(mapping->image, "_PyRuntime");
        code_type = code_type || !type ? code_type : mapping->bias + type;
        int minor = runtime ? get_minor_version(mapping, &space->memory) : -1;
        if (minor < 0)
            continue;
        python->runtime = mapping->bias + runtime;
        python->reader = (struct python_reader){python_find_layout(minor), code_type,
                                                remote_memory_read, &space->memory};
        if (!python->reader.layout)
            sample_writer_add_gap("Python stacks", "they need CPython 3.8 to 3.14, with the GIL",
                                  0);
        return;
    }
}

static void list_threads(struct python_process *python)
{
    const struct python_runtime_layout *layout = &python->reader.layout->runtime;
    int minor = python->reader.layout->minor;
    map_clear(&python->thread_states);
    map_clear(&python->thread_ids);
    python->interpreter = read_pointer(python, python->runtime + layout->main_interpreter);
    if (!python->interpreter)
        return;
    python->gil = minor < 12 ? python->runtime + layout->gil
                             : read_pointer(python, python->interpreter + layout->gil);
    uintptr_t state = read_pointer(python, python->interpreter + layout->first_thread);
    char bytes[PYTHON_THREAD_BYTES];
    for (int i = 0; i < MAX_THREAD_STATES && read_bytes(python, bytes, state, sizeof bytes); i++) {
        // A thread that has not started yet has its creator's id. The list is newest first, so the
        // creator's own state comes later and replaces it.
        int tid;
        if (read_bytes(python, &tid, load_word(bytes, layout->pthread) + PTHREAD_TID, sizeof tid) &&
            tid > 0) {
            xmap_put(&python->thread_states, tid, 0, state);
            xmap_put(&python->thread_states, tid, 1, load_word(bytes, layout->pthread));
            xmap_put(&python->thread_ids, state, 0, tid);
        }
        state = load_word(bytes, PYTHON_THREAD_NEXT);
    }
}

// An interpreter is looked for ever more rarely as the process ages.
static void search(struct python_process *python, struct address_space *space, int64_t now)
{
    if (now < python->next_search_ns)
        return;
    python->first_search_ns = python->first_search_ns ? python->first_search_ns : now;
    if (!python->runtime)
        find_runtime(python, space, now);
    int64_t delay_ns = (now - python->first_search_ns) / 2;
    if (python->reader.layout) {
        repeated_cost_begin(&python->listing_cost);
        list_threads(python);
        delay_ns = SEARCH_COST_FACTOR * repeated_cost_end(&python->listing_cost);
    }
    python->next_search_ns = now + CLAMP(delay_ns, MIN_SEARCH_INTERVAL_NS, MAX_SEARCH_INTERVAL_NS);
}

// Nothing tells this process that a code object was freed, so what it caches expires. Code that
// exec() or an import runs is freed at once, and its successor often takes all of its addresses.
static const struct cached_code *get_code(struct python_process *python, uintptr_t address,
                                          bool is_outermost, int64_t now)
{
    const struct python_layout *layout = python->reader.layout;
    struct cached_code *cached = (void *)map_get(&python->codes, address, 0);
    if (cached && now < cached->header_expiry_ns)
        return cached;
    char header[PYTHON_CODE_BYTES];
    if (!read_bytes(python, header, address, sizeof header))
        return NULL;
    uint64_t version =
        hash_word(load_word(header, PYTHON_OBJECT_TYPE), load_int(header, layout->first_line));
    version = hash_word(hash_word(version, load_word(header, layout->file)),
                        load_word(header, layout->name));
    version = hash_word(version, load_word(header, layout->line_table));

    bool is_same = cached && cached->code->version == version;
    int64_t first_seen_ns = is_same ? cached->first_seen_ns : now;
    int64_t age_ns = MIN(now - first_seen_ns, MAX_CODE_AGE_NS);
    if (!is_same || now >= cached->expiry_ns) {
        struct python_code *code = python_read_code(&python->reader, address);
        if (!code)
            return NULL;
        if (!cached)
            xmap_put(&python->codes, address, 0, (uintptr_t)(cached = xcalloc(1, sizeof *cached)));
        free(cached->code);
        code->version = version;
        bool is_transient = !is_outermost && code->range_count < SMALL_MODULE_LINES &&
                            (code->origin == ORIGIN_USER || *code->file == '<') &&
                            strcmp(code->function, "<module>") == 0;
        size_t size = code->function - code->file + strlen(code->function) + 1;
        *cached = (struct cached_code){code, sample_writer_intern(RECORD_CODE, code->file, size),
                                       first_seen_ns, .expiry_ns = is_transient ? 0 : now + age_ns};
    }
    bool is_trusted = cached->expiry_ns && cached->code->origin != ORIGIN_USER;
    cached->header_expiry_ns = now + 1 + (is_trusted ? age_ns / HEADER_LIFETIME_DIVISOR : 0);
    return cached;
}

// Returns the number of frames, innermost first, or -1 if they changed while they were read.
static int read_frames(const struct python_process *python, const struct python_thread *thread,
                       struct python_frame frames[PYTHON_MAX_DEPTH])
{
    struct python_reader reader = python->reader;
    reader.read = remote_memory_read_cached;
    remote_memory_begin_snapshot();
    uintptr_t pthread;
    if (!reader.read(reader.context, &pthread, thread->state + reader.layout->runtime.pthread,
                     sizeof pthread) ||
        pthread != thread->pthread)
        return 0;
    int count = 0;
    uintptr_t address = python_read_top_frame(&reader, thread->state);
    for (int depth = 0; address && depth < PYTHON_MAX_DEPTH; depth++) {
        if (!python_read_frame(&reader, address, &frames[count]))
            return -1;
        address = frames[count].previous;
        count += frames[count].code != 0;
    }
    return count;
}

static uint32_t add_frames(struct python_process *python, const struct python_frame *frames,
                           int count, int64_t now)
{
    uint32_t node = 0;
    if (python->codes.count > MAX_CODE_OBJECTS)
        clear_codes(&python->codes);
    for (int i = count; i-- > 0;) {
        const struct cached_code *cached = get_code(python, frames[i].code, i == count - 1, now);
        if (cached)
            node = sample_writer_push_frame(node, cached->id,
                                            python_find_line(cached->code, frames[i].offset));
    }
    return node;
}

uint32_t python_process_sample(struct python_process *python, struct address_space *space, int tid,
                               struct python_thread *thread, int64_t now)
{
    static struct python_frame frames[PYTHON_MAX_DEPTH];
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        int count = thread->state ? read_frames(python, thread, frames) : 0;
        if (!count) {
            search(python, space, now);
            struct python_thread found = {map_get(&python->thread_states, tid, 0),
                                          .pthread = map_get(&python->thread_states, tid, 1)};
            if (found.state == thread->state && found.pthread == thread->pthread)
                break;
            *thread = found;
        }
        // A frame that returns during the walk cuts the stack short, so a new outermost frame must
        // be seen twice.
        if (count > 0 && frames[count - 1].code == thread->outermost_code)
            return add_frames(python, frames, count, now);
        if (count > 0)
            thread->outermost_code = frames[count - 1].code;
    }
    return 0;
}

bool python_process_is_gil_address(const struct python_process *python, uint64_t address)
{
    return python->gil && address - python->gil < PYTHON_GIL_BYTES;
}

int python_process_get_gil_holder(const struct python_process *python)
{
    char gil[PYTHON_GIL_LOCKED + sizeof(int)];
    if (!python->gil || !read_bytes(python, gil, python->gil, sizeof gil) ||
        load_int(gil, PYTHON_GIL_LOCKED) != 1)
        return 0;
    return (int)map_get(&python->thread_ids, load_word(gil, PYTHON_GIL_HOLDER), 0);
}

bool python_process_is_collecting(const struct python_process *python)
{
    const struct python_layout *layout = python->reader.layout;
    int collecting;
    return python->interpreter &&
           read_bytes(python, &collecting,
                      (layout->minor == 8 ? python->runtime : python->interpreter) +
                          layout->runtime.collecting,
                      sizeof collecting) &&
           collecting == 1;
}

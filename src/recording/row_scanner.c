#include "recording/row_scanner.h"

#include "base/macros.h"
#include "base/memory.h"
#include "recording/database.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

// The thread starts once one scan has read this many batches.
enum { BATCH_ROWS = 2048, MIN_BATCHES_FOR_THREAD = 2 };

struct scan {
    sqlite3_stmt *statement;
    size_t batch_size; // in values
    int64_t *current, *next, *next_end;
    // `next` has yet to be filled, which takes the mutex. Otherwise the scan is the caller's alone.
    atomic_bool is_pending;
    int64_t batch_count;
    char *error;
};

struct row_scanner {
    sqlite3 *db;
    struct scan scans[EVENT_TABLE_COUNT];
    pthread_mutex_t mutex; // guards `db`
    sem_t requests;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_closing;
};

// The SQL function buffer_row(table, column...) copies a row to its scan's next batch, and is true
// once that is full. As a WHERE clause it makes one sqlite3_step read many rows, which takes a
// fifth fewer instructions than fetching each row and column through SQLite's API. The columns are
// in reverse order, so that SQLite parses the row's whole header at once.
static void buffer_row(sqlite3_context *context, int count, sqlite3_value **values)
{
    struct row_scanner *scanner = sqlite3_user_data(context);
    struct scan *scan = &scanner->scans[sqlite3_value_int(values[0])];
    int64_t *end = scan->next_end;
    for (int i = count - 1; i > 0; i--)
        *end++ = sqlite3_value_int64(values[i]);
    scan->next_end = end;
    if (end == scan->next + scan->batch_size)
        sqlite3_result_int(context, 1);
}

static void fill_next_batch(struct row_scanner *scanner, struct scan *scan)
{
    int result = scan->statement ? sqlite3_step(scan->statement) : SQLITE_DONE;
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        scan->error = xstrdup(database_get_error(scanner->db));
    if (result != SQLITE_ROW) {
        sqlite3_finalize(scan->statement);
        scan->statement = NULL;
    }
    scan->is_pending = false;
}

static void fill_if_pending(struct row_scanner *scanner, struct scan *scan)
{
    if (!scan->is_pending)
        return;
    row_scanner_lock(scanner);
    if (scan->is_pending)
        fill_next_batch(scanner, scan);
    row_scanner_unlock(scanner);
}

static void *read_ahead(void *argument)
{
    struct row_scanner *scanner = argument;
    while (!scanner->is_closing) {
        for (int table = 0; table < EVENT_TABLE_COUNT; table++)
            fill_if_pending(scanner, &scanner->scans[table]);
        sem_wait(&scanner->requests);
    }
    return NULL;
}

struct row_scanner *row_scanner_create(sqlite3 *db)
{
    struct row_scanner *scanner = xcalloc(1, sizeof *scanner);
    scanner->db = db;
    pthread_mutex_init(&scanner->mutex, NULL);
    sem_init(&scanner->requests, 0, 0);
    // A failure shows as the error of each query.
    sqlite3_create_function(db, "buffer_row", -1, SQLITE_UTF8 | SQLITE_DIRECTONLY, scanner,
                            buffer_row, NULL, NULL);
    return scanner;
}

void row_scanner_free(struct row_scanner *scanner)
{
    scanner->is_closing = true;
    sem_post(&scanner->requests);
    if (scanner->has_thread)
        pthread_join(scanner->thread, NULL);
    for (struct scan *scan = scanner->scans; scan < scanner->scans + EVENT_TABLE_COUNT; scan++) {
        sqlite3_finalize(scan->statement);
        free(scan->current);
        free(scan->next);
        free(scan->error);
    }
    sem_destroy(&scanner->requests);
    pthread_mutex_destroy(&scanner->mutex);
    free(scanner);
}

void row_scanner_lock(struct row_scanner *scanner)
{
    pthread_mutex_lock(&scanner->mutex);
}

void row_scanner_unlock(struct row_scanner *scanner)
{
    pthread_mutex_unlock(&scanner->mutex);
}

void row_scanner_start(struct row_scanner *scanner, enum event_table table, const char *query,
                       const char *const columns[], int column_count)
{
    struct scan *scan = &scanner->scans[table];
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendf(sql, "SELECT 1 FROM (%s) WHERE buffer_row(%d", query, table);
    for (int i = column_count - 1; i >= 0; i--)
        sqlite3_str_appendf(sql, ", %s", columns[i]);
    sqlite3_str_appendall(sql, ")");
    char *text = sqlite3_str_finish(sql);
    if (sqlite3_prepare_v2(scanner->db, text, -1, &scan->statement, NULL) != SQLITE_OK)
        scan->error = xstrdup(database_get_error(scanner->db));
    sqlite3_free(text);
    scan->batch_size = (size_t)BATCH_ROWS * column_count;
    scan->next_end = scan->next = xcalloc(scan->batch_size, sizeof *scan->next);
    scan->is_pending = true;
}

// The caller fills a batch that the thread has not, so it never depends on the thread.
struct row_batch row_scanner_read(struct row_scanner *scanner, enum event_table table)
{
    struct scan *scan = &scanner->scans[table];
    fill_if_pending(scanner, scan);
    struct row_batch batch = {scan->next, scan->next_end, scan->error};
    int64_t *spare = scan->current;
    scan->current = scan->next;
    if (!spare && scan->statement)
        spare = xcalloc(scan->batch_size, sizeof *spare);
    scan->next_end = scan->next = spare;
    if (!scan->statement)
        return batch;
    scan->is_pending = true;
    if (scanner->has_thread)
        sem_post(&scanner->requests);
    else if (++scan->batch_count == MIN_BATCHES_FOR_THREAD)
        scanner->has_thread = pthread_create(&scanner->thread, NULL, read_ahead, scanner) == 0;
    return batch;
}

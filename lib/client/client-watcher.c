#include "client-watcher.h"

#include <poll.h>

#include "client-wake.h"
#include "file-records.h"
#include "text.h"

#define ID_PREFIX "wat_"
#define ID_RANDOM_LENGTH 20
/* An honest batch ends with the first event that takes it past 64K. */
#define BATCH_BYTES_MAX (4 * (size_t)LINK_CHUNK)
#define SLEEPER_CHECK_INTERVAL (200 * MSEC)

int client_start_watcher(Connection *connection, const FileTarget *folder, const WatcherOptions *options,
                         json_t **ret, Error *error) {
    char id[sizeof ID_PREFIX + ID_RANDOM_LENGTH] = ID_PREFIX;
    auto_json json_t *entry = NULL;

    int r = text_random(id + strlen(ID_PREFIX), ID_RANDOM_LENGTH + 1);
    if (r < 0)
        return error_system(error, r, "cannot make an id");
    Question question = file_question("watch", folder);
    fields_add(&question.arguments, "id", id);
    fields_add_number(&question.arguments, "recursive", options->recursive);
    fields_add_number(&question.arguments, "entries", options->with_entries);
    r = file_ask_for_entry(connection, &question, &entry, error);
    if (r < 0)
        return r;

    json_t *watcher =
        json_pack("{s:s,s:s,s:O}", "id", id, "object", "watcher", "path", json_object_get(entry, "path"));
    if (!watcher)
        return error_oom(error);
    *ret = watcher;
    return 0;
}

/* A watcher answers only root, so that no other user in the guest can read it. */
static Question events_question(const char *id) {
    Question question = file_question("events", &(FileTarget){.user = "0"});

    fields_add(&question.arguments, "id", id);
    return question;
}

static int explain_failure(Connection *connection, int result, Error *error) {
    if (result != -EIO || connection->guest_errno != ESRCH)
        return result;
    connection->guest_errno = 0;
    *error = (Error){0};
    error_set(error, EIO,
              "the sandbox has no such watcher; one ends when nobody has read it for an hour, when the guest "
              "boots again, and in a rollback to before its start");
    return error_reason(error, EIO, "no_watcher");
}

int client_stop_watcher(Connection *connection, const char *id, Error *error) {
    Question question = events_question(id);
    auto_query GuestQuery query = {0};

    fields_add_number(&question.arguments, "stop", 1);
    int r = client_query_begin(connection, &question, &query, error);
    if (r < 0)
        return r;
    r = client_query_pass_over(&query, 0, error);
    return explain_failure(connection, r, error);
}

static int read_batch(GuestQuery *query, json_t *batch, Error *error) {
    for (size_t bytes = 0; bytes <= BATCH_BYTES_MAX;) {
        Frame record;

        int r = client_query_next(query, &record, error);
        if (r <= 0)
            return r < 0 ? r : client_query_malformed(error);
        if (frame_field(&record, "last", NULL)) {
            json_object_set_new(batch, "last", json_integer(record_count(&record, "last")));
            return client_query_pass_over(query, 0, error);
        }
        if (json_array_append_new(json_object_get(batch, "data"), file_event_from_record(&record)) < 0)
            break;
        bytes += record.size;
    }
    return client_query_malformed(error);
}

static int ask_for_events(Connection *connection, const char *id, uint64_t after, usec_t wait, json_t *batch,
                          Error *error) {
    auto_query GuestQuery query = {0};

    Question question = events_question(id);
    question.timeout = wait + MINUTE;
    question.leaves_idle = wait > 0;
    fields_add_number(&question.arguments, "after", after);
    fields_add_number(&question.arguments, "patience", wait);
    int r = client_query_begin(connection, &question, &query, error);
    if (r < 0)
        return r;
    r = read_batch(&query, batch, error);
    return explain_failure(connection, r, error);
}

/* Returns 1 once something else has begun to wake the sandbox, or 0 at the deadline. Nothing announces a
 * wake, so this keeps looking for a supervisor, which is cheap. */
static int await_wake(Connection *connection, usec_t deadline, Error *error) {
    struct pollfd interrupt = {.fd = client_interrupt_fd(), .events = POLLIN};
    char lost_run[INVOCATION_SIZE];

    memcpy(lost_run, connection->invocation, sizeof lost_run);
    for (;;) {
        if (poll(&interrupt, 1, SLEEPER_CHECK_INTERVAL / MSEC) > 0)
            return client_interrupted(error);
        if (now(CLOCK_MONOTONIC) >= deadline)
            return 0;

        auto_json json_t *state = json_object();
        connection->invocation[0] = '\0';
        (void)client_add_state(connection, state);
        bool has_new_run = connection->invocation[0] && !str_equal(connection->invocation, lost_run);
        if (has_new_run || str_equal(json_get_text(state, "state", ""), "running"))
            return 1;
    }
}

/* A rollback begins with a pause, so a wait that a pause has cut goes on. */
static bool may_come_back(const Connection *connection, bool was_cut) {
    if (client_is_asleep(connection))
        return true;
    auto_close int pause = was_cut ? client_open_current_pause(connection, /* is_starting= */ false) : -1;
    return pause >= 0;
}

static json_t *empty_batch(uint64_t after) {
    json_int_t last = after == WATCHER_AFTER_DELIVERED ? 0 : (json_int_t)after;

    return json_pack("{s:[],s:I}", "data", "last", last);
}

int client_read_watcher(Connection *connection, const char *id, uint64_t after, usec_t wait, json_t **ret,
                        Error *error) {
    usec_t deadline = usec_add(now(CLOCK_MONOTONIC), wait);
    bool waits = wait > 0, has_lost_run = false;

    for (;;) {
        auto_json json_t *batch = empty_batch(after);
        if (!batch)
            return error_oom(error);

        usec_t current = now(CLOCK_MONOTONIC);
        usec_t left = deadline > current ? deadline - current : 1;
        int r = waits ? client_connect(connection, error) : client_connect_awake(connection, error);
        bool was_running = r >= 0;
        if (was_running)
            r = ask_for_events(connection, id, after, waits ? left : 0, batch, error);
        bool has_events = json_array_size(json_object_get(batch, "data")) > 0;
        if (r >= 0 && (waits || wait == 0 || has_events)) {
            *ret = TAKE(batch);
            return 0;
        }
        if (r >= 0) {
            waits = true;
            continue;
        }
        bool is_coming_back = has_lost_run && str_equal(error->reason, "not_ready");
        if (!is_coming_back && (!waits || !may_come_back(connection, was_running && r == -ESHUTDOWN)))
            return r;
        has_lost_run = true;

        *error = (Error){0};
        r = await_wake(connection, deadline, error);
        if (r < 0)
            return r;
        if (r == 0)
            break;
        /* The sandbox might fall asleep again with events unread, so the next read is one that holds it
         * awake. */
        waits = false;
    }

    *ret = empty_batch(after);
    return *ret ? 0 : error_oom(error);
}

/* The client's end of a query's channel. */
#include "client-query.h"

#include "client-feature.h"
#include "client-link.h"
#include "released-errno.h"

#define QUERY_TIMEOUT_DEFAULT MINUTE
/* How much of an answer may arrive while the caller is still writing. */
#define UNREAD_MAX (8 * MIB)

int client_query_malformed(Error *error) {
    error_set(error, EPROTO, "the sandbox's answer is malformed");
    return error_reason(error, EPROTO, "query_failed");
}

/* Returns NULL when memory ran out. */
static json_t *arguments_to_json(const Fields *arguments) {
    const char *field = (const char *)buffer_data(&arguments->buffer);
    const char *end = field + buffer_size(&arguments->buffer);
    auto_json json_t *list = json_array();

    if (arguments->failed)
        return NULL;
    for (; field < end; field += strlen(field) + 1)
        if (json_array_append_new(list, json_bytes(field)) < 0)
            return NULL;
    return TAKE(list);
}

void client_query_adopt(Connection *connection, const json_t *reply, usec_t timeout, GuestQuery *ret) {
    connection->guest_errno = 0;
    *ret = (GuestQuery){.connection = connection, .timeout = timeout};
    ret->disk_bytes = json_get_number(reply, "disk_bytes", 0);
    link_init(&ret->answer, -1, LINK_CHUNK);
}

/* A supervisor that is too old to know "needs" does not know this request either, and calls it a bad one. So
 * the features are looked at only after such a refusal, which saves every other query a round trip. */
static int explain_refusal(Connection *connection, LinkFeature feature, int code, Error *error) {
    Error missing = {0};

    if (code != -EREMOTE || !str_equal(error->reason, "bad_request"))
        return code;
    int r = client_require_feature(connection, feature, &missing);
    if (r >= 0)
        return code;
    *error = missing;
    return r;
}

int client_query_begin(Connection *connection, Question *question, GuestQuery *ret, Error *error) {
    usec_t timeout = MIN(question->timeout ?: QUERY_TIMEOUT_DEFAULT, HOUR);
    auto_json json_t *reply = NULL;

    connection->guest_errno = 0;
    json_t *request =
        json_pack("{s:s,s:o,s:s*,s:I,s:[s]}", "question", question->name, "arguments",
                  arguments_to_json(&question->arguments), "user", question->user, "timeout_usec",
                  (json_int_t)timeout, "needs", link_feature_name(question->feature));
    fields_done(&question->arguments);
    if (!request)
        return error_oom(error);

    const char *verb = question->leaves_idle ? "observe" : "query";
    int r = client_call(connection, verb, request, CALL_TIMEOUT, &reply, error);
    if (r < 0)
        return explain_refusal(connection, question->feature, r, error);
    client_query_adopt(connection, reply, timeout, ret);
    return 0;
}

void client_query_done(GuestQuery *query) {
    /* The supervisor kills the guest's process when its client goes away. */
    if (query->connection)
        link_done(&TAKE(query->connection)->link);
    buffer_done(&query->answer.in);
}

static int find_errno(const json_t *record, const Outcome *outcome) {
    /* A missing /workspace says nothing about the caller's path. */
    if (outcome->status != STATUS_FAILED || str_equal(outcome->why.reason, "bad_directory"))
        return 0;
    if (!json_object_get(record, "errno"))
        return released_errno_from_message(outcome->why.message);

    uint64_t number = json_get_number(record, "errno", 0);
    return number <= LINK_ERRNO_MAX ? (int)number : 0;
}

static int on_outcome(GuestQuery *query, const Frame *frame, Error *error) {
    Connection *connection = TAKE(query->connection);
    auto_json json_t *message = NULL;

    int r = client_parse_reply(frame, &message, error);
    if (r < 0)
        return r;
    const json_t *record = json_object_get(message, "outcome");
    Outcome outcome = outcome_from_json(record);
    if (outcome.status == STATUS_EXITED && outcome.exit_code == 0)
        return 0;
    if (outcome.status == STATUS_VANISHED)
        return client_gone(error);

    if (outcome.status == STATUS_TIMED_OUT)
        error_set(error, EIO, "the sandbox did not finish its answer in time");
    else
        error_set(error, EIO, "in the sandbox: %s", outcome.why.message);
    if (str_equal(outcome.why.reason, "unknown_user"))
        return error_reason(error, EIO, "unknown_user");
    connection->guest_errno = find_errno(record, &outcome);
    return error_reason(error, EIO, "query_failed");
}

static int on_data(GuestQuery *query, const Frame *frame, Error *error) {
    Link *link = &query->connection->link;

    link_send_credit(link, 0, frame->stream, frame->size);
    (void)link_flush(link);
    if (frame->stream != STREAM_OUT)
        return 0;
    if (buffer_size(&query->answer.in) > UNREAD_MAX)
        return client_query_malformed(error);
    if (buffer_append(&query->answer.in, frame->payload, frame->size) < 0)
        return error_oom(error);
    return 0;
}

/* Handles one frame or some credit that has arrived. It waits only if there was neither. */
static int step(GuestQuery *query, Error *error) {
    Connection *connection = query->connection;
    uint32_t in_flight_before = connection->input_in_flight;
    Frame frame;

    int r = client_next_frame(connection, &frame, error);
    if (r < 0)
        return r;
    if (r > 0 && frame.type == FRAME_MESSAGE)
        return on_outcome(query, &frame, error);
    if (r > 0 && frame.type == FRAME_DATA)
        return on_data(query, &frame, error);
    if (r > 0 || connection->input_in_flight != in_flight_before)
        return 0;
    /* The supervisor applies the timeout, and stops its clock during a save. */
    return client_pump(connection, query->timeout + 10 * MINUTE, error);
}

int client_query_write(GuestQuery *query, const void *data, size_t size, Error *error) {
    const uint8_t *next = data;

    while (size > 0) {
        Connection *connection = query->connection;
        uint32_t part = (uint32_t)MIN(size, LINK_CHUNK);

        /* The guest claims a success without having read its input. */
        if (!connection)
            return client_query_malformed(error);
        if (LINK_WINDOW - connection->input_in_flight < part) {
            int r = step(query, error);
            if (r < 0)
                return r;
            continue;
        }
        connection->input_in_flight += part;
        link_send(&connection->link, FRAME_DATA, 0, STREAM_IN, next, part);
        (void)link_flush(&connection->link);
        next += part;
        size -= part;
    }
    return 0;
}

void client_query_end_input(GuestQuery *query) {
    if (query->connection)
        link_send(&query->connection->link, FRAME_EOF, 0, STREAM_IN, NULL, 0);
}

int client_query_fill(GuestQuery *query, Error *error) {
    size_t size_before = buffer_size(&query->answer.in);

    while (query->connection) {
        int r = step(query, error);
        if (r < 0)
            return r;
        if (buffer_size(&query->answer.in) > size_before)
            return 1;
    }
    return 0;
}

int client_query_next(GuestQuery *query, Frame *ret, Error *error) {
    for (;;) {
        int r = link_next(&query->answer, ret);
        if (r > 0 && ret->type == FRAME_MESSAGE)
            return 1;
        if (r != 0)
            return client_query_malformed(error);

        r = client_query_fill(query, error);
        if (r == 0 && buffer_size(&query->answer.in) > 0)
            return client_query_malformed(error);
        if (r <= 0)
            return r;
    }
}

int client_query_pass_over(GuestQuery *query, unsigned count_max, Error *error) {
    for (unsigned count = 0; count <= count_max; count++) {
        Frame record;

        int r = client_query_next(query, &record, error);
        if (r <= 0)
            return r;
    }
    return client_query_malformed(error);
}

int client_query_last(GuestQuery *query, Fields *ret_record, Error *error) {
    ON_EXIT(fields_done) Fields copy = {0};
    Frame record;

    int r = client_query_next(query, &record, error);
    if (r < 0)
        return r;
    if (r == 0)
        return client_query_malformed(error);
    if (buffer_append(&copy.buffer, record.payload, record.size) < 0)
        return error_oom(error);

    r = client_query_pass_over(query, 0, error);
    if (r < 0)
        return r;
    *ret_record = copy;
    copy = (Fields){0};
    return 0;
}

int client_query(Connection *connection, Question *question, Fields *ret_record, Error *error) {
    auto_query GuestQuery query = {0};

    int r = client_query_begin(connection, question, &query, error);
    if (r < 0)
        return r;
    return client_query_last(&query, ret_record, error);
}

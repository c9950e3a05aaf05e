/* Asks the guest for its own figures, and bounds them. */
#include "client-guest-usage.h"

#include "client-query.h"

/* This is short, so that a guest that is stuck does not hold up the host's figures for long. */
#define ANSWER_TIMEOUT (10 * SECOND)

typedef struct Figure {
    const char *name;
    const char *at_most; /* An earlier figure. Without one, the size of the machine's memory or disk. */
    bool is_memory;
} Figure;

static const Figure figures[] = {
    {"memory_total_bytes", .is_memory = true},         {"memory_used_bytes", "memory_total_bytes"},
    {"memory_cache_bytes", "memory_total_bytes"},      {"disk_total_bytes"},
    {"disk_used_bytes", "disk_total_bytes"},           {"workspace_total_bytes"},
    {"workspace_used_bytes", "workspace_total_bytes"},
};

json_t *guest_usage_parse(const Frame *record, uint64_t memory, uint64_t disk) {
    auto_json json_t *usage = json_object();

    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        const Figure *figure = &figures[i];
        uint64_t limit = figure->is_memory ? memory : disk;
        uint64_t value;

        const char *text = frame_field(record, figure->name, NULL);
        if (!text || !text_to_number(text, &value))
            return NULL;
        if (figure->at_most)
            limit = json_get_number(usage, figure->at_most, 0);
        limit = MIN(limit, INT64_MAX);
        if (json_object_set_new(usage, figure->name, json_integer((json_int_t)MIN(value, limit))) < 0)
            return NULL;
    }
    return TAKE(usage);
}

static int ask_guest(Connection *connection, json_t **ret, Error *error) {
    auto_json json_t *status = json_object();
    ON_EXIT(fields_done) Fields answer = {0};
    /* The sandbox's own user may have been removed, or locked out of /workspace. */
    Question question = {
        .name = "usage",
        .feature = LINK_FEATURE_USAGE,
        .user = "root",
        .timeout = ANSWER_TIMEOUT,
        .leaves_idle = true,
    };

    int r = client_add_state(connection, status);
    if (r < 0)
        return r;
    r = client_query(connection, &question, &answer, error);
    if (r < 0)
        return r;

    Frame record = fields_as_frame(&answer);
    *ret = guest_usage_parse(&record, json_get_number(status, "memory_bytes", 0),
                             json_get_number(status, "disk_bytes", 0));
    if (!*ret)
        return client_query_malformed(error);
    return 0;
}

void client_add_guest_usage(Connection *connection, json_t *usage) {
    json_t *reported = NULL;
    Error error = {0};

    if (ask_guest(connection, &reported, &error) >= 0) {
        json_object_set_new(usage, "guest_reported", reported);
        return;
    }
    /* The guest chooses the message of a failure, so that is left out. */
    bool is_old = str_equal(error.reason, "old_agent");
    json_object_set_new(usage, "guest_error", json_string(is_old ? "old_agent" : "no_answer"));
}

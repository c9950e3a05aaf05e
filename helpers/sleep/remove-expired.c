/* sbx-launch chooses and removes the sandboxes, one for each request. This only asks, and logs. */
#include "remove-expired.h"

#include "client-ask.h"
#include "journal.h"
#include "paths.h"
#include "registry.h"
#include "service-checkpoints.h"

/* After this many, sandboxes that wait to fall asleep get a turn. */
#define REMOVALS_AT_ONCE 16

static void log_ending(const char *name, const json_t *ending) {
    Outcome outcome = outcome_from_json(ending);

    journal_set_run(name, NULL);
    journal_log_outcome(EVENT_ENDED, NULL, "Ended", &outcome);
    journal_set_run(NULL, NULL);
}

/* Nothing else tells of the end of a client that used the API's /mcp. */
static void remove_checkpoints(const char *name) {
    ON_EXIT(service_done) Service service;

    service_init(&service, SBX_API_DIR);
    /* A host on which nobody uses the API must not get a registry from this. */
    if (access(SBX_API_DIR "/" REGISTRY_FILE, F_OK) == 0)
        checkpoints_sweep(&service, name);
}

int remove_expired(usec_t *ret_next, Error *error) {
    for (unsigned i = 0; i < REMOVALS_AT_ONCE; i++) {
        auto_connection Connection unnamed = CONNECTION_NONE;
        auto_json json_t *reply = NULL;

        int r = client_ask(&unnamed, &(LaunchRequest){.verb = "expire", .ret_reply = &reply}, error);
        if (r < 0)
            return r;
        const json_t *answer = json_object_get(reply, "answer");
        const char *name = json_get_text(answer, "name", NULL);
        if (!name) {
            *ret_next = json_get_number(answer, "next_usec", FOREVER);
            return 0;
        }
        log_ending(name, json_object_get(answer, "ending"));
        remove_checkpoints(name);
    }
    *ret_next = now(CLOCK_REALTIME);
    return 0;
}

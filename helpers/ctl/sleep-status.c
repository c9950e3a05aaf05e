/* What `sbxctl status` says about a sandbox's time limits, and about a sandbox that is paused. */
#include "sleep-status.h"

#include "client-wake.h"
#include "format.h"
#include "show-values.h"

void add_sleep_terms(const Connection *connection, json_t *sandbox) {
    SleepTerms terms;

    if (!str_equal(json_get_text(sandbox, "state", ""), "paused"))
        return;
    if (client_find_sleep_terms(connection, &terms))
        json_object_set_new(sandbox, "sleep", sleep_terms_to_json(&terms));
}

static const char *label_of(bool pauses) {
    return pauses ? "Pauses:" : "Ends:";
}

void print_time_limits(const json_t *sandbox) {
    bool ttl_pauses = sleep_action_pauses(json_get_text(sandbox, "on_ttl", ""));
    bool idle_pauses = sleep_action_pauses(json_get_text(sandbox, "on_idle", ""));
    const char *problem = json_get_text(sandbox, "sleep_problem", NULL);
    Formatted ttl = show_duration(sandbox, "ttl_left_usec"), idle = show_duration(sandbox, "idle_usec");
    char escaped[1024];

    if (ttl_pauses == idle_pauses)
        printf("%9s in %s, or when idle for %s\n", label_of(ttl_pauses), ttl.text, idle.text);
    else {
        printf("%9s in %s\n", label_of(ttl_pauses), ttl.text);
        printf("%9s when idle for %s\n", label_of(idle_pauses), idle.text);
    }
    if (!problem)
        return;
    /* show_text() has too little room for a message that lists what takes up a quota. */
    text_escape(escaped, sizeof escaped, problem, strlen(problem));
    printf(" Warning: It could not pause itself: %s\n", escaped);
}

void print_paused_state(const json_t *sandbox) {
    usec_t current = now(CLOCK_REALTIME);
    SleepTerms terms = {0};

    bool sleeps = sleep_terms_of_snapshot(sandbox, &terms);
    if (terms.wakes)
        puts("   State: paused; the next command, file call or connection to a port wakes it");
    else
        printf("   State: paused; sbxctl resume %s brings it back\n", show(sandbox, "name").text);
    if (sleeps)
        printf("    Ends: in %s, unless it is woken\n",
               format_time(terms.until - MIN(terms.until, current)).text);
}

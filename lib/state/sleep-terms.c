/* Converts the terms of a sandbox's sleep to and from JSON. */
#include "sleep-terms.h"

#include "text.h"

bool sleep_action_pauses(const char *action) {
    return text_after(action, "pause") != NULL;
}

bool sleep_action_drops_memory(const char *action) {
    return str_equal(action, "pause-disks");
}

json_t *sleep_terms_to_json(const SleepTerms *terms) {
    return json_pack("{s:I,s:b}", "until_usec", (json_int_t)terms->until, "wakes", terms->wakes);
}

bool sleep_terms_of_snapshot(const json_t *info, SleepTerms *ret) {
    const json_t *terms = json_object_get(info, "sleep");

    usec_t until = json_get_number(terms, "until_usec", FOREVER);
    if (until == FOREVER)
        return false;
    *ret = (SleepTerms){.until = until, .wakes = json_get_flag(terms, "wakes")};
    return true;
}

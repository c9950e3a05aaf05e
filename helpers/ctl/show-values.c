/* Formats the members of a record for tables and status pages. */
#include "show-values.h"

#include <pwd.h>

#include "text.h"

Shown show_text(const char *text) {
    Shown shown = {"-"};

    if (text)
        text_escape(shown.text, sizeof shown.text, text, strlen(text));
    return shown;
}

Shown show(const json_t *record, const char *key) {
    return show_text(json_get_text(record, key, NULL));
}

Formatted show_count(const json_t *record, const char *key) {
    if (!json_is_integer(json_object_get(record, key)))
        return (Formatted){"-"};
    return format_count(json_get_number(record, key, 0));
}

Formatted show_size(const json_t *record, const char *key) {
    if (!json_object_get(record, key))
        return (Formatted){"-"};
    return format_size(json_get_number(record, key, 0));
}

Formatted show_duration(const json_t *record, const char *key) {
    if (!json_object_get(record, key))
        return (Formatted){"-"};
    usec_t duration = json_get_number(record, key, FOREVER);
    if (duration == FOREVER)
        return format_time(FOREVER);

    usec_t precision = duration < 10 * SECOND ? MSEC : SECOND;
    return format_time(duration - duration % precision);
}

Formatted show_date(const json_t *record, const char *key) {
    time_t date = (time_t)json_number_value(json_object_get(record, key));
    Formatted shown = {"-"};
    struct tm local;

    if (date > 0 && localtime_r(&date, &local))
        strftime(shown.text, sizeof shown.text, "%F %T", &local);
    return shown;
}

Formatted show_owner(const json_t *record) {
    uid_t owner = (uid_t)json_get_number(record, "owner", 0);
    Formatted shown;

    const struct passwd *account = getpwuid(owner);
    if (!account)
        return format_count(owner);
    snprintf(shown.text, sizeof shown.text, "%s", account->pw_name);
    return shown;
}

Formatted show_outcome(const Outcome *outcome) {
    char exit_code[16] = "";
    char reason[sizeof outcome->why.reason + sizeof " ()"] = "";
    Formatted shown;

    if (outcome->status == STATUS_EXITED)
        snprintf(exit_code, sizeof exit_code, " %d", outcome->exit_code);
    if (outcome->why.reason[0] != '\0')
        snprintf(reason, sizeof reason, " (%s)", outcome->why.reason);
    snprintf(shown.text, sizeof shown.text, "%s%s%s", status_name(outcome->status), exit_code, reason);
    return shown;
}

bool any_has_member(const json_t *records, const char *key) {
    const json_t *record;
    size_t i;

    json_array_foreach (records, i, record)
        if (json_object_get(record, key))
            return true;
    return false;
}

int name_column_width(const json_t *records) {
    size_t width = strlen("NAME");
    const json_t *record;
    size_t i;

    json_array_foreach (records, i, record) {
        size_t length = strlen(json_get_text(record, "name", ""));
        width = MAX(width, length);
    }
    return (int)width;
}

#include "release-report.h"

#include "confine.h"
#include "format.h"

/* A host that lacks a controller has no figure for it. */
static Formatted show_figure(const json_t *verdict, const char *member, Formatted (*format)(uint64_t)) {
    if (!json_object_get(verdict, member))
        return (Formatted){"unknown"};
    return format(json_get_number(verdict, member, 0));
}

int release_describe(void *verdict, json_t *answer, Error *error) {
    assert_unprivileged();
    json_t *message = json_sprintf("Released. CPU time %s, peak memory %s, read %s, written %s.",
                                   show_figure(verdict, "cpu_usec", format_time).text,
                                   show_figure(verdict, "memory_peak_bytes", format_size).text,
                                   show_figure(verdict, "io_read_bytes", format_size).text,
                                   show_figure(verdict, "io_written_bytes", format_size).text);
    if (json_object_set_new(answer, "message", message) < 0)
        return error_oom(error);
    return 0;
}

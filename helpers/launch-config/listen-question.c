#include "listen-question.h"

#include "file.h"
#include "paths.h"
#include "published-port.h"
#include "sleep-terms.h"
#include "snapshot-store.h"
#include "storage.h"

static int list_paused_after(const char *after, char ***names) {
    auto_closedir DIR *links = dir_stream(AT_FDCWD, PAUSED_NAMES);

    DIR_EACH (entry, links) {
        char name[NAME_LENGTH_MAX + 1];

        if (!job_name_from_entry(entry->d_name, JOB_SUFFIX, name) || strcmp(name, after) <= 0)
            continue;
        if (strv_add(names, name) < 0)
            return -ENOMEM;
    }
    strv_sort(*names);
    return 0;
}

/* A sandbox that has a unit gets its listeners from that unit's start. */
static bool waits_for_a_connection(const char *name, const json_t *record) {
    SleepTerms terms;
    Slot slot;

    if (!sleep_terms_of_snapshot(record, &terms) || !terms.wakes || terms.until <= now(CLOCK_REALTIME))
        return false;
    return snapshot_has_uses_left(record) && slot_read(name, &slot) == -ENOENT;
}

static int add_closed_ports(const Settings *host, const char *name, json_t *listeners) {
    const char *bounds = host->of[KEY_MAX_PUBLISH].text ?: PUBLISH_BOUNDS_DEFAULT;
    auto_json json_t *record = NULL;

    auto_close int pause = paused_open(name, &record);
    if (pause < 0 || !waits_for_a_connection(name, record))
        return 0;
    const json_t *machine = json_object_get(record, "machine");
    bool is_roots = json_get_number(record, "owner", UINT32_MAX) == 0;
    PortMappings ports = published_ports_of(machine);

    for (size_t i = 0; i < ports.count; i++) {
        PublishedPort port = {first_run_of(name, machine), ports.of[i]};

        if (published_port_is_listening(&port))
            continue;
        /* The admin may have forbidden the port since. */
        if (!is_roots && !publish_bounds_include(bounds, &port.mapping))
            continue;
        if (json_array_append_new(listeners, published_port_listener(&port)) < 0)
            return -ENOMEM;
    }
    return 0;
}

int answer_listen(Settings *host, const json_t *request, json_t *answer, Error *error) {
    auto_json json_t *listeners = json_array();
    auto_strv char **names = NULL;

    if (!uid_is_api((uid_t)json_get_number(request, "caller", UINT32_MAX))) {
        error_set(error, EPERM, "only sbx-sleep.service may ask for that");
        return error_reason(error, EPERM, "not_allowed");
    }
    int r = settings_load_host(host, KEYS_SANDBOXES, error);
    if (r < 0)
        return r;
    if (list_paused_after(json_get_text(request, "after", ""), &names) < 0)
        return error_oom(error);

    STRV_EACH (name, names) {
        if (add_closed_ports(host, *name, listeners) < 0)
            return error_oom(error);
        if (json_array_size(listeners) == 0)
            continue;
        if (json_object_update_new(answer, json_pack("{s:s,s:O}", "name", *name, "listeners", listeners)) < 0)
            return error_oom(error);
        return 0;
    }
    return 0;
}

#include "planner-ports.h"

#include <grp.h>
#include <poll.h>

#include "file.h"
#include "journal.h"
#include "paths.h"
#include "published-port.h"

/* How long the relay of a sandbox that has ended may take to give its port back. */
#define RELEASE_TIMEOUT (10 * SECOND)
#define RELEASE_POLL_INTERVAL (10 * MSEC)

static int check_bounds(const Spec *spec, const PortMapping *mapping, Error *error) {
    const char *bounds = spec->settings.of[KEY_MAX_PUBLISH].text ?: PUBLISH_BOUNDS_DEFAULT;

    if (spec->slot.owner == 0 || publish_bounds_include(bounds, mapping))
        return 0;
    error_set(error, EPERM,
              "%s is outside this host's MaxPublish=%.600s; choose another port, or have an admin widen that "
              "in " SBX_HOST_CONF,
              format_host_side(mapping).text, bounds);
    return error_reason(error, EPERM, "not_allowed");
}

static int take_asked_ports(const Spec *spec, PortMappings *ret, Error *error) {
    int r = parse_published_ports(spec->settings.of[KEY_PUBLISH].text, ret, error);

    for (size_t i = 0; r >= 0 && i < ret->count; i++)
        r = check_bounds(spec, &ret->of[i], error);
    if (r >= 0)
        return 0;
    settings_blame(&spec->settings, KEY_PUBLISH, r, error);
    return error_reason(error, r, "bad_request");
}

/* A port that the admin has forbidden since is dropped, because a refusal would strand the paused sandbox. */
static PortMappings take_paused_ports(const Spec *spec, const json_t *snapshot) {
    PortMappings earlier = published_ports_of(json_object_get(snapshot, "machine")), kept = {0};
    Error why = {0};

    for (size_t i = 0; i < earlier.count; i++) {
        if (check_bounds(spec, &earlier.of[i], &why) < 0) {
            journal_log(EVENT_WARNING, LOG_WARNING, NULL, "A port is no longer published: %s.", why.message);
            continue;
        }
        kept.of[kept.count] = earlier.of[i];
        kept.count++;
    }
    return kept;
}

static bool sandbox_has_ended(const FirstRun *sandbox) {
    NameHolder holder = first_run_find_holder(sandbox);
    struct stat st;

    if (holder != HOLDER_NONE)
        return holder == HOLDER_OTHER;
    return stat(job_path(PAUSED_NAMES, sandbox->name, "").text, &st) < 0;
}

/* A relay ends a moment after its sandbox. Without this wait, a restart could find its own port in use. */
static void await_release(uint16_t host_port) {
    usec_t deadline = now(CLOCK_MONOTONIC) + RELEASE_TIMEOUT;
    auto_closedir DIR *relays = dir_stream(AT_FDCWD, SBX_PORTS_DIR);
    PublishedPort other;

    DIR_EACH (entry, relays) {
        if (!published_port_from_instance(entry->d_name, &other) || other.mapping.host_port != host_port)
            continue;
        if (!sandbox_has_ended(&other.sandbox))
            continue;
        while (published_port_is_listening(&other) && now(CLOCK_MONOTONIC) < deadline)
            (void)poll(NULL, 0, RELEASE_POLL_INTERVAL / MSEC);
    }
}

static int add_listener(const PublishedPort *port, json_t *listeners, Error *error) {
    /* It has stayed through a pause. */
    if (published_port_is_listening(port))
        return 0;
    await_release(port->mapping.host_port);
    if (json_array_append_new(listeners, published_port_listener(port)) < 0)
        return error_oom(error);
    return 0;
}

/* Rewrites Publish= in its one spelling. */
static int store_ports(Settings *settings, const PortMappings *ports, Error *error) {
    int r = settings_set(settings, KEY_PUBLISH, "", NULL, error);

    for (size_t i = 0; r >= 0 && i < ports->count; i++)
        r = settings_set(settings, KEY_PUBLISH, format_port_mapping(&ports->of[i]).text, NULL, error);
    return r;
}

static int find_relay_gid(gid_t *ret, Error *error) {
    const struct group *relays = getgrnam(PORT_RELAY_USER);
    if (!relays)
        return error_set(error, ESRCH, "the group " PORT_RELAY_USER " does not exist; run systemd-sysusers");
    *ret = relays->gr_gid;
    return 0;
}

int plan_ports(Spec *spec, const json_t *snapshot, json_t *answer, Error *error) {
    json_t *machine = json_object_get(answer, "machine");
    auto_json json_t *listeners = json_array();
    PortMappings ports = {0};
    int r = 0;

    if (spec->start_kind == START_PAUSED)
        ports = take_paused_ports(spec, snapshot);
    else
        r = take_asked_ports(spec, &ports, error);
    if (r < 0 || ports.count == 0)
        return r;

    r = store_ports(&spec->settings, &ports, error);
    if (r < 0)
        return r;
    r = find_relay_gid(&spec->relay_gid, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < ports.count; i++) {
        r = add_listener(&(PublishedPort){first_run_of(spec->slot.name, machine), ports.of[i]}, listeners,
                         error);
        if (r < 0)
            return r;
    }
    if (json_object_set_new(machine, MACHINE_PUBLISH, json_string(spec->settings.of[KEY_PUBLISH].text)) < 0)
        return error_oom(error);
    if (json_object_set(answer, "listeners", listeners) < 0)
        return error_oom(error);
    return 0;
}

/* Composes the IDENTIFY order. Every random value is drawn here on the host, because a clone's own generator
 * is in the same state as those of its siblings. */
#include "guest-identity.h"

#include <sys/random.h>

#include "agent-link.h"
#include "guest-network.h"
#include "lifecycle.h"
#include "sandbox-spec.h"

#define NOT_RESEEDED_NAMED_MAX 64

static struct {
    json_t *processes; /* NULL until the agent has answered. */
    uint64_t count;    /* It may be more than are named. */
} not_reseeded;

IdentityRewrite guest_identity_rewrite(void) {
    const char *text = setting_text(KEY_REWRITE);

    /* A guest that has just booted has no identity to keep, so it gets a whole one whatever was asked. */
    if (spec_boots(sandbox_spec()) || str_equal(text, "all"))
        return REWRITE_ALL;
    return str_equal(text, "none") ? REWRITE_NOTHING : REWRITE_NAMES;
}

/* A host name must be one DNS label, which a job's name need not be. */
static void add_hostname(Fields *order) {
    const char *name = sandbox_name();
    char label[64];

    if (sandbox_is_template())
        name++; /* Skip TEMPLATE_MARK. */
    snprintf(label, sizeof label, "%s", name);
    for (char *at = label; *at; at++) {
        bool is_at_edge = at == label || at[1] == '\0';
        if (strchr("_.-", *at))
            *at = is_at_edge ? 'x' : '-';
    }
    fields_add(order, "hostname", label);
}

static void add_random_text(Fields *order, const char *key) {
    char text[65] = "";

    if (text_random(text, sizeof text) < 0)
        order->failed = true;
    fields_add(order, key, text);
}

/* Adds a UUID of version 4, with `dash` between its groups. */
static void add_uuid(Fields *order, const char *key, const char *dash) {
    uint16_t parts[8] = {0};
    char text[40];

    if (getrandom(parts, sizeof parts, 0) != sizeof parts)
        order->failed = true;
    snprintf(text, sizeof text, "%04x%04x%s%04x%s4%03x%s%04x%s%04x%04x%04x", parts[0], parts[1], dash,
             parts[2], dash, parts[3] & 0xfff, dash, (parts[4] & 0x3fff) | 0x8000, dash, parts[5], parts[6],
             parts[7]);
    fields_add(order, key, text);
}

/* Adds what makes the guest a different machine from the one that was saved. */
static void add_new_names(Fields *order, IdentityRewrite rewrite, bool was_used) {
    add_hostname(order);
    add_uuid(order, "machine_id", "");
    add_uuid(order, "uuid", "-");
    /* The kernel draws its boot id when that is first read. It is new by itself only if nothing has read it
     * yet and the kernel gets a new seed. */
    if (was_used || rewrite != REWRITE_ALL)
        add_uuid(order, "boot_id", "-");
    if (rewrite == REWRITE_ALL) {
        add_random_text(order, "salt");
        fields_add_number(order, "processes", was_used);
    }
}

void guest_identity_add_time(Fields *order) {
    if (lifecycle_state() == STATE_RUNNING || guest_identity_rewrite() != REWRITE_NOTHING)
        fields_add_number(order, "time", now(CLOCK_REALTIME));
}

void guest_identity_send(void) {
    const Spec *spec = sandbox_spec();
    bool was_used = start_is_from_used_guest(spec->start_kind) && !spec_boots(spec);
    IdentityRewrite rewrite = guest_identity_rewrite();
    uint32_t subnet = guest_network_subnet();
    Fields order = {0};

    fields_add_number(&order, "patience", setting_number(KEY_AGENT_TIMEOUT));
    fields_add_number(&order, "connections", was_used && rewrite != REWRITE_NOTHING);
    if (subnet != 0)
        fields_add_number(&order, "subnet", subnet);
    if (rewrite == REWRITE_ALL)
        add_random_text(&order, "seed");
    /* A sandbox that goes on with the memory of its own pause is the same machine as before. */
    bool is_same_machine = was_used && spec->start_kind == START_PAUSED && !spec_is_rollback(spec);
    if (rewrite != REWRITE_NOTHING && !is_same_machine)
        add_new_names(&order, rewrite, was_used);
    guest_identity_add_time(&order);
    agent_send_fields(FRAME_IDENTIFY, 0, &order);
}

/* The agent sends "PID NAME". */
static json_t *describe_process(const char *field) {
    char *rest, name[80];

    json_int_t pid = strtol(field, &rest, 10);
    if (*rest == ' ')
        rest++;
    text_escape(name, sizeof name, rest, strlen(rest));
    return json_pack("{s:I,s:s}", "pid", pid, "name", name);
}

void guest_identity_on_done(const Frame *done) {
    const char *field = NULL;

    not_reseeded.count = frame_number(done, "stale_count", 0) & INT32_MAX;
    not_reseeded.processes = json_array();
    for (size_t i = 0; i < NOT_RESEEDED_NAMED_MAX; i++) {
        field = frame_field(done, "stale", field);
        if (!field)
            return;
        json_array_append_new(not_reseeded.processes, describe_process(field));
    }
}

uint64_t guest_identity_not_reseeded_count(void) {
    return not_reseeded.count;
}

void guest_identity_describe(json_t *object) {
    if (!not_reseeded.processes)
        return;
    json_object_set(object, "not_reseeded", not_reseeded.processes);
    json_object_set_new(object, "not_reseeded_count", json_integer((json_int_t)not_reseeded.count));
}

void guest_identity_done(void) {
    json_decref(TAKE(not_reseeded.processes));
    not_reseeded.count = 0;
}

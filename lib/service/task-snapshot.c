#include "task-snapshot.h"

#include "client-asset.h"
#include "network.h"
#include "order.h"
#include "resource.h"
#include "rights.h"

static const Key size_keys[] = {KEY_VCPUS, KEY_MEMORY, KEY_DISK};

/* The host would let the API start from any tenant's snapshot, and from any loan that it is told of. */
static int check_owner(Request *request, const char *text, Loan *ret, Error *error) {
    auto_json json_t *row = NULL;

    if (!request->caller.is_user) {
        snprintf(ret->name, sizeof ret->name, "%s", text);
        return resource_find(request, RESOURCE_SNAPSHOT, text, &row, error);
    }
    if (!loan_parse(text, ret) || ret->owner != request->caller.uid)
        return refuse(error, "no_snapshot", "you have lent no snapshot %s", text);
    return 0;
}

static int find_snapshot(Request *request, const char *text, Loan *ret, json_t **ret_answer, Error *error) {
    int r = check_owner(request, text, ret, error);
    if (r < 0)
        return r;
    r = client_ask_about_snapshot(text, ret_answer, error);
    if (r < 0 && has_reason(error, "no_snapshot"))
        return refuse(error, "no_snapshot", "you have no snapshot %s", ret->name);
    if (r < 0)
        return r;

    /* Any other problem is this host's alone, and another host may run the task. */
    const json_t *problem = json_object_get(*ret_answer, "problem");
    if (json_get_flag(*ret_answer, "once") && str_equal(json_get_text(problem, "reason", ""), "spent"))
        return refuse(error, "spent", "%s", json_get_text(problem, "message", ""));
    return 0;
}

static int read_machine(const json_t *answer, Settings *machine, Error *error) {
    static const Key keys[] = {KEY_IMAGE, KEY_VCPUS, KEY_MEMORY, KEY_DISK, KEY_NETWORK};
    const json_t *saved = json_object_get(answer, "settings");

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *text = json_get_text(saved, key_name(keys[i]), "");
        if (!text[0] || settings_set(machine, keys[i], text, "the snapshot", error) < 0) {
            refuse(error, "bad_snapshot", "its record has no valid %s=", key_name(keys[i]));
            return -EINVAL;
        }
    }
    return 0;
}

static int refuse_other_machine(Request *request, Key key, Error *error) {
    int r = refuse(error, "bad_request", "a snapshot keeps the machine that it was made of; leave this out");
    return blame_member(&request->blame, order_member(key), r);
}

static int adopt_sizes(Request *request, const Settings *machine, json_t *order, Error *error) {
    for (size_t i = 0; i < COUNT_OF(size_keys); i++) {
        Key key = size_keys[i];
        uint64_t saved = machine->of[key].number;

        if (order_get(order, key, saved) != saved)
            return refuse_other_machine(request, key, error);
        order_set(order, key, saved);
    }
    return 0;
}

static bool has_items(const json_t *order, const char *member) {
    return json_array_size(json_object_get(order, member)) > 0;
}

static int adopt_list(json_t *order, const char *member, const char *text, Error *error) {
    if (json_object_set_new(order, member, order_split(text)) < 0)
        return error_oom(error);
    return 0;
}

/* A saved guest can neither gain a network device nor lose one. */
static int check_device(Request *request, const Settings *machine, const json_t *order, Error *error) {
    bool is_public = str_equal(json_get_text(order, "network", ""), "public");

    if (!network_wanted(machine) && (is_public || has_items(order, "allow"))) {
        int r = refuse(error, "bad_request",
                       "the snapshot was made with no network device, and cannot be given one");
        return blame_member(&request->blame, is_public ? "network" : "allow", r);
    }
    if (network_wanted(machine) && !request->caller.is_user && !has_items(request->caller.rights, "allow")) {
        int r = refuse(error, "not_allowed", "it has a network device, and this key may have no network");
        return blame_member(&request->blame, "snapshot", r);
    }
    return 0;
}

/* The host adds the snapshot's deny list by itself, to whatever the order has. */
static int adopt_network(const Settings *machine, const json_t *answer, json_t *order, Error *error) {
    const char *allow = json_get_text(json_object_get(answer, "settings"), key_name(KEY_ALLOW), NULL);

    if (json_object_get(order, "network") || has_items(order, "allow"))
        return 0;
    if (allow)
        return adopt_list(order, "allow", allow, error);

    bool is_public = str_equal(machine->of[KEY_NETWORK].text, "public");
    if (json_object_set_new(order, "network", json_string(is_public ? "public" : "none")) < 0)
        return error_oom(error);
    return 0;
}

static int adopt_machine(Request *request, const Settings *machine, const json_t *answer, json_t *order,
                         Error *error) {
    const char *image = machine->of[KEY_IMAGE].text ?: "";
    const char *grants = json_get_text(answer, "grants", NULL);

    if (!str_equal(json_get_text(order, "image", image), image))
        return refuse_other_machine(request, KEY_IMAGE, error);
    if (has_items(order, "volumes") && !json_get_flag(answer, "disks_only")) {
        refuse(error, "incompatible",
               "a snapshot with memory has the volumes that it was made with; leave this out");
        return blame_member(&request->blame, "volumes", -EINVAL);
    }
    int r = adopt_sizes(request, machine, order, error);
    if (r < 0)
        return r;
    r = check_device(request, machine, order, error);
    if (r < 0)
        return r;
    r = adopt_network(machine, answer, order, error);
    if (r < 0)
        return r;
    /* To the host, an empty list also means that the snapshot's grants are kept. */
    if (grants && !has_items(order, "grants"))
        return adopt_list(order, "grants", grants, error);
    return 0;
}

static int note_snapshot(const char *name, const Settings *machine, const json_t *answer, json_t *order,
                         json_t *assets, Error *error) {
    bool is_once = json_get_flag(answer, "once");

    json_t *members = json_pack("{s:s,s:s}", "snapshot", name, "image", machine->of[KEY_IMAGE].text);
    if (json_object_update_new(order, members) < 0)
        return error_oom(error);
    /* A second attempt could only fail for want of a use, and would hide how the first one ended. */
    if (is_once && json_object_set_new(order, "max_attempts", json_integer(1)) < 0)
        return error_oom(error);

    json_t *snapshot = json_pack("{s:s,s:O,s:b,s:b}", "name", name, "proof", json_object_get(answer, "proof"),
                                 "exclusive", is_once, "network", network_wanted(machine));
    if (json_object_set_new(assets, "snapshot", snapshot) < 0)
        return error_oom(error);
    return 0;
}

int task_snapshot_admit(Request *request, json_t *order, json_t *assets, Error *error) {
    ON_EXIT(settings_done) Settings machine = {0};
    auto_json json_t *answer = NULL;
    Loan snapshot = {0};

    int r = find_snapshot(request, json_get_text(order, "snapshot", ""), &snapshot, &answer, error);
    if (r >= 0)
        r = read_machine(answer, &machine, error);
    if (r < 0)
        return blame_member(&request->blame, "snapshot", r);
    r = adopt_machine(request, &machine, answer, order, error);
    if (r < 0)
        return r;

    /* A snapshot outlives its image, so that must not be looked for. */
    json_object_del(order, "image");
    r = rights_apply_to_task(request, order, error);
    if (r < 0)
        return r;
    return note_snapshot(snapshot.name, &machine, answer, order, assets, error);
}

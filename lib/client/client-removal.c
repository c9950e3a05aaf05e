/* Removes a snapshot of any owner's, for root. */
#include "client-removal.h"

#include <pwd.h>

#include "client-ask.h"
#include "client-snapshot.h"
#include "format.h"

#define CHOICES_MAX 400

int client_remove_snapshot_of(uid_t owner, const char *name, Error *error) {
    auto_connection Connection unnamed = CONNECTION_NONE;

    if (owner == geteuid())
        return client_remove_snapshot(name, error);
    if (geteuid() != 0) {
        error_set(error, EPERM, "only root may remove another user's snapshot");
        return error_reason(error, EPERM, "not_allowed");
    }
    int r = snapshot_name_check(name, error);
    if (r < 0)
        return r;

    /* The request has a name of its own, because the sbx-launch of release 0.1.0 would ignore the owner and
     * remove root's snapshot of that name. */
    LaunchRequest request = {
        .verb = "remove_for",
        .arguments = json_pack("{s:s,s:I}", "snapshot", name, "owner", (json_int_t)owner),
    };
    r = client_ask(&unnamed, &request, error);
    if (r < 0 && str_equal(error->reason, "bad_request"))
        return error_set(error, r,
                         "sbx-launch is from before the upgrade; try again when it has been idle "
                         "for a minute, or run systemctl restart sbx-launch.service");
    return r;
}

static int parse_owner(const char *text, uid_t *ret, Error *error) {
    uint64_t number;

    const struct passwd *user = getpwnam(text);
    if (user) {
        *ret = user->pw_uid;
        return 0;
    }
    if (text_to_number(text, &number) && number < UINT32_MAX) {
        *ret = (uid_t)number;
        return 0;
    }
    error_set(error, EINVAL, "'%.64s' is not a user's name or uid; write NAME or OWNER/NAME", text);
    return error_reason(error, EINVAL, "bad_request");
}

static void add_choice(char choices[static CHOICES_MAX], uid_t owner, const char *name) {
    const struct passwd *user = getpwuid(owner);
    Formatted number = format_count(owner);
    size_t used = strlen(choices);

    snprintf(choices + used, CHOICES_MAX - used, "%s%s/%s", used > 0 ? ", " : "",
             user ? user->pw_name : number.text, name);
}

/* If nobody has the snapshot, this gives root, whose removal then fails in the usual way. */
static int find_owner_for_root(const char *name, uid_t *ret, Error *error) {
    auto_json json_t *snapshots = json_array();
    char choices[CHOICES_MAX] = "";
    size_t i, count = 0;
    const json_t *info;
    uid_t owner = 0;

    int r = client_list_snapshots(SNAPSHOT_NAMED, snapshots, error);
    if (r < 0)
        return r;
    json_array_foreach (snapshots, i, info) {
        if (!str_equal(json_get_text(info, "name", ""), name))
            continue;
        owner = (uid_t)json_get_number(info, "owner", 0);
        if (owner == 0)
            break;
        add_choice(choices, owner, name);
        count++;
    }
    if (owner != 0 && count > 1) {
        error_set(error, EINVAL, "several users have a snapshot named %s; write one of %s", name, choices);
        return error_reason(error, EINVAL, "bad_request");
    }
    *ret = owner;
    return 0;
}

int client_split_owner(const char **reference, uid_t *ret_owner, Error *error) {
    const char *slash = strchr(*reference, '/');
    if (!slash)
        return 0;

    auto_free char *user = strndup(*reference, (size_t)(slash - *reference));
    if (!user)
        return error_oom(error);
    *reference = slash + 1;
    return parse_owner(user, ret_owner, error);
}

int client_remove_snapshot_by_reference(const char *reference, uid_t *ret_owner, Error *error) {
    const char *name = reference;
    uid_t owner = geteuid();

    int r = client_split_owner(&name, &owner, error);
    if (r >= 0 && name == reference && owner == 0)
        r = find_owner_for_root(name, &owner, error);
    if (r < 0)
        return r;

    r = client_remove_snapshot_of(owner, name, error);
    if (r < 0)
        return r;
    *ret_owner = owner;
    return 0;
}

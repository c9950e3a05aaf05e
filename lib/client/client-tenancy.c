/* Asks the API whose its sandboxes and snapshots are. */
#include "client-tenancy.h"

#include <pwd.h>

#include "client-api.h"
#include "client-launch.h"
#include "file.h"
#include "paths.h"

/* The same limit is in sdk/openapi.yaml. */
#define LOOKUP_NAMES_MAX 1000
#define SANDBOX_ID_PREFIX "sb_"
#define SANDBOX_ID_DIGITS 24

bool client_is_api_user(uint64_t uid) {
    static uid_t api_uid;

    if (api_uid == 0) {
        const struct passwd *api = getpwnam(SBX_API_USER);
        if (!api)
            return false;
        api_uid = api->pw_uid;
    }
    return uid == api_uid;
}

/* Adds to the object `found` a member for each of the names that the API knows. */
static int look_up(json_t *names, json_t *found, Error *error) {
    auto_json json_t *body = json_pack("{s:O}", "names", names), *answers = NULL;

    if (!body)
        return error_oom(error);
    int r = client_ask_api("/v1/lookups", body, "found", &answers, error);
    if (r < 0)
        return r;
    if (json_object_update(found, answers) < 0)
        return error_oom(error);
    return 0;
}

static bool belongs_to_api(const json_t *thing) {
    return client_is_api_user(json_get_number(thing, "owner", 0));
}

static int look_up_all(const json_t *things, json_t *found, Error *error) {
    auto_json json_t *batch = json_array();
    const json_t *thing;
    size_t i;

    json_array_foreach (things, i, thing) {
        const char *name = json_get_text(thing, "name", "");

        if (belongs_to_api(thing) && name_valid(name) && json_array_append_new(batch, json_string(name)) < 0)
            return error_oom(error);
        bool is_last = i + 1 == json_array_size(things);
        if (json_array_size(batch) == 0 || (!is_last && json_array_size(batch) < LOOKUP_NAMES_MAX))
            continue;
        int r = look_up(batch, found, error);
        if (r < 0)
            return r;
        json_array_clear(batch);
    }
    return 0;
}

static void copy_text(const json_t *from, const char *key, json_t *to, const char *as) {
    const char *text = json_get_text(from, key, NULL);

    if (text)
        json_object_set_new(to, as, json_string(text));
}

int client_add_tenants(json_t *things, Error *error) {
    auto_json json_t *found = json_object();
    json_t *thing;
    size_t i;

    if (geteuid() != 0)
        return 0;
    int r = look_up_all(things, found, error);
    if (r < 0)
        return r;
    json_array_foreach (things, i, thing) {
        if (!belongs_to_api(thing))
            continue;
        const json_t *tenancy = json_object_get(found, json_get_text(thing, "name", ""));
        copy_text(tenancy, "tenant", thing, "tenant");
        copy_text(tenancy, "key", thing, "key");
        copy_text(tenancy, "id", thing, "api_id");
        copy_text(tenancy, "alias", thing, "alias");
    }
    return 0;
}

bool client_is_api_id(const char *text) {
    const char *digits = text_after(text, SANDBOX_ID_PREFIX);

    if (!digits || strlen(digits) != SANDBOX_ID_DIGITS)
        return false;
    return strspn(digits, "0123456789abcdef") == SANDBOX_ID_DIGITS;
}

/* The name may have passed to a user since the API's sandbox ended. And an API that was taken over must not
 * be able to aim an admin's command at a user's sandbox. */
static bool is_somebody_elses(const char *name) {
    auto_connection Connection connection = CONNECTION_NONE;
    auto_json json_t *record = NULL;
    Error error = {0};

    if (client_name(&connection, name, &error) < 0)
        return true;
    if (client_read_run(&connection, /* ended= */ false, &record, &error) >= 0)
        return !belongs_to_api(record);
    if (!str_equal(error.reason, "paused"))
        return !str_equal(error.reason, "no_sandbox");

    /* A paused sandbox can outlast its record. */
    auto_close int paused = open(job_path(PAUSED_NAMES, name, "").text, O_RDONLY | O_CLOEXEC);
    (void)snapshot_read(paused, &record, &error);
    return !belongs_to_api(record);
}

int client_find_api_id(const char *id, char ret_name[static NAME_LENGTH_MAX + 1], Error *error) {
    auto_json json_t *names = json_pack("[s]", id), *found = json_object();

    int r = look_up(names, found, error);
    if (r < 0)
        return r;
    const char *name = json_get_text(json_object_get(found, id), "name", NULL);
    if (!name || is_somebody_elses(name))
        return 0;
    snprintf(ret_name, NAME_LENGTH_MAX + 1, "%s", name);
    return 1;
}

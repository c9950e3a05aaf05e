#include "volume-access.h"

#include "build-sandbox.h"
#include "client-launch.h"
#include "client-volume.h"
#include "named-lock.h"
#include "service-volumes.h"

/* How long a request waits for the tenant's other requests on the same volume. */
#define TURN_TIMEOUT (2 * MINUTE)

int volume_access_choose(Request *request, const char *reference, bool writes, const char *path,
                         char **ret_path, Error *error) {
    VolumeAccess *access = &request->volume;
    auto_json json_t *row = NULL;

    int r = volumes_find(request, reference, &row, error);
    if (r < 0)
        return r;
    r = client_volume_path(path, ret_path, error);
    if (r < 0)
        return r;
    snprintf(access->id, sizeof access->id, "%s", json_get_text(row, "id", ""));
    access->writes = writes;
    return 0;
}

bool volume_access_is_chosen(const Request *request) {
    return request->volume.id[0] != '\0';
}

/* Requests that a client makes at once must wait for each other, where the host would refuse them. */
static int take_turn(const Service *service, VolumeAccess *access, Error *error) {
    if (access->writes)
        access->lock = lock_take(service->folder, "volume", access->id, TURN_TIMEOUT);
    else
        access->lock = lock_share(service->folder, "volume", access->id, TURN_TIMEOUT);
    if (access->lock < 0)
        return refuse(error, "in_progress", "another request is still using the files of the volume %s",
                      access->id);
    return 0;
}

int volume_access_open(Request *request, Error *error) {
    Connection *connection = &request->target.connection;
    VolumeAccess *access = &request->volume;
    ON_EXIT(settings_done) Settings settings = {0};

    if (access->is_open)
        return 0;
    int r = client_volume_settings(access->id, !access->writes, &settings, error);
    if (r < 0)
        return r;
    r = take_turn(request->service, access, error);
    if (r < 0)
        return r;

    auto_json json_t *labels = json_pack("{s:s}", "sbx.volume", access->id);
    Claim claim = {.settings = &settings, .labels = labels, .for_one_command = true};
    r = build_sandbox_start(request, connection, &claim, error);
    if (r < 0) {
        *error = client_explain(connection, r, error).why;
        /* The error is explained already. -ESHUTDOWN would make request_conclude() explain it again. */
        return -EREMOTE;
    }
    access->is_open = true;
    return 0;
}

int volume_access_close(Request *request, Error *error) {
    Connection *connection = &request->target.connection;
    VolumeAccess *access = &request->volume;

    auto_close int lock = take_fd(&access->lock);
    if (!access->is_open)
        return 0;
    access->is_open = false;
    if (access->writes)
        return client_close_volume(connection, error);
    /* What was read is right, however its sandbox ends. */
    (void)client_stop(connection, &(Error){0});
    return 0;
}

static void reword_path(json_t *entry, const char *member) {
    const char *path = json_get_text(entry, member, "");
    const char *rest = text_after(path, VOLUME_ACCESS_FOLDER);

    if (rest && (rest[0] == '/' || rest[0] == '\0'))
        json_object_set_new(entry, member, json_string(rest[0] ? rest : "/"));
}

static void reword_exact_path(json_t *entry) {
    const size_t prefix = strlen(VOLUME_ACCESS_FOLDER);
    ON_EXIT(buffer_done) Buffer path = {0};

    if (json_from_base64(json_object_get(entry, "path_base64"), &path) < 0 || buffer_size(&path) <= prefix)
        return;
    buffer_consume(&path, prefix);
    json_object_set_new(entry, "path_base64", json_base64(buffer_data(&path), buffer_size(&path)));
}

static void reword_entry(json_t *entry) {
    reword_path(entry, "path");
    reword_path(entry, "target_path");
    reword_exact_path(entry);
}

void volume_access_reword_entries(json_t *reply) {
    json_t *entry;
    size_t i;

    reword_entry(reply);
    json_array_foreach (json_object_get(reply, "data"), i, entry)
        reword_entry(entry);
}

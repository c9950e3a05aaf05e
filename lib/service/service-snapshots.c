/* Creating, describing and deleting a tenant's snapshots. On the host they belong to the user sbx-api, and
 * each has its id as its name. */
#include "service-snapshots.h"

#include "client-snapshot.h"
#include "registry.h"
#include "resource.h"
#include "storage-quota.h"

/* The host's message for a missing snapshot is meant for users of sbxctl, so it is replaced. */
static int reword_failure(const char *id, int code, Error *error) {
    if (has_reason(error, "no_snapshot"))
        return refuse(error, "no_snapshot", "you have no snapshot %s", id);
    return code;
}

static int inspect(const json_t *row, json_t **ret, Error *error) {
    const char *id = json_get_text(row, "id", "");
    auto_json json_t *info = NULL;

    auto_close int snapshot = client_open_snapshot(id, SNAPSHOT_NAMED, error);
    if (snapshot < 0)
        return reword_failure(id, snapshot, error);
    /* A damaged snapshot is described too, so that its owner can find it and remove it. */
    (void)snapshot_read(snapshot, &info, &(Error){0});

    const json_t *settings = json_object_get(json_object_get(info, "machine"), "settings");
    bool is_once = json_object_get(info, "uses_max") != NULL;
    json_t *description =
        json_pack("{s:s,s:s,s:o,s:o,s:s,s:I,s:I,s:b,s:b}", "id", id, "object", "snapshot", "created",
                  describe_seconds(row, "created"), "metadata", sql_json(row, "metadata"), "image",
                  json_get_text(settings, "Image", ""), "size_bytes", (json_int_t)snapshot_size(snapshot),
                  "uses", (json_int_t)json_get_number(info, "uses", 0), "once", is_once, "disks_only",
                  snapshot_is_disks_only(snapshot));
    return description_return(description, ret, error);
}

int snapshots_get(Request *request, const char *id, json_t **ret, Error *error) {
    auto_json json_t *row = NULL;

    int r = resource_find(request, RESOURCE_SNAPSHOT, id, &row, error);
    if (r < 0)
        return r;
    return inspect(row, ret, error);
}

static int save(Request *request, const char *id, const SnapshotOptions *options, Creation *creation,
                Error *error) {
    SaveRequest wanted = {
        .kind = SNAPSHOT_NAMED,
        .name = id,
        .once = options->once,
        .disks_only = options->disks_only,
        .copy_secrets = options->copy_secrets,
    };

    /* The row is synced before the save as well. Otherwise a power cut could leave a snapshot with no
     * owner. */
    int r = registry_sync(request->service, error);
    if (r < 0)
        return r;
    r = target_connect(request, error);
    if (r < 0)
        return r;
    r = storage_save(request, &wanted, NULL, error);
    if (r < 0)
        return r;
    r = creation_commit(creation, error);
    if (r < 0)
        return r;
    return registry_sync(request->service, error);
}

int snapshots_create(Request *request, const char *sandbox, const SnapshotOptions *options, json_t **ret,
                     Error *error) {
    auto_creation Creation creation = creation_new(request, RESOURCE_SNAPSHOT, 1);
    ResourceId id = resource_id(request, RESOURCE_SNAPSHOT, 0);

    int r = target_find(request, sandbox, error);
    if (r < 0)
        return blame_member(&request->blame, "sandbox", r);
    int exists = creation_begin(&creation, options->metadata, error);
    if (exists < 0)
        return exists;
    if (!exists) {
        r = save(request, id.text, options, &creation, error);
        if (r < 0)
            return r;
    }
    return snapshots_get(request, id.text, ret, error);
}

int snapshots_list(Request *request, const Page *page, json_t **ret, Error *error) {
    auto_json json_t *rows = NULL, *snapshots = json_array();
    const json_t *row;
    size_t i;

    int r = resource_list(request, RESOURCE_SNAPSHOT, page, &rows, error);
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        json_t *snapshot = NULL;
        r = inspect(row, &snapshot, error);
        if (r >= 0)
            json_array_append_new(snapshots, snapshot);
        else if (has_reason(error, "no_snapshot"))
            *error = (Error){0}; /* It was deleted after the rows were read. */
        else
            return r;
    }
    return describe_page(page, snapshots, ret, error);
}

int snapshots_delete(Request *request, const char *id, Error *error) {
    auto_json json_t *row = NULL;

    int r = resource_find(request, RESOURCE_SNAPSHOT, id, &row, error);
    if (r < 0)
        return r;
    r = client_remove_snapshot(id, error);
    if (r < 0)
        return reword_failure(id, r, error);
    return resource_mark_ended(request, row, error);
}

#include "volume-order.h"

#include "client-asset.h"
#include "order.h"
#include "service-volumes.h"
#include "volume.h"

/* A path with one of these would be read as further fields, or as further volumes. */
#define SEPARATORS ": \t\r\n"

/* A local user names a volume by a loan, and only by one of their own. */
static int find_name_on_host(Request *request, const char *reference, LoanText *ret, Error *error) {
    auto_json json_t *row = NULL;
    Loan loan;

    if (request->caller.is_user) {
        if (!loan_parse(reference, &loan) || loan.owner != request->caller.uid)
            return refuse(error, "no_volume", "you have lent no volume %s", reference);
        *ret = loan_format(loan.name, loan.owner, loan.proof);
        return 0;
    }
    int r = volumes_find(request, reference, &row, error);
    if (r < 0)
        return r;
    snprintf(ret->text, sizeof ret->text, "%s", json_get_text(row, "name", ""));
    return 0;
}

static int add_word(Request *request, const char *reference, const char *path, bool read_only, json_t *words,
                    Error *error) {
    LoanText name;

    if (strpbrk(path, SEPARATORS))
        return refuse(error, "bad_request", "the path of a volume must have no space and no colon");
    int r = find_name_on_host(request, reference, &name, error);
    if (r < 0)
        return r;
    if (json_array_append_new(words, json_sprintf("%s:%s:%s", name.text, path, read_only ? "ro" : "rw")) < 0)
        return error_oom(error);
    return 0;
}

static int parse_one(const char *word, VolumeMount *ret, Error *error) {
    VolumeMounts mounts;

    int r = volume_mounts_parse(word, &mounts, error);
    if (r < 0)
        return error_reason(error, r, "bad_request");
    if (mounts.count != 1)
        return refuse(error, "bad_request", "each item must name one volume");
    *ret = mounts.of[0];
    return 0;
}

static int resolve_item(Request *request, const json_t *item, json_t *words, Error *error) {
    VolumeMount mount = {0};

    if (json_is_object(item))
        return add_word(request, json_get_text(item, "volume", ""), json_get_text(item, "path", ""),
                        json_get_flag(item, "read_only"), words, error);
    int r = parse_one(json_string_value(item), &mount, error);
    if (r < 0)
        return r;
    return add_word(request, mount.name, mount.path, mount.read_only, words, error);
}

int volume_order_resolve(Request *request, json_t *order, Error *error) {
    const json_t *items = json_object_get(order, "volumes"), *item;
    size_t i;

    if (!items)
        return 0;
    auto_json json_t *words = json_array();
    json_array_foreach (items, i, item) {
        int r = resolve_item(request, item, words, error);
        if (r < 0)
            return blame_member(&request->blame, "volumes", r);
    }
    if (json_object_set(order, "volumes", words) < 0)
        return error_oom(error);
    return 0;
}

static int add_asset(const char *word, json_t *volumes, Error *error) {
    auto_json json_t *answer = NULL;
    VolumeMount mount = {0};

    int r = parse_one(word, &mount, error);
    if (r < 0)
        return r;
    auto_free char *name = strndup(word, strcspn(word, ":"));
    if (!name)
        return error_oom(error);
    r = client_ask_about_volume(name, mount.read_only, &answer, error);
    if (r < 0)
        return r;

    json_t *asset = json_pack(
        "{s:s,s:O,s:O*,s:b,s:s}", "name", mount.name, "proof", json_object_get(answer, "proof"), "identity",
        json_object_get(answer, "identity"), "exclusive", !mount.read_only, "path", mount.path);
    if (json_array_append_new(volumes, asset) < 0)
        return error_oom(error);
    return 0;
}

int volume_order_add_assets(Request *request, const json_t *order, json_t *assets, Error *error) {
    auto_json json_t *volumes = json_array();
    const json_t *word;
    size_t i;

    json_array_foreach (json_object_get(order, "volumes"), i, word) {
        int r = add_asset(json_string_value(word), volumes, error);
        if (r < 0)
            return blame_member(&request->blame, "volumes", r);
    }
    if (json_array_size(volumes) > 0 && json_object_set(assets, "volumes", volumes) < 0)
        return error_oom(error);
    return 0;
}

static json_t *describe_mount(const char *volume, const char *path, bool read_only) {
    return json_pack("{s:s,s:s,s:b}", "volume", volume, "path", path, "read_only", read_only);
}

json_t *volume_order_describe(const json_t *order) {
    auto_free char *text = order_join(json_object_get(order, "volumes"));
    VolumeMounts mounts;

    if (!text || volume_mounts_parse(text, &mounts, &(Error){0}) < 0)
        return NULL;
    json_t *list = json_array();
    for (const VolumeMount *mount = mounts.of; mount < mounts.of + mounts.count; mount++)
        json_array_append_new(list, describe_mount(mount->name, mount->path, mount->read_only));
    return list;
}

json_t *volume_attachments_describe(const json_t *facts) {
    const json_t *attachments = json_object_get(facts, MACHINE_VOLUMES), *attachment;
    size_t i;

    if (json_array_size(attachments) == 0)
        return NULL;
    json_t *list = json_array();
    json_array_foreach (attachments, i, attachment) {
        json_t *mount =
            describe_mount(json_get_text(attachment, "name", ""), json_get_text(attachment, "path", ""),
                           json_get_flag(attachment, "read_only"));
        json_object_set_new(mount, "private", json_boolean(json_get_flag(attachment, "private")));
        json_array_append_new(list, mount);
    }
    return list;
}

/* The quota in bytes: its arithmetic, its refusal, and the names of accounts. */
#include "storage.h"

#include <pwd.h>

#include "file.h"
#include "format.h"
#include "paths.h"

#define USER_PREFIX "user:"
#define UID_PREFIX "uid:"
#define TALLIES_DIR "storage"

static const char *const kind_names[STORAGE_KIND_COUNT] = {
    [STORAGE_SNAPSHOTS] = "snapshots", [STORAGE_PAUSED] = "paused", [STORAGE_FORKS] = "forks",
    [STORAGE_RUNNING] = "running",     [STORAGE_TASKS] = "tasks",   [STORAGE_IMAGES] = "images",
    [STORAGE_VOLUMES] = "volumes",
};

const char *storage_kind_name(StorageKind kind) {
    return kind_names[kind];
}

uint64_t storage_used(const Storage *storage) {
    uint64_t used = 0;

    for (StorageKind kind = 0; kind < STORAGE_KIND_COUNT; kind++)
        if (__builtin_add_overflow(used, storage->bytes[kind], &used))
            return UINT64_MAX;
    return used;
}

uint64_t storage_room(const Storage *storage) {
    uint64_t used = storage_used(storage);

    if (storage->limit == FOREVER)
        return UINT64_MAX;
    return storage->limit - MIN(storage->limit, used);
}

int storage_check(const Storage *storage, uint64_t wanted, const char *limit_name, Error *error) {
    char kinds[STORAGE_KIND_COUNT * 64] = "";

    if (wanted <= storage_room(storage))
        return 0;
    for (StorageKind kind = 0; kind < STORAGE_KIND_COUNT; kind++) {
        size_t length = strlen(kinds);
        if (storage->bytes[kind] > 0)
            snprintf(kinds + length, sizeof kinds - length, "%s%s %s", length > 0 ? ", " : " (",
                     kind_names[kind], format_size(storage->bytes[kind]).text);
    }
    const char *advice =
        "remove a snapshot, an image, a volume, a paused sandbox or a finished task, or have an admin raise";
    if (wanted > storage->limit)
        advice = "have an admin raise";
    error_set(error, EDQUOT,
              "that needs %s of storage, and you already use %s of your limit of %s%s%s; %s %s",
              format_size(wanted).text, format_size(storage_used(storage)).text,
              format_size(storage->limit).text, kinds, kinds[0] ? ")" : "", advice, limit_name);
    return error_reason(error, EDQUOT, "quota");
}

bool uid_is_api(uid_t uid) {
    const struct passwd *api = getpwnam(SBX_API_USER);

    return api && api->pw_uid == uid;
}

static Formatted member_name(StorageKind kind) {
    Formatted name;

    snprintf(name.text, sizeof name.text, "%s_bytes", kind_names[kind]);
    return name;
}

json_t *storage_to_json(const Storage *storage) {
    auto_json json_t *object = json_pack("{s:I}", "used_bytes", (json_int_t)storage_used(storage));

    if (storage->limit != FOREVER) {
        json_t *limit = json_integer((json_int_t)MIN(storage->limit, INT64_MAX));
        if (json_object_set_new(object, "limit_bytes", limit) < 0)
            return NULL;
    }
    for (StorageKind kind = 0; kind < STORAGE_KIND_COUNT; kind++) {
        json_t *bytes = json_integer((json_int_t)storage->bytes[kind]);
        if (json_object_set_new(object, member_name(kind).text, bytes) < 0)
            return NULL;
    }
    return TAKE(object);
}

Storage storage_from_json(const json_t *object) {
    Storage storage = {.limit = json_get_number(object, "limit_bytes", FOREVER)};

    for (StorageKind kind = 0; kind < STORAGE_KIND_COUNT; kind++)
        storage.bytes[kind] = json_get_number(object, member_name(kind).text, 0);
    return storage;
}

AccountName account_by_number(uid_t uid) {
    AccountName account;

    snprintf(account.text, sizeof account.text, UID_PREFIX "%u", uid);
    return account;
}

AccountName account_of_uid(uid_t uid) {
    const struct passwd *user = getpwuid(uid);
    AccountName account = account_by_number(uid);

    if (user && name_valid(user->pw_name))
        snprintf(account.text, sizeof account.text, USER_PREFIX "%s", user->pw_name);
    return account;
}

bool account_is_user(const char *account) {
    return strchr(account, ':') != NULL;
}

bool account_find_uid(const char *account, uid_t *ret) {
    const char *number = text_after(account, UID_PREFIX);
    if (number) {
        *ret = (uid_t)strtoul(number, NULL, 10);
        return true;
    }

    const char *name = text_after(account, USER_PREFIX);
    const struct passwd *user = name ? getpwnam(name) : NULL;
    if (!user)
        return false;
    *ret = user->pw_uid;
    return true;
}

/* A user's tally is filed by uid, because sbx-launch-config has no network to look a name up with. */
static AccountName filed_as(const char *account) {
    AccountName name;
    uid_t uid;

    if (account_find_uid(account, &uid))
        return account_by_number(uid);
    snprintf(name.text, sizeof name.text, "%s", account);
    return name;
}

/* A tally is the target of a symbolic link. sbx-launch-config may read any file, so it must not open a name
 * that the API could point elsewhere. */
int tally_read(const char *folder, const char *account, StorageKind kind, uint64_t *ret) {
    char path[PATH_MAX], digits[24] = "";

    snprintf(path, sizeof path, "%s/" TALLIES_DIR "/%s.%s", folder, filed_as(account).text, kind_names[kind]);
    if (readlink(path, digits, sizeof digits - 1) < 0)
        return -errno;
    *ret = strtoull(digits, NULL, 10);
    return 0;
}

int tally_write(const char *folder, const char *account, StorageKind kind, uint64_t bytes) {
    char path[PATH_MAX], name[NAME_MAX + 1];

    snprintf(path, sizeof path, "%s/" TALLIES_DIR, folder);
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return -errno;
    auto_close int tallies = dir_open(AT_FDCWD, path);
    if (tallies < 0)
        return tallies;
    snprintf(name, sizeof name, "%s.%s", filed_as(account).text, kind_names[kind]);
    return symlink_replace(tallies, name, format_count(bytes).text);
}

int tally_list(const char *folder, StorageKind kind, char ***accounts) {
    char path[PATH_MAX], suffix[32];

    snprintf(path, sizeof path, "%s/" TALLIES_DIR, folder);
    snprintf(suffix, sizeof suffix, ".%s", kind_names[kind]);
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, path);
    if (!stream)
        return errno == ENOENT ? 0 : -errno;

    DIR_EACH (entry, stream) {
        const char *end = text_suffix(entry->d_name, suffix);
        AccountName account;
        uid_t uid;

        if (!end)
            continue;
        snprintf(account.text, sizeof account.text, "%.*s", (int)(end - entry->d_name), entry->d_name);
        if (account_find_uid(account.text, &uid))
            account = account_of_uid(uid);
        if (strv_add(accounts, account.text) < 0)
            return -ENOMEM;
    }
    return 0;
}

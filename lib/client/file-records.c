#include "file-records.h"

#include <limits.h>
#include <sys/stat.h>

#include "text.h"

#define EXACT_INTEGER_MAX ((UINT64_C(1) << 53) - 1)
#define ACCOUNT_NAME_MAX 64
#define SHOWN_LINE_MAX 1000
/* This is the year 9999, beyond which most libraries of dates fail. */
#define MTIME_MAX INT64_C(253402300799)

json_int_t record_count(const Frame *record, const char *key) {
    uint64_t number = frame_number(record, key, 0);

    return (json_int_t)MIN(number, EXACT_INTEGER_MAX);
}

static json_t *text_of(const Frame *record, const char *key, size_t size_max) {
    const char *text = frame_field(record, key, NULL) ?: "";

    return json_lossy(text, strnlen(text, size_max));
}

/* A name that is not UTF-8 is given twice: for people, and exactly. Returns the object, or NULL. */
static json_t *with_name(json_t *object, const char *member, const char *exact_member, const char *name) {
    auto_json json_t *result = object;
    size_t size = strlen(name);

    if (json_object_set_new(result, member, json_lossy(name, size)) < 0)
        return NULL;
    if (!utf8_valid(name, size) && json_object_set_new(result, exact_member, json_base64(name, size)) < 0)
        return NULL;
    return TAKE(result);
}

static const char *type_name(uint64_t mode) {
    if (S_ISREG(mode))
        return "file";
    if (S_ISDIR(mode))
        return "directory";
    return S_ISLNK(mode) ? "symlink" : "other";
}

static double mtime_of(const Frame *record) {
    int64_t seconds = (int64_t)frame_number(record, "mtime", 0);
    uint64_t microseconds = frame_number(record, "mtime_nsec", 0) / 1000 % SECOND;

    seconds = MAX(MIN(seconds, MTIME_MAX), INT32_MIN);
    return (double)seconds + (double)microseconds / SECOND;
}

static json_t *attributes_of(const Frame *record) {
    json_t *attributes = json_object();
    const char *name = NULL;

    while ((name = frame_field(record, "attribute", name))) {
        /* The value is the next field. Looking no further keeps the work linear in the record's size. */
        const char *next = name + strlen(name) + 1;
        if (next == (const char *)record->payload + record->size)
            break;
        const char *value = text_after(next, "value=");
        if (value && utf8_valid(name, strlen(name)))
            json_object_set_new(attributes, name, json_lossy(value, strlen(value)));
    }
    return attributes;
}

static void add_link_target(json_t *entry, const Frame *record) {
    uint64_t mode = frame_number(record, "target_mode", 0);

    json_object_set_new(entry, "target", text_of(record, "target", PATH_MAX));
    if (!frame_field(record, "target_mode", NULL))
        return;
    json_object_set_new(entry, "target_type", json_string(type_name(mode)));
    json_object_set_new(entry, "target_mode", json_integer((json_int_t)(mode & 07777)));
    if (frame_field(record, "target_path", NULL))
        json_object_set_new(entry, "target_path", text_of(record, "target_path", PATH_MAX));
}

json_t *file_entry_from_record(const Frame *record) {
    const char *path = frame_field(record, "path", NULL);
    uint64_t mode = frame_number(record, "mode", 0);

    if (!path || path[0] != '/')
        return NULL;
    const char *name = path[1] ? strrchr(path, '/') + 1 : path;

    /* clang-format off */
    json_t *entry = json_pack("{s:o,s:s,s:I,s:i,s:f,s:I,s:I,s:o,s:o,s:o}",
        "name", json_lossy(name, strnlen(name, NAME_MAX)),
        "type", type_name(mode),
        "size", record_count(record, "size"),
        "mode", (int)(mode & 07777),
        "modified", mtime_of(record),
        "uid", (json_int_t)(uint32_t)frame_number(record, "uid", 0),
        "gid", (json_int_t)(uint32_t)frame_number(record, "gid", 0),
        "owner", text_of(record, "owner", ACCOUNT_NAME_MAX),
        "group", text_of(record, "group", ACCOUNT_NAME_MAX),
        "attributes", attributes_of(record));
    /* clang-format on */
    if (S_ISLNK(mode))
        add_link_target(entry, record);
    if (frame_number(record, "unreadable", 0))
        json_object_set_new(entry, "unreadable", json_true());
    return with_name(entry, "path", "path_base64", path);
}

json_t *search_match_from_record(const Frame *record) {
    const char *path = frame_field(record, "path", NULL);

    if (!path || path[0] != '/')
        return NULL;
    if (!frame_field(record, "line", NULL))
        return with_name(json_object(), "path", "path_base64", path);

    json_t *match =
        json_pack("{s:I,s:I,s:o}", "line", record_count(record, "line"), "column",
                  record_count(record, "column"), "text", text_of(record, "text", SHOWN_LINE_MAX));
    return with_name(match, "path", "path_base64", path);
}

json_t *file_event_from_record(const Frame *record) {
    static char *const types[] = {"create", "write", "remove", "rename", "chmod", "overflow", NULL};
    const char *type = frame_field(record, "type", NULL);
    const char *name = frame_field(record, "name", NULL);

    if (!type || !name || !strv_contains(types, type))
        return NULL;
    json_t *event = json_pack("{s:s,s:o*}", "type", type, "entry", file_entry_from_record(record));
    return with_name(event, "name", "name_base64", name);
}

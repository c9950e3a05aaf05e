#include "envd-entries.h"

#include <ctype.h>
#include <sys/stat.h>

#include "format.h"
#include "text.h"

static bool is_link(const json_t *entry) {
    return str_equal(json_get_text(entry, "type", ""), "symlink");
}

const char *entry_final_type(const json_t *entry) {
    return json_get_text(entry, is_link(entry) ? "target_type" : "type", "");
}

static const char *type_name(const json_t *entry) {
    const char *type = entry_final_type(entry);

    if (str_equal(type, "file"))
        return "FILE_TYPE_FILE";
    return str_equal(type, "directory") ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_UNSPECIFIED";
}

/* envd prints a mode as Go does: letters for the type and the special bits, and then the nine of ls(1). */
static json_t *describe_permissions(const json_t *entry) {
    const char *type = json_get_text(entry, "type", "");
    uint64_t mode = json_get_number(entry, "mode", 0);
    char text[16], *at = text;

    if (str_equal(type, "directory"))
        *at++ = 'd';
    if (is_link(entry))
        *at++ = 'L';
    if (mode & S_ISUID)
        *at++ = 'u';
    if (mode & S_ISGID)
        *at++ = 'g';
    if (mode & S_ISVTX)
        *at++ = 't';
    if (str_equal(type, "other"))
        *at++ = '?';
    if (at == text)
        *at++ = '-';

    at = mempcpy(at, "rwxrwxrwx", 9);
    for (int bit = 0; bit < 9; bit++)
        if (!(mode & (1U << bit)))
            at[-1 - bit] = '-';
    return json_stringn(text, (size_t)(at - text));
}

/* A file's time may be before 1970. */
static json_t *describe_modified(const json_t *entry) {
    double modified = json_number_value(json_object_get(entry, "modified"));
    time_t seconds = (time_t)modified;
    char date[32] = "";
    struct tm fields;

    if ((double)seconds > modified)
        seconds--;
    unsigned microseconds = (unsigned)((modified - (double)seconds) * SECOND + 0.5);
    if (gmtime_r(&seconds, &fields))
        (void)strftime(date, sizeof date, "%FT%T", &fields);
    return json_sprintf("%s.%06uZ", date, MIN(microseconds, 999999U));
}

/* Returns NULL if the file has none. */
static json_t *describe_metadata(const json_t *entry) {
    auto_json json_t *metadata = json_object();
    const char *name;
    json_t *value;

    json_object_foreach (json_object_get(entry, "attributes"), name, value) {
        const char *key = text_after(name, METADATA_PREFIX);
        if (key)
            json_object_set(metadata, key, value);
    }
    return json_object_size(metadata) > 0 ? TAKE(metadata) : NULL;
}

json_t *envd_entry(const json_t *entry) {
    uint64_t mode = json_get_number(entry, is_link(entry) ? "target_mode" : "mode", 0);
    const char *target = json_get_text(entry, "target_path", json_get_text(entry, "target", NULL));

    /* Protocol Buffers write an integer of 64 bits as a string. */
    /* clang-format off */
    return json_pack("{s:O,s:O,s:s,s:s,s:i,s:o,s:O,s:O,s:o,s:s*,s:b,s:o*}",
        "name", json_object_get(entry, "name"),
        "path", json_object_get(entry, "path"),
        "type", type_name(entry),
        "size", format_count(json_get_number(entry, "size", 0)).text,
        "mode", (int)(mode & 0777),
        "permissions", describe_permissions(entry),
        "owner", json_object_get(entry, "owner"),
        "group", json_object_get(entry, "group"),
        "modifiedTime", describe_modified(entry),
        "symlinkTarget", target,
        "isSymlink", is_link(entry),
        "metadata", describe_metadata(entry));
    /* clang-format on */
}

json_t *envd_written_file(const json_t *entry) {
    return json_pack("{s:O,s:O,s:s,s:o*}", "name", json_object_get(entry, "name"), "path",
                     json_object_get(entry, "path"), "type", "file", "metadata", describe_metadata(entry));
}

json_t *envd_file_event(const json_t *event) {
    const json_t *entry = json_object_get(event, "entry");
    char type[32];

    /* sbx's names of events are envd's, in lower case. */
    snprintf(type, sizeof type, "EVENT_TYPE_%s", json_get_text(event, "type", ""));
    for (char *at = type; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return json_pack("{s:O,s:s,s:o*}", "name", json_object_get(event, "name"), "type", type, "entry",
                     entry ? envd_entry(entry) : NULL);
}

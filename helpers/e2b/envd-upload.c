/* The body goes through the inflater if it is compressed, then through the multipart reader if it has parts,
 * and on into the guest as it arrives. A file is changed only once all of its content has come. */
#include "envd-upload.h"

#include <ctype.h>
#include <strings.h>

#include "client-write.h"
#include "envd-entries.h"
#include "envd-signature.h"
#include "envd-user.h"
#include "format.h"
#include "inflater.h"
#include "multipart.h"
#include "service-files.h"

#define METADATA_HEADER "X-Metadata-"
/* These are envd's limits, and count each key as the attribute user.e2b.KEY. */
#define METADATA_KEY_MAX 246
#define METADATA_SIZE_MAX 4096
#define UPLOADED_FILES_MAX 20000
/* The paths and the reply are held until the end, and a guest chooses what is in the reply. */
#define HELD_SIZE_MAX (16 * MIB)

typedef struct Uploading {
    Call *call;
    Error *error; /* For the inflater's sink. */
    GuestUser user;
    const char *path; /* That of the query, or NULL. */
    json_t *attributes;

    Inflater *inflater;
    uint64_t size; /* Of the body so far, once it is inflated. */
    bool has_parts;
    MultipartReader parts;

    FileWrite write; /* It has a connection once it has begun. */
    bool is_in_file;
    json_t *paths; /* An object that is used as a set. */
    json_t *written;
    size_t held_size; /* Of the two above. */
} Uploading;

static void uploading_done(Uploading *upload) {
    client_write_done(&upload->write);
    multipart_done(&upload->parts);
    inflater_free(upload->inflater);
    json_decref(upload->attributes);
    json_decref(upload->paths);
    json_decref(upload->written);
}

/* The head */

static bool is_printable_ascii(const char *text) {
    for (; *text; text++)
        if (*text < ' ' || *text > '~')
            return false;
    return true;
}

static int read_metadata(Uploading *upload, Error *error) {
    size_t total = 0;

    HEADER_EACH (header, &upload->call->http.head) {
        char name[sizeof METADATA_PREFIX + METADATA_KEY_MAX];

        if (strncasecmp(header->name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
            continue;
        const char *key = header->name + strlen(METADATA_HEADER);
        if (key[0] == '\0' || strlen(key) > METADATA_KEY_MAX || !is_printable_ascii(header->value))
            return refuse(error, "bad_request",
                          "metadata needs a key of 1 to %d characters, and a value in printable ASCII",
                          METADATA_KEY_MAX);

        snprintf(name, sizeof name, METADATA_PREFIX "%s", key);
        for (char *at = name; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        total += strlen("user.") + strlen(name) + strlen(header->value);
        if (total > METADATA_SIZE_MAX)
            return refuse(error, "bad_request", "a file's metadata may have at most %d bytes",
                          METADATA_SIZE_MAX);
        if (json_object_set_new(upload->attributes, name, json_string(header->value)) < 0)
            return error_oom(error);
    }
    return 0;
}

static int read_content_encoding(Uploading *upload, Error *error) {
    const char *coding = call_header(upload->call, "Content-Encoding") ?: "identity";

    if (strcasecmp(coding, "identity") == 0)
        return 0;
    int r = inflater_new(coding, &upload->inflater);
    if (r == -EOPNOTSUPP)
        return refuse(error, "bad_request", "Content-Encoding must be gzip, deflate or identity");
    return r < 0 ? error_oom(error) : 0;
}

static int read_content_type(Uploading *upload, Error *error) {
    const char *type = call_header(upload->call, "Content-Type") ?: "";

    upload->has_parts = media_type_is(type, "multipart/form-data");
    if (upload->has_parts)
        return multipart_begin(&upload->parts, type, error);
    if (!media_type_is(type, "application/octet-stream"))
        return refuse(error, "bad_request",
                      "Content-Type must be multipart/form-data or application/octet-stream");
    return 0;
}

static int read_head(Uploading *upload, Error *error) {
    const char *path = call_argument(upload->call, "path");

    upload->path = path && path[0] != '\0' ? path : NULL;
    int r = user_from_query(upload->call, &upload->user, error);
    if (r < 0)
        return r;
    r = read_metadata(upload, error);
    if (r < 0)
        return r;
    r = read_content_encoding(upload, error);
    if (r < 0)
        return r;
    return read_content_type(upload, error);
}

/* The files */

/* Waits until the files so far are written, and adds them to the reply. */
static int finish_write(Uploading *upload, Error *error) {
    auto_json json_t *entries = NULL;
    const json_t *entry;
    size_t i;

    if (!upload->write.connection)
        return 0;
    int r = client_write_finish(&upload->write, &entries, error);
    if (r < 0)
        return r;
    client_write_done(&upload->write);
    upload->write = (FileWrite){0};

    json_array_foreach (entries, i, entry) {
        json_t *file = envd_written_file(entry);

        upload->held_size += json_dumpb(file, NULL, 0, JSON_COMPACT);
        if (json_array_append_new(upload->written, file) < 0)
            return error_oom(error);
        if (upload->held_size > HELD_SIZE_MAX)
            return refuse(error, "too_large", "the files' paths and metadata pass %s; send fewer at a time",
                          format_size(HELD_SIZE_MAX).text);
    }
    return 0;
}

static int note_path(Uploading *upload, const char *path, Error *error) {
    if (!path || path[0] == '\0')
        return refuse(error, "bad_request", "a file needs a path in the query, or a part with a filename");
    if (!utf8_valid(path, strlen(path)) || strlen(path) >= PATH_MAX)
        return refuse(error, "bad_request", "a file's path must be UTF-8, and shorter than %d bytes",
                      PATH_MAX);
    if (json_object_get(upload->paths, path))
        return refuse(error, "bad_request", "the request has more than one file for the path %.800s", path);
    if (json_object_size(upload->paths) == UPLOADED_FILES_MAX)
        return refuse(error, "too_large", "one request may have at most %d files", UPLOADED_FILES_MAX);
    upload->held_size += strlen(path);
    return json_object_set_new(upload->paths, path, json_true()) < 0 ? error_oom(error) : 0;
}

static int open_file(Uploading *upload, const char *path, Error *error) {
    int r = note_path(upload, path, error);
    if (r < 0)
        return r;
    r = upload->write.count == WRITTEN_FILES_MAX ? finish_write(upload, error) : 0;
    if (r < 0)
        return r;

    FileTarget target = user_file_target(upload->call, &upload->user, path);
    if (!upload->write.connection) {
        r = client_write_begin(&upload->call->request.target.connection, target.user, target.owner,
                               &upload->write, error);
        if (r < 0)
            return r;
    }
    WrittenFile file = {
        .path = target.path,
        .home = target.home,
        .mode = FILE_MODE_DEFAULT,
        .attributes = upload->attributes,
        .cleared_prefix = METADATA_PREFIX,
    };
    upload->is_in_file = true;
    return client_write_open(&upload->write, &file, error);
}

static int close_file(Uploading *upload, Error *error) {
    upload->is_in_file = false;
    return client_write_close(&upload->write, error);
}

/* The body */

/* A form may have other fields than "file", which are ignored. */
static int take_part_event(Uploading *upload, const MultipartEvent *event, Error *error) {
    if (event->type == MULTIPART_PART && str_equal(event->name ?: "", "file"))
        return open_file(upload, upload->path ?: event->filename, error);
    if (!upload->is_in_file)
        return 0;
    if (event->type == MULTIPART_DATA)
        return client_write_data(&upload->write, event->data, event->size, error);
    return close_file(upload, error);
}

static int take_parts(Uploading *upload, const uint8_t *data, size_t size, Error *error) {
    int r = multipart_add(&upload->parts, data, size, error);

    while (r >= 0) {
        MultipartEvent event;

        r = multipart_next(&upload->parts, &event, error);
        if (r <= 0)
            break;
        r = take_part_event(upload, &event, error);
    }
    return r;
}

static int take_plain_bytes(void *userdata, const uint8_t *data, size_t size) {
    Uploading *upload = userdata;
    uint64_t limit = files_transfer_limit(&upload->call->request);

    upload->size += size;
    if (upload->size > limit)
        return refuse(upload->error, "too_large", "once it is inflated, the body passes the limit of %s",
                      format_size(limit).text);
    if (upload->has_parts)
        return take_parts(upload, data, size, upload->error);
    return client_write_data(&upload->write, data, size, upload->error);
}

static int refuse_damaged_body(Error *error) {
    return refuse(error, "bad_request", "the compressed body is damaged or cut short");
}

static int take_bytes(Uploading *upload, const uint8_t *data, size_t size, Error *error) {
    if (!upload->inflater)
        return take_plain_bytes(upload, data, size);

    int r = inflater_feed(upload->inflater, data, size, take_plain_bytes, upload);
    bool is_inflaters_failure = r < 0 && error->message[0] == '\0';
    return is_inflaters_failure ? refuse_damaged_body(error) : r;
}

static int receive_body(Uploading *upload, Error *error) {
    Call *call = upload->call;

    int r = upload->has_parts ? 0 : open_file(upload, upload->path, error);
    if (r < 0)
        return r;
    for (;;) {
        const uint8_t *data;

        ssize_t n = call_read_body(call, files_transfer_limit(&call->request), &data, error);
        if (n < 0)
            return (int)n;
        if (n == 0)
            break;
        r = take_bytes(upload, data, (size_t)n, error);
        if (r < 0)
            return r;
    }

    if (upload->inflater && !inflater_is_complete(upload->inflater))
        return refuse_damaged_body(error);
    return upload->has_parts ? multipart_finish(&upload->parts, error) : close_file(upload, error);
}

int envd_upload(Call *call, Error *error) {
    ON_EXIT(uploading_done)
    Uploading upload = {
        .call = call,
        .error = error,
        .attributes = json_object(),
        .paths = json_object(),
        .written = json_array(),
    };

    int r = signature_admit(call, SIGNED_WRITE, error);
    if (r < 0)
        return r;
    r = read_head(&upload, error);
    if (r < 0)
        return r;
    r = files_connect(&call->request, call->sandbox.id, error);
    if (r < 0)
        return r;

    r = receive_body(&upload, error);
    if (r < 0)
        return r;
    r = finish_write(&upload, error);
    if (r < 0)
        return r;
    return call_reply_json(call, 200, TAKE(upload.written), error);
}

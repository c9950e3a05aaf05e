#include "envd-download.h"

#include <ctype.h>
#include <strings.h>

#include "access.h"
#include "envd-signature.h"
#include "envd-user.h"
#include "service-download.h"

#define FILE_NAME_SHOWN_MAX 255

/* A browser may open a signed URL, and all sandboxes share its origin. So no type here can hold a script. */
static const char *content_type_of(const char *path) {
    static const struct {
        const char *extension, *type;
    } types[] = {
        {".csv", "text/csv; charset=utf-8"},
        {".gif", "image/gif"},
        {".jpeg", "image/jpeg"},
        {".jpg", "image/jpeg"},
        {".json", "application/json"},
        {".log", "text/plain; charset=utf-8"},
        {".md", "text/plain; charset=utf-8"},
        {".mp3", "audio/mpeg"},
        {".mp4", "video/mp4"},
        {".png", "image/png"},
        {".txt", "text/plain; charset=utf-8"},
        {".wav", "audio/wav"},
        {".webm", "video/webm"},
        {".webp", "image/webp"},
    };
    const char *extension = strrchr(path, '.') ?: "";

    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcasecmp(extension, types[i].extension) == 0)
            return types[i].type;
    return "application/octet-stream";
}

/* The name is written as RFC 8187 says, so that it stays text whatever it has in it. */
static int add_file_name(Call *call, const char *path, Error *error) {
    static const char opening[] = "inline; filename*=UTF-8''";
    char value[sizeof opening + 3 * (size_t)FILE_NAME_SHOWN_MAX];
    const char *name = basename(path);
    char *at = stpcpy(value, opening);

    for (size_t i = 0; name[i] && i < FILE_NAME_SHOWN_MAX; i++) {
        unsigned char byte = (unsigned char)name[i];

        at += sprintf(at, isalnum(byte) || strchr("._-", byte) ? "%c" : "%%%02X", byte);
    }
    return call_add_header(call, "Content-Disposition", value, error);
}

/* Ranges */

typedef struct ByteRange {
    uint64_t first, end; /* `end` is the offset after the last byte. */
} ByteRange;

/* Returns false for anything but one well-formed range, which a server may ignore. A range that the file does
 * not have comes out empty. */
static bool parse_range(const char *header, uint64_t size, ByteRange *ret) {
    uint64_t first, last = UINT64_MAX - 1;
    char text[48];

    const char *numbers = text_after(header, "bytes=");
    if (!numbers || strlen(numbers) >= sizeof text)
        return false;
    snprintf(text, sizeof text, "%s", numbers);
    char *dash = strchr(text, '-');
    if (!dash)
        return false;
    *dash = '\0';
    if (dash[1] != '\0' && !text_to_number(dash + 1, &last))
        return false;

    if (dash == text) {
        *ret = (ByteRange){size - MIN(last, size), size};
        return dash[1] != '\0';
    }
    if (!text_to_number(text, &first) || first > last)
        return false;
    *ret = (ByteRange){MIN(first, size), MIN(last + 1, size)};
    return true;
}

/* Returns 1 with the range that the client asks for and the file's size, or 0 if it gets the whole file. */
static int find_range(Call *call, const FileTarget *file, ByteRange *ret, uint64_t *ret_size, Error *error) {
    const char *header = call_header(call, "Range");
    auto_json json_t *entry = NULL;

    /* A reply has no validator, so the condition of If-Range never holds. */
    if (!header || call_header(call, "If-Range"))
        return 0;
    int r = access_connect(call, error);
    if (r < 0)
        return r;
    r = client_stat(&call->request.target.connection, file, &entry, error);
    if (r < 0)
        return r;

    /* A link's size is its own, and a file of /proc claims to be empty. */
    *ret_size = json_get_number(entry, "size", 0);
    if (!str_equal(json_get_text(entry, "type", ""), "file") || *ret_size == 0)
        return 0;
    return parse_range(header, *ret_size, ret);
}

static int add_content_range(Call *call, ByteRange range, uint64_t size, Error *error) {
    char value[96];

    if (range.first == range.end)
        snprintf(value, sizeof value, "bytes */%" PRIu64, size);
    else
        snprintf(value, sizeof value, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, range.first, range.end - 1,
                 size);
    return call_add_header(call, "Content-Range", value, error);
}

/* The reply */

static int send_content(Call *call, unsigned status, const char *path, Download *download, Error *error) {
    uint64_t size = download_size(download);
    uint8_t block[LINK_CHUNK];

    int r = add_file_name(call, path, error);
    if (r < 0)
        return r;
    r = call_add_header(call, "Accept-Ranges", "bytes", error);
    if (r < 0)
        return r;
    r = call_begin_stream(call, status, content_type_of(path),
                          size == TREE_SIZE_UNKNOWN ? REPLY_SIZE_UNKNOWN : size, error);
    while (r >= 0) {
        ssize_t n = download_read(download, block, sizeof block, error);
        if (n <= 0)
            return (int)n;
        r = call_write(call, block, (size_t)n, error);
    }
    return r;
}

static int send_range(Call *call, const GuestPath *from, ByteRange range, uint64_t size, Error *error) {
    FileRange wanted = {.offset = (int64_t)range.first, .length = range.end - range.first};
    ON_EXIT(download_free) Download *download = NULL;

    int r = wanted.length > 0 ? download_file(&call->request, from, &wanted, &download, error) : 0;
    if (r < 0)
        return r;
    if (download && download_size(download) != wanted.length)
        return refuse(error, "file_changed", "the file got shorter while it was read; try again");
    r = add_content_range(call, range, size, error);
    if (r < 0)
        return r;
    if (!download)
        return call_reply_failure(call, 416, "the range begins after the end of the file", error);
    return send_content(call, 206, from->file.path, download, error);
}

/* A read of a range takes the file at the size that it has at the start, where a plain read would fail if it
 * changed. Programs for E2B read logs that are still being written. */
static int send_whole_file(Call *call, const GuestPath *from, Error *error) {
    static const FileRange everything = {.offset = 0, .length = UINT64_MAX};
    ON_EXIT(download_free) Download *download = NULL;

    int r = download_file(&call->request, from, &everything, &download, error);
    if (r < 0)
        return r;
    return send_content(call, 200, from->file.path, download, error);
}

int envd_download(Call *call, Error *error) {
    ByteRange range = {0};
    uint64_t size = 0;
    GuestUser user;

    int r = signature_admit(call, SIGNED_READ, error);
    if (r < 0)
        return r;
    r = user_from_query(call, &user, error);
    if (r < 0)
        return r;

    GuestPath from = {call->sandbox.id, user_file_target(call, &user, call_argument(call, "path") ?: "")};
    r = find_range(call, &from.file, &range, &size, error);
    if (r < 0)
        return r;
    return r > 0 ? send_range(call, &from, range, size, error) : send_whole_file(call, &from, error);
}

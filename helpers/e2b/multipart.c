#include "multipart.h"

#include <strings.h>

#include "format.h"
#include "refusal.h"
#include "text.h"
#include "url.h"

#define BLANKS " \t"
#define LINE_END "\r\n"
#define LINE_END_SIZE 2
/* This many blanks may follow a boundary on its line. */
#define PADDING_MAX 256

/* The parameters of a header */

bool media_type_is(const char *value, const char *type) {
    size_t length = strcspn(value, ";" BLANKS);

    return length == strlen(type) && strncasecmp(value, type, length) == 0;
}

/* Copies the value at `at`, and returns what follows it, or NULL if a quote is not closed. Browsers do not
 * escape a backslash, so one counts as an escape only before a quote or another backslash. */
static const char *copy_value(const char *at, char *out) {
    if (*at != '"') {
        size_t length = strcspn(at, ";" BLANKS);
        *(char *)mempcpy(out, at, length) = '\0';
        return at + length;
    }
    for (at++; *at != '"'; at++) {
        if (*at == '\0')
            return NULL;
        if (at[0] == '\\' && (at[1] == '"' || at[1] == '\\'))
            at++;
        *out++ = *at;
    }
    *out = '\0';
    return at + 1;
}

/* Gives the first parameter of that name, or leaves *ret alone if there is none. */
static int find_parameter(const char *header, const char *name, char **ret) {
    auto_free char *value = malloc(strlen(header) + 1);
    if (!value)
        return -ENOMEM;

    for (const char *at = strchr(header, ';'); at; at = strchr(at, ';')) {
        at += strspn(at, ";" BLANKS);
        size_t length = strcspn(at, "=;" BLANKS);
        bool is_wanted = length == strlen(name) && strncasecmp(at, name, length) == 0;
        at += length;
        at += strspn(at, BLANKS);
        if (*at != '=')
            continue;
        at = copy_value(at + 1 + strspn(at + 1, BLANKS), value);
        if (!at)
            return -EBADMSG;
        if (is_wanted) {
            *ret = TAKE(value);
            break;
        }
    }
    return 0;
}

/* Decodes a value of RFC 8187, such as UTF-8'en'a%20b. */
static int decode_extended_value(const char *value, char **ret) {
    static const char charset[] = "utf-8'";

    if (strncasecmp(value, charset, strlen(charset)) != 0)
        return -EBADMSG;
    const char *language_end = strchr(value + strlen(charset), '\'');
    if (!language_end)
        return -EBADMSG;
    return url_decode(language_end + 1, strlen(language_end + 1), /* is_query= */ false, ret);
}

static int read_disposition(MultipartReader *reader, const char *value) {
    auto_free char *extended = NULL;

    int r = find_parameter(value, "name", &reader->name);
    if (r < 0)
        return r;
    r = find_parameter(value, "filename*", &extended);
    if (r < 0)
        return r;
    if (extended)
        return decode_extended_value(extended, &reader->filename);
    return find_parameter(value, "filename", &reader->filename);
}

/* The body */

int multipart_begin(MultipartReader *reader, const char *content_type, Error *error) {
    auto_free char *boundary = NULL;

    int r = find_parameter(content_type, "boundary", &boundary);
    if (r == -ENOMEM)
        return error_oom(error);
    if (!boundary || boundary[0] == '\0' || strlen(boundary) > MULTIPART_BOUNDARY_MAX ||
        strpbrk(boundary, LINE_END))
        return refuse(error, "bad_request", "Content-Type must have a boundary of 1 to %d characters",
                      MULTIPART_BOUNDARY_MAX);
    snprintf(reader->delimiter, sizeof reader->delimiter, LINE_END "--%s", boundary);

    /* The first delimiter may lack its line end. With this one, it looks like all the others. */
    return multipart_add(reader, LINE_END, LINE_END_SIZE, error);
}

static void forget_part(MultipartReader *reader) {
    free(TAKE(reader->name));
    free(TAKE(reader->filename));
}

void multipart_done(MultipartReader *reader) {
    forget_part(reader);
    buffer_done(&reader->pending);
}

int multipart_add(MultipartReader *reader, const void *data, size_t size, Error *error) {
    if (reader->state == MULTIPART_ENDED)
        return 0;
    return buffer_append(&reader->pending, data, size) < 0 ? error_oom(error) : 0;
}

/* `text` has the head's lines. Only the first Content-Disposition counts. */
static int read_head(MultipartReader *reader, char *text) {
    static const char wanted[] = "Content-Disposition:";
    char *position = NULL;

    forget_part(reader);
    for (char *line = strtok_r(text, LINE_END, &position); line; line = strtok_r(NULL, LINE_END, &position))
        if (strncasecmp(line, wanted, strlen(wanted)) == 0)
            return read_disposition(reader, line + strlen(wanted));
    return 0;
}

/* The pending bytes start with the line end of the delimiter, so an empty head needs no case of its own. */
static int take_head(MultipartReader *reader, MultipartEvent *ret, Error *error) {
    static const char head_end[] = LINE_END LINE_END;
    const char *start = (const char *)buffer_data(&reader->pending);
    size_t size = MIN(buffer_size(&reader->pending), MULTIPART_HEAD_MAX);
    size_t from = reader->head_scanned - MIN(reader->head_scanned, strlen(head_end));

    const char *end = memmem(start + from, size - from, head_end, strlen(head_end));
    if (!end && size == MULTIPART_HEAD_MAX)
        return refuse(error, "too_large", "the headers of a part may have at most %s",
                      format_size(MULTIPART_HEAD_MAX).text);
    reader->head_scanned = end ? 0 : size;
    if (!end)
        return 0;

    size = (size_t)(end - start);
    auto_free char *text = strndup(start, size);
    if (!text)
        return error_oom(error);
    int r = strlen(text) == size ? read_head(reader, text) : -EBADMSG;
    if (r == -ENOMEM)
        return error_oom(error);
    if (r < 0)
        return refuse(error, "bad_request", "the headers of a part are malformed");

    buffer_consume(&reader->pending, size + strlen(head_end));
    reader->state = MULTIPART_IN_CONTENT;
    *ret = (MultipartEvent){.type = MULTIPART_PART, .name = reader->name, .filename = reader->filename};
    return 1;
}

typedef enum Match {
    MATCH_NONE,
    MATCH_UNDECIDED, /* More bytes must arrive. */
    MATCH_BEFORE_PART,
    MATCH_CLOSING,
} Match;

/* Whether a delimiter starts here. Content may have the boundary at the start of a longer word. *ret_size is
 * the delimiter's size without its last line end. */
static Match match_delimiter(const char *delimiter, const uint8_t *at, size_t left, size_t *ret_size) {
    size_t size = strlen(delimiter), padding_end = size + PADDING_MAX;

    if (memcmp(at, delimiter, MIN(size, left)) != 0)
        return MATCH_NONE;
    if (left < size + 2)
        return MATCH_UNDECIDED;
    if (at[size] == '-' && at[size + 1] == '-')
        return MATCH_CLOSING;

    while (size < MIN(left, padding_end) && (at[size] == ' ' || at[size] == '\t'))
        size++;
    if (left < size + LINE_END_SIZE)
        return MATCH_UNDECIDED;
    *ret_size = size;
    return memcmp(at + size, LINE_END, LINE_END_SIZE) == 0 ? MATCH_BEFORE_PART : MATCH_NONE;
}

/* Returns how many of the pending bytes certainly come before the next delimiter. */
static size_t measure_content(const MultipartReader *reader) {
    const uint8_t *start = buffer_data(&reader->pending), *end = start + buffer_size(&reader->pending);
    size_t ignored;

    for (const uint8_t *at = start; (at = memchr(at, '\r', (size_t)(end - at))); at++)
        if (match_delimiter(reader->delimiter, at, (size_t)(end - at), &ignored) != MATCH_NONE)
            return (size_t)(at - start);
    return (size_t)(end - start);
}

/* Returns whether the pending bytes started with a whole delimiter. */
static bool take_delimiter(MultipartReader *reader) {
    Buffer *pending = &reader->pending;
    size_t size = 0;

    Match match = match_delimiter(reader->delimiter, buffer_data(pending), buffer_size(pending), &size);
    if (match != MATCH_BEFORE_PART && match != MATCH_CLOSING)
        return false;
    reader->state = match == MATCH_CLOSING ? MULTIPART_ENDED : MULTIPART_IN_HEAD;
    buffer_consume(pending, size);
    return true;
}

static int take_content(MultipartReader *reader, MultipartEvent *ret) {
    size_t size = measure_content(reader);

    if (size > 0) {
        *ret = (MultipartEvent){.type = MULTIPART_DATA, .data = buffer_data(&reader->pending), .size = size};
        buffer_consume(&reader->pending, size);
        return 1;
    }
    if (!take_delimiter(reader))
        return 0;
    *ret = (MultipartEvent){.type = MULTIPART_PART_END};
    return 1;
}

int multipart_next(MultipartReader *reader, MultipartEvent *ret, Error *error) {
    if (reader->state == MULTIPART_IN_PREAMBLE) {
        buffer_consume(&reader->pending, measure_content(reader));
        (void)take_delimiter(reader);
    }
    if (reader->state == MULTIPART_IN_HEAD)
        return take_head(reader, ret, error);
    if (reader->state == MULTIPART_IN_CONTENT)
        return take_content(reader, ret);
    return 0;
}

int multipart_finish(const MultipartReader *reader, Error *error) {
    if (reader->state == MULTIPART_ENDED)
        return 0;
    return refuse(error, "bad_request", "the multipart body ends before its closing boundary");
}

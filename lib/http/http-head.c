/* Parsing and writing the heads of HTTP/1. */
#include "http-head.h"

#include <ctype.h>
#include <stdarg.h>
#include <strings.h>

#include "text.h"

#define TOKEN "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~"

size_t http_token_length(const char *text) {
    return strspn(text, TOKEN);
}

static bool may_follow(uint8_t previous, uint8_t byte, LineEnds line_ends) {
    if (previous == '\r')
        return byte == '\n';
    if (byte == '\n')
        return line_ends == LINES_MAY_END_IN_LF;
    return byte == '\r' || byte == '\t' || !iscntrl(byte);
}

static bool ends_empty_line(const uint8_t *bytes, size_t at) {
    if (bytes[at] != '\n')
        return false;
    size_t start = at > 0 && bytes[at - 1] == '\r' ? at - 1 : at;
    return start == 0 || bytes[start - 1] == '\n';
}

/* Returns the head's size, or 0. The search goes on where it left off, or a head that came byte by byte would
 * take quadratic time. */
static ssize_t find_end(Head *head, const Buffer *in, LineEnds line_ends) {
    const uint8_t *bytes = buffer_data(in);

    while (head->scanned < buffer_size(in)) {
        size_t at = head->scanned;
        if (at >= HEAD_SIZE_MAX)
            return -E2BIG;
        if (!may_follow(at > 0 ? bytes[at - 1] : 0, bytes[at], line_ends))
            return -EBADMSG;
        head->scanned++;
        if (ends_empty_line(bytes, at))
            return (ssize_t)head->scanned;
    }
    return 0;
}

/* A line that starts with a space, or has one before its colon, is refused: readers disagree on both. */
static int add_header(Head *head, char *line) {
    size_t length = http_token_length(line);

    if (length == 0 || line[length] != ':')
        return -EBADMSG;
    if (head->count == HEADERS_MAX)
        return -E2BIG;
    line[length] = '\0';
    head->headers[head->count++] = (Header){.name = line, .value = text_trim(line + length + 1)};
    return 0;
}

int head_take(Head *head, Buffer *in, LineEnds line_ends) {
    char *rest, *line;

    ssize_t size = find_end(head, in, line_ends);
    if (size <= 0)
        return (int)size;
    head->first_line = strndup((const char *)buffer_data(in), (size_t)size);
    if (!head->first_line)
        return -ENOMEM;
    buffer_consume(in, (size_t)size);

    if (strtok_r(head->first_line, CRLF, &rest) != head->first_line)
        return -EBADMSG;
    while ((line = strtok_r(NULL, CRLF, &rest))) {
        int r = add_header(head, line);
        if (r < 0)
            return r;
    }
    return 1;
}

void head_done(Head *head) {
    free(TAKE(head->first_line));
    head->count = 0;
    head->scanned = 0;
}

bool header_is(const Header *header, const char *name) {
    return strcasecmp(header->name, name) == 0;
}

bool header_is_one_of(const Header *header, const char *const *names) {
    for (; *names; names++) {
        if (header_is(header, *names))
            return true;
        if (text_suffix(*names, "-") && strncasecmp(header->name, *names, strlen(*names)) == 0)
            return true;
    }
    return false;
}

bool header_is_for_one_hop(const Head *head, const Header *header) {
    static const char *const names[] = {
        "Connection", "Content-Length",    "Keep-Alive", "Proxy-", "TE",
        "Trailer",    "Transfer-Encoding", "Upgrade",    NULL,
    };

    return header_is_one_of(header, names) || head_lists(head, "Connection", header->name);
}

const char *head_value(const Head *head, const char *name) {
    HEADER_EACH (header, head)
        if (header_is(header, name))
            return header->value;
    return NULL;
}

size_t head_count(const Head *head, const char *name) {
    size_t count = 0;

    HEADER_EACH (header, head)
        if (header_is(header, name))
            count++;
    return count;
}

static bool list_has(const char *list, const char *word) {
    size_t wanted = strlen(word);

    while (*list) {
        list += strspn(list, ", \t");
        size_t length = strcspn(list, ", \t");
        if (length == wanted && strncasecmp(list, word, length) == 0)
            return true;
        list += length;
    }
    return false;
}

bool head_lists(const Head *head, const char *name, const char *word) {
    HEADER_EACH (header, head)
        if (header_is(header, name) && list_has(header->value, word))
            return true;
    return false;
}

void head_write(HeadWriter *writer, const char *format, ...) {
    char *text;
    va_list arguments;

    if (writer->result < 0)
        return;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        writer->result = -ENOMEM;
        return;
    }
    writer->result = buffer_append(writer->out, text, (size_t)length);
    free(text);
}

void head_write_parts(HeadWriter *writer, const Header *header,
                      bool (*keeps)(const char *part, size_t index)) {
    auto_free char *copy = strdup(header->value);
    char *rest = copy;
    size_t written = 0;

    if (!copy) {
        writer->result = -ENOMEM;
        return;
    }
    for (size_t index = 0; rest; index++) {
        const char *part = text_trim(strsep(&rest, ";"));
        if (!part[0] || !keeps(part, index))
            continue;
        if (written == 0)
            head_write(writer, "%s: %s", header->name, part);
        else
            head_write(writer, "; %s", part);
        written++;
    }
    if (written > 0)
        head_write(writer, CRLF);
}

/* Where the body of an HTTP/1 message ends. */
#include "http-framing.h"

#include <strings.h>

#include "text.h"

#define CHUNK_DIGITS_MAX 15
#define LAST_CHUNK "0" CRLF CRLF

int body_init(Body *body, const Head *head) {
    const char *length = head_value(head, "Content-Length");
    const char *encoding = head_value(head, "Transfer-Encoding");

    *body = (Body){.framing = FRAMING_UNSTATED, .phase = BODY_DATA};
    if (encoding) {
        if (length || head_count(head, "Transfer-Encoding") > 1 || strcasecmp(encoding, "chunked") != 0)
            return -EBADMSG;
        *body = (Body){.framing = FRAMING_CHUNKS, .writes_chunks = true, .phase = BODY_CHUNK_SIZE};
        return 0;
    }
    if (!length)
        return 0;

    HEADER_EACH (header, head)
        if (header_is(header, "Content-Length") && !str_equal(header->value, length))
            return -EBADMSG;
    if (!text_to_number(length, &body->left) || body->left > INT64_MAX)
        return -EBADMSG;
    body->framing = FRAMING_LENGTH;
    if (body->left == 0)
        body->phase = BODY_ENDED;
    return 0;
}

void body_write_header(const Body *body, HeadWriter *writer) {
    if (body->writes_chunks)
        head_write(writer, "Transfer-Encoding: chunked" CRLF);
    else if (body->framing == FRAMING_LENGTH)
        head_write(writer, "Content-Length: %" PRIu64 CRLF, body->left);
}

int http_write_chunk(const void *data, size_t size, Buffer *out) {
    char line[32];

    int length = snprintf(line, sizeof line, "%zx" CRLF, size);
    int r = buffer_append(out, line, (size_t)length);
    if (r < 0)
        return r;
    r = buffer_append(out, data, size);
    if (r < 0)
        return r;
    return buffer_append(out, CRLF, strlen(CRLF));
}

static int finish(Body *body, Buffer *out) {
    body->phase = BODY_ENDED;
    if (!body->writes_chunks)
        return 0;
    return buffer_append(out, LAST_CHUNK, strlen(LAST_CHUNK));
}

static int pass_data(Body *body, Buffer *in, Buffer *out) {
    size_t size = buffer_size(in);
    int r;

    if (body->framing != FRAMING_UNSTATED) {
        size = (size_t)MIN(size, body->left);
        body->left -= size;
        if (body->left == 0)
            body->phase = body->framing == FRAMING_CHUNKS ? BODY_CHUNK_END : BODY_ENDED;
    }
    if (body->writes_chunks)
        r = http_write_chunk(buffer_data(in), size, out);
    else
        r = buffer_append(out, buffer_data(in), size);
    buffer_consume(in, size);
    return r;
}

/* Takes a line that ends in CRLF and has no other CR, and no NUL. Returns 1, or 0 if more must arrive. */
static int take_line(Buffer *in, char line[static CHUNK_LINE_MAX]) {
    const uint8_t *bytes = buffer_data(in);

    const uint8_t *end = memchr(bytes, '\n', MIN(buffer_size(in), CHUNK_LINE_MAX));
    if (!end)
        return buffer_size(in) >= CHUNK_LINE_MAX ? -EBADMSG : 0;
    size_t size = (size_t)(end - bytes);
    memcpy(line, bytes, size);
    line[size] = '\0';

    size_t length = strcspn(line, "\r");
    if (length + 1 != size || line[length] != '\r')
        return -EBADMSG;
    line[length] = '\0';
    buffer_consume(in, size + 1);
    return 1;
}

static int read_chunk_size(Body *body, const char *line) {
    size_t digits = strspn(line, "0123456789abcdefABCDEF");
    const char *rest = line + digits + strspn(line + digits, " \t");

    if (digits == 0 || digits > CHUNK_DIGITS_MAX)
        return -EBADMSG;
    if (rest[0] != '\0' && rest[0] != ';')
        return -EBADMSG;
    body->left = strtoull(line, NULL, 16);
    body->phase = body->left > 0 ? BODY_DATA : BODY_TRAILER;
    return 0;
}

static int read_line(Body *body, const char *line, Buffer *out) {
    if (body->phase == BODY_CHUNK_SIZE)
        return read_chunk_size(body, line);
    if (body->phase == BODY_CHUNK_END) {
        body->phase = BODY_CHUNK_SIZE;
        return line[0] ? -EBADMSG : 0;
    }
    if (!line[0])
        return finish(body, out);
    body->trailers_size += strlen(line);
    return body->trailers_size > TRAILERS_SIZE_MAX ? -EBADMSG : 0;
}

int body_pass(Body *body, Buffer *in, Buffer *out) {
    char line[CHUNK_LINE_MAX];
    int r = 0;

    while (r >= 0 && !body_has_ended(body) && buffer_size(in) > 0) {
        if (body->phase == BODY_DATA) {
            r = pass_data(body, in, out);
            continue;
        }
        r = take_line(in, line);
        if (r <= 0)
            return r;
        r = read_line(body, line, out);
    }
    return r;
}

int body_end_input(Body *body, Buffer *out) {
    if (body_has_ended(body))
        return 0;
    if (body->framing != FRAMING_UNSTATED)
        return -ECONNRESET;
    return finish(body, out);
}

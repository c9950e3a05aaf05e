/* The head of an HTTP/1 request or reply: its first line and its headers.
 *
 * No head is ever passed on as it arrived. It is parsed and written anew, so the next reader cannot
 * understand it differently. */
#pragma once

#include "buffer.h"

#define HEAD_SIZE_MAX (64 * KIB)
#define HEADERS_MAX 256
#define CRLF "\r\n"

typedef struct Header {
    const char *name, *value;
} Header;

/* All zeroes is a head that has not arrived yet. No text in it has a control character other than a tab. */
typedef struct Head {
    char *first_line; /* It starts the memory that the headers point into. */
    Header headers[HEADERS_MAX];
    size_t count;
    size_t scanned; /* How much of the input has been searched for the head's end. */
} Head;

#define HEADER_EACH(header, head)                                                                            \
    for (const Header *(header) = (head)->headers; (header) < (head)->headers + (head)->count; (header)++)

typedef enum LineEnds {
    LINES_END_IN_CRLF,
    LINES_MAY_END_IN_LF,
} LineEnds;

/* Takes a complete head from the input and returns 1, or returns 0 if more must arrive. It gives -EBADMSG for
 * a malformed head, and -E2BIG for one above the limits. */
int head_take(Head *head, Buffer *in, LineEnds line_ends);
void head_done(Head *head);

/* The length of the token, such as a method or a header's name, at the start of the text. */
size_t http_token_length(const char *text);

/* Names are compared without regard to case. A list of names ends with NULL, and a name in it that ends with
 * a dash stands for all names that start so. */
bool header_is(const Header *header, const char *name);
bool header_is_one_of(const Header *header, const char *const *names);
/* Whether the header is about one connection or about a body's framing. A proxy writes its own. */
bool header_is_for_one_hop(const Head *head, const Header *header);

/* The value of the first header with this name, or NULL. */
const char *head_value(const Head *head, const char *name);
size_t head_count(const Head *head, const char *name);
/* Whether a header with this name has the word in its comma-separated list. */
bool head_lists(const Head *head, const char *name, const char *word);

/* Appends text to a buffer. After a failure it appends nothing more, so `result` is checked only once. */
typedef struct HeadWriter {
    Buffer *out;
    int result;
} HeadWriter;

void head_write(HeadWriter *writer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Writes a header whose value is a list with semicolons, as a cookie's is, with only the parts that `keeps`
 * accepts. `index` counts the parts from 0. Nothing is written if no part is left. */
void head_write_parts(HeadWriter *writer, const Header *header,
                      bool (*keeps)(const char *part, size_t index));

#include "template-word.h"

#include <ctype.h>

#include "format.h"
#include "refusal.h"

#define NESTING_MAX 8

typedef struct Reference {
    const char *name;
    size_t name_length;
    char modifier;               /* It is '-', '+' or 0. */
    const char *text, *text_end; /* What follows the modifier. */
    const char *end;
} Reference;

/* After a failure, `result` has it and nothing more is added. */
typedef struct Writer {
    Buffer word;
    int result;
} Writer;

static void put(Writer *writer, const char *bytes, size_t size) {
    if (writer->result < 0)
        return;
    writer->result = buffer_append(&writer->word, bytes, size);
}

static void put_text(Writer *writer, const char *text) {
    put(writer, text, strlen(text));
}

static void put_quoted(Writer *writer, const char *text, const char *end) {
    while (text < end) {
        const char *quote = memchr(text, '\'', (size_t)(end - text)) ?: end;

        if (quote > text) {
            put_text(writer, "'");
            put(writer, text, (size_t)(quote - text));
            put_text(writer, "'");
        }
        if (quote == end)
            return;
        put_text(writer, "\"'\"");
        text = quote + 1;
    }
}

/* Returns NULL after a failure. */
static char *finish(Writer *writer) {
    ON_EXIT(buffer_done) Buffer word = writer->word;

    if (writer->result < 0)
        return NULL;
    return strndup((const char *)buffer_data(&word), buffer_size(&word));
}

char *word_quote(const char *text) {
    Writer writer = {0};

    put_quoted(&writer, text, text + strlen(text));
    return finish(&writer);
}

static size_t name_length(const char *text, const char *end) {
    const char *at = text;

    if (at < end && isdigit((unsigned char)*at))
        return 0;
    while (at < end && (isalnum((unsigned char)*at) || *at == '_'))
        at++;
    return (size_t)(at - text);
}

bool word_is_variable_name(const char *text) {
    return text[0] != '\0' && name_length(text, text + strlen(text)) == strlen(text);
}

/* It gives up on a deep nest. That limits the recursion below, and a text of many unclosed braces then
 * costs little time. */
static const char *find_closing_brace(const char *at, const char *end) {
    for (unsigned depth = 1; at < end && depth <= NESTING_MAX; at++) {
        if (*at == '{')
            depth++;
        if (*at == '}' && --depth == 0)
            return at;
    }
    return NULL;
}

static bool parse_reference(const char *at, const char *end, Reference *ret) {
    if (*at != '$' || at + 1 == end)
        return false;

    bool has_braces = at[1] == '{';
    const char *name = has_braces ? at + 2 : at + 1;
    const char *rest = name + name_length(name, end);
    *ret = (Reference){.name = name, .name_length = (size_t)(rest - name), .end = rest};
    if (rest == name)
        return false;
    if (!has_braces)
        return true;

    const char *brace = find_closing_brace(rest, end);
    if (!brace)
        return false;
    ret->end = brace + 1;
    if (brace == rest)
        return true;
    ret->modifier = rest[1];
    ret->text = rest + 2;
    ret->text_end = brace;
    return rest[0] == ':' && (rest[1] == '-' || rest[1] == '+');
}

static void put_expanded(Writer *writer, const char *text, const char *end, const json_t *variables);

/* NOLINTNEXTLINE(misc-no-recursion): NESTING_MAX limits the depth. */
static void put_reference(Writer *writer, const Reference *reference, const json_t *variables) {
    const char *value =
        json_string_value(json_object_getn(variables, reference->name, reference->name_length));

    if (!value) {
        put_text(writer, "${");
        put(writer, reference->name, reference->name_length);
        if (reference->modifier) {
            put_text(writer, reference->modifier == '-' ? ":-" : ":+");
            put_expanded(writer, reference->text, reference->text_end, variables);
        }
        put_text(writer, "}");
        return;
    }
    if (reference->modifier == (value[0] ? '+' : '-'))
        put_expanded(writer, reference->text, reference->text_end, variables);
    else
        put_text(writer, value);
}

/* NOLINTNEXTLINE(misc-no-recursion): NESTING_MAX limits the depth. */
static void put_expanded(Writer *writer, const char *text, const char *end, const json_t *variables) {
    for (const char *at = text; at < end && buffer_size(&writer->word) <= TEMPLATE_WORD_MAX;) {
        Reference reference;

        if (!parse_reference(at, end, &reference)) {
            at++;
            continue;
        }
        put_quoted(writer, text, at);
        put_reference(writer, &reference, variables);
        at = text = reference.end;
    }
    put_quoted(writer, text, end);
}

int word_expand(const char *text, const json_t *variables, char **ret, Error *error) {
    Writer writer = {0};

    put_expanded(&writer, text, text + strlen(text), variables);
    auto_free char *word = finish(&writer);
    if (!word)
        return error_oom(error);
    if (strlen(word) > TEMPLATE_WORD_MAX)
        return refuse(error, "bad_request", "a value is longer than the limit of %s",
                      format_size(TEMPLATE_WORD_MAX).text);
    *ret = TAKE(word);
    return 0;
}

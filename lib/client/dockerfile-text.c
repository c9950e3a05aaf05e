#include "dockerfile-text.h"

#define NO_BREAK_SPACE "a no-break space"

static const struct {
    const char *bytes, *name;
} lookalikes[] = {
    {"\r", "a carriage return that no line feed follows"}, {"\xc2\xa0", NO_BREAK_SPACE " (U+00A0)"},
    {"\xe2\x80\x87", NO_BREAK_SPACE " (U+2007)"},          {"\xe2\x80\xaf", NO_BREAK_SPACE " (U+202F)"},
    {"\xe2\x80\x8b", "a space of no width (U+200B)"},      {BYTE_ORDER_MARK, "a byte order mark (U+FEFF)"},
};

char *dockerfile_normalize(const char *text) {
    char *copy = strdup(text_after(text, BYTE_ORDER_MARK) ?: text);
    if (!copy)
        return NULL;

    bool has_line_feeds = strchr(copy, '\n') != NULL;
    char *out = copy;
    for (const char *in = copy; *in; in++) {
        if (*in == '\r' && !has_line_feeds) {
            *out++ = '\n';
            continue;
        }
        while (*in == '\n' && out > copy && out[-1] == '\r')
            out--;
        *out++ = *in;
    }
    *out = '\0';
    return copy;
}

static int refuse_lookalike(const char *name, unsigned line, Error *error) {
    return error_set(
        error, EINVAL,
        "line %u of the Dockerfile has %s; replace it with a plain space or line end, or put it in "
        "quotes if it is meant",
        line, name);
}

int dockerfile_check_instruction(const char *instruction, unsigned line, Error *error) {
    char quote = 0;

    for (const char *at = instruction; *at; at++) {
        if (*at == '\\' && at[1] && quote != '\'')
            at++;
        else if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;

        for (size_t i = 0; !quote && i < COUNT_OF(lookalikes); i++)
            if (text_after(at, lookalikes[i].bytes))
                return refuse_lookalike(lookalikes[i].name, line, error);
    }
    return 0;
}

/* An editor would show what follows the CR as an instruction. */
int dockerfile_check_comment(const char *comment, unsigned line, Error *error) {
    const char *carriage_return = strchr(comment, '\r');

    if (carriage_return && carriage_return[1] != '\0')
        return refuse_lookalike(lookalikes[0].name, line, error);
    return 0;
}

#include "dockerfile-outline.h"

#include <ctype.h>

#include "environment.h"

#define BLANKS " \t"
#define STAGES_MAX 1024

typedef struct Step {
    unsigned stage, line;
} Step;

typedef struct Word {
    char text[OUTLINE_WORD_MAX + 1];
    size_t length; /* Above OUTLINE_WORD_MAX, the text is cut short. */
} Word;

typedef struct Parser {
    char *text;        /* A copy, in which the lines of each instruction are joined. */
    uint32_t *origins; /* For each byte of an instruction there, its offset in the Dockerfile. */
    char *rest;        /* The lines that have not been read, or NULL. */
    unsigned line;     /* The number of the last line that was read. */
    char escape;
    unsigned stage;
    char *const *arguments;
    char **variables; /* The ARGs before the first FROM, as KEY=VALUE. */
    Outline outline;
} Parser;

void outline_done(Outline *outline) {
    buffer_done(&outline->steps);
    strv_clear(&outline->images);
    strv_clear(&outline->stages);
    free(TAKE(outline->adapted));
}

const char *outline_find_stage(const Outline *outline, const char *name) {
    if (strv_contains(outline->stages, name))
        return name;
    STRV_EACH (stage, outline->stages)
        if (strcasecmp(*stage, name) == 0)
            return *stage;
    return NULL;
}

static void parser_done(Parser *parser) {
    strv_clear(&parser->variables);
    free(parser->text);
    free(parser->origins);
    outline_done(&parser->outline);
}

static char *next_line(Parser *parser) {
    parser->line++;
    return strsep(&parser->rest, "\n");
}

/* Directives such as "# escape=`" count only at the very top of the file. */
static char find_escape(const char *text) {
    while (text && text[0] == '#') {
        char name[16], value;

        if (sscanf(text, "# %15[a-zA-Z] = %c", name, &value) != 2)
            break;
        if (strcasecmp(name, "escape") == 0 && value == '`')
            return value;
        text = strchr(text, '\n');
        if (text)
            text++;
    }
    return '\\';
}

/* Joins the lines of the next instruction, in place. Returns 1, or 0 at the end of the file. */
static int next_instruction(Parser *parser, char **ret, unsigned *ret_line, Error *error) {
    char *instruction = NULL, *end = NULL, *line;

    while ((line = next_line(parser))) {
        char first = line[strspn(line, BLANKS)];
        int r = first == '#' ? dockerfile_check_comment(line, parser->line, error) : 0;
        if (r < 0)
            return r;
        if (first == '#' || first == '\0')
            continue;
        if (!instruction) {
            instruction = end = line;
            *ret_line = parser->line;
        }

        size_t length = strlen(line);
        while (strchr(BLANKS, line[length - 1]))
            length--;
        bool goes_on = line[length - 1] == parser->escape;
        if (goes_on)
            length--;
        for (size_t i = 0; i < length; i++)
            parser->origins[end - parser->text + (ptrdiff_t)i] =
                (uint32_t)(line - parser->text + (ptrdiff_t)i);
        memmove(end, line, length);
        end += length;
        *end = '\0';
        if (!goes_on)
            break;
    }
    if (!instruction)
        return 0;
    *ret = instruction;
    int r = dockerfile_check_instruction(instruction, *ret_line, error);
    return r < 0 ? r : 1;
}

/* Cuts the next word off *rest. Blanks inside quotes do not end it, and it keeps its quotes. */
static char *next_word(char **rest) {
    char *word = *rest + strspn(*rest, BLANKS), *at = word;
    char quote = 0;

    for (; *at && (quote || !strchr(BLANKS, *at)); at++) {
        if (*at == '\\' && at[1] && quote != '\'')
            at++;
        else if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
    }
    *rest = *at ? at + 1 : at;
    *at = '\0';
    return word[0] ? word : NULL;
}

static void word_append(Word *word, const char *text, size_t length) {
    if (word->length + length <= OUTLINE_WORD_MAX)
        memcpy(word->text + word->length, text, length);
    word->length += length;
}

static const char *find_value(char *const *assignments, const char *key, size_t length) {
    STRV_EACH (each, assignments)
        if (strncmp(*each, key, length) == 0 && (*each)[length] == '=')
            return *each + length + 1;
    return NULL;
}

/* Expands $KEY, ${KEY}, ${KEY:-TEXT} or ${KEY:+TEXT}. `at` follows the '$'. Returns what follows the form. */
static const char *expand_variable(const Parser *parser, const char *at, Word *word) {
    bool has_braces = *at == '{';
    const char *key = has_braces ? at + 1 : at, *end = key;

    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    const char *value = find_value(parser->variables, key, (size_t)(end - key)) ?: "";
    const char *close = has_braces ? strchrnul(end, '}') : end;
    bool has_text = has_braces && end[0] == ':' && end[1] == (value[0] ? '+' : '-');
    if (has_text)
        word_append(word, end + 2, (size_t)(close - end - 2));
    else
        word_append(word, value, strlen(value));
    return has_braces && *close ? close + 1 : close;
}

/* Also drops the quotes. A word that is too long becomes empty. */
static Word expand(const Parser *parser, const char *text) {
    Word word = {0};

    while (*text && word.length <= OUTLINE_WORD_MAX) {
        if (*text == '$') {
            text = expand_variable(parser, text + 1, &word);
            continue;
        }
        if (*text != '"' && *text != '\'')
            word_append(&word, text, 1);
        text++;
    }
    return word.length <= OUTLINE_WORD_MAX ? word : (Word){0};
}

static int parse_global_arg(Parser *parser, char *rest, Error *error) {
    for (char *key; (key = next_word(&rest));) {
        char *fallback = key;
        (void)strsep(&fallback, "=");

        const char *given = find_value(parser->arguments, key, strlen(key));
        if (!given && !fallback)
            continue;
        Word value = expand(parser, fallback ?: "");
        auto_free char *assignment = text_format("%s=%.*s", key, OUTLINE_WORD_MAX + 1, given ?: value.text);
        if (!assignment)
            return error_oom(error);
        int r = environment_set(&parser->variables, assignment, error);
        if (r < 0 && r != -EINVAL)
            return error_prefix(error, r, "the Dockerfile's ARG");
    }
    return 0;
}

/* Overwrites a word of the instruction in the adapted text, with `replacement` or else with spaces. */
static void adapt_word(Parser *parser, const char *word, const char *replacement) {
    const uint32_t *origins = parser->origins + (word - parser->text);

    for (size_t i = 0; word[i]; i++)
        parser->outline.adapted[origins[i]] = replacement ? replacement[i] : (char)' ';
}

static int adapt_stage(Parser *parser, const char *reference, const char *name, const char *stage,
                       Error *error) {
    if (str_equal(name, stage))
        return 0;
    if (!str_equal(reference, name))
        return error_set(error, EINVAL,
                         "line %u of the Dockerfile names the stage '%s' as '%s'; use the same case",
                         parser->line, stage, name);
    adapt_word(parser, reference, stage);
    return 0;
}

static int add_image(Parser *parser, const char *reference, Error *error) {
    char ***images = &parser->outline.images;
    Word name = expand(parser, reference);
    uint64_t stage;

    if (name.length == 0 || str_equal(name.text, "scratch") || text_to_number(name.text, &stage))
        return 0;
    const char *stage_name = outline_find_stage(&parser->outline, name.text);
    if (stage_name)
        return adapt_stage(parser, reference, name.text, stage_name, error);
    if (strv_contains(*images, name.text))
        return 0;
    if (strv_count(*images) >= OUTLINE_IMAGES_MAX)
        return error_set(error, E2BIG, "the Dockerfile names more than the limit of %d images",
                         OUTLINE_IMAGES_MAX);
    if (strv_add(images, name.text) < 0)
        return error_oom(error);
    return 0;
}

static int parse_from(Parser *parser, char *rest, Error *error) {
    const char *reference = next_word(&rest);

    if (parser->stage == STAGES_MAX)
        return error_set(error, E2BIG, "the Dockerfile has more than the limit of %d stages", STAGES_MAX);
    parser->stage++;
    while (reference && reference[0] == '-')
        reference = next_word(&rest);
    int r = add_image(parser, reference ?: "", error);
    if (r < 0)
        return r;

    /* The word before the stage's name is AS. */
    (void)next_word(&rest);
    const char *name = next_word(&rest);
    if (name && strv_add(&parser->outline.stages, name) < 0)
        return error_oom(error);
    return 0;
}

/* Finds the image in the option from=IMAGE of COPY, or among the items of the option mount= of RUN. */
static int parse_option(Parser *parser, char *option, Error *error) {
    char *items = option + strspn(option, "-");

    if (str_equal(items, "link") || str_equal(items, "link=true") || str_equal(items, "link=false"))
        adapt_word(parser, option, NULL);
    if (text_after(items, "mount="))
        items += strlen("mount=");
    for (const char *item; (item = strsep(&items, ","));) {
        const char *reference = text_after(item, "from=");
        if (reference)
            return add_image(parser, reference, error);
    }
    return 0;
}

/* If the word opens a heredoc, as <<END or 3<<-"END" does, this passes over the heredoc's lines. */
static void skip_heredoc(Parser *parser, const char *word) {
    const char *name = text_after(word + strspn(word, "0123456789"), "<<");
    if (!name || name[0] == '\0' || strchr(name, '<'))
        return;

    bool strips_tabs = name[0] == '-';
    if (strips_tabs)
        name++;
    name += strspn(name, "\"'");
    size_t length = strcspn(name, "\"'");
    for (const char *line; (line = next_line(parser));) {
        if (strips_tabs)
            line += strspn(line, "\t");
        if (strlen(line) == length && strncmp(line, name, length) == 0)
            return;
    }
}

static int parse_run_or_copy(Parser *parser, char *rest, Error *error) {
    char *word = next_word(&rest);

    for (; word && word[0] == '-'; word = next_word(&rest)) {
        int r = parse_option(parser, word, error);
        if (r < 0)
            return r;
    }
    for (; word; word = next_word(&rest))
        skip_heredoc(parser, word);
    return 0;
}

static int parse_instruction(Parser *parser, char *rest, Error *error) {
    const char *keyword = next_word(&rest) ?: "";

    if (strcasecmp(keyword, "ONBUILD") == 0)
        keyword = next_word(&rest) ?: "";
    if (strcasecmp(keyword, "FROM") == 0)
        return parse_from(parser, rest, error);
    if (strcasecmp(keyword, "ARG") == 0 && parser->stage == 0)
        return parse_global_arg(parser, rest, error);
    if (strcasecmp(keyword, "RUN") == 0 || strcasecmp(keyword, "COPY") == 0 ||
        strcasecmp(keyword, "ADD") == 0)
        return parse_run_or_copy(parser, rest, error);
    return 0;
}

int outline_parse(const char *text, char *const *arguments, Outline *ret, Error *error) {
    ON_EXIT(parser_done) Parser parser = {.escape = find_escape(text), .arguments = arguments};
    unsigned line = 0;

    parser.rest = parser.text = strdup(text);
    parser.origins = calloc(strlen(text) + 1, sizeof *parser.origins);
    parser.outline.adapted = strdup(text);
    if (!parser.text || !parser.origins || !parser.outline.adapted)
        return error_oom(error);
    for (;;) {
        char *instruction = NULL;

        int r = next_instruction(&parser, &instruction, &line, error);
        if (r < 0)
            return r;
        if (r == 0)
            break;
        r = parse_instruction(&parser, instruction, error);
        if (r < 0)
            return r;
        Step step = {.stage = parser.stage, .line = line};
        if (step.stage > 0 && buffer_append(&parser.outline.steps, &step, sizeof step) < 0)
            return error_oom(error);
    }
    *ret = parser.outline;
    parser.outline = (Outline){0};
    return 0;
}

unsigned outline_find_line(const Outline *outline, StepNumber step) {
    const Step *steps = (const Step *)buffer_data(&outline->steps);
    size_t total = buffer_size(&outline->steps) / sizeof *steps, first = 0, count = 0;

    while (first < total && steps[first].stage != step.stage)
        first++;
    while (first + count < total && steps[first + count].stage == step.stage)
        count++;
    if (count == 0 || step.number == 0 || step.number > step.count)
        return 0;

    /* The base image's ONBUILD steps follow FROM and have no line of their own. So count from the end. */
    size_t later = step.count - step.number;
    if (step.number == 1 || later >= count)
        return steps[first].line;
    return steps[first + count - 1 - later].line;
}

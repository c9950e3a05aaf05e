/* Options may come before or after the operands. The guest's command starts at the first word that is left
 * over once all operands are there, which may follow "--". From that word on, nothing is an option of sbxctl.
 */
#include "option-parser.h"

#include "option-row.h"
#include "text.h"
#include "verb-errors.h"

typedef struct Parser {
    const Verb *verb;
    Options *options;
    char **next; /* The first word that has not been parsed. */
} Parser;

/* Returns the next word as an option's value, or NULL if there is none. */
static const char *take_value(Parser *parser) {
    const char *word = *parser->next;

    if (!word || str_equal(word, "--"))
        return NULL;
    parser->next++;
    return word;
}

/* Parses "--NAME", "--NAME=VALUE" or "--NAME VALUE", or the same with a letter. */
static int parse_option(Parser *parser, const char *word, Error *error) {
    const Verb *verb = parser->verb;
    size_t length = strcspn(word, "=");
    const Option *option = find_option(verb, word, length);
    const char *value = NULL;

    if (word[length] == '=')
        value = word + length + 1;
    else if (option && option->value_name)
        value = take_value(parser);

    if (option && option->groups == OPTIONS_RESULTS && str_equal(verb->name, "create"))
        return bad_usage(error,
                         "create returns before there are any results; give --results to sbxctl exec or "
                         "sbxctl stop");
    if (!option || !verb_takes(verb, option))
        return bad_usage(error, "%s has no option %.*s; see sbxctl %s --help", verb->name,
                         (int)MIN(length, 64), word, verb->name);
    if (option->value_name && (!value || value[0] == '\0'))
        return bad_usage(error, "write --%s %s", option_name(option), option->value_name);
    if (!option->value_name && value)
        return bad_usage(error, "write --%s with no value", option_name(option));

    int r = option->set(parser->options, option, value, error);
    if (r < 0)
        return error_reason(error, r, "bad_request");
    return 0;
}

/* Whether the word is like "-it": several letters, each of which is an option that takes no value. */
static bool is_run_of_flags(const Verb *verb, const char *word) {
    if (word[1] == '-' || strlen(word) < 3)
        return false;
    for (const char *letter = word + 1; *letter; letter++) {
        const Option *option = find_option(verb, (char[]){'-', *letter, '\0'}, 2);
        if (!option || option->value_name)
            return false;
    }
    return true;
}

static int parse_option_word(Parser *parser, const char *word, Error *error) {
    if (!is_run_of_flags(parser->verb, word))
        return parse_option(parser, word, error);
    for (const char *letter = word + 1; *letter; letter++) {
        int r = parse_option(parser, (char[]){'-', *letter, '\0'}, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int parse_words_after_verb(Parser *parser, Error *error) {
    const Verb *verb = parser->verb;
    Options *options = parser->options;
    bool options_ended = false;
    int result = 0;

    while (*parser->next) {
        char **current = parser->next;
        const char *word = *current;
        bool is_separator = str_equal(word, "--");
        parser->next++;

        if (!options_ended && is_separator) {
            options_ended = true;
            continue;
        }
        if (!options_ended && looks_like_option(word)) {
            /* The first error is reported. Parsing goes on, because a later --json decides how it is printed.
             */
            if (result < 0)
                (void)parse_option_word(parser, word, &(Error){0});
            else
                result = parse_option_word(parser, word, error);
            continue;
        }
        if (verb->takes_command && options->operand_count >= verb->operands_max) {
            /* In "exec -- NAME -- COMMAND", the second "--" is not part of the command. */
            bool skip = is_separator && verb->operands_max > 0;
            options->command = skip ? parser->next : current;
            break;
        }

        if (strv_add(&options->operands, word) < 0)
            return error_oom(error);
        options->operand_count++;
    }
    return result;
}

static bool fits_usage(const Verb *verb, const Options *options) {
    if (options->operand_count < verb->operands_min || options->operand_count > verb->operands_max)
        return false;
    if (!verb->takes_command)
        return true;
    return options->command && options->command[0];
}

/* A program needs TERM to make use of a terminal, so --tty passes the caller's on unless --env sets it. */
static int pass_terminal_type(Options *options, Error *error) {
    const char *type = getenv("TERM");
    if (!type)
        return 0;

    STRV_EACH (variable, options->environment)
        if (text_after(*variable, "TERM="))
            return 0;
    if (strv_take(&options->environment, text_format("TERM=%s", type)) < 0)
        return error_oom(error);
    return 0;
}

int options_parse(const Verb *verb, char **argv, Options *options, Error *error) {
    Parser parser = {.verb = verb, .options = options, .next = argv};

    int r = parse_words_after_verb(&parser, error);
    if (r < 0)
        return r;
    if (!fits_usage(verb, options))
        return bad_usage(error, "usage: sbxctl %s %s", verb->name, verb->usage);
    const Setting *of = options->settings.of;
    bool chooses_results = of[KEY_RESULTS_FROM].asked || of[KEY_RESULTS_DELETIONS].asked;
    if (chooses_results && (verb->options & OPTIONS_RESULTS) && !options->results)
        return bad_usage(error, "--results-from and --results-deletions need --results DIR");
    if (options->no_stdin && options->interactive)
        return bad_usage(error, "-i passes standard input on, and -n leaves it alone; give one of them");
    if (options->tty)
        return pass_terminal_type(options, error);
    return 0;
}

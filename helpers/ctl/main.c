/* sbxctl, the command-line client of sbx. See sbxctl(1).
 *
 * This file finds the verb and runs it. verb-table.c lists the verbs. A verb's function interprets
 * its operands, calls lib/client or the API, and prints the result. */
#include <fcntl.h>
#include <signal.h>

#include "caller-signals.h"
#include "client-launch.h"
#include "execution-printer.h"
#include "option-parser.h"
#include "shell-completion.h"
#include "show-tenancy.h"
#include "verb-options.h"
#include "verb-output.h"
#include "verbs-build.h"

#define SBX_REQUEST SBX_LIBEXEC_DIR "/sbx-request"

typedef struct CommandLine {
    char **whole; /* The program's argv. */
    char **rest;  /* The words that have not been consumed. */
    bool json;    /* --json came before the verb. */
} CommandLine;

static void print_help(FILE *out) {
    fputs("Usage: sbxctl VERB [OPTIONS] ...\n"
          "\n"
          "Runs untrusted code, each job in its own jailed microVM.\n"
          "\n",
          out);
    for (const Verb *verb = verbs; verb->name; verb++)
        fprintf(out, "  %-20s%s\n", verb->name, verb->summary);
    fputs("  image               Build, import, list or remove the host's images\n"
          "  doctor              Check whether this host can safely run hostile code\n"
          "\n"
          "Examples:\n"
          "  sbxctl run -- python3 -c 'print(6 * 7)'\n"
          "  sbxctl run --workspace ./in --results ./out -- python3 chart.py\n"
          "  box=$(sbxctl create) && sbxctl exec \"$box\" -- ls && sbxctl stop \"$box\"\n"
          "\n"
          "See sbxctl VERB --help, and sbxctl(1). sbx(7) leads to all other pages.\n",
          out);
}

/* Consumes the next word if it is `word`. */
static bool consume(CommandLine *line, const char *word) {
    if (!line->rest[0] || !str_equal(line->rest[0], word))
        return false;
    line->rest++;
    return true;
}

static bool is_help_option(const char *word) {
    return str_equal(word, "--help") || str_equal(word, "-h");
}

/* Prints why the verb failed, and returns the exit code. */
static int report_failure(const Verb *verb, bool json, Connection *connection, int code, Error *error) {
    Outcome outcome = client_explain(connection, code, error);
    auto_json json_t *record = outcome_to_json(&outcome, json_object());

    if (json && !verb->reports_execution) {
        (void)json_print(record);
        return outcome_exit_code(&outcome);
    }
    auto_printer Printer printer;
    printer_init(&printer, json);
    return printer_finish(&printer, connection->name, record, NULL);
}

static int prepare_and_run(const Verb *verb, Options *options, Connection *connection, Error *error) {
    int r = client_check_access(error);
    if (r < 0)
        return r;
    r = resolve_api_ids(verb, options, error);
    if (r < 0)
        return r;
    r = signals_catch();
    if (r < 0)
        return error_system(error, r, "cannot catch signals");
    return verb->run(options, connection, error);
}

static int run_verb(const Verb *verb, const CommandLine *line) {
    ON_EXIT(options_done) Options options = {.json = line->json};
    auto_connection Connection connection = CONNECTION_NONE;
    Error error = {0};

    /* See ONLY_IN_SBX_REQUEST. */
    if (!verb->run) {
        execv(SBX_REQUEST, line->whole);
        say("cannot run " SBX_REQUEST ": %s", strerror(errno));
        return EXIT_SBX_FAILED;
    }

    int r = options_parse(verb, line->rest, &options, &error);
    if (options.help) {
        options_print_help(verb);
        return 0;
    }
    if (r < 0)
        return report_failure(verb, options.json, &connection, r, &error);

    r = prepare_and_run(verb, &options, &connection, &error);
    if (r < 0)
        return report_failure(verb, options.json, &connection, r, &error);
    return r;
}

static bool is_group(const char *word) {
    for (const Verb *verb = verbs; verb->name; verb++)
        if (verb_word_in_group(verb, word))
            return true;
    return false;
}

static void print_group_help(const char *group) {
    for (const Verb *verb = verbs; verb->name; verb++)
        if (verb_word_in_group(verb, group))
            printf("sbxctl %s %s\n    %s.\n", verb->name, verb->usage, verb->summary);
}

static void print_group_usage(const char *group) {
    char choices[128] = "";

    for (const Verb *verb = verbs; verb->name; verb++) {
        const char *word = verb_word_in_group(verb, group);
        if (!word)
            continue;
        size_t used = strlen(choices);
        snprintf(choices + used, sizeof choices - used, "%s%s", used > 0 ? "|" : "", word);
    }
    say("usage: sbxctl %s %s; see sbxctl %s --help", group, choices, group);
}

/* Runs a verb of two words, such as "snapshot list". `group` is the first, and has been consumed. */
static int run_verb_of_group(const char *group, CommandLine *line) {
    while (consume(line, "--json"))
        line->json = true;

    for (const Verb *verb = verbs; verb->name; verb++) {
        const char *word = verb_word_in_group(verb, group);
        if (word && consume(line, word))
            return run_verb(verb, line);
    }

    if (line->rest[0] && is_help_option(line->rest[0])) {
        print_group_help(group);
        return 0;
    }
    print_group_usage(group);
    return EXIT_SBX_FAILED;
}

/* Returns only after a failure. */
static int exec_separate_program(const char *name, const CommandLine *line) {
    auto_strv char **argv = NULL;

    auto_free char *program = text_format(SBX_LIBEXEC_DIR "/sbx-%s", name);
    if (!program)
        return -ENOMEM;
    if (strv_take(&argv, text_format("sbxctl %s", name)) < 0)
        return -ENOMEM;
    STRV_EACH (word, line->rest)
        if (strv_add(&argv, *word) < 0)
            return -ENOMEM;
    if (line->json && strv_add(&argv, "--json") < 0)
        return -ENOMEM;

    execv(program, argv);
    return -errno;
}

/* `image` and `doctor` are the programs sbx-image and sbx-doctor, because they need libraries that no other
 * verb does. */
static int run_separate_program(const char *name, const CommandLine *line) {
    int r = exec_separate_program(name, line);
    say("cannot run " SBX_LIBEXEC_DIR "/sbx-%s: %s", name, strerror(-r));
    return EXIT_SBX_FAILED;
}

static int run_command_line(CommandLine *line) {
    line->json = consume(line, "--json");
    const char *first = line->rest[0];
    if (!first) {
        print_help(stderr);
        return EXIT_SBX_FAILED;
    }
    line->rest++;

    if (is_help_option(first) || str_equal(first, "help")) {
        print_help(stdout);
        return 0;
    }
    if (str_equal(first, "--version")) {
        puts("sbx " SBX_VERSION);
        return 0;
    }
    if (str_equal(first, "--complete"))
        return print_completions(line->rest);
    if (str_equal(first, "image") && words_are_about_dockerfiles(line->rest))
        return run_verb_of_group(first, line);
    if (str_equal(first, "image") || str_equal(first, "doctor"))
        return run_separate_program(first, line);

    for (const Verb *verb = verbs; verb->name; verb++)
        if (str_equal(first, verb->name))
            return run_verb(verb, line);
    if (is_group(first))
        return run_verb_of_group(first, line);
    say("unknown verb '%s'; sbxctl --help lists them", first);
    return EXIT_SBX_FAILED;
}

/* If a standard descriptor were closed, a socket could get its number, and output would go to that socket. */
static int open_closed_standard_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) >= 0)
            continue;
        /* open() returns the lowest free number, which is `fd`. */
        if (open("/dev/null", O_RDWR) < 0)
            return -errno;
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 1)
        return EXIT_SBX_FAILED;
    if (open_closed_standard_descriptors() < 0)
        return EXIT_SBX_FAILED;
    (void)signal(SIGPIPE, SIG_IGN);
    /* If the caller ignores SIGCHLD, this process inherits that, and could not learn how a child ended. */
    (void)signal(SIGCHLD, SIG_DFL);

    CommandLine line = {.whole = argv, .rest = argv + 1};
    int code = run_command_line(&line);
    return close_standard_output(code);
}

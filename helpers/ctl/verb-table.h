/* The list of sbxctl's verbs. The help, the option parser and the shell completion all read it. */
#pragma once

#include "client.h"

typedef struct Options Options;

/* Carries out a verb. Returns sbxctl's exit code, or a negative errno with `error` filled in.
 *
 * `connection` starts out empty. The caller owns it, so that after a failure it can find out how the sandbox
 * ended. */
typedef int VerbFunction(const Options *options, Connection *connection, Error *error);

/* Marks a verb that calls the API. Such verbs need libraries that would slow down every start of sbxctl. So
 * they are linked only into sbx-request, a second build of this program. In sbxctl their functions are NULL,
 * and it runs sbx-request instead. */
#define ONLY_IN_SBX_REQUEST __attribute__((weak))

/* Each option is in one or more groups, and each verb takes the options of some groups. */
typedef enum OptionGroup {
    OPTIONS_OF_EVERY_VERB = 0,
    OPTIONS_SANDBOX = 1ULL << 0, /* A new sandbox's machine, deadlines and workspace. */
    OPTIONS_PROCESS = 1ULL << 1, /* --timeout, --cwd and the environment. */
    OPTIONS_USER = 1ULL << 2,
    OPTIONS_RESULTS = 1ULL << 3,
    OPTIONS_RESULTS_CHOICE = 1ULL << 4, /* Which results are fetched. */
    OPTIONS_TTY = 1ULL << 5,            /* The terminal, and standard input. */
    OPTIONS_DETACH = 1ULL << 6,
    OPTIONS_EXEC = 1ULL << 7, /* --shell and --wait-for-output. */
    OPTIONS_SIGNAL = 1ULL << 8,
    OPTIONS_IMAGE = 1ULL << 9,
    OPTIONS_UPDATE = 1ULL << 10,
    OPTIONS_LABEL = 1ULL << 11,
    OPTIONS_EVAL = 1ULL << 12,
    OPTIONS_CLONE_COUNT = 1ULL << 13,
    OPTIONS_AUDIT = 1ULL << 47,
    OPTIONS_IDENTICAL = 1ULL << 14,
    OPTIONS_COPY_SECRETS = 1ULL << 15,
    OPTIONS_ONCE = 1ULL << 16,
    OPTIONS_DISKS_ONLY = 1ULL << 17,
    OPTIONS_KEY_FILE = 1ULL << 18,
    OPTIONS_EXTRACT = 1ULL << 19,
    OPTIONS_REVOKE = 1ULL << 20,
    OPTIONS_REUSE = 1ULL << 21,
    OPTIONS_STOP = 1ULL << 22,
    OPTIONS_BUILD = 1ULL << 36,
    OPTIONS_NEW_VOLUME = 1ULL << 40,
    OPTIONS_PRUNE = 1ULL << 23,
    OPTIONS_TASK = 1ULL << 24,   /* A task's machine, workspace and scheduling. */
    OPTIONS_RIGHTS = 1ULL << 25, /* What a key for the API may do. */
    OPTIONS_STATE = 1ULL << 26,
    OPTIONS_NO_WAIT = 1ULL << 27,
    OPTIONS_PREVIEW = 1ULL << 28,
} OptionGroup;

/* What the shell completion offers for an operand. */
typedef enum Operand {
    OPERAND_NOT_COMPLETED = 0,
    OPERAND_FILE,
    OPERAND_RUNNING_SANDBOX,
    OPERAND_PAUSED_SANDBOX,
    OPERAND_ANY_SANDBOX,
    OPERAND_SNAPSHOT,
    OPERAND_VOLUME,
} Operand;

#define OPERANDS_MAX 2
/* As operands_max: the verb takes up to this many operands, all of the kind of the first. */
#define OPERANDS_SEVERAL WORDS_MAX

typedef struct Verb {
    const char *name; /* One word, or two for a verb in a group, such as "snapshot list". */
    VerbFunction *run;

    /* For the help: */
    const char *usage;
    const char *summary;
    const char *example;

    OptionGroup options;
    size_t operands_min, operands_max;
    Operand operands[OPERANDS_MAX];
    bool takes_command; /* A command line for the guest follows the operands. */
    /* With --json, the verb prints an execution's record. A failure then has the same members, such as
     * stdout. */
    bool reports_execution;
} Verb;

/* The last element has no name. */
extern const Verb verbs[];

Operand verb_operand(const Verb *verb, size_t index);
/* If the verb is in `group`, returns the second word of its name. Otherwise returns NULL. */
const char *verb_word_in_group(const Verb *verb, const char *group);

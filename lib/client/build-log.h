/* Turns a builder's output into lines that are safe to show, and follows which step is running.
 *
 * The guest may have written anything. By imitating buildah, a step can only have the wrong line blamed for
 * its own build's failure. */
#pragma once

#include "dockerfile-outline.h"

/* A longer line is split. */
#define LOG_LINE_MAX (4 * KIB)
/* The log ends after this much, and the build goes on. */
#define LOG_SIZE_MAX (16 * MIB)
/* How much of the end of a step's output is kept. */
#define LOG_TAIL_MAX (32 * KIB)

typedef struct BuildLog {
    /* The caller sets these, and zeroes the rest. `emit` may be NULL. */
    int (*emit)(void *userdata, const char *line);
    void *userdata;

    StepNumber step; /* All zeroes until a step begins. */
    Buffer tail;     /* The step's last lines, each with its newline. */
    uint64_t emitted;
    bool after_return;
    size_t partial_size;
    char partial[LOG_LINE_MAX];
} BuildLog;

void build_log_done(BuildLog *log);

/* These three return the negative errno of `emit`. */
int build_log_feed(BuildLog *log, const void *data, size_t size);
/* Passes on a last line that has no newline. */
int build_log_flush(BuildLog *log);
/* Adds a line of sbx's own, even if the log has reached its limit. */
int build_log_note(BuildLog *log, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns whether the line begins with the words with which buildah announces a step. */
bool build_log_parse_step(const char *line, StepNumber *ret);
void build_log_forget_step(BuildLog *log);
/* Returns the tail as a new string with no newline at its end, or NULL when memory ran out. */
char *build_log_tail(const BuildLog *log);

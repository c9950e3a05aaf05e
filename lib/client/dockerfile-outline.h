/* The little that the host needs to know of a Dockerfile: where its steps begin, and which images it names.
 *
 * buildah interprets the file, and reports its mistakes. So this accepts any text. */
#pragma once

#include "buffer.h"
#include "text.h"

#define OUTLINE_IMAGES_MAX 256
/* A longer name of an image is passed over. */
#define OUTLINE_WORD_MAX 255

typedef struct Outline {
    Buffer steps;  /* The stage and the line of each instruction, from the first FROM on. */
    char **images; /* Each name once, with its variables expanded. The names of stages are left out. */
} Outline;

/* Drops a byte order mark, and turns CRLF into LF, which would otherwise end up in a heredoc's script.
 * Returns a new string, or NULL when memory ran out. */
char *dockerfile_normalize(const char *text);

/* `arguments` are the build's KEY=VALUE. */
int outline_parse(const char *text, char *const *arguments, Outline *ret, Error *error);
void outline_done(Outline *outline);

/* A step as buildah counts it, from 1: "[stage/N] STEP number/count". */
typedef struct StepNumber {
    unsigned stage, number, count;
} StepNumber;

/* Returns the line on which the step begins, or 0 if there is no such step. */
unsigned outline_find_line(const Outline *outline, StepNumber step);

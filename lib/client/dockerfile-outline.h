/* The little that the host needs to know of a Dockerfile: where its steps begin, and which images it names.
 *
 * buildah interprets the file, and reports its mistakes. So this accepts any text but that which
 * dockerfile-text.h refuses. */
#pragma once

#include "buffer.h"
#include "dockerfile-text.h"

#define OUTLINE_IMAGES_MAX 256
/* A longer name of an image is passed over. */
#define OUTLINE_WORD_MAX 255

typedef struct Outline {
    Buffer steps;  /* The stage and the line of each instruction, from the first FROM on. */
    char **images; /* Each name once, with its variables expanded. The names of stages are left out. */
    char **stages; /* The names of the stages. */
    /* The text for buildah, with every line in its place. buildah refuses COPY --link, which only affects
     * Docker's cache. And unlike Docker it minds the case of a stage's name, and would pull an image instead.
     */
    char *adapted;
} Outline;

/* `arguments` are the build's KEY=VALUE. */
int outline_parse(const char *text, char *const *arguments, Outline *ret, Error *error);
void outline_done(Outline *outline);

/* Returns the name of a stage as it was defined, whatever the case of `name` is, or NULL. */
const char *outline_find_stage(const Outline *outline, const char *name);

/* A step as buildah counts it, from 1: "[stage/N] STEP number/count". */
typedef struct StepNumber {
    unsigned stage, number, count;
} StepNumber;

/* Returns the line on which the step begins, or 0 if there is no such step. */
unsigned outline_find_line(const Outline *outline, StepNumber step);

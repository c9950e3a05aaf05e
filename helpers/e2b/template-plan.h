/* Turns a template's steps into a Dockerfile and its context.
 *
 * A step becomes a script in a folder of the context, and a RUN that mounts that folder. Only the names of
 * the base image, the users and the last folder appear in the Dockerfile, as checked words. The folder's name
 * is a hash of the script, so buildah's cache follows the steps. */
#pragma once

#include "json.h"

#define TEMPLATE_STEPS_MAX 256

/* The files in a step's folder. guest-rootfs/dockerfile/e2b-step knows these names too. */
#define STEP_SCRIPT "script"
#define STEP_PROGRAM "e2b-step"
#define STEP_UPLOAD "files.tar"

typedef struct TemplateBase {
    const char *reference; /* It follows FROM. */
    const char *title;     /* The name that the caller gave. */
    /* For a template that was built here, the `state` of its plan. The image then has its accounts. */
    const json_t *state;
    const json_t *image; /* The description of a tenant's image, or NULL. */
} TemplateBase;

typedef struct TemplateOrder {
    const json_t *body; /* Its members steps, startCmd and readyCmd are used. */
    TemplateBase base;
    const char *build_id;
    const json_t *earlier_state; /* The `state` of the template's last good build, or NULL. */
} TemplateOrder;

/* All zeroes is an empty plan. */
typedef struct TemplatePlan {
    Buffer dockerfile; /* It ends with a NUL. */
    /* An object for each line of the Dockerfile. "step" is E2B's name for the step that it belongs to, and
     * "title" words that step. "command" and "user" are those of a RUN. */
    json_t *lines;
    /* For each folder of the context, an object with "script", and maybe the name of an "upload". */
    json_t *folders;
    /* What the steps leave to a later build: "variables", "user" and "folder" as words, and "salts". */
    json_t *state;
    json_t *commands; /* The members start_command and ready_command of a BuildRequest. */
} TemplatePlan;

/* `plan` needs template_plan_done() after a failure too. */
int template_plan_make(const TemplateOrder *order, TemplatePlan *plan, Error *error);
void template_plan_done(TemplatePlan *plan);

/* Words a builder's log, and its failure, in terms of a template's steps.
 *
 * The guest may have written anything. By imitating buildah, a step can only confuse its own build's log. */
#pragma once

#include "client-build.h"
#include "template-plan.h"
#include "template-store.h"

typedef struct TemplateLog {
    /* The caller sets these, and zeroes the rest. */
    TemplateStore *store;
    const json_t *build;
    const TemplatePlan *plan;

    const json_t *step; /* The item of plan->lines that the builder has reached, or NULL. */
    char last_output[512];
    uint64_t size;
} TemplateLog;

/* Takes one line from client_build(). */
int template_log_take(TemplateLog *log, const char *line);
/* Adds a line of the front's own. */
int template_log_note(TemplateLog *log, const char *level, const char *message);
/* Rewords the error of a failed build. Returns E2B's name for the step that is at fault, or NULL. */
const char *template_log_explain(const TemplateLog *log, const BuildReport *report, Error *error);

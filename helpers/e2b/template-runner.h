/* Runs a template's build in a process of its own, which outlives the request and its connection.
 *
 * That process belongs to the service, so a restart of the service ends it. The builder then ends by itself,
 * and the next request for the build's status finds it failed. */
#pragma once

#include "template-plan.h"
#include "template-store.h"

typedef struct TemplateJob {
    json_t *build; /* its row */
    json_t *order; /* a BuildRequest of sdk/openapi.yaml, with the name of the first tag */
    TemplatePlan plan;
    char host_image[NAME_LENGTH_MAX + 1]; /* The base, if that is one of the host's images. */
} TemplateJob;

void template_job_done(TemplateJob *job);

/* Marks the build as building, and returns at once. It closes the store. */
int template_job_start(TemplateStore *store, TemplateJob *job, Error *error);

/* The context of a template's build: a folder for each step that runs. */
#pragma once

#include "service-request.h"
#include "template-plan.h"
#include "tree-writer.h"

/* Refuses a plan that copies files which have not been uploaded. */
int template_context_check(Request *request, const TemplatePlan *plan, Error *error);
int template_context_write(Request *request, const TemplatePlan *plan, TreeWriter *writer, Error *error);

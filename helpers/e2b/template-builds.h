/* The calls that request a template's build, and start it. */
#pragma once

#include "call.h"
#include "template-store.h"

int handle_request_build(Call *call, Error *error);
int handle_start_build(Call *call, Error *error);

/* Opens the store, and gives the build that the call's path names. */
int call_find_build(Call *call, TemplateStore *store, json_t **ret, Error *error);

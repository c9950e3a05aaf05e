/* Which image a template's name stands for. */
#pragma once

#include "template-store.h"

typedef struct Template {
    TemplateName name;
    char image[NAME_LENGTH_MAX + 1]; /* A tenant's image by its id, or one of the host's by its name. */
    bool is_own;
} Template;

/* Looks among the tenant's templates, then in the map, and then among the host's images. `text` is NAME,
 * NAME:TAG or NAME:BUILD. It gives no_image if there is no such template. */
int template_find(Request *request, const char *text, Template *ret, Error *error);
/* Looks only among the tenant's. Returns 1, or 0 if there is none. */
int template_find_own(Request *request, const char *text, Template *ret, Error *error);
/* Looks only in E2BTemplates=, and among the names that E2B's SDKs use by default. Returns 1 with the
 * host's image, or 0. It gives no_image if the host lacks that image. */
int template_find_in_map(const Service *service, const char *text, char ret_image[static NAME_LENGTH_MAX + 1],
                         Error *error);

/* Gives the description of a tenant's template, and the state of its plan, or NULL if it had none. */
int template_read_own(Request *request, const Template *template, json_t **ret_image, json_t **ret_state,
                      Error *error);
/* Gives the template's tags, as an object from each tag to its image's description. */
int template_list_tags(Request *request, const char *id, json_t **ret, Error *error);

int template_refuse_missing(const char *text, Error *error);

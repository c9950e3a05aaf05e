/* A template is one of the tenant's images, and its tags are that image's tags. E2B allows longer names than
 * sbx does, and has another default tag. */
#pragma once

#include "built-image.h"

#define TEMPLATE_NAME_MAX 128
#define TEMPLATE_TAGS_MAX 64
#define TEMPLATE_DEFAULT_TAG "default"

typedef struct TemplateTag {
    char text[NAME_LENGTH_MAX + 1];
} TemplateTag;

typedef struct TemplateName {
    char id[NAME_LENGTH_MAX + 1]; /* The name in lower case. A long one is shortened, and ends with a hash. */
    char name[TEMPLATE_NAME_MAX + 1];
    TemplateTag tag;
    bool has_tag; /* Otherwise `tag` is the default one. */
} TemplateName;

/* Reads [TENANT/]NAME[:TAG]. NAME may be an id. */
int template_name_parse(const char *tenant, const char *text, TemplateName *ret, Error *error);
/* Checks that the template can have each tag of the array, and appends those that `tags` lacks to it. */
int template_tags_parse(const TemplateName *template, const json_t *array, char ***tags, Error *error);

int template_image_name(const char *id, const char *tag, ImageName *ret, Error *error);
/* The reverse. Returns NULL if the image's name is not one of that template's. */
const char *template_tag_of_image_name(const char *id, const char *image_name);

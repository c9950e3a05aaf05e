/* The addresses of previews. Each is PreviewURL= with "PORT-LABEL." in front of its host. */
#pragma once

#include "destination.h"

#define PREVIEW_TOKEN_PREFIX "sbxp_"
#define PREVIEW_TOKEN_PARAMETER "sbx_token"

/* A label stands for one sandbox. With a port in front, it fits in the 63 bytes of a label of DNS. */
#define PREVIEW_LABEL_SIZE 49

typedef struct PreviewBase {
    bool is_https;
    char domain[HOST_NAME_SIZE];
    char port_suffix[sizeof ":65535"]; /* Empty for the scheme's usual port. */
} PreviewBase;

typedef struct PreviewName {
    uint16_t port;
    char label[PREVIEW_LABEL_SIZE]; /* Lower-case letters and digits. */
} PreviewName;

/* Reads the value of PreviewURL=. */
int preview_base_parse(const char *text, PreviewBase *ret, Error *error);
/* Reads the value of a header Host, whose own port is ignored. Returns false unless it names a preview. */
bool preview_name_parse(const PreviewBase *base, const char *host, PreviewName *ret);
/* Returns the value for a header Host, or NULL if memory ran out. */
char *preview_name_format(const PreviewBase *base, const PreviewName *name);

/* Reads the secrets that the command line names for a build. No error here repeats a value. */
#pragma once

#include "client-build.h"

typedef struct SecretList {
    BuildSecret items[BUILD_SECRETS_MAX];
    size_t count;
} SecretList;

/* Each of `options` is id=ID,src=FILE or id=ID,env=VARIABLE, as with Docker. id=ID alone reads the variable
 * ID. */
int secret_list_read(SecretList *list, char *const *options, Error *error);
void secret_list_done(SecretList *list);

/* The file may be a pipe, and "-" is standard input. The bytes are followed by a NUL. */
int read_callers_file(const char *path, size_t limit, char **ret, size_t *ret_size, Error *error);

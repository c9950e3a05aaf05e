/* The guest's user of a request to envd, and where its paths lead. */
#pragma once

#include "call.h"
#include "client-paths.h"

typedef struct GuestUser {
    char name[NAME_LENGTH_MAX + 1];
} GuestUser;

/* A Connect call names its user in Authorization, and /files in the query. Both fall back on the sandbox's.
 */
int user_from_authorization(const Call *call, GuestUser *ret, Error *error);
int user_from_query(const Call *call, GuestUser *ret, Error *error);

/* As in envd, root does the work, and the user only decides the home and who gets what is made. An empty path
 * stands for the sandbox's default folder. The result points to the arguments. */
FileTarget user_file_target(const Call *call, const GuestUser *user, const char *path);

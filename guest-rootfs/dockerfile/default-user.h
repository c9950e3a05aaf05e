/* Turns a Dockerfile's USER into an account, because sbx starts every command as an account of the image. */
#pragma once

#include "json.h"

/* The account that is added for a uid that has none, or for a user with another group than their own. */
#define ADDED_USER_NAME "image-user"

/* `user` is USER[:GROUP] with names or numbers, or empty for root. `etc` is the folder with the files passwd
 * and group. This sets the member "user" of `answer`, and appends an account that it adds to "accounts". */
int default_user_add(const char *etc, const char *user, json_t *answer, Error *error);

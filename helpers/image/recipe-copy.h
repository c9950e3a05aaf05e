/* A recipe's Copy= lines, which put files of the host into an image. */
#pragma once

#include "conf.h"

#define RECIPE_COPIES_MAX 256

typedef struct RecipeCopy {
    char *source; /* It is relative to the working directory until recipe_copies_resolve() has run. */
    char *target; /* An absolute path in the image. It ends with a slash if it was written with one. */
    char *place;  /* The PATH:LINE of the key, for messages. */
    size_t commands_before; /* How many Run= commands run before this copy. */
} RecipeCopy;

typedef struct RecipeCopies {
    RecipeCopy items[RECIPE_COPIES_MAX];
    size_t count;
} RecipeCopies;

void recipe_copies_done(RecipeCopies *copies);

/* Parses "SOURCE TARGET". It does not look at the source, because a later line may reset the key. */
int recipe_copies_add(RecipeCopies *copies, const ConfEntry *entry, size_t commands_before, Error *error);

/* Checks that each source is a file or a folder, and makes its path absolute. */
int recipe_copies_resolve(RecipeCopies *copies, Error *error);

/* Mounts the sources read-only below `root`. This needs a mount namespace of its own. */
int recipe_copies_mount(const RecipeCopies *copies, const char *root, Error *error);

/* Makes the copies that come directly after that many commands. The image must be the process's root. */
int recipe_copies_run(const RecipeCopies *copies, size_t commands_before, Error *error);

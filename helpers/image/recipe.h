/* Reads a recipe, which says what an image is built from. See sbx.recipe(5). */
#pragma once

#include "recipe-copy.h"

/* The longest chain of recipes that name each other in Base=. */
#define RECIPE_DEPTH_MAX 8
#define RECIPE_COMMANDS_MAX 256

#define KERNEL_PACKAGE_DEFAULT "linux-image-cloud-" SBX_ARCHITECTURE

typedef struct Recipe {
    char *description;
    char *suite;  /* The Debian release, or NULL for the default one. */
    char *kernel; /* A package name or an absolute path. */
    uint64_t memory;
    char **packages;
    char **pip;
    char **omitted;  /* Omit=: packages that are not installed, although others depend on them. */
    char **excluded; /* Exclude=: patterns of files to remove. */
    char **environment;
    char **commands;
    char **command_places; /* The PATH:LINE of each command, for messages. */
    RecipeCopies copies;
} Recipe;

void recipe_done(Recipe *recipe);

/* Reads `file`, or the recipe `name` if `file` is NULL. A name is looked up in `folders`, in that order. */
int recipe_load(char *const *folders, const char *name, const char *file, Recipe *ret, Error *error);

/* Has the effect of one more line KEY=VALUE. It is for the keys that hold packages or the kernel. */
int recipe_add(Recipe *recipe, const char *key, const char *value, Error *error);

/* Parses the value of Memory=. An empty one gives 0. */
int recipe_parse_memory(const char *text, uint64_t *ret, Error *error);

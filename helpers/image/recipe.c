/* Reads a recipe, which says what an image is built from. See sbx.recipe(5). */
#include "recipe.h"

#include <ctype.h>
#include <libgen.h>
#include <limits.h>
#include <stddef.h>

#include "conf.h"
#include "debian-release.h"
#include "dockerfile-hint.h"
#include "file.h"
#include "image.h"
#include "text.h"
#include "value.h"

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define MEMORY_MAX (1024 * GIB)

/* The state of reading one recipe with its drop-ins. A recipe that Base= names gets its own loader. */
typedef struct Loader {
    char *const *folders;
    const char *file_folder; /* The folder of the recipe that was given as a file, or NULL. */
    Recipe *recipe;
    unsigned depth; /* How many Base= keys led to this recipe. */
    unsigned keys_seen;
} Loader;

typedef struct Key Key;
struct Key {
    const char *name;
    int (*set)(Loader *loader, const Key *key, const ConfEntry *entry, Error *error);

    /* For set_text() and set_list(): the member of Recipe, and the check of the text or of each word. */
    size_t offset;
    int (*check)(const char *word, Error *error);
};

static int load_named(Loader *loader, const char *name, Error *error);
static int load_from_folder(Loader *loader, const char *folder, const char *name, Error *error);

void recipe_done(Recipe *recipe) {
    free(recipe->description);
    free(recipe->suite);
    free(recipe->kernel);
    strv_clear(&recipe->packages);
    strv_clear(&recipe->pip);
    strv_clear(&recipe->omitted);
    strv_clear(&recipe->excluded);
    strv_clear(&recipe->environment);
    strv_clear(&recipe->commands);
    strv_clear(&recipe->command_places);
    recipe_copies_done(&recipe->copies);
    *recipe = (Recipe){0};
}

/* This is Debian's rule for package names. It also keeps apt from reading a name as an option, a path or a
 * pattern. */
static int check_package(const char *word, Error *error) {
    bool starts_well = strspn(word, LOWER_AND_DIGITS) > 0;
    size_t length = strspn(word, LOWER_AND_DIGITS "+-.");

    if (starts_well && word[length] == '\0')
        return 0;
    return error_set(error, EINVAL,
                     "'%s' is not a package name; use a-z, 0-9, '+', '-' and '.', with spaces between names",
                     word);
}

static int check_kernel(const char *word, Error *error) {
    if (word[0] == '/')
        return 0;
    if (strchr(word, '/'))
        return error_set(error, EINVAL, "'%s' is a relative path; start it with /", word);
    return check_package(word, error);
}

/* This only keeps pip from reading the word as an option or a path. pip checks the rest of the syntax. */
static int check_requirement(const char *word, Error *error) {
    char after_name = word[strspn(word, LOWER_AND_DIGITS UPPER "._-")];
    bool name_ends_well = after_name == '\0' || strchr("[<>=!~;@ ", after_name);

    if (isalnum((unsigned char)word[0]) && name_ends_well)
        return 0;
    return error_set(
        error, EINVAL,
        "'%s' is not a requirement; write it as in rich or rich==13.7.1, with spaces between them", word);
}

/* A pattern of only slashes and dots would remove the whole image. */
static int check_pattern(const char *word, Error *error) {
    size_t slashes_and_dots = strspn(word, "/.");

    if (word[0] == '/' && word[slashes_and_dots] != '\0')
        return 0;
    return error_set(error, EINVAL, "'%s' is not a path below /; write it as in /usr/share/doc/*", word);
}

static int check_variable(const char *word, Error *error) {
    size_t length = strspn(word, LOWER_AND_DIGITS UPPER "_");

    if (length > 0 && word[length] == '=' && !isdigit((unsigned char)word[0]))
        return 0;
    return error_set(error, EINVAL, "write each variable as KEY=VALUE, in quotes if it holds a space");
}

static void *member_of(const Loader *loader, const Key *key) {
    return (char *)loader->recipe + key->offset;
}

/* As in systemd's files, an empty value resets the key. The same holds for the other setters. */
static int set_text(Loader *loader, const Key *key, const ConfEntry *entry, Error *error) {
    char **text = member_of(loader, key);

    if (entry->value[0] == '\0') {
        free(TAKE(*text));
        return 0;
    }
    if (key->check) {
        int r = key->check(entry->value, error);
        if (r < 0)
            return r;
    }
    free(*text);
    *text = strdup(entry->value);
    if (!*text)
        return error_oom(error);
    return 0;
}

static int set_list(Loader *loader, const Key *key, const ConfEntry *entry, Error *error) {
    char ***list = member_of(loader, key);

    if (entry->value[0] == '\0')
        strv_clear(list);
    size_t old_count = strv_count(*list);
    int r = parse_words(entry->value, list, error);
    if (r < 0)
        return r;

    size_t new_count = strv_count(*list);
    for (size_t i = old_count; i < new_count; i++) {
        r = key->check((*list)[i], error);
        if (r < 0)
            return r;
    }
    return 0;
}

int recipe_parse_memory(const char *text, uint64_t *ret, Error *error) {
    uint64_t size = 0;

    if (text[0] != '\0') {
        int r = parse_size(text, &size, error);
        if (r < 0)
            return r;
    }
    if (size % MIB != 0 || size > MEMORY_MAX)
        return error_set(error, ERANGE, "give whole megabytes up to 1T, such as 512M");
    *ret = size;
    return 0;
}

static int set_memory(Loader *loader, const Key *key, const ConfEntry *entry, Error *error) {
    return recipe_parse_memory(entry->value, &loader->recipe->memory, error);
}

static int set_command(Loader *loader, const Key *key, const ConfEntry *entry, Error *error) {
    Recipe *recipe = loader->recipe;

    if (entry->value[0] == '\0') {
        strv_clear(&recipe->commands);
        strv_clear(&recipe->command_places);
        for (size_t i = 0; i < recipe->copies.count; i++)
            recipe->copies.items[i].commands_before = 0;
        return 0;
    }
    if (strv_count(recipe->commands) >= RECIPE_COMMANDS_MAX)
        return error_set(error, E2BIG, "more than %d commands; join some with &&", RECIPE_COMMANDS_MAX);
    if (strv_add(&recipe->commands, entry->value) < 0)
        return error_oom(error);
    if (strv_take(&recipe->command_places, text_format("%s:%u", entry->path, entry->line)) < 0)
        return error_oom(error);
    return 0;
}

static int set_copy(Loader *loader, const Key *key, const ConfEntry *entry, Error *error) {
    Recipe *recipe = loader->recipe;

    if (entry->value[0] == '\0') {
        recipe_copies_done(&recipe->copies);
        return 0;
    }
    return recipe_copies_add(&recipe->copies, entry, strv_count(recipe->commands), error);
}

/* A file that cannot be checked counts as present, so that reading it reports the true error. */
static bool has_recipe(const char *folder, const char *name) {
    char path[PATH_MAX];
    struct stat st;

    snprintf(path, sizeof path, "%s/%s.conf", folder, name);
    if (lstat(path, &st) == 0)
        return true;
    return errno != ENOENT;
}

static int set_base(Loader *loader, const Key *key, const ConfEntry *entry, Error *error) {
    const char *name = entry->value;
    Loader base = {
        .folders = loader->folders,
        .file_folder = loader->file_folder,
        .recipe = loader->recipe,
        .depth = loader->depth + 1,
    };

    if (loader->keys_seen > 0)
        return error_set(error, EINVAL,
                         "Base= would override the keys before it; give it once, as the first key");
    if (base.depth >= RECIPE_DEPTH_MAX)
        return error_set(error, ELOOP,
                         "recipes build on each other in a circle, or more than %d deep; remove one Base=",
                         RECIPE_DEPTH_MAX);
    int r = image_check_name(name, error);
    if (r < 0)
        return r;

    /* A recipe that was copied to another folder together with its base must use that copy of the base. */
    if (loader->file_folder && has_recipe(loader->file_folder, name))
        return load_from_folder(&base, loader->file_folder, name, error);
    return load_named(&base, name, error);
}

static const Key keys[] = {
    {"Base", set_base},
    {"Copy", set_copy},
    {"Description", set_text, offsetof(Recipe, description)},
    {"Environment", set_list, offsetof(Recipe, environment), check_variable},
    {"Exclude", set_list, offsetof(Recipe, excluded), check_pattern},
    {"Kernel", set_text, offsetof(Recipe, kernel), check_kernel},
    {"Memory", set_memory},
    {"Omit", set_list, offsetof(Recipe, omitted), check_package},
    {"Packages", set_list, offsetof(Recipe, packages), check_package},
    {"Pip", set_list, offsetof(Recipe, pip), check_requirement},
    {"Run", set_command},
    {"Suite", set_text, offsetof(Recipe, suite), debian_suite_check},
};

/* Returns the key of that name, or else the one whose name is most like it. */
static const Key *nearest_key(const char *name) {
    const Key *nearest = &keys[0];
    unsigned nearest_distance = UINT_MAX;

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        unsigned distance = conf_word_distance(name, keys[i].name);
        if (distance < nearest_distance) {
            nearest = &keys[i];
            nearest_distance = distance;
        }
    }
    return nearest;
}

int recipe_add(Recipe *recipe, const char *key, const char *value, Error *error) {
    const Key *found = nearest_key(key);
    Loader loader = {.recipe = recipe};
    ConfEntry entry = {.value = value};

    assert(found->check && str_equal(found->name, key));
    return found->set(&loader, found, &entry, error);
}

static int on_entry(const ConfEntry *entry, void *userdata, Error *error) {
    Loader *loader = userdata;
    const Key *key = nearest_key(entry->key);

    if (!str_equal(entry->section, "Image"))
        return error_set(error, EINVAL, "%s= is outside [Image]; put that header above it", entry->key);
    if (!str_equal(entry->key, key->name))
        return error_set(error, EINVAL, "unknown key %s=; the nearest is %s=, and sbx.recipe(5) lists all",
                         entry->key, key->name);

    int r = key->set(loader, key, entry, error);
    loader->keys_seen++;
    /* An error in a base recipe already names its own file, line and key. */
    if (r < 0 && key->set != set_base)
        return error_prefix(error, r, "%s=", key->name);
    return r;
}

/* Reads FOLDER/NAME.conf, if it exists, and its drop-ins. */
static int load_from_folder(Loader *loader, const char *folder, const char *name, Error *error) {
    auto_free char *path = text_format("%s/%s.conf", folder, name);
    if (!path)
        return error_oom(error);
    return conf_parse(path, on_entry, loader, error);
}

/* The recipe comes from the first folder that has NAME.conf. The folders before that one can still hold
 * drop-ins, which are read afterwards so that they override it. */
static int load_named(Loader *loader, const char *name, Error *error) {
    char *const *folders = loader->folders;
    size_t count = strv_count(folders);
    size_t found = 0;

    while (found < count && !has_recipe(folders[found], name))
        found++;
    if (found == count)
        return error_set(error, ENOENT,
                         "there is no recipe '%s'; write %s/%s.conf, like the examples in %s, or give a "
                         "Dockerfile with --file",
                         name, folders[0], name, folders[count - 1]);

    for (size_t i = found + 1; i > 0; i--) {
        int r = load_from_folder(loader, folders[i - 1], name, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int load_file(Loader *loader, const char *file, Error *error) {
    /* conf_parse() would take a missing file for an empty one. */
    if (access(file, R_OK) < 0)
        return error_system(error, errno, "cannot read the recipe %s", file);
    auto_free char *copy = strdup(file);
    if (!copy)
        return error_oom(error);

    loader->file_folder = dirname(copy);
    int r = conf_parse(file, on_entry, loader, error);
    loader->file_folder = NULL;
    if (r < 0 && looks_like_dockerfile(file))
        return error_set(error, EINVAL,
                         "%s is a Dockerfile and not a recipe; give it with --file in place of --recipe",
                         file);
    return r;
}

int recipe_load(char *const *folders, const char *name, const char *file, Recipe *ret, Error *error) {
    ON_EXIT(recipe_done) Recipe recipe = {0};
    Loader loader = {.folders = folders, .recipe = &recipe};
    int r;

    if (file)
        r = load_file(&loader, file, error);
    else
        r = load_named(&loader, name, error);
    if (r < 0)
        return r;
    if (loader.keys_seen == 0)
        return error_set(error, EINVAL, "the recipe '%s' is empty; give it keys, as sbx.recipe(5) shows",
                         file ?: name);

    if (!recipe.kernel) {
        recipe.kernel = strdup(KERNEL_PACKAGE_DEFAULT);
        if (!recipe.kernel)
            return error_oom(error);
    }
    *ret = recipe;
    recipe = (Recipe){0};
    return 0;
}

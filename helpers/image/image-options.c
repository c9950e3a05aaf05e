/* Parses the command line of `sbxctl image`. */
#include "image-options.h"

#include <getopt.h>

#include "debian-release.h"
#include "environment.h"
#include "paths.h"
#include "recipe.h"
#include "text.h"
#include "tree-usage.h"
#include "value.h"

#define SEE_HELP "see 'sbxctl image --help'"

#define VERB_BIT(verb) (1U << (verb))
#define FOR_BUILD VERB_BIT(IMAGE_BUILD)
#define FOR_IMPORT VERB_BIT(IMAGE_IMPORT)
#define FOR_ALL (FOR_BUILD | FOR_IMPORT | VERB_BIT(IMAGE_LIST) | VERB_BIT(IMAGE_REMOVE))
#define FOR_OWN (VERB_BIT(IMAGE_TAG) | VERB_BIT(IMAGE_WARM))

const char image_usage[] =
    "sbxctl image build [OPTIONS] NAME           Build an image from a recipe\n"
    "sbxctl image build --file DOCKERFILE NAME   Build one of your own; add --help for the options\n"
    "sbxctl image remove-cache [NAME]            Remove the caches of such builds\n"
    "sbxctl image import [OPTIONS] SOURCE NAME   Make an image from a container image, a tar or a folder\n"
    "sbxctl image list [OPTIONS]                 List the images\n"
    "sbxctl image remove [OPTIONS] NAME          Remove an image; running sandboxes keep using it\n"
    "sbxctl image tag IMAGE NAME                 Give an image that you have built another name\n"
    "sbxctl image warm NAME                      Save its started guest anew, as after an upgrade\n"
    "\n"
    "  --directory DIR       The folder with the images (default: " SBX_IMAGES_DIR ")\n"
    "  --json                Print JSON\n"
    "\n"
    "For build and import:\n"
    "  --env KEY=VALUE       Set a variable for every command\n"
    "  --memory SIZE         The default RAM of a sandbox that uses the image\n"
    "  --kernel PATH         Use this kernel: a .deb, a folder or a file; for build, also a package name\n"
    "\n"
    "For build, whose recipes are python, data, dev and the others that sbx.recipe(5) lists:\n"
    "  --base RECIPE         Start from this recipe (default: NAME)\n"
    "  --recipe FILE         Start from the recipe in this file\n"
    "  --packages LIST       Add Debian packages\n"
    "  --pip LIST            Add pip packages\n"
    "  --suite SUITE         The Debian release (default: this host's, or else " DEBIAN_SUITE_DEFAULT ")\n"
    "\n"
    "For import, whose SOURCE is docker://REFERENCE, a path, or - for standard input:\n"
    "  --cwd DIR             The folder in which commands start (default: the source's WORKDIR)\n"
    "  --kernel-from IMAGE   Copy this image's kernel (default: the newest image with Debian's kernel)\n"
    "  --own-kernel          Boot the kernel in the source's /boot\n"
    "  --authfile FILE       A file with logins for the registry, in skopeo's or Docker's format\n"
    "  --max-size SIZE       Refuse a source that unpacks to more than this (default: 16G)\n"
    "\n"
    "Examples:\n"
    "  sbxctl image build go\n"
    "  sbxctl image build --base python --packages 'git jq' --pip rich tools\n"
    "  sbxctl image import docker://alpine:3 alpine\n"
    "  docker save app | sbxctl image import - app\n"
    "\n"
    "See sbx-image(8) and sbx.recipe(5).\n";

typedef enum Option {
    OPTION_AUTHFILE,
    OPTION_BASE,
    OPTION_CWD,
    OPTION_DIRECTORY,
    OPTION_ENV,
    OPTION_HELP,
    OPTION_JSON,
    OPTION_KERNEL,
    OPTION_KERNEL_FROM,
    OPTION_MAX_SIZE,
    OPTION_MEMORY,
    OPTION_OWN_KERNEL,
    OPTION_PACKAGES,
    OPTION_PIP,
    OPTION_RECIPE,
    OPTION_SUITE,
    OPTION_COUNT,
} Option;

static const struct {
    const char *name;
    int argument;   /* As getopt_long() wants it. */
    unsigned verbs; /* The verbs that take the option. */
} known_options[OPTION_COUNT] = {
    [OPTION_AUTHFILE] = {"authfile", required_argument, FOR_IMPORT},
    [OPTION_BASE] = {"base", required_argument, FOR_BUILD},
    [OPTION_CWD] = {"cwd", required_argument, FOR_IMPORT},
    [OPTION_DIRECTORY] = {"directory", required_argument, FOR_ALL},
    [OPTION_ENV] = {"env", required_argument, FOR_BUILD | FOR_IMPORT},
    [OPTION_HELP] = {"help", no_argument, FOR_ALL | FOR_OWN},
    [OPTION_JSON] = {"json", no_argument, FOR_ALL | FOR_OWN},
    [OPTION_KERNEL] = {"kernel", required_argument, FOR_BUILD | FOR_IMPORT},
    [OPTION_KERNEL_FROM] = {"kernel-from", required_argument, FOR_IMPORT},
    [OPTION_MAX_SIZE] = {"max-size", required_argument, FOR_IMPORT},
    [OPTION_MEMORY] = {"memory", required_argument, FOR_BUILD | FOR_IMPORT},
    [OPTION_OWN_KERNEL] = {"own-kernel", no_argument, FOR_IMPORT},
    [OPTION_PACKAGES] = {"packages", required_argument, FOR_BUILD},
    [OPTION_PIP] = {"pip", required_argument, FOR_BUILD},
    [OPTION_RECIPE] = {"recipe", required_argument, FOR_BUILD},
    [OPTION_SUITE] = {"suite", required_argument, FOR_BUILD},
};

typedef struct VerbSyntax {
    const char *name;
    ImageVerb verb;
    size_t operand_count;
    const char *operands; /* For the message about a wrong count. */
} VerbSyntax;

static const VerbSyntax known_verbs[] = {
    {"build", IMAGE_BUILD, 1, "one name"},        {"import", IMAGE_IMPORT, 2, "a source and a name"},
    {"list", IMAGE_LIST, 0, "no name"},           {"remove", IMAGE_REMOVE, 1, "one name"},
    {"tag", IMAGE_TAG, 2, "an image and a name"}, {"warm", IMAGE_WARM, 1, "one name"},
};

void image_options_done(ImageOptions *options) {
    free(options->kernel);
    strv_clear(&options->environment);
    strv_clear(&options->packages);
    strv_clear(&options->pip);
}

/* A path is made absolute here, because the steps of a build run in another working directory. */
static int set_kernel(ImageOptions *options, const char *value, Error *error) {
    bool is_path = strchr(value, '/') || text_suffix(value, ".deb");

    free(options->kernel);
    if (is_path)
        options->kernel = realpath(value, NULL);
    else
        options->kernel = strdup(value);
    if (!options->kernel)
        return error_system(error, errno, "cannot read %s", value);
    return 0;
}

static int set_max_size(ImageOptions *options, const char *value, Error *error) {
    int r = parse_size(value, &options->max_size, error);
    if (r < 0)
        return r;
    if (options->max_size < MIB || options->max_size > TREE_BYTES_MAX)
        return error_set(error, ERANGE, "give a size from 1M to 1T");
    return 0;
}

static int add_to_list(char ***list, const char *value, Error *error) {
    if (strv_add(list, value) < 0)
        return error_oom(error);
    return 0;
}

static int set_option(ImageOptions *options, Option option, const char *value, Error *error) {
    switch (option) {
    case OPTION_AUTHFILE:
        options->authfile = value;
        break;
    case OPTION_BASE:
        options->base = value;
        break;
    case OPTION_CWD:
        options->cwd = value;
        break;
    case OPTION_DIRECTORY:
        options->images = value;
        break;
    case OPTION_ENV:
        return environment_set(&options->environment, value, error);
    case OPTION_JSON:
        options->json = true;
        break;
    case OPTION_KERNEL:
        return set_kernel(options, value, error);
    case OPTION_KERNEL_FROM:
        options->kernel_from = value;
        break;
    case OPTION_MAX_SIZE:
        return set_max_size(options, value, error);
    case OPTION_MEMORY:
        return recipe_parse_memory(value, &options->memory, error);
    case OPTION_OWN_KERNEL:
        options->own_kernel = true;
        break;
    case OPTION_PACKAGES:
        return add_to_list(&options->packages, value, error);
    case OPTION_PIP:
        return add_to_list(&options->pip, value, error);
    case OPTION_RECIPE:
        options->recipe_file = value;
        break;
    case OPTION_SUITE:
        options->suite = value;
        break;
    case OPTION_HELP:
    case OPTION_COUNT:
        break;
    }
    return 0;
}

static int read_options(int argc, char **argv, ImageOptions *options, bool given[static OPTION_COUNT],
                        Error *error) {
    struct option long_options[OPTION_COUNT + 1] = {0};

    for (size_t i = 0; i < COUNT_OF(known_options); i++)
        long_options[i] = (struct option){known_options[i].name, known_options[i].argument, NULL, (int)i};

    for (;;) {
        int found = getopt_long(argc, argv, ":h", long_options, NULL);
        if (found < 0)
            return 0;
        if (found == '?')
            return error_set(error, EINVAL, "unknown option '%s'; " SEE_HELP, argv[optind - 1]);
        if (found == ':' || (optarg && optarg[0] == '\0'))
            return error_set(error, EINVAL, "an option lacks its value; " SEE_HELP);

        Option option = found == 'h' ? OPTION_HELP : (Option)found;
        int r = set_option(options, option, optarg ?: "", error);
        if (r < 0)
            return error_prefix(error, r, "--%s", known_options[option].name);
        given[option] = true;
    }
}

static int check_conflicts(const ImageOptions *options, Error *error) {
    if (options->base && options->recipe_file)
        return error_set(error, EINVAL, "give --base or --recipe, not both");

    bool two_kernels = options->kernel && options->kernel_from;
    bool own_and_another = options->own_kernel && (options->kernel || options->kernel_from);
    if (two_kernels || own_and_another)
        return error_set(error, EINVAL, "give only one of --kernel, --kernel-from and --own-kernel");
    return 0;
}

static const VerbSyntax *find_verb(const char *name) {
    for (size_t i = 0; i < COUNT_OF(known_verbs); i++)
        if (str_equal(name, known_verbs[i].name))
            return &known_verbs[i];
    return NULL;
}

/* `words` are the verb and its operands. */
static int read_verb(char **words, ImageOptions *options, const bool given[static OPTION_COUNT],
                     Error *error) {
    if (!words[0])
        return error_set(error, EINVAL, "give a verb: build, import, list, remove, tag or warm; " SEE_HELP);
    const VerbSyntax *syntax = find_verb(words[0]);
    if (!syntax)
        return error_set(error, EINVAL, "unknown verb '%s'; use build, import, list, remove, tag or warm",
                         words[0]);

    char **operands = words + 1;
    if (strv_count(operands) != syntax->operand_count)
        return error_set(error, EINVAL, "%s takes %s; " SEE_HELP, syntax->name, syntax->operands);
    for (size_t i = 0; i < COUNT_OF(known_options); i++) {
        bool allowed = known_options[i].verbs & VERB_BIT(syntax->verb);
        if (given[i] && !allowed)
            return error_set(error, EINVAL, "%s does not take --%s; " SEE_HELP, syntax->name,
                             known_options[i].name);
    }

    options->verb = syntax->verb;
    if (syntax->operand_count == 2) {
        options->source = operands[0];
        options->name = operands[1];
    } else
        options->name = operands[0];
    return 0;
}

int image_options_parse(int argc, char **argv, ImageOptions *options, Error *error) {
    bool given[OPTION_COUNT] = {0};

    options->images = SBX_IMAGES_DIR;
    options->max_size = TREE_BYTES_DEFAULT;
    int r = read_options(argc, argv, options, given, error);
    if (r < 0)
        return r;
    r = check_conflicts(options, error);
    if (r < 0)
        return r;

    if (given[OPTION_HELP]) {
        options->verb = IMAGE_HELP;
        return 0;
    }
    return read_verb(argv + optind, options, given, error);
}

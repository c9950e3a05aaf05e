/* `sbxctl image import`: makes an image from a container image, a tar or a folder.
 *
 * The source is untrusted, and this process can change the image store. So every step that interprets the
 * source runs confined, and sees only what it needs (confined-step.h). This process measures the steps'
 * folders, parses their JSON answers, and takes checksums of the files that they pack. It never opens a file
 * inside the imported tree. */
#include "import-image.h"

#include "command-defaults.h"
#include "confined-step.h"
#include "environment.h"
#include "external-tool.h"
#include "file.h"
#include "import-source.h"
#include "import-steps.h"
#include "import-unpack.h"
#include "kernel-source-image.h"
#include "version-files.h"
#include "work-folder.h"

/* The packing step may exceed --max-size by this much, to leave room for a kernel and its modules. */
#define KERNEL_ALLOWANCE (2 * GIB)

typedef struct Import {
    const ImageOptions *options;
    ImportSource source;
    CommandDefaults defaults;

    /* At most one of these is set. With neither, the kernel comes from the source's own /boot. */
    char *kernel_path;
    Image kernel_source;

    ImageDraft draft;
    int work;    /* The work folder, which the steps can write. */
    int version; /* The folder that will be published. It is outside the work folder. */
} Import;

static void import_done(Import *import) {
    import_source_done(&import->source);
    command_defaults_done(&import->defaults);
    free(import->kernel_path);
    image_done(&import->kernel_source);
    fd_close(&import->work);
    fd_close(&import->version);
    image_draft_done(&import->draft);
}

static bool copies_kernel(const Import *import) {
    return import->kernel_source.manifest != NULL;
}

static int choose_kernel(Import *import, Error *error) {
    const ImageOptions *options = import->options;

    if (!options->kernel && !options->own_kernel)
        return kernel_source_open(options->images, options->kernel_from, &import->kernel_source, error);
    if (options->kernel) {
        import->kernel_path = realpath(options->kernel, NULL);
        if (!import->kernel_path)
            return error_system(error, errno, "cannot read the kernel %s", options->kernel);
    }
    return tool_require("depmod", "kmod", error);
}

static int create_draft(Import *import, Error *error) {
    ImageDraft *draft = &import->draft;

    int r = image_draft_begin(import->options->images, draft, error);
    if (r < 0)
        return r;
    import->work = confined_steps_prepare(draft, error);
    if (import->work < 0)
        return import->work;

    if (mkdirat(draft->dir, WORK_VERSION, 0755) < 0)
        return error_system(error, errno, "cannot set up %s", draft->path);
    import->version = dir_open(draft->dir, WORK_VERSION);
    if (import->version < 0)
        return error_system(error, import->version, "cannot set up %s", draft->path);
    return 0;
}

static int prepare_import(Import *import, Error *error) {
    int r = import_source_parse(import->options->source, &import->source, error);
    if (r < 0)
        return r;
    if (geteuid() != 0)
        return error_set(error, EPERM, "only root can import an image; use sudo");
    r = tool_require("mkfs.erofs", "erofs-utils", error);
    if (r < 0)
        return r;
    r = choose_kernel(import, error);
    if (r < 0)
        return r;
    r = create_draft(import, error);
    if (r < 0)
        return r;

    /* Copy the kernel before the slow steps, because its image may be rebuilt or removed while they run. */
    if (copies_kernel(import))
        return kernel_source_copy(&import->kernel_source, import->version, error);
    return 0;
}

static void warn_about_losses(const CommandDefaults *defaults, const json_t *adapted) {
    if (defaults->dropped_variables > 0)
        say("left out %zu of its variables, because a name may have only letters, digits and '_'",
            defaults->dropped_variables);
    if (defaults->dropped_working_directory)
        say("the guest's own mounts hide the image's working directory, so commands will start in "
            "/workspace");
    if (json_get_flag(adapted, "hides_files"))
        say("the guest mounts its own /workspace, which will hide the files that the image has there");
    if (!json_get_flag(adapted, "runs_nothing"))
        return;

    say("the image has no program that a guest can run, so every command will fail; an import takes a whole "
        "root file system for linux/" SBX_ARCHITECTURE);
    if (json_get_flag(adapted, "has_dockerfile"))
        say("an import does not run the Dockerfile; use 'sbxctl image build --file Dockerfile' for that");
}

/* Applies --env and --cwd, and makes the tree ready to boot. `ret_answer` receives adapt_tree()'s answer. */
static int adapt(Import *import, json_t **ret_answer, Error *error) {
    const ImageOptions *options = import->options;
    CommandDefaults *defaults = &import->defaults;

    int r = environment_merge(&defaults->environment, options->environment, error);
    if (r < 0)
        return r;
    if (options->cwd) {
        r = command_defaults_set_directory(defaults, options->cwd, error);
        if (r < 0)
            return r;
    }

    ConfinedStep step = {
        .function = import_step_adapt,
        .userdata = defaults->working_directory,
        .view = VIEW_TREE,
    };
    r = confined_step_run(&step, &import->draft, options->max_size, ret_answer, error);
    if (r < 0)
        return r;
    warn_about_losses(defaults, *ret_answer);
    return 0;
}

static bool is_regular_file(int dir, const char *name) {
    struct stat st;

    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    return S_ISREG(st.st_mode);
}

/* Moves a file that the packing step made into the folder that will be published.
 *
 * Only a regular file is accepted. A step that was taken over could leave a link to one of the host's files,
 * and publishing would then let everyone read that file. */
static int collect_packed_file(const Import *import, const char *name, Error *error) {
    auto_close int packed = dir_open(import->work, WORK_VERSION);
    if (packed < 0 || !is_regular_file(packed, name))
        return error_set(error, EBADMSG, "the packing left no regular file %s", name);

    if (fchownat(packed, name, 0, 0, AT_SYMLINK_NOFOLLOW) < 0)
        return error_system(error, errno, "cannot make root the owner of %s", name);
    if (renameat(packed, name, import->version, name) < 0)
        return error_system(error, errno, "cannot move %s into the image", name);
    return 0;
}

static PackedKernel kernel_to_pack(const Import *import) {
    if (copies_kernel(import))
        return (PackedKernel){0};
    if (import->kernel_path)
        return (PackedKernel){.path = STEP_INPUT, .option = "--kernel"};
    return (PackedKernel){.path = WORK_ROOT, .option = "--own-kernel"};
}

static int pack(const Import *import, json_t **ret_answer, Error *error) {
    PackedKernel kernel = kernel_to_pack(import);
    ConfinedStep step = {
        .function = import_step_pack,
        .userdata = &kernel,
        .view = VIEW_TOOLS,
        .input = import->kernel_path,
    };
    uint64_t bytes_max = import->options->max_size + KERNEL_ALLOWANCE;

    int r = confined_step_run(&step, &import->draft, bytes_max, ret_answer, error);
    if (r < 0)
        return r;
    r = collect_packed_file(import, IMAGE_ROOT, error);
    if (r < 0)
        return r;

    if (copies_kernel(import))
        return 0;
    r = collect_packed_file(import, IMAGE_KERNEL, error);
    if (r < 0)
        return r;
    return collect_packed_file(import, IMAGE_MODULES, error);
}

/* `adapted` and `packed` are the answers of those two steps. */
static int write_manifest(const Import *import, const json_t *adapted, const json_t *packed, Error *error) {
    const ImageOptions *options = import->options;

    const char *source = str_equal(options->source, "-") ? "a pipe" : options->source;
    auto_free char *description = text_format("Imported from %s", source);
    if (!description)
        return error_oom(error);

    Manifest manifest = {
        .name = options->name,
        .description = description,
        .memory = options->memory,
        .environment = import->defaults.environment,
        .working_directory = import->defaults.working_directory,
        .accounts = json_object_get(adapted, "accounts"),
    };
    if (copies_kernel(import)) {
        manifest.kernel = json_get_text(import->kernel_source.manifest, "kernel", "");
        manifest.own_kernel = json_get_flag(import->kernel_source.manifest, "own_kernel");
    } else {
        manifest.kernel = json_get_text(packed, "kernel", "");
        manifest.own_kernel = true;
    }
    return version_write_manifest(import->draft.dir, &manifest, error);
}

static int import_and_publish(Import *import, Error *error) {
    auto_json json_t *adapted = NULL, *packed = NULL;

    int r = prepare_import(import, error);
    if (r < 0)
        return r;

    say("[1/2] unpacking %s", import->options->source);
    Unpacking unpacking = {
        .options = import->options,
        .source = &import->source,
        .draft = &import->draft,
        .work = import->work,
        .defaults = &import->defaults,
    };
    r = import_unpack(&unpacking, error);
    if (r < 0)
        return r;
    r = adapt(import, &adapted, error);
    if (r < 0)
        return r;

    say("[2/2] packing it");
    r = pack(import, &packed, error);
    if (r < 0)
        return r;
    r = write_manifest(import, adapted, packed, error);
    if (r < 0)
        return r;
    return image_draft_publish(&import->draft, WORK_VERSION, import->options->name, error);
}

int import_image(const ImageOptions *options, Error *error) {
    ON_EXIT(import_done)
    Import import = {.options = options, .draft = IMAGE_DRAFT_NONE, .work = -1, .version = -1};

    int r = image_check_name(options->name, error);
    if (r < 0)
        return r;
    r = import_and_publish(&import, error);
    if (r < 0) {
        r = image_draft_explain_full_disk(&import.draft, options->images, r, error);
        return error_prefix(error, r, "cannot import %s", options->source);
    }
    return 0;
}

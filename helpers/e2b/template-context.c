#include "template-context.h"

#include "build-uploads.h"
#include "file.h"

#define STEP_PROGRAM_PATH SBX_LIBEXEC_DIR "/builder/" STEP_PROGRAM
/* A time is part of a build's key, so all files have the same one. */
#define FIXED_TIME 946684800

static int open_upload(Request *request, const char *name, Error *error) {
    int file = build_upload_open(request, name, error);
    if (file == -ENOENT)
        return refuse(error, "bad_request", "the files with the hash %s have not been uploaded", name);
    return file;
}

int template_context_check(Request *request, const TemplatePlan *plan, Error *error) {
    const char *name;
    json_t *folder;

    json_object_foreach (plan->folders, name, folder) {
        const char *upload = json_get_text(folder, "upload", NULL);
        if (!upload)
            continue;
        auto_close int file = open_upload(request, upload, error);
        if (file < 0)
            return file;
    }
    return 0;
}

static struct stat describe_entry(mode_t mode, off_t size) {
    return (struct stat){.st_mode = mode, .st_size = size, .st_mtim.tv_sec = FIXED_TIME};
}

static int write_file(TreeWriter *writer, const char *name, int file, Error *error) {
    struct stat st;

    if (fstat(file, &st) < 0)
        return error_system(error, errno, "cannot read %s", name);
    struct stat entry = describe_entry(S_IFREG | 0644, st.st_size);
    tree_writer_entry(writer, name, &entry);
    int r = tree_writer_data_from(writer, file, 0, (uint64_t)st.st_size);
    if (r < 0)
        return error_system(error, r, "cannot read %s", name);
    return 0;
}

static int write_step(Request *request, const json_t *folder, int program, TreeWriter *writer, Error *error) {
    const char *script = json_get_text(folder, "script", ""), *upload = json_get_text(folder, "upload", NULL);
    struct stat entry = describe_entry(S_IFREG | 0644, (off_t)strlen(script));

    tree_writer_entry(writer, STEP_SCRIPT, &entry);
    tree_writer_data(writer, script, strlen(script));
    int r = write_file(writer, STEP_PROGRAM, program, error);
    if (r < 0 || !upload)
        return r;

    auto_close int file = open_upload(request, upload, error);
    if (file < 0)
        return file;
    return write_file(writer, STEP_UPLOAD, file, error);
}

int template_context_write(Request *request, const TemplatePlan *plan, TreeWriter *writer, Error *error) {
    struct stat entry = describe_entry(S_IFDIR | 0755, 0);
    const char *name;
    json_t *folder;

    auto_close int program = open(STEP_PROGRAM_PATH, O_RDONLY | O_CLOEXEC);
    if (program < 0)
        return error_system(error, errno, "cannot read " STEP_PROGRAM_PATH);
    json_object_foreach (plan->folders, name, folder) {
        /* It is refused only for its depth. */
        (void)tree_writer_enter(writer, name, &entry);
        int r = write_step(request, folder, program, writer, error);
        if (r < 0)
            return r;
        tree_writer_leave(writer);
    }
    return tree_writer_finish(writer);
}

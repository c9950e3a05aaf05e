/* Runs sbx-disk to measure and to free the host's space.
 *
 * sbx-launch is not asked, because a survey takes seconds on a large host, and must also work while the disk
 * is too full for a service to start. */
#include "client-space.h"

#include "file.h"
#include "process.h"

#define SBX_DISK SBX_LIBEXEC_DIR "/sbx-disk"

/* `argument` may be NULL. sbx-disk says on standard error why it failed. */
static int run_sbx_disk(const char *verb, const char *argument, char **ret_output, Error *error) {
    const char *argv[] = {SBX_DISK, verb, argument, NULL};
    int ends[2];

    if (geteuid() != 0) {
        error_set(error, EPERM, "only root may measure or free the whole host's space");
        return error_reason(error, EPERM, "not_allowed");
    }
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(error, errno, "cannot make a pipe");
    auto_close int from_child = ends[0], to_parent = ends[1];
    int pid = process_spawn(&(Spawn){
        .program = SBX_DISK,
        .argv = (char *const *)argv,
        .stdio = (int[]){STDIN_FILENO, to_parent, STDERR_FILENO},
    });
    if (pid < 0)
        return error_system(error, pid, "cannot run " SBX_DISK);
    fd_close(&to_parent);

    int r = fd_read_all(from_child, JSON_FILE_MAX, ret_output, NULL);
    fd_close(&from_child);
    if (process_wait(pid) != 0 || r < 0)
        return error_set(error, EIO, "sbx-disk %s failed", verb);
    return 0;
}

/* Takes ownership of the request. */
static int survey(json_t *request, json_t **ret, Error *error) {
    auto_free char *text = json_dumps(request, JSON_COMPACT);
    auto_free char *output = NULL;

    json_decref(request);
    if (!text)
        return error_oom(error);
    int r = run_sbx_disk("space", text, &output, error);
    if (r < 0)
        return r;
    r = json_parse_object(output, strlen(output), ret);
    if (r < 0)
        return error_system(error, r, "cannot read the answer of sbx-disk");
    return 0;
}

int client_measure_space(json_t **ret, Error *error) {
    return survey(json_pack("{s:b}", "measure", true), ret, error);
}

int client_prune(const PruneOptions *options, json_t **ret, Error *error) {
    auto_json json_t *answer = NULL, *removed = json_array();
    auto_free char *output = NULL;
    json_t *item;
    size_t i;

    json_t *request =
        json_pack("{s:I,s:b,s:b}", "older_than_usec", (json_int_t)MIN(options->older_than, INT64_MAX),
                  "records", options->records, "remove", !options->dry_run);
    int r = survey(request, &answer, error);
    if (r < 0)
        return r;
    if (!options->dry_run) {
        r = run_sbx_disk("sweep", NULL, &output, error);
        if (r < 0)
            return r;
    }

    /* What is still there was not abandoned after all, or could not be removed. */
    json_array_foreach (json_object_get(answer, "items"), i, item) {
        struct stat st;

        if (!options->dry_run && lstat(json_get_text(item, "path", ""), &st) == 0)
            continue;
        if (json_array_append(removed, item) < 0)
            return error_oom(error);
    }
    *ret = TAKE(removed);
    return 0;
}

/* Finds what can be removed without a loss to anybody. This runs in a child, as the user sbx-reader. */
#include "space-survey.h"

#include <glob.h>
#include <sys/file.h>

#include "abandoned-snapshot.h"
#include "confine.h"
#include "file.h"
#include "image.h"
#include "paths.h"
#include "space-measure.h"
#include "surplus-runs.h"
#include "surplus.h"
#include "template.h"

/* So many fit in one answer to root. Any more are found the next time. */
#define ITEMS_MAX 15000

typedef struct Survey {
    json_t *items;
    json_t *templates, *runs; /* those of the items that the sweep does not remove */
    usec_t older_than;
} Survey;

/* Returns whether there was room for it. */
static bool add_item(const Survey *survey, const char *kind, const char *path) {
    if (json_array_size(survey->items) >= ITEMS_MAX)
        return false;
    json_t *item =
        json_pack("{s:s,s:s,s:I}", "kind", kind, "path", path, "bytes", (json_int_t)space_exclusive(path));
    return json_array_append_new(survey->items, item) >= 0;
}

static usec_t time_since(time_t then) {
    usec_t current = now(CLOCK_REALTIME);

    return current - MIN(current, (usec_t)then * SECOND);
}

/* Calls `each` with every path that matches. */
static void visit(const char *pattern, const Survey *survey, void (*each)(const Survey *, const char *)) {
    ON_EXIT(globfree) glob_t paths = {0};

    if (glob(pattern, 0, NULL, &paths) != 0)
        return;
    for (size_t i = 0; i < paths.gl_pathc; i++)
        each(survey, paths.gl_pathv[i]);
}

static void check_template(const Survey *survey, const char *path) {
    const char *key = strrchr(path, '/') + 1;
    struct stat folder, part;

    auto_close int template = dir_open(AT_FDCWD, path);
    if (!template_key_valid(key) || fstat(template, &folder) < 0)
        return;
    /* A running sandbox has a link to the memory of its template, so removing that would free little. */
    if (fstatat(template, part_names[PART_MEMORY], &part, 0) == 0 && part.st_nlink > 1)
        return;
    bool has_image = fstatat(template, TEMPLATE_IMAGE_LINK, &part, 0) == 0;
    if (has_image && time_since(folder.st_mtime) < MAX(survey->older_than, TEMPLATE_IN_USE))
        return;
    if (add_item(survey, "template", path))
        json_array_append_new(survey->templates, json_string(key));
}

static void check_record(const Survey *survey, const char *path) {
    const char *invocation = strrchr(path, '/') + 1;
    auto_json json_t *info = NULL;
    struct timespec ended;
    struct stat st;

    auto_close int run = dir_open(AT_FDCWD, path);
    if (!invocation_valid(invocation) || !run_find_end_time(run, &ended))
        return;
    if (time_since(ended.tv_sec) < survey->older_than)
        return;
    /* The output of a paused sandbox's commands is read from the record of its last run. */
    (void)json_read_file(run, RUN_INFO, &info);
    const char *name = json_get_text(info, "name", "");
    if (name_valid(name) && stat(job_path(PAUSED_NAMES, name, "").text, &st) == 0)
        return;
    if (add_item(survey, "record", path))
        json_array_append_new(survey->runs, json_string(invocation));
}

/* The rest only say what `sbx-disk sweep` would remove. It decides for itself, under its locks. */

static void check_disks(const Survey *survey, const char *path) {
    char name[NAME_LENGTH_MAX + 1];
    Slot slot;

    if (job_name_from_entry(strrchr(path, '/') + 1, JOB_SUFFIX, name) && slot_read(name, &slot) == -ENOENT)
        add_item(survey, "leftover", path);
}

static void check_draft(const Survey *survey, const char *path) {
    auto_close int draft = dir_open(AT_FDCWD, path);

    if (draft < 0 || flock(draft, LOCK_EX | LOCK_NB) < 0)
        return;
    fd_close(&draft);
    add_item(survey, "leftover", path);
}

static void check_saved_guest(const Survey *survey, const char *path) {
    auto_close int snapshot = dir_open(AT_FDCWD, path);

    if (snapshot >= 0 && snapshot_is_abandoned(snapshot))
        add_item(survey, "leftover", path);
}

static bool any_leads_to(const char *pattern, const struct stat *target) {
    ON_EXIT(globfree) glob_t links = {0};
    struct stat st;

    if (glob(pattern, 0, NULL, &links) != 0)
        return false;
    for (size_t i = 0; i < links.gl_pathc; i++)
        if (stat(links.gl_pathv[i], &st) == 0 && st.st_dev == target->st_dev && st.st_ino == target->st_ino)
            return true;
    return false;
}

static void check_image_version(const Survey *survey, const char *path) {
    struct stat version;

    if (stat(path, &version) < 0 || any_leads_to(SBX_IMAGES_DIR "/*", &version))
        return;
    if (!any_leads_to(SBX_JOBS_DIR "/*/" JOB_IMAGE, &version))
        add_item(survey, "image", path);
}

static int find_prunable(const json_t *request, json_t *answer, Error *error) {
    auto_json json_t *items = json_array(), *templates = json_array(), *runs = json_array();
    Survey survey = {items, templates, runs, json_get_number(request, "older_than_usec", FOREVER)};

    visit(SBX_JAILS_DIR "/*", &survey, check_disks);
    visit(SNAPSHOT_DRAFTS "/*", &survey, check_draft);
    visit(SBX_SNAPSHOTS_DIR "/[0-9]*/*", &survey, check_saved_guest);
    visit(SBX_IMAGES_DIR "/" IMAGE_STORE "/*", &survey, check_image_version);
    visit(SBX_TEMPLATES_DIR "/*", &survey, check_template);
    if (json_get_flag(request, "records"))
        visit(SBX_RUNS_DIR "/*", &survey, check_record);

    if (json_object_set(answer, "items", items) < 0)
        return error_oom(error);
    if (!json_get_flag(request, "remove"))
        return 0;
    if (json_object_update_new(answer, json_pack("{s:O,s:O}", "templates", templates, "runs", runs)) < 0)
        return error_oom(error);
    return 0;
}

int space_survey(void *request_text, json_t *answer, Error *error) {
    auto_json json_t *request = NULL;

    assert_unprivileged();
    int r = json_parse_object(request_text, strlen(request_text), &request);
    if (r < 0)
        return error_set(error, EINVAL, "the request is not a JSON object");
    if (json_get_flag(request, "measure"))
        return space_measure(answer, error);
    return find_prunable(request, answer, error);
}

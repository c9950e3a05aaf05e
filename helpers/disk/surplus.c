#include "surplus.h"

#include "confine.h"
#include "file.h"
#include "paths.h"
#include "shape.h"
#include "surplus-runs.h"
#include "template.h"

#define TEMPLATE_UNUSED_MAX (7 * DAY)

typedef struct Template {
    char key[SHAPE_KEY_SIZE];
    time_t last_used; /* 0 if its image is gone */
    uint64_t size;
} Template;

static int last_used_first(const void *a, const void *b) {
    const Template *x = a, *y = b;
    return (x->last_used < y->last_used) - (x->last_used > y->last_used);
}

static void list_templates(Buffer *list) {
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, SBX_TEMPLATES_DIR);

    DIR_EACH (entry, stream) {
        struct stat st, image;

        if (!template_key_valid(entry->d_name))
            continue;
        auto_close int dir = dir_open(dirfd(stream), entry->d_name);
        if (dir < 0 || fstat(dir, &st) < 0)
            continue;
        Template template = {.size = snapshot_size(dir)};
        if (fstatat(dir, TEMPLATE_IMAGE_LINK, &image, 0) == 0)
            template.last_used = st.st_mtime;
        memcpy(template.key, entry->d_name, sizeof template.key);
        (void)buffer_append(list, &template, sizeof template);
    }
}

/* A running sandbox has its own links to the files that it maps, so its template can go at any time. */
static json_t *find_surplus_templates(uint64_t max_use) {
    ON_EXIT(buffer_done) Buffer list = {0};
    usec_t current = now(CLOCK_REALTIME);
    json_t *keys = json_array();
    uint64_t used = 0;

    list_templates(&list);
    Template *all = (Template *)buffer_data(&list);
    size_t count = buffer_size(&list) / sizeof *all;
    qsort(all, count, sizeof *all, last_used_first);

    for (size_t i = 0; i < count; i++) {
        usec_t unused_for = current - MIN(current, (usec_t)all[i].last_used * SECOND);
        used += all[i].size;
        if (unused_for > TEMPLATE_UNUSED_MAX || (used > max_use && unused_for > TEMPLATE_IN_USE))
            json_array_append_new(keys, json_string(all[i].key));
    }
    return keys;
}

int surplus_survey(const char *invocation, json_t *answer, Error *error) {
    ON_EXIT(settings_done) Settings host = {0};

    /* Every start reports a broken sbx.conf, so this does not. The lines before the fault still count. */
    (void)settings_load_host(&host, KEYS_SANDBOXES, &(Error){0});
    if (!host.of[KEY_TEMPLATES_MAX_USE].text || !host.of[KEY_RUNS_MAX_USE].text)
        return error_oom(error);
    json_object_set_new(answer, "templates", find_surplus_templates(host.of[KEY_TEMPLATES_MAX_USE].number));

    auto_close int runs = open(SBX_RUNS_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_close int run = dir_open(runs, invocation);
    if (run < 0)
        return 0;
    uint64_t max_use = host.of[KEY_RUNS_MAX_USE].number;
    uint64_t step = max_use / PRUNE_STEPS;
    json_object_update_new(answer,
                           json_pack("{s:I,s:I,s:I}", "run_cost", (json_int_t)run_cost(run), "runs_step",
                                     (json_int_t)step, "runs_room", (json_int_t)(max_use - step)));
    return 0;
}

int surplus_find_runs(void *room, json_t *answer, Error *error) {
    auto_json json_t *invocations = json_array();

    assert_unprivileged();
    if (runs_find_surplus(SBX_RUNS_DIR, *(const uint64_t *)room, invocations) < 0)
        return error_oom(error);
    if (json_object_set(answer, "runs", invocations) < 0)
        return error_oom(error);
    return 0;
}

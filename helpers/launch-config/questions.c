#include "questions.h"

#include "asset-question.h"
#include "file.h"
#include "image-questions.h"
#include "listen-question.h"
#include "network-question.h"
#include "pool-questions.h"
#include "port-questions.h"
#include "shape.h"
#include "sleep-questions.h"
#include "snapshot-store.h"
#include "start-name.h"
#include "storage-questions.h"
#include "volume-questions.h"

typedef struct SizeRange {
    uint64_t least, most;
} SizeRange;

static int load_limits(Settings *host, json_t *answer, Error *error) {
    static const struct {
        Key key;
        const char *member;
    } limits[] = {
        {KEY_MAX_FORKS, "max_forks"},
        {KEY_KEEP_FREE, "keep_free"},
    };

    int r = settings_load_host(host, KEYS_SANDBOXES, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        json_t *value = json_integer((json_int_t)host->of[limits[i].key].number);
        if (json_object_set_new(answer, limits[i].member, value) < 0)
            return error_oom(error);
    }
    return 0;
}

static int answer_keep(Settings *host, const json_t *request, json_t *answer, Error *error) {
    SnapshotKind kind = snapshot_kind_from_name(json_get_text(request, "kind", ""));
    uint64_t count = json_get_number(request, "count", 1);

    if (kind == SNAPSHOT_IMAGE || kind == SNAPSHOT_VOLUME) {
        error_set(error, EINVAL, "a sandbox cannot be kept as an image or a volume");
        return error_reason(error, EINVAL, "bad_request");
    }
    if (kind == SNAPSHOT_FORK && (count < 1 || count > FORK_COUNT_MAX)) {
        error_set(error, ERANGE, "a fork makes 1 to %d clones", FORK_COUNT_MAX);
        return error_reason(error, ERANGE, "bad_request");
    }
    return load_limits(host, answer, error);
}

/* The memory and the disks must be exactly as large as the machine says, or the ceilings would mean nothing.
 */
static int check_part_sizes(const Settings *machine, const json_t *sizes, Error *error) {
    bool disks_only = json_get_number(sizes, part_names[PART_STATE], 0) == 0;
    uint64_t memory = disks_only ? 0 : roundup(machine->of[KEY_MEMORY].number, MIB);
    uint64_t disk = roundup(machine->of[KEY_DISK].number, 4 * KIB);
    const SizeRange allowed[PART_COUNT] = {
        [PART_STATE] = {0, VMM_STATE_MAX},
        [PART_MEMORY] = {memory, memory},
        [PART_SCRATCH] = {disk, disk},
        [PART_WORKSPACE] = {disk, disk},
        [PART_EXECUTIONS] = {0, SNAPSHOT_EXECUTIONS_MAX},
        [PART_SANDBOX] = {1, SNAPSHOT_SANDBOX_MAX},
        [PART_BASE] = {1, SNAPSHOT_BASE_MAX},
    };

    PART_EACH (part, PARTS_ALL) {
        uint64_t size = json_get_number(sizes, part_names[part], 0);
        if (size < allowed[part].least || size > allowed[part].most) {
            error_set(error, EINVAL, "its %s has a wrong size", part_names[part]);
            return error_reason(error, EINVAL, "bad_snapshot");
        }
    }
    return 0;
}

static int check_imported_snapshot(Settings *host, const json_t *request, json_t *answer, Error *error) {
    int r = answer_imported_volumes((json_t *)request, answer, error);
    if (r < 0)
        return r;
    r = shape_adopt(host, json_object_get(request, "machine"), error);
    if (r < 0)
        return r;
    r = settings_apply_ceilings(host, error);
    if (r < 0)
        return r;
    return check_part_sizes(host, json_object_get(request, "sizes"), error);
}

static int answer_import(Settings *host, const json_t *request, json_t *answer, Error *error) {
    int r = check_caller_is_no_relay(request, error);
    if (r < 0)
        return r;
    r = load_limits(host, answer, error);
    if (r < 0)
        return r;
    if (str_equal(json_get_text(request, "request", ""), "import_image"))
        r = check_image_sizes(json_object_get(request, "sizes"), error);
    else if (str_equal(json_get_text(request, "request", ""), "create_volume"))
        r = answer_new_volume((json_t *)request, answer, error);
    else
        r = check_imported_snapshot(host, request, answer, error);
    if (r < 0)
        return r;
    return answer_import_room(host, request, answer, error);
}

static int answer_about_storage(const char *question, Settings *host, const json_t *request, json_t *answer,
                                Error *error) {
    int r = settings_load_host(host, KEYS_SANDBOXES, error);
    if (r < 0)
        return r;
    if (str_equal(question, "publish"))
        return answer_publish(host, request, error);
    return answer_storage(host, request, answer, error);
}

static int answer_start(const json_t *request, json_t *answer, Error *error) {
    const char *name = json_get_text(request, "name", NULL);
    ON_EXIT(settings_done) Settings asked = {0};

    int r = check_caller_is_no_relay(request, error);
    if (r < 0)
        return r;
    r = name ? check_name_is_free(name, (uid_t)json_get_number(request, "caller", UINT32_MAX), error) : 0;
    if (r < 0)
        return r;
    r = settings_apply_request(&asked, json_object_get(request, "settings"), SCOPE_SHAPE, error);
    if (r < 0)
        return error_reason(error, r, "bad_request");
    answer_pool_fit(request, answer);
    return 0;
}

int answer_question(const char *question, const json_t *request, json_t *answer, int *ret_file,
                    Error *error) {
    ON_EXIT(settings_done) Settings host = {0};

    if (str_equal(question, "keep"))
        return answer_keep(&host, request, answer, error);
    if (str_equal(question, "import"))
        return answer_import(&host, request, answer, error);
    if (str_equal(question, "publish") || str_equal(question, "storage"))
        return answer_about_storage(question, &host, request, answer, error);
    if (str_equal(question, "asset"))
        return answer_asset(&host, request, answer, error);
    if (str_equal(question, "image_name"))
        return answer_image_name(request, answer, error);
    if (str_equal(question, "remove_volume"))
        return answer_remove_volume(request, error);
    if (str_equal(question, "open_volume"))
        return answer_open_volume(request, ret_file, error);
    if (str_equal(question, "sleep"))
        return answer_sleep(request, answer, error);
    if (str_equal(question, "expire"))
        return answer_expire(request, answer, error);
    if (str_equal(question, "network"))
        return answer_network(&host, request, answer, error);
    if (str_equal(question, "member"))
        return answer_member(request, answer, error);
    if (str_equal(question, "port"))
        return answer_port(request, answer, error);
    if (str_equal(question, "listen"))
        return answer_listen(&host, request, answer, error);
    if (str_equal(question, "pool"))
        return answer_pool_change(request, answer, error);
    if (str_equal(question, "start"))
        return answer_start(request, answer, error);
    return error_set(error, EINVAL, "sbx-launch-config does not know the question '%.32s'", question);
}

#include "planner-template.h"

#include <sys/utsname.h>

#include "file.h"
#include "format.h"
#include "network.h"
#include "paths.h"
#include "planner-volumes.h"
#include "shape.h"
#include "template.h"
#include "volume.h"

#define WORKING_SET_SIZE_MAX (4 * MIB)

/* A VMM is given these when it restores a guest, so jobs that differ only in them share a template. */
static const Key rate_keys[] = {KEY_DISK_BANDWIDTH, KEY_DISK_IOPS, KEY_NETWORK_BANDWIDTH};

/* The host enforces a fraction of a core, and what a network may reach. The guest is the same whatever they
 * are, so jobs that differ only in those share a template. */
static json_t *template_settings(const Spec *spec) {
    json_t *settings = shape_settings(&spec->settings);
    uint64_t whole_vcpus = howmany(spec->settings.of[KEY_VCPUS].number, 1000);

    json_object_set_new(settings, key_name(KEY_VCPUS), json_string(format_count(whole_vcpus).text));
    json_object_del(settings, key_name(KEY_ALLOW));
    json_object_del(settings, key_name(KEY_DENY));
    if (network_wanted(&spec->settings))
        json_object_set_new(settings, key_name(KEY_NETWORK), json_string("listed"));
    return settings;
}

static int make_key(const Spec *spec, const json_t *machine, char ret[static SHAPE_KEY_SIZE]) {
    auto_free char *program = NULL;
    json_t *facts = json_copy((json_t *)machine);
    json_t *settings = template_settings(spec);
    struct utsname host = {0};

    for (size_t i = 0; i < COUNT_OF(rate_keys); i++)
        json_object_del(settings, key_name(rate_keys[i]));
    (void)uname(&host);
    json_object_update_new(facts, json_pack("{s:o,s:s,s:s}", "settings", settings, "image", spec->image.path,
                                            "kernel", host.release));
    (void)program_find(spec->vmm->program, &program);
    return shape_key(facts, (const char *[]){SBX_GUEST_PROGRAMS, program, NULL}, ret);
}

/* Asks the kernel to read the memory that a start is known to touch, while root prepares the disks. */
static void prefetch(const char *key) {
    auto_close int template = dir_open(AT_FDCWD, template_path(key).text);
    auto_close int memory = openat(template, part_names[PART_MEMORY], O_RDONLY | O_CLOEXEC);
    auto_free char *content = NULL;
    size_t size = 0;

    (void)file_read(template, TEMPLATE_WORKING_SET, WORKING_SET_SIZE_MAX, &content, &size);
    const uint32_t *chunks = (const uint32_t *)content;
    for (size_t i = 0; i < size / sizeof *chunks; i++)
        (void)posix_fadvise(memory, (off_t)(chunks[i] * TEMPLATE_CHUNK), TEMPLATE_CHUNK, POSIX_FADV_WILLNEED);
}

int plan_start_from_template(const Spec *spec, const json_t *machine, json_t *answer, Error *error) {
    char key[SHAPE_KEY_SIZE];

    int r = make_key(spec, machine, key);
    if (r < 0)
        return error_system(error, r, "cannot look at the VMM or at " SBX_GUEST_PROGRAMS);
    prefetch(key);

    json_t *template =
        json_pack("{s:s,s:{s:o,s:O*}}", "key", key, "request", "settings", template_settings(spec),
                  MACHINE_VOLUME_DRIVES, json_object_get(machine, MACHINE_VOLUME_DRIVES));
    if (json_object_set_new(answer, "template", template) < 0)
        return error_oom(error);
    return 0;
}

static void swap_rates(Settings *a, Settings *b) {
    for (size_t i = 0; i < COUNT_OF(rate_keys); i++) {
        Setting of_a = a->of[rate_keys[i]];
        a->of[rate_keys[i]] = b->of[rate_keys[i]];
        b->of[rate_keys[i]] = of_a;
    }
}

/* The template keeps the host's default rates. With those of the job that asked first, one user could slow
 * down the build for which others wait. */
static int adopt_machine(Settings *settings, const json_t *request, Error *error) {
    ON_EXIT(settings_done) Settings aside = {0};

    swap_rates(settings, &aside);
    int r = shape_adopt(settings, request, error);
    swap_rates(settings, &aside);
    return r;
}

/* All jobs that wait for a template have asked for the same machine, so any of their requests will do. */
static int read_template_request(const char *template, json_t **ret) {
    auto_free Slot *slots = NULL;

    int count = slot_list(&slots);
    for (int i = 0; i < count; i++)
        if (str_equal(slots[i].awaits, template) && job_read_file(slots[i].name, JOB_AWAITED, ret) >= 0)
            return 0;
    return -ENOENT;
}

int plan_template_job(Spec *spec, Error *error) {
    auto_json json_t *request = NULL;

    int r = read_template_request(spec->slot.name, &request);
    if (r < 0)
        return error_set(error, r,
                         "no sandbox has asked for this template; the first that needs one starts this unit");
    r = plan_placeholder_volumes(spec, json_get_text(request, MACHINE_VOLUME_DRIVES, ""), error);
    if (r < 0)
        return r;
    return adopt_machine(&spec->settings, request, error);
}

int plan_template_workload(Spec *spec, Error *error) {
    static const Key cleared[] = {KEY_WORKING_DIRECTORY,
                                  KEY_ENVIRONMENT,
                                  KEY_ENVIRONMENT_FILE,
                                  KEY_SECRET,
                                  KEY_TIMEOUT,
                                  KEY_TTL,
                                  KEY_IDLE};

    for (size_t i = 0; i < COUNT_OF(cleared); i++) {
        int r = settings_set(&spec->settings, cleared[i], "", NULL, error);
        if (r < 0)
            return r;
    }
    return settings_set(&spec->settings, KEY_USER, "0", NULL, error);
}

int plan_check_template_key(const Spec *spec, const json_t *machine, Error *error) {
    char key[SHAPE_KEY_SIZE];

    int r = make_key(spec, machine, key);
    if (r < 0 || !str_equal(key, template_key(spec->slot.name)))
        return error_set(error, ESTALE, "the image or the VMM has changed since this template was asked for");
    return 0;
}

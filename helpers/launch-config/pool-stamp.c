#include "pool-stamp.h"

#include "built-image.h"
#include "file.h"
#include "grants.h"
#include "loan.h"
#include "network.h"
#include "paths.h"
#include "snapshot-store.h"
#include "storage.h"

/* systemd makes this folder anew at each daemon-reload, which may have changed the units of sandboxes. */
#define GENERATED_UNITS "/run/systemd/generator"

/* Notes when a file last changed. Returns false if it cannot be seen. */
static bool add_file(json_t *facts, const char *path) {
    struct stat st;

    if (stat(path, &st) < 0)
        return false;
    json_t *fact =
        json_pack("[o,I,I]", json_bytes(path), (json_int_t)st.st_ctim.tv_sec, (json_int_t)st.st_ctim.tv_nsec);
    return json_array_append_new(facts, fact) >= 0;
}

static void add_vmm(json_t *facts, const Vmm *vmm) {
    auto_free char *program = NULL;

    if (program_find(vmm->program, &program) >= 0)
        (void)add_file(facts, program);
}

/* These cover all that a template's key does. Replacing or removing any image changes the folder of images,
 * which matters because a built image and a snapshot of disks may boot the kernel of any of them. */
static void add_host_files(json_t *facts) {
    (void)add_file(facts, SBX_GUEST_PROGRAMS);
    (void)add_file(facts, SBX_IMAGES_DIR);
    (void)add_file(facts, GENERATED_UNITS);
    add_vmm(facts, &vmm_firecracker);
    add_vmm(facts, &vmm_qemu);
}

/* Returns false if a change to one of the files could go unnoticed. This service cannot see home folders. */
static bool add_environment_files(json_t *facts, const Settings *settings) {
    bool sees_all = true;

    STRV_EACH (path, settings->of[KEY_ENVIRONMENT_FILE].list)
        sees_all &= add_file(facts, text_after(*path, "-") ?: *path);
    return sees_all;
}

/* Returns false unless the snapshot exists and can be used again and again. */
static bool add_snapshot(json_t *facts, uid_t owner, const char *name, const Settings *settings) {
    auto_json json_t *record = NULL;

    auto_close int snapshot = dir_open(AT_FDCWD, snapshot_path(owner, name, SNAPSHOT_NAMED).text);
    if (snapshot < 0 || snapshot_read(snapshot, &record, &(Error){0}) < 0)
        return false;
    if (json_object_get(record, "uses_max"))
        return false;
    if (json_get_number(record, "uses", 0) >= settings->of[KEY_MAX_FORKS].number)
        return false;
    return json_array_append(facts, json_object_get(record, "created_usec")) >= 0;
}

/* Adds nothing if the name is that of one of the host's images. */
static void add_built_image(json_t *facts, uid_t owner, const Settings *settings) {
    const char *name = settings->of[KEY_IMAGE].text;
    ImageName lent, id;

    if (uid_is_api(owner) && built_image_parse_lent_name(name, &lent, &owner))
        name = lent.text;
    auto_close int image = built_image_find_of_user(owner, name, &id);
    if (image < 0)
        return;
    json_array_append_new(facts, json_string(id.text));
    (void)add_snapshot(facts, owner, built_image_guest_name(id.text, false).text, settings);
    (void)add_snapshot(facts, owner, built_image_guest_name(id.text, true).text, settings);
}

static bool add_origin(json_t *facts, uid_t owner, const Settings *settings) {
    const char *snapshot = settings->of[KEY_FROM].text;
    Loan loan;

    /* The proof is part of the stamp, and a member with a wrong one does not start. */
    if (snapshot && uid_is_api(owner) && loan_parse(snapshot, &loan))
        return add_snapshot(facts, loan.owner, loan.name, settings);
    if (snapshot)
        return name_valid(snapshot) && add_snapshot(facts, owner, snapshot, settings);
    if (settings->of[KEY_IMAGE].asked)
        add_built_image(facts, owner, settings);
    return true;
}

/* The broker's keys go into a job's grants. A bad value of one must not stop the jobs that have none. */
static int load_settings(Settings *settings, Error *error) {
    if (settings_load_host(settings, KEYS_SANDBOXES | KEYS_BROKER, &(Error){0}) >= 0)
        return 0;
    settings_done(settings);
    return settings_load_host(settings, KEYS_SANDBOXES, error);
}

/* The owner's network rights follow from these settings alone, so a member whose stamp still holds has none
 * that a new sandbox would be refused. */
static int finish_stamp(json_t *facts, const Settings *settings, Stamp *ret) {
    static const Key sizes_of_pool[] = {KEY_POOL, KEY_POOL_MAX_MEMBERS, KEY_POOL_MAX_MEMORY};
    json_t *values = settings_to_json(settings);

    for (size_t i = 0; i < COUNT_OF(sizes_of_pool); i++)
        json_object_del(values, key_name(sizes_of_pool[i]));
    if (json_array_append_new(facts, values) < 0)
        return -ENOMEM;
    add_host_files(facts);
    return shape_key(json_incref(facts), (const char *[]){NULL}, ret->text);
}

/* A member cannot be told to give way when the addresses run out, so there must be one for every sandbox. */
static bool addresses_suffice(const Settings *settings) {
    Range addresses;

    if (parse_range(settings->of[KEY_ADDRESS_POOL].text, &addresses, &(Error){0}) < 0)
        return false;
    return UINT64_C(1) << (SUBNET_PREFIX - addresses.prefix) > settings->of[KEY_MAX_SANDBOXES].number;
}

static bool can_be_made_in_advance(const Settings *settings) {
    const Setting *of = settings->of;
    bool may_have_network = of[KEY_FROM].text || of[KEY_ALLOW].text || network_wanted(settings);

    if (of[KEY_COLD].number || of[KEY_PUBLISH].text || of[KEY_SECRET].list)
        return false;
    if (!str_equal(of[KEY_REWRITE].text, "all"))
        return false;
    return !may_have_network || addresses_suffice(settings);
}

bool stamp_of_order(uid_t owner, const json_t *order, Stamp *ret) {
    ON_EXIT(settings_done) Settings settings = {0};
    auto_json json_t *facts = json_pack("[I,O]", (json_int_t)owner, order);
    Error ignored = {0};

    if (load_settings(&settings, &ignored) < 0)
        return false;
    if (settings_apply_request(&settings, json_object_get(order, "settings"), SCOPE_SHAPE, &ignored) < 0)
        return false;
    if (!can_be_made_in_advance(&settings) || grants_check(&settings, owner, &ignored) < 0)
        return false;
    if (!add_environment_files(facts, &settings) || !add_origin(facts, owner, &settings))
        return false;
    return finish_stamp(facts, &settings, ret) >= 0;
}

/* Gives the settings as a member has them. */
static int load_defaults(Settings *settings, Error *error) {
    ON_EXIT(image_done) Image image = {0};
    Setting *of = settings->of;

    int r = load_settings(settings, error);
    if (r < 0)
        return r;
    r = network_reconcile(settings, error);
    if (r < 0)
        return r;
    r = image_open(SBX_IMAGES_DIR, of[KEY_IMAGE].text, NULL, &image, error);
    if (r < 0)
        return r;
    if (!of[KEY_MEMORY].origin)
        of[KEY_MEMORY].number = MAX(of[KEY_MEMORY].number, image.memory);
    vmm_raise_default_iops(settings);
    return 0;
}

int stamp_of_defaults(Stamp *ret, Error *error) {
    ON_EXIT(settings_done) Settings settings = {0};
    auto_json json_t *facts = json_array();

    int r = load_defaults(&settings, error);
    if (r < 0)
        return r;
    (void)add_environment_files(facts, &settings);
    if (finish_stamp(facts, &settings, ret) < 0)
        return error_oom(error);
    return 0;
}

static bool asks_only_for_defaults(const Settings *asked, const Settings *defaults) {
    for (Key key = 0; key < KEY_COUNT; key++) {
        const Setting *wanted = &asked->of[key], *standard = &defaults->of[key];

        if (!wanted->asked)
            continue;
        if (wanted->number != standard->number)
            return false;
        /* A key whose value is a word has no number. */
        if (wanted->number == 0 && !str_equal(wanted->text, standard->text ?: ""))
            return false;
    }
    return true;
}

static bool asks_for_built_image(uid_t owner, const Settings *asked) {
    ImageName id;

    if (!asked->of[KEY_IMAGE].asked)
        return false;
    auto_close int image = built_image_find_of_user(owner, asked->of[KEY_IMAGE].text, &id);
    return image >= 0;
}

bool stamp_defaults_fit(uid_t owner, const json_t *request_settings) {
    ON_EXIT(settings_done) Settings defaults = {0}, asked = {0};
    Error ignored = {0};

    if (load_defaults(&defaults, &ignored) < 0)
        return false;
    if (settings_apply_request(&asked, request_settings, SCOPE_SHAPE, &ignored) < 0)
        return false;
    return asks_only_for_defaults(&asked, &defaults) && !asks_for_built_image(owner, &asked);
}

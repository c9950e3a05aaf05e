/* Keeps the job's spec, and makes the few changes that it gets while the sandbox runs. */
#include "sandbox-spec.h"

#include "environment.h"

static struct {
    Spec spec;
    Machine machine;
    JobFiles files;
} sandbox;

void sandbox_spec_init(const Spec *spec, const Machine *machine, const JobFiles *files) {
    sandbox.spec = *spec;
    sandbox.machine = *machine;
    sandbox.files = *files;
}

void sandbox_spec_done(void) {
    spec_done(&sandbox.spec);
    fd_close(&sandbox.files.run_data);
    fd_close(&sandbox.files.saves);
    fd_close(&sandbox.files.scratch);
    fd_close(&sandbox.files.workspace);
    for (GuestDisk disk = 0; disk < GUEST_DISK_COUNT; disk++)
        fd_close(&sandbox.files.punchable[disk]);
    fd_close(&sandbox.files.vmm_dump);
    fd_close(&sandbox.files.rehearsed_memory);
    for (unsigned i = 0; i < sandbox.machine.volumes; i++)
        fd_close(&sandbox.files.volumes[i]);
}

const Spec *sandbox_spec(void) {
    return &sandbox.spec;
}

const Machine *sandbox_machine(void) {
    return &sandbox.machine;
}

const JobFiles *sandbox_files(void) {
    return &sandbox.files;
}

const char *sandbox_name(void) {
    return sandbox.spec.slot.name;
}

bool sandbox_is_template(void) {
    return job_is_template(sandbox_name());
}

uint64_t sandbox_disk_size(void) {
    return roundup(setting_number(KEY_DISK), 4 * KIB);
}

uint64_t setting_number(Key key) {
    return sandbox.spec.settings.of[key].number;
}

const char *setting_text(Key key) {
    return sandbox.spec.settings.of[key].text;
}

bool setting_was_asked(Key key) {
    return sandbox.spec.settings.of[key].asked;
}

void sandbox_note_secrets(void) {
    sandbox.spec.has_secrets = true;
}

int sandbox_apply_workload(const json_t *settings, const json_t *environment, Error *error) {
    Settings *ours = &sandbox.spec.settings;
    auto_strv char **assignments = NULL;

    int r = json_to_strv(environment, &assignments);
    if (r < 0)
        return error_set(error, r, "the environment is malformed");
    r = environment_merge(&ours->of[KEY_ENVIRONMENT].list, assignments, error);
    if (r < 0)
        return r;
    r = settings_apply_request(ours, settings, SCOPE_WORKLOAD, error);
    if (r < 0)
        return r;
    return settings_apply_ceilings(ours, error);
}

int sandbox_change_setting(Key key, const char *text, Error *error) {
    return settings_set(&sandbox.spec.settings, key, text, "an update", error);
}

/* A saved setting is used unless the new job asks for a value of its own. */
static int apply_saved_settings(const json_t *request, Error *error) {
    ON_EXIT(settings_done) Settings saved = {0};
    Settings *ours = &sandbox.spec.settings;
    bool taken[KEY_COUNT] = {0};

    int r = settings_apply_request(&saved, request, SCOPE_WORKLOAD, error);
    if (r < 0)
        return r;
    for (Key key = 0; key < KEY_COUNT; key++) {
        taken[key] = saved.of[key].asked && !ours->of[key].asked;
        if (!taken[key])
            continue;
        Setting replaced = ours->of[key];
        ours->of[key] = saved.of[key];
        saved.of[key] = replaced;
        /* A ceiling may have been lowered since the save. It lowers a value that was not asked for, where it
         * would refuse one that was. */
        ours->of[key].asked = false;
    }

    r = settings_apply_ceilings(ours, error);
    for (Key key = 0; key < KEY_COUNT; key++)
        if (taken[key])
            ours->of[key].asked = true;
    return r;
}

/* A job file's variables win over the saved ones. Without a job file, the saved ones win. */
static int apply_saved_environment(const json_t *environment, Error *error) {
    char ***ours = &sandbox.spec.settings.of[KEY_ENVIRONMENT].list;
    auto_strv char **saved = NULL;

    int r = json_to_strv(environment, &saved);
    if (r < 0)
        return error_set(error, r, "the saved environment is malformed");
    if (!sandbox.spec.has_job_file)
        return environment_merge(ours, saved, error);

    r = environment_merge(&saved, *ours, error);
    if (r < 0)
        return r;
    strv_clear(ours);
    *ours = TAKE(saved);
    return 0;
}

int sandbox_apply_saved_workload(const json_t *settings, const json_t *environment, Error *error) {
    int r = apply_saved_settings(settings, error);
    if (r < 0)
        return r;
    return apply_saved_environment(environment, error);
}

int sandbox_take_built_image(Image *config, Error *error) {
    Settings *settings = &sandbox.spec.settings;
    char ***environment = &settings->of[KEY_ENVIRONMENT].list;

    json_decref(sandbox.spec.image.manifest);
    sandbox.spec.image.manifest = TAKE(config->manifest);
    auto_strv char **merged = TAKE(config->environment);
    int r = environment_merge(&merged, *environment, error);
    if (r < 0)
        return r;
    strv_clear(environment);
    *environment = TAKE(merged);

    if (settings->of[KEY_USER].asked)
        return 0;
    const char *user = json_get_text(sandbox.spec.image.manifest, "user", "0");
    return settings_set(settings, KEY_USER, user, "the image", error);
}

void sandbox_use_image_working_directory(void) {
    const char *folder = json_get_text(sandbox.spec.image.manifest, "working_directory", NULL);
    Settings *settings = &sandbox.spec.settings;
    Error error = {0};

    /* A default in sbx.conf wins over the folder of the admin's own image, and not over a built image's. */
    const Setting *chosen = &settings->of[KEY_WORKING_DIRECTORY];
    if (!folder || (sandbox.spec.boots_built_image ? chosen->asked : chosen->origin != NULL))
        return;
    /* With an origin, the setting counts as asked for and is saved. A clone has no manifest to find it in. */
    int r = settings_set(settings, KEY_WORKING_DIRECTORY, folder, "the image", &error);
    if (r < 0)
        say("%s", error.message);
}

bool sandbox_check_left_pool(void) {
    Slot *slot = &sandbox.spec.slot;

    if (!slot->pooled)
        return false;
    if (slot_read(slot->name, slot) < 0)
        return false;
    sandbox.spec.ordinal = slot->ordinal;
    return !slot->pooled;
}

/* Stores, finds, names and removes the caller's own images. */
#include "client-image.h"

#include <sys/file.h>

#include "client-api.h"
#include "client-ask.h"
#include "client-claim.h"
#include "client-image-guest.h"
#include "client-launch.h"
#include "client-storage.h"
#include "file.h"
#include "held-image.h"

/* The root file system starts on a block of the file that sbx-launch is given, so that XFS and Btrfs can
 * share its blocks. */
#define CONFIG_ALIGNMENT (4 * KIB)

static int ask(const char *verb, json_t *arguments, const int *file, Error *error) {
    auto_connection Connection unnamed = CONNECTION_NONE;

    if (!arguments)
        return error_oom(error);
    int r = client_ask(&unnamed, &(LaunchRequest){.verb = verb, .arguments = arguments, .passed_fd = file},
                       error);
    if (r < 0 && str_equal(error->message, "unknown request"))
        error_set(error, r, "the sbx-launch of an older release is still running; try again once it is idle");
    return r;
}

/* Finding */

static int find_in(int folder, const char *name, ImageName *ret_id, Error *error) {
    int image = built_image_find(folder, name, ret_id);
    if (image == -ENOENT)
        return built_image_missing(name, error);
    if (image < 0)
        return error_system(error, image, "cannot open the image %s", name);
    return image;
}

static int open_image(const char *name, ImageName *ret_id, Error *error) {
    auto_close int folder = client_open_own_snapshots(error);
    if (folder < 0)
        return folder;
    return find_in(folder, name, ret_id, error);
}

int client_image_find(const char *name, ImageName *ret_id, Error *error) {
    Error failure = {0};

    auto_close int image = open_image(name, ret_id, &failure);
    if (image >= 0)
        return 1;
    if (str_equal(failure.reason, "no_image"))
        return 0;
    *error = failure;
    return image;
}

int client_image_open(const char *name, int *ret_root, json_t **ret_config, ImageName *ret_id, Error *error) {
    ON_EXIT(image_done) Image config = {0};

    int r = client_image_find(name, ret_id, error);
    if (r <= 0)
        return r;
    auto_close int image = open_image(ret_id->text, &(ImageName){0}, error);
    if (image < 0)
        return image;
    r = built_image_read(image, &config, error);
    if (r < 0)
        return r;
    int root = openat(image, part_names[PART_BASE], O_RDONLY | O_CLOEXEC);
    if (root < 0)
        return error_system(error, errno, "cannot open the image %s", name);
    *ret_root = root;
    *ret_config = TAKE(config.manifest);
    return 1;
}

int client_launch_for_workspace(Connection *connection, const char *name, const Settings *settings,
                                Error *error) {
    const Setting *image = &settings->of[KEY_IMAGE];
    Settings shape = *settings;
    int is_built = 0;

    if (image->asked)
        is_built =
            built_image_has_id(image->text) ? 1 : client_image_find(image->text, &(ImageName){0}, error);
    if (is_built < 0)
        return is_built;
    if (is_built)
        shape.of[KEY_COLD] = (Setting){.text = "yes", .number = 1, .origin = "--workspace", .asked = true};
    return client_launch(connection, name, &shape, /* forked= */ false, error);
}

/* Describing */

static json_t *names_of(json_t *names, const char *id) {
    auto_strv char **found = NULL;
    const char *name;
    json_t *target;

    json_object_foreach (names, name, target)
        if (str_equal(json_string_value(target), id) && strv_add(&found, name) < 0)
            return NULL;
    strv_sort(found);
    return json_from_strv(found);
}

static void describe_config(int image, json_t *description) {
    static const char *const shown[] = {
        "environment", "user", "working_directory", "start_command",      "ready_command", "vcpus",
        "memory",      "disk", "build_key",         "ready_timeout_usec", "command",       "entrypoint"};
    ON_EXIT(image_done) Image config = {0};
    Error error = {0};

    /* A damaged image is described too, so that its owner knows to remove it. */
    if (built_image_read(image, &config, &error) < 0)
        json_object_set_new(description, "problem", json_string(error.message));
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        if (json_object_get(config.manifest, shown[i]))
            json_object_set(description, shown[i], json_object_get(config.manifest, shown[i]));
}

static json_t *describe(int folder, const char *id, json_t *names) {
    auto_close int image = dir_open(folder, snapshot_entry(id, SNAPSHOT_IMAGE).text);
    auto_json json_t *record = NULL;
    uint64_t guests_size = 0;
    struct stat root = {0};

    (void)snapshot_read(image, &record, &(Error){0});
    (void)fstatat(image, part_names[PART_BASE], &root, 0);
    for (int has_network = 0; has_network <= 1; has_network++) {
        ImageName name = built_image_guest_name(id, has_network);
        auto_close int guest = dir_open(folder, snapshot_entry(name.text, SNAPSHOT_NAMED).text);
        guests_size += snapshot_size(guest);
    }

    json_t *description =
        json_pack("{s:s,s:o,s:I,s:I,s:I}", "id", id, "names", names_of(names, id), "created_usec",
                  (json_int_t)json_get_number(record, "created_usec", 0), "size_bytes",
                  (json_int_t)root.st_blocks * S_BLKSIZE, "started_guest_bytes", (json_int_t)guests_size);
    describe_config(image, description);
    return description;
}

static int open_with_names(json_t **ret_names, Error *error) {
    auto_close int folder = client_open_own_snapshots(error);
    if (folder < 0)
        return folder;
    int r = built_image_names(folder, ret_names);
    if (r < 0)
        return error_system(error, r, "cannot read the names of your images");
    return take_fd(&folder);
}

int client_image_describe(const char *name, json_t **ret, Error *error) {
    auto_json json_t *names = NULL;
    ImageName id;

    auto_close int folder = open_with_names(&names, error);
    if (folder < 0)
        return folder;
    auto_close int image = find_in(folder, name, &id, error);
    if (image < 0)
        return image;
    *ret = describe(folder, id.text, names);
    return *ret ? 0 : error_oom(error);
}

int client_image_list(json_t *list, Error *error) {
    auto_json json_t *names = NULL, *records = json_array();
    const json_t *record;
    size_t i;

    auto_close int folder = open_with_names(&names, error);
    if (folder < 0)
        return folder;
    int r = snapshot_list(folder, SNAPSHOT_IMAGE, records);
    if (r < 0)
        return error_system(error, r, "cannot list your images");
    json_array_foreach (records, i, record)
        if (json_array_append_new(list, describe(folder, json_get_text(record, "name", ""), names)) < 0)
            return error_oom(error);
    return 0;
}

/* Naming and removing */

/* With a NULL id, the name is taken away. */
static int set_name(const char *name, const char *id, Error *error) {
    return ask("name_image", json_pack("{s:s,s:s*}", "image_name", name, "image", id), NULL, error);
}

/* The lock keeps an image from getting a name at the moment at which it is removed for having none. */
static int open_locked(const char *name, ImageName *ret_id, Error *error) {
    auto_close int image = open_image(name, ret_id, error);
    if (image < 0)
        return image;
    if (flock(image, LOCK_EX) < 0)
        return error_system(error, errno, "cannot lock the image %s", name);
    return take_fd(&image);
}

static int list_names(const char *id, json_t **ret, Error *error) {
    auto_json json_t *names = NULL;

    auto_close int folder = open_with_names(&names, error);
    if (folder < 0)
        return folder;
    *ret = names_of(names, id);
    return *ret ? 0 : error_oom(error);
}

/* The image goes last, so that whatever an interruption leaves is still listed. */
static int remove_files(const char *id, Error *error) {
    int r = image_guests_remove(id, error);
    if (r < 0)
        return r;
    r = ask("remove_image", json_pack("{s:s}", "snapshot", id), NULL, error);
    if (r < 0 && str_equal(error->reason, "no_snapshot")) {
        *error = (Error){0};
        return built_image_missing(id, error);
    }
    return r;
}

static int remove_if_nameless(const char *id, bool is_needed, Error *error) {
    auto_json json_t *names = NULL;

    auto_close int image = open_locked(id, &(ImageName){0}, &(Error){0});
    if (image < 0)
        return 0;
    int r = list_names(id, &names, error);
    if (r < 0 || json_array_size(names) > 0)
        return r;
    if (is_needed)
        return set_name(held_image_name(id).text, id, error);
    return remove_files(id, error);
}

/* Returns NULL if the API could not tell. */
static json_t *images_that_tasks_need(void) {
    json_t *needed = NULL;

    int r = client_ask_api("/v1/task-images", NULL, "images", &needed, &(Error){0});
    /* A host whose API is turned off takes no tasks. */
    if (r == -ENOENT || r == -ECONNREFUSED)
        return json_array();
    return needed;
}

/* Deals with an image that has lost a name to another, and with those that were held for tasks before. */
static int retire(const char *id, Error *error) {
    auto_json json_t *needed = images_that_tasks_need(), *names = NULL;
    const char *name;
    json_t *target;

    int r = remove_if_nameless(id, held_image_is_needed(needed, id), error);
    if (r < 0)
        return r;
    auto_close int folder = open_with_names(&names, error);
    if (folder < 0)
        return folder;
    /* Another of the owner's commands may be removing the same image. */
    json_object_foreach (names, name, target)
        if (held_image_can_go(needed, name, json_string_value(target)))
            (void)client_image_remove(name, &(Error){0});
    return 0;
}

int client_image_tag(const char *image, const char *name, Error *error) {
    ImageName parsed, id, earlier_id;

    int r = built_image_parse_name(name, &parsed, error);
    if (r < 0)
        return r;
    int had_image = client_image_find(parsed.text, &earlier_id, error);
    if (had_image < 0)
        return had_image;
    auto_close int lock = open_locked(image, &id, error);
    if (lock < 0)
        return lock;
    r = set_name(parsed.text, id.text, error);
    if (r < 0)
        return r;
    fd_close(&lock);
    return had_image ? retire(earlier_id.text, error) : 0;
}

static int remove_with_names(const char *id, Error *error) {
    auto_json json_t *names = NULL;

    int r = list_names(id, &names, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < json_array_size(names); i++) {
        r = set_name(json_string_value(json_array_get(names, i)), NULL, error);
        if (r < 0)
            return r;
    }
    return remove_files(id, error);
}

int client_image_remove(const char *name, Error *error) {
    ImageName id;

    auto_close int lock = open_locked(name, &id, error);
    if (lock < 0)
        return lock;
    if (built_image_has_id(name))
        return remove_with_names(id.text, error);
    int r = set_name(name, NULL, error);
    if (r < 0)
        return r;
    fd_close(&lock);
    return remove_if_nameless(id.text, /* is_needed= */ false, error);
}

/* Storing */

static int complete_config(const NewImage *image, char **ret_text, Error *error) {
    auto_json json_t *config = json_copy((json_t *)image->config);

    json_t *identity = json_pack("{s:i,s:s}", "format", BUILT_IMAGE_FORMAT, "architecture", SBX_ARCHITECTURE);
    if (json_object_update_new(config, identity) < 0)
        return error_oom(error);
    for (size_t i = 0; image->guest && i < BUILT_IMAGE_SIZE_COUNT; i++) {
        const Setting *size = &image->guest->of[built_image_sizes[i].key];
        if (size->asked &&
            json_object_set_new(config, built_image_sizes[i].member, json_string(size->text)) < 0)
            return error_oom(error);
    }
    int r = built_image_check_config(config, error);
    if (r < 0)
        return r;
    *ret_text = json_dumps(config, JSON_COMPACT);
    return *ret_text ? 0 : error_oom(error);
}

/* sbx-launch takes one file that has the parts one after another. */
static int join_parts(const NewImage *image, json_t **ret_sizes, Error *error) {
    auto_free char *config = NULL;
    struct stat root;

    int r = complete_config(image, &config, error);
    if (r < 0)
        return r;
    if (fstat(image->root, &root) < 0)
        return error_system(error, errno, "cannot read the image's root file system");
    auto_close int parts = client_temporary_file(error);
    if (parts < 0)
        return parts;

    assert(config);
    size_t config_size = roundup(strlen(config), CONFIG_ALIGNMENT);
    if (dprintf(parts, "%-*s", (int)config_size, config) < 0)
        r = -errno;
    else
        r = file_copy_range(image->root, 0, (uint64_t)root.st_size, parts, config_size);
    if (r < 0)
        return error_system(error, r, "cannot write a temporary file; set TMPDIR to another folder");
    *ret_sizes = json_pack("{s:I,s:I}", part_names[PART_SANDBOX], (json_int_t)config_size,
                           part_names[PART_BASE], (json_int_t)root.st_size);
    return take_fd(&parts);
}

static int import(const NewImage *image, Error *error) {
    json_t *sizes = NULL;

    auto_close int parts = join_parts(image, &sizes, error);
    if (parts < 0)
        return parts;
    auto_json json_t *arguments =
        json_pack("{s:s,s:o,s:{}}", "snapshot", image->id, "sizes", sizes, "machine");
    if (image->before_keep) {
        int r = image->before_keep(image->userdata, arguments, error);
        if (r < 0)
            return r;
    }
    int r = ask("import_image", TAKE(arguments), &parts, error);
    if (image->after_keep)
        image->after_keep(image->userdata);
    return r;
}

static int choose_id(const NewImage *image, ImageName *ret, Error *error) {
    size_t prefix = strlen(IMAGE_ID_PREFIX);

    snprintf(ret->text, sizeof ret->text, "%s", image->id ?: IMAGE_ID_PREFIX);
    if (image->id)
        return 0;
    int r = text_random(ret->text + prefix, IMAGE_ID_LENGTH - prefix + 1);
    if (r < 0)
        return error_system(error, r, "cannot make up an id");
    return 0;
}

int client_image_store(const NewImage *image, ImageName *ret_id, Error *error) {
    NewImage identified = *image;
    bool has_started = false;
    Error failure = {0};
    ImageName id;

    int r = choose_id(image, &id, error);
    if (r < 0)
        return r;
    identified.id = id.text;
    r = import(&identified, error);
    if (r < 0)
        return r;

    /* An image whose guest has no room to be saved still works. Its sandboxes boot. */
    r = image_guests_save(&identified, &has_started, &failure);
    if (r < 0 && (!has_started || r == -EINTR)) {
        *error = failure;
        (void)remove_files(id.text, &(Error){0});
        return r;
    }
    *ret_id = id;
    return 0;
}

int client_image_add(const NewImage *image, const char *name, json_t **ret, Error *error) {
    ImageName id;

    int r = built_image_parse_name(name, &(ImageName){0}, error);
    if (r < 0)
        return r;
    r = client_image_store(image, &id, error);
    if (r < 0)
        return r;
    r = client_image_tag(id.text, name, error);
    if (r < 0) {
        (void)remove_if_nameless(id.text, /* is_needed= */ false, &(Error){0});
        return r;
    }
    return client_image_describe(id.text, ret, error);
}

int client_image_warm(const NewImage *image, Error *error) {
    ON_EXIT(settings_done) Settings network = {0};
    NewImage found = *image;
    ImageName id;

    auto_close int lock = open_locked(image->id, &id, error);
    if (lock < 0)
        return lock;
    found.id = id.text;
    if (!found.guest) {
        int r = image_guest_network(id.text, &network, error);
        if (r < 0)
            return r;
        found.guest = &network;
    }
    return image_guests_save(&found, &(bool){false}, error);
}

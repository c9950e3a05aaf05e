/* Boots a built image, and saves the guest once it is ready. */
#include "client-image-guest.h"

#include "client-claim.h"
#include "client-launch.h"
#include "file.h"

static int choose_settings(const char *id, const Settings *network, Settings *ret, Error *error) {
    static const Key network_keys[] = {KEY_NETWORK, KEY_ALLOW, KEY_DENY};

    for (size_t i = 0; network && i < COUNT_OF(network_keys); i++) {
        const Setting *setting = &network->of[network_keys[i]];
        if (!setting->asked)
            continue;
        int r = settings_set(ret, network_keys[i], setting->text, setting->origin, error);
        if (r < 0)
            return r;
    }
    int r = settings_set(ret, KEY_IMAGE, id, "the image", error);
    if (r < 0)
        return r;
    return settings_set(ret, KEY_COLD, "yes", "the image", error);
}

static int launch_and_claim(const NewImage *image, Connection *connection, const Claim *claim, Error *error) {
    if (image->start)
        return image->start(image->start_userdata, connection, claim, error);
    connection->avoids_pool = true;
    int r = client_launch(connection, NULL, claim->settings, /* forked= */ false, error);
    if (r < 0)
        return r;
    return client_claim(connection, claim, NULL, error);
}

/* The guest gets no variable, secret or grant, because every sandbox of the image would inherit them. As a
 * sandbox for one command, it ends if this process dies. */
static int start_guest(const NewImage *image, Connection *connection, const Settings *settings,
                       bool *ret_has_network, Error *error) {
    auto_json json_t *state = NULL;

    int r =
        launch_and_claim(image, connection, &(Claim){.settings = settings, .for_one_command = true}, error);
    if (r >= 0)
        r = client_call(connection, "status", NULL, CALL_TIMEOUT, &state, error);
    if (r < 0) {
        *error = client_explain(connection, r, error).why;
        return r == -EINTR ? r : -EREMOTE;
    }
    *ret_has_network = !str_equal(json_get_text(state, "network", "none"), "none");
    return 0;
}

static int save_guest(const NewImage *image, Connection *connection, bool has_network, Error *error) {
    ImageName name = built_image_guest_name(image->id, has_network);
    SaveRequest save = {
        .kind = SNAPSHOT_NAMED,
        .name = name.text,
        .before_keep = image->before_keep,
        .userdata = image->userdata,
    };

    (void)client_remove_snapshot(name.text, &(Error){0});
    int r = client_save(connection, &save, NULL, error);
    if (image->after_keep)
        image->after_keep(image->userdata);
    if (r != -ESHUTDOWN)
        return r;
    *error = client_explain(connection, r, error).why;
    return -EREMOTE;
}

static int start_and_save(const NewImage *image, const Settings *network, bool *ret_has_network,
                          bool *ret_started, Error *error) {
    auto_connection Connection connection = CONNECTION_NONE;
    ON_EXIT(settings_done) Settings settings = {0};

    int r = choose_settings(image->id, network, &settings, error);
    if (r < 0)
        return r;
    r = start_guest(image, &connection, &settings, ret_has_network, error);
    if (r >= 0) {
        *ret_started = true;
        r = save_guest(image, &connection, *ret_has_network, error);
    }
    if (connection.invocation[0])
        (void)client_stop(&connection, &(Error){0});
    return r;
}

int image_guests_save(const NewImage *image, bool *ret_started, Error *error) {
    ON_EXIT(settings_done) Settings no_network = {0};
    bool has_network = false;

    int r = start_and_save(image, image->guest, &has_network, ret_started, error);
    if (r < 0 || !has_network)
        return r;

    /* A start command may need the network. The sandboxes that have none then learn that when they boot. */
    r = settings_set(&no_network, KEY_NETWORK, "none", "the image", error);
    if (r < 0)
        return r;
    r = start_and_save(image, &no_network, &has_network, ret_started, &(Error){0});
    return r == -EINTR ? client_interrupted(error) : 0;
}

int image_guests_remove(const char *id, Error *error) {
    for (int has_network = 0; has_network <= 1; has_network++) {
        Error failure = {0};

        int r = client_remove_snapshot(built_image_guest_name(id, has_network).text, &failure);
        if (r < 0 && !str_equal(failure.reason, "no_snapshot")) {
            *error = failure;
            return r;
        }
    }
    return 0;
}

int image_guest_network(const char *id, Settings *ret, Error *error) {
    static const Key keys[] = {KEY_NETWORK, KEY_ALLOW, KEY_DENY};
    auto_json json_t *record = NULL;
    Error ignored = {0};

    auto_close int guest =
        client_open_snapshot(built_image_guest_name(id, true).text, SNAPSHOT_NAMED, &ignored);
    if (guest < 0 || snapshot_read(guest, &record, &ignored) < 0)
        return settings_set(ret, KEY_NETWORK, "none", "the image", error);

    const json_t *saved = json_object_get(json_object_get(record, "machine"), "settings");
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        int r = settings_set(ret, keys[i], json_get_text(saved, key_name(keys[i]), ""), "the image", error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Checks the images, and boots a guest from one. A real boot is needed because /dev/kvm can open and still
 * not work, and because the sandbox's confinement can be seen only while it runs. */
#include "check-guest.h"

#include "arch.h"
#include "check-confinement.h"
#include "client-execution.h"
#include "client-launch.h"
#include "findings.h"
#include "format.h"
#include "image.h"
#include "paths.h"
#include "short-text.h"
#include "trial-sandbox.h"

/* The probes use only the shell, because an image need not have any other program. */
#define UID_PROBE                                                                                            \
    "while read key first rest; do case $key in Uid:) echo $first;; esac; done </proc/self/status"
/* This prints the name of the list of flags, and each flag that should be hidden. It adds "counters" if the
 * guest's kernel has found performance counters that work. */
#define CPU_PROBE                                                                                            \
    "while read key colon flags && [ \"$key\" != " ARCH_CPU_FLAGS_KEY                                        \
    " ]; do :; done </proc/cpuinfo; printf %s: \"$key\"; "                                                   \
    "for flag in $flags; do case $flag in " ARCH_HIDDEN_CPU_FLAGS ") printf ' %s' $flag;; esac; done; "      \
    "set -- /sys/bus/event_source/devices/" ARCH_COUNTERS_DEVICE                                             \
    "; if [ -e $1 ]; then printf ' counters'; fi"

static int collect_output(Stream stream, const void *data, size_t size, void *userdata) {
    Line *output = userdata;
    size_t used = strlen(output->text);

    if (stream == STREAM_OUT)
        snprintf(output->text + used, sizeof output->text - used, "%.*s", (int)size, (const char *)data);
    return 0;
}

static Outcome run_probe(Connection *connection, const char *script, Line *output) {
    auto_json json_t *reply = NULL, *record = NULL;
    Follower follower = {
        .input = -1, .resize_fd = -1, .output = collect_output, .userdata = output, .foreground = true};
    Error error = {0};

    json_t *command = json_pack("{s:[s,s,s]}", "argv", "sh", "-c", script);
    int r = client_call(connection, "exec", command, CALL_TIMEOUT, &reply, &error);
    if (r < 0)
        return client_explain(connection, r, &error);
    r = client_follow(connection, (uint32_t)json_get_number(reply, "id", 0), &follower, &record, &error);
    if (r < 0)
        return client_explain(connection, r, &error);
    return outcome_from_json(record);
}

static void check_workload(Connection *connection) {
    Line output = {""};

    Outcome outcome = run_probe(connection, UID_PROBE, &output);
    if (str_equal(outcome.why.reason, "not_found")) {
        report("workload", FINDING_SKIPPED, NULL, "the image has no shell to ask");
        return;
    }
    if (outcome.status != STATUS_EXITED || !output.text[0]) {
        report("workload", FINDING_FAILED, "see journalctl -t sbx", "a command did not run: %s",
               outcome.why.message);
        return;
    }
    const char *uid = text_trim(output.text);
    Finding finding = str_equal(uid, "0") ? FINDING_WARNING : FINDING_OK;
    report("workload", finding, "remove User=root from " SBX_HOST_CONF,
           "a command runs in the guest, as uid %s", uid);
}

static void check_guest_cpu(Connection *connection) {
    Line output = {""};

    Outcome outcome = run_probe(connection, CPU_PROBE, &output);
    if (str_equal(outcome.why.reason, "not_found")) {
        report("guest-cpu", FINDING_SKIPPED, NULL, "the image has no shell to ask");
        return;
    }
    const char *seen = text_after(output.text, ARCH_CPU_FLAGS_KEY ":");
    if (outcome.status != STATUS_EXITED || !seen)
        report("guest-cpu", FINDING_FAILED, "see journalctl -t sbx",
               "the guest did not list its CPU's flags");
    else if (str_equal(seen, " counters"))
        report("guest-cpu", FINDING_WARNING, "load the module kvm with enable_pmu=0",
               "the guest sees no nested virtualization, but has performance counters that no VMM can hide");
    else if (seen[0])
        report("guest-cpu", FINDING_FAILED,
               "install the VMM again, load kvm_intel or kvm_amd with nested=0, and kvm with enable_pmu=0",
               "the guest sees CPU features that should be hidden:%s", seen);
    else
        report_ok("guest-cpu", "the guest sees no nested virtualization and no performance counters");
}

static int verify_image(const char *name, Error *error) {
    ON_EXIT(image_done) Image image = {0};

    int r = image_open(SBX_IMAGES_DIR, name, NULL, &image, error);
    if (r < 0)
        return r;
    return image_verify(&image, error);
}

/* Returns the name of an intact image, preferably the default one. It is empty if there is none. */
static Line check_images(const char *default_image) {
    auto_strv char **names = NULL;
    Line intact = {""}, chosen = {""};
    Error fault = {0};

    (void)image_names(SBX_IMAGES_DIR, &names);
    STRV_EACH (name, names) {
        if (verify_image(*name, &fault) < 0)
            continue;
        line_add(&intact, *name);
        if (!chosen.text[0] || str_equal(*name, default_image))
            snprintf(chosen.text, sizeof chosen.text, "%s", *name);
    }
    if (!fault.message[0] && !str_equal(chosen.text, default_image))
        (void)image_missing(SBX_IMAGES_DIR, default_image, &fault);

    if (fault.message[0])
        report("images", chosen.text[0] ? FINDING_WARNING : FINDING_FAILED, NULL, "%s", fault.message);
    else
        report_ok("images", "these are intact: %s", intact.text);
    return chosen;
}

static bool is_network_failure(const Error *error) {
    return str_equal(error->reason, "no_network") || strstr(error->message, "AddressPool=");
}

/* The first try has a network, so that all of that is set up. The guest sends nothing over it. If the network
 * is what fails, the second try has none. */
static int start_guest(const char *image, Connection *connection, Error *error) {
    int r = trial_start(image, "listed", connection, error);
    if (r >= 0) {
        report_ok("network", "a job's namespace, filters and proxy were set up");
        return 0;
    }
    if (!is_network_failure(error))
        return r;

    report("network", FINDING_WARNING,
           "see sbx.network(7); until then, jobs that ask for a network do not start", "%s", error->message);
    connection_done(connection);
    *connection = CONNECTION_NONE;
    *error = (Error){0};
    return trial_start(image, "none", connection, error);
}

static int boot(const char *image, Connection *connection, Slot *ret_slot, Error *error) {
    int r = start_guest(image, connection, error);
    if (r < 0)
        return r;
    r = slot_read(connection->name, ret_slot);
    if (r < 0)
        return error_system(error, r, "it ended at once");
    return 0;
}

void check_guest(const Settings *settings, const Vmm *vmm) {
    auto_connection Connection connection = CONNECTION_NONE;
    Error error = {0};
    Slot slot;

    Line image = check_images(settings->of[KEY_IMAGE].text);
    if (!image.text[0] || !vmm) {
        report("boot", FINDING_SKIPPED, NULL, "there is no image or no VMM to try");
        return;
    }

    usec_t began = now(CLOCK_MONOTONIC);
    if (boot(image.text, &connection, &slot, &error) < 0)
        report("boot", FINDING_FAILED, NULL, "a guest did not start: %s", error.message);
    else {
        report_ok("boot", "a guest of the image %s booted in %s", image.text,
                  format_time(now(CLOCK_MONOTONIC) - began).text);
        check_workload(&connection);
        check_guest_cpu(&connection);
        check_confinement(&slot, vmm);
    }
    trial_stop(&connection);
}

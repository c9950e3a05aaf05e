/* What is stored, or passed between sbx's programs: frames, requests to sbx-launch, the interpreter's
 * reports, run records, rings, snapshots, image manifests and the broker's keys. */
#include <sodium.h>
#include <sys/socket.h>

#include "built-image.h"
#include "bundle.h"
#include "client-guest-usage.h"
#include "eval-report.h"
#include "fuzz.h"
#include "message.h"
#include "report.h"
#include "ring.h"
#include "shape.h"
#include "signed-token.h"

#define SEAL crypto_secretstream_xchacha20poly1305_ABYTES
#define FRAME_MAX 256

static void check_fields(const Frame *frame) {
    for (const char *value = NULL; (value = frame_field(frame, "arg", value));)
        REQUIRE((const uint8_t *)value + strlen(value) < frame->payload + frame->size);
}

/* Each frame is sent on as it comes. */
static int relay_frames(Input stream, size_t piece_size, Link *link) {
    Frame frame;
    int r = 0;

    link_init(link, -1, FRAME_MAX);
    while (stream.left > 0 && r >= 0) {
        Input piece = take_bytes(&stream, piece_size);
        collect(piece.at, piece.left, &link->in);
        while ((r = link_next(link, &frame)) > 0) {
            REQUIRE(frame.size <= FRAME_MAX && frame.stream < STREAM_COUNT);
            check_fields(&frame);
            link_send(link, frame.type, frame.channel, frame.stream, frame.payload, frame.size);
        }
    }
    return r;
}

static void fuzz_frames(Input input) {
    ON_EXIT(link_done) Link whole = {.fd = -1}, split = {.fd = -1};
    size_t piece_size = 1 + (size_t)take_byte(&input);

    REQUIRE(relay_frames(input, SIZE_MAX, &whole) == relay_frames(input, piece_size, &split));
    REQUIRE(same_bytes(input_of(&whole.out), input_of(&split.out)));
    REQUIRE(same_bytes(input_of(&whole.out), take_bytes(&input, buffer_size(&whole.out))));
}

static void fuzz_text(Input input) {
    auto_free char *text = input_text(input), *again = NULL;
    auto_json json_t *lossless = json_bytes(text), *lossy = json_lossy(input.at, input.left),
                     *strict = json_stringn(text, input.left);
    char shown[64], twice[sizeof shown];

    REQUIRE(json_to_bytes(lossless, &again) >= 0 && str_equal(text, again));
    REQUIRE(utf8_valid(input.at, input.left) == (strict != NULL) && (!strict || json_equal(strict, lossy)));
    REQUIRE(utf8_valid(json_string_value(lossy), json_string_length(lossy)));
    text_escape(shown, sizeof shown, input.at, input.left);
    text_escape(twice, sizeof twice, shown, strlen(shown));
    REQUIRE(is_safe_to_show(shown) && str_equal(shown, twice));
}

static void check_only_shape_is_set(const Settings *settings) {
    for (Key key = 0; key < KEY_COUNT; key++)
        REQUIRE(!settings->of[key].asked || (key_scope(key) & SCOPE_SHAPE));
    REQUIRE(name_valid(settings->of[KEY_IMAGE].text) && settings->of[KEY_MEMORY].number >= 128 * MIB);
}

/* The "machine" of an import is a user's own bytes, and root reads it. */
static void check_machine(Settings *settings, const json_t *machine) {
    auto_json json_t *here = json_pack("{s:s,s:s,s:s,s:[i]}", "vmm", "qemu", "vmm_version", "7.2.0", "cpu",
                                       "any", "cpu_features", 5);
    Error error = {0};

    (void)accepted(shape_check_resumable(machine, here, &error), &error);
    if (accepted(shape_adopt(settings, machine, &error), &error))
        check_only_shape_is_set(settings);
}

static void fuzz_launch_request(Input input) {
    ON_EXIT(settings_done) Settings settings = {0};
    auto_json json_t *request = NULL;
    Error error = {0};
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
    auto_close int ours = ends[0], theirs = ends[1], passed = -1;
    PieceType first = take_byte(&input);
    /* It sends any bytes, with a descriptor. */
    REQUIRE(broker_send(theirs, first, input.at, input.left, fuzz_folder) >= 0);
    if (datagram_receive(ours, &request, &passed) < 0)
        return;
    REQUIRE(passed >= 0 && settings_init(&settings, &error) >= 0);
    if (!accepted(message_to_error(request, &error) ?: message_check_version(request, &error)
                      ?: job_name_check(json_get_text(request, "name", "job"), &error)
                      ?: settings_apply_request(&settings, json_object_get(request, "settings"), SCOPE_SHAPE, &error), &error))
        return;
    check_only_shape_is_set(&settings);
    check_machine(&settings, json_object_get(request, "machine"));
}

/* A reader that gets the report in pieces must find the outputs of the whole. */
static void check_streamed_outputs(Input input, const json_t *outputs) {
    ON_EXIT(report_reader_done) ReportReader reader = {0};
    ReportOutput output;

    while (input.left > 0) {
        Input piece = take_bytes(&input, 7);

        REQUIRE(report_reader_add(&reader, piece.at, piece.left) == 0);
        while (report_reader_next(&reader, &output)) {
            REQUIRE(json_equal(output.bundle, json_array_get(outputs, reader.output_count - 1)));
            json_decref(output.bundle);
        }
    }
}

/* The guest chooses neither the members of the record nor the names of the files. */
static void fuzz_report(Input input) {
    auto_json json_t *record = json_pack("{s:s}", "id", "7");
    auto_buffer Buffer report = {0};
    Error error = {0};

    collect(input.at, input.left, &report);
    report_add_to_record(record, &report);
    json_object_del(record, "main_output");
    json_object_del(record, "execution_count");
    REQUIRE(json_object_size(record) == 5 && json_is_array(json_object_get(record, "figures")));
    check_streamed_outputs(input, json_object_get(record, "outputs"));
    (void)accepted(eval_write_figures(fuzz_folder, "figures", record, &error), &error);
    auto_closedir DIR *stream = dir_stream(fuzz_folder, ".");
    DIR_EACH (entry, stream)
        REQUIRE(text_after(entry->d_name, "figure-7-") && text_suffix(entry->d_name, ".png"));
}

static void check_outcome(const json_t *record) {
    Outcome outcome = outcome_from_json(record);
    auto_json json_t *written = outcome_to_json(&outcome, json_object());
    Outcome again = outcome_from_json(written);

    REQUIRE(written && is_safe_to_show(outcome.why.message) && is_safe_to_show(outcome.why.reason));
    REQUIRE(again.status == outcome.status && outcome_exit_code(&again) == outcome_exit_code(&outcome));
    REQUIRE((unsigned)outcome_exit_code(&outcome) <= UINT8_MAX);
}

/* It would look among the host's jobs. */
STAND_IN(bool, slot_is_current, const char *name, const char *invocation) {
    return str_equal(name, "running");
}

/* A file on each line, and then a ring. */
static void fuzz_run(Input input) {
    static const char *const files[] = {RUN_INFO, RUN_DATA "/" RUN_OUTCOME, RUN_VERDICT, RUN_DATA "/1.json"};
    auto_json json_t *sandbox = NULL, *executions = NULL;
    Error error = {0};

    for (size_t i = 0; i < COUNT_OF(files); i++)
        put_file(files[i], take_until(&input, '\n'));
    put_file(RUN_DATA "/1.stdout", input);
    if (!accepted(run_read(fuzz_folder, &sandbox, &error), &error))
        return;
    check_outcome(sandbox);
    REQUIRE(run_absence(sandbox).status != STATUS_EXITED);
    REQUIRE(run_read_executions(fuzz_folder, sandbox, &executions, &error) >= 0);
    check_outcome(json_array_get(executions, 0));
}

/* A resumed sandbox also appends to a ring that came with its snapshot. */
static void fuzz_ring(Input input) {
    auto_close int fd = memory_file(input);
    Ring ring = {.fd = fd};
    uint64_t offset = 0, total = 0;
    char block[4 * KIB];
    struct stat st;

    for (ssize_t n; (n = ring_read(&ring, &offset, block, sizeof block)) > 0;)
        REQUIRE((total += (uint64_t)n) <= input.left && offset <= ring.end);
    if (ring_load(&ring) < 0)
        return;
    offset = ring.end;
    ring_append(&ring, "more", 4);
    REQUIRE(fstat(fd, &st) == 0 && (uint64_t)st.st_size <= RING_SIZE + 2 * sizeof offset);
    if (ring.end > offset)
        REQUIRE(ring_read(&ring, &offset, block, 1) == 1 && block[0] == 'm');
}

static void fuzz_snapshot(Input input) {
    ON_EXIT(settings_done) Settings settings = {0};
    auto_json json_t *list = json_array();
    Error error = {0};

    put_file("a.snapshot/" SNAPSHOT_INFO, input);
    put_file("a.snapshot/" SNAPSHOT_USES, take_bytes(&input, 1));
    REQUIRE(snapshot_list(fuzz_folder, SNAPSHOT_NAMED, list) >= 0 && json_array_size(list) == 1);
    REQUIRE(settings_init(&settings, &error) >= 0);
    check_machine(&settings, json_object_get(json_array_get(list, 0), "machine"));
}

/* Whoever sends a bundle also sends its key, so the seal is no guard. Without it, inputs reach what is
 * behind. */
STAND_IN(int, crypto_pwhash, uint8_t *key, unsigned long long size, ...) {
    memset(key, 0, size);
    return 0;
}

STAND_IN(int, crypto_secretstream_xchacha20poly1305_pull, void *state, uint8_t *plain,
         unsigned long long *ret_size, uint8_t *ret_tag, const uint8_t *sealed, unsigned long long size,
         ...) {
    *ret_tag = sealed[0];
    memcpy(plain, sealed + 1, size - SEAL);
    return sealed[size - 1] == 0 ? 0 : -1;
}

static void fuzz_bundle(Input input) {
    auto_close int from = memory_file(input), parts = memory_file(take_bytes(&input, 0));
    auto_json json_t *contents = NULL;
    Error error = {0};
    struct stat st;
    double room = 0;

    if (!accepted(bundle_read(from, &(Buffer){0}, parts, &contents, &error), &error))
        return;
    for (size_t i = 0; i < PART_COUNT + VOLUME_MOUNTS_MAX; i++)
        room += (double)json_get_number(json_object_get(contents, "sizes"), export_file_name(i).text, 0);
    REQUIRE(fstat(parts, &st) == 0 && (double)st.st_size <= room);
}

static void fuzz_manifest(Input input) {
    ON_EXIT(image_done) Image image = {0};
    auto_free char *user = take_line(&input);
    Error error = {0};
    uid_t uid = 0;
    gid_t gid = 0;

    put_file("version/" IMAGE_MANIFEST, input);
    put_file("version/" IMAGE_KERNEL, (Input){(const uint8_t *)"\177ELF", 4});
    put_file("version/" IMAGE_MODULES, take_bytes(&input, 0));
    REQUIRE(symlinkat("version", fuzz_folder, "base") == 0);
    if (!accepted(image_open(fuzz_path("").text, "base", NULL, &image, &error), &error))
        return;
    /* It has no root file system, whatever the manifest says. */
    REQUIRE(!accepted(image_verify(&image, &error), &error));
    if (image_find_user(&image, user, &uid, &gid) >= 0)
        REQUIRE(uid != (uid_t)-1 && gid != (gid_t)-1);
}

static void fuzz_built_image(Input input) {
    ON_EXIT(settings_done) Settings settings = {0};
    ON_EXIT(image_done) Image image = {0};
    Error error = {0};

    put_file(part_names[PART_SANDBOX], input);
    if (accepted(built_image_read(fuzz_folder, &image, &error), &error))
        REQUIRE(built_image_apply_sizes(image.manifest, &settings, &error) >= 0);
}

static void fuzz_keys(Input input) {
    Keys keys = {0};
    Error error = {0};

    put_file(KEYS_FILE, input);
    REQUIRE(accepted(keys_load(fuzz_folder, &keys, &error), &error) == keys.loaded);
    REQUIRE(keys.retired_count <= RETIRED_KEYS_MAX);
}

static void fuzz_guest_usage(Input input) {
    Frame record = {.size = (uint32_t)input.left, .payload = input.at};
    const json_t *figure;
    const char *name;

    auto_json json_t *usage = guest_usage_parse(&record, 128 * MIB, GIB);
    json_object_foreach (usage, name, figure)
        REQUIRE((uint64_t)json_integer_value(figure) <= (text_after(name, "memory") ? 128 * MIB : GIB));
    REQUIRE(json_get_number(usage, "disk_used_bytes", 0) <= json_get_number(usage, "disk_total_bytes", 0));
}

void fuzz_one(Input input) {
    fuzz_choose((const Parser[]){{'f', fuzz_frames},
                                 {'t', fuzz_text},
                                 {'l', fuzz_launch_request},
                                 {'e', fuzz_report},
                                 {'r', fuzz_run},
                                 {'g', fuzz_ring},
                                 {'s', fuzz_snapshot},
                                 {'b', fuzz_bundle},
                                 {'m', fuzz_manifest},
                                 {'i', fuzz_built_image},
                                 {'k', fuzz_keys},
                                 {'u', fuzz_guest_usage},
                                 {0}},
                input);
}

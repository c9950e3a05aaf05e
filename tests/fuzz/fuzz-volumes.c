/* What names a volume: a loan, the value of Volume=, and the list in an imported snapshot. */
#include "exported-volumes.h"
#include "fuzz.h"

/* A name becomes part of a path that root opens. */
static void check_name(const char *name) {
    REQUIRE(name_valid(name));
    REQUIRE(!strpbrk(name, "/@: "));
}

static void fuzz_loan(Input input) {
    auto_free char *text = take_line(&input), *guess = input_text(input);
    Loan loan, again;

    if (!loan_parse(text, &loan))
        return;
    check_name(loan.name);
    REQUIRE(loan.owner != (uid_t)-1);
    REQUIRE(loan_has_proof(&loan, guess) == str_equal(loan.proof, guess));
    REQUIRE(!loan_has_proof(&loan, ""));

    REQUIRE(loan_parse(loan_format(loan.name, loan.owner, loan.proof).text, &again));
    REQUIRE(str_equal(again.name, loan.name) && again.owner == loan.owner);
    REQUIRE(loan_has_proof(&again, loan.proof));
}

static void check_path(const char *path) {
    REQUIRE(path[0] == '/' && strlen(path) <= VOLUME_PATH_MAX);
    REQUIRE(is_safe_to_show(path));
    REQUIRE(!strstr(path, "/../") && !text_suffix(path, "/.."));
}

static void fuzz_mounts(Input input) {
    auto_free char *text = input_text(input);
    VolumeMounts mounts;
    Error error = {0};

    if (!accepted(volume_mounts_parse(text, &mounts, &error), &error))
        return;
    REQUIRE(mounts.count <= VOLUME_MOUNTS_MAX);
    for (const VolumeMount *mount = mounts.of; mount < mounts.of + mounts.count; mount++) {
        check_name(mount->name);
        check_path(mount->path);
        REQUIRE(!mount->is_lent || str_equal(mount->loan.name, mount->name));
    }
}

static void fuzz_imported(Input input) {
    auto_json json_t *machine = NULL;
    const json_t *attachment;
    Error error = {0};
    size_t i;

    if (json_parse_object(input.at, input.left, &machine) < 0)
        return;
    if (!accepted(imported_volumes_check(machine, &error), &error))
        return;
    json_array_foreach (json_object_get(machine, MACHINE_VOLUMES), i, attachment) {
        REQUIRE(i < VOLUME_MOUNTS_MAX);
        check_name(json_get_text(attachment, "name", ""));
        check_path(json_get_text(attachment, "path", ""));
        REQUIRE(attachment_is_imported(attachment) && !json_object_get(attachment, "owner"));
        REQUIRE(!attachment_writes_volume(attachment));
        REQUIRE(json_get_number(attachment, "size_bytes", UINT64_MAX) <= VOLUME_SIZE_MAX);
    }
}

void fuzz_one(Input input) {
    fuzz_choose((const Parser[]){{'l', fuzz_loan}, {'m', fuzz_mounts}, {'i', fuzz_imported}, {0}}, input);
}

/* Fuzzes what an import parses: the name of its source, an OCI layout, and the image's accounts and programs.
 */
#include <elf.h>

#include "accounts.h"
#include "command-defaults.h"
#include "fuzz.h"
#include "import-source.h"
#include "oci.h"
#include "runnable-programs.h"

#define ZEROES "000000000000000000000000000000000000000000000000000000000000000"

static void run_source(Input input) {
    auto_free char *text = input_text(input);
    ON_EXIT(import_source_done) ImportSource source = {0};
    Error error = {0};

    if (!accepted(import_source_parse(text, &source, &error), &error))
        return;
    REQUIRE(source.path ? source.path[0] != '\0' : source.reference != NULL);
    /* The reference becomes an argument of skopeo. */
    REQUIRE(!source.reference || (source.reference[0] != '-' && !strpbrk(source.reference, " \n")));
}

static void check_defaults(const CommandDefaults *defaults) {
    for (char **variable = defaults->environment; variable && *variable; variable++)
        REQUIRE(strchr(*variable, '=') && **variable != '=');
    if (!defaults->working_directory)
        return;
    auto_free char *closed = text_format("%s/", defaults->working_directory);
    REQUIRE(closed[0] == '/' && !strstr(closed, "/../") && !strstr(closed, "/./"));
    REQUIRE(str_equal(closed, "//") || !strstr(closed, "//"));
}

/* Each line of the input becomes one of the layout's files. */
static void run_layout(Input input) {
    static const char *const files[] = {"index.json", "blobs/sha256/" ZEROES "1", "blobs/sha256/" ZEROES "2",
                                        "manifest.json"};
    ON_EXIT(command_defaults_done) CommandDefaults defaults = {0};
    auto_json json_t *config = NULL;
    Error error = {0};

    for (size_t i = 0; i < COUNT_OF(files); i++)
        put_file(files[i], take_until(&input, '\n'));
    REQUIRE(oci_detect_packaging(fuzz_path(".").text) != PACKAGING_LAYOUT);
    if (accepted(oci_read_config(fuzz_path(".").text, &config, &error), &error) &&
        accepted(command_defaults_from_config(&defaults, config, &error), &error))
        check_defaults(&defaults);
}

static bool has_account(const json_t *accounts, const char *name) {
    const json_t *account;
    size_t i;

    json_array_foreach (accounts, i, account)
        if (str_equal(json_get_text(account, "name", ""), name))
            return true;
    return false;
}

/* The input is the group file, a form feed, and the passwd file. Whatever they hold, both accounts must end
 * up in passwd, and a second run must add nothing. */
static void run_accounts(Input input) {
    auto_json json_t *accounts = NULL;
    Error error = {0};

    put_file("group", take_until(&input, '\f'));
    put_file("passwd", input);
    if (!accepted(accounts_complete(fuzz_path(".").text, "/bin/sh", &error), &error) ||
        !accepted(accounts_read(fuzz_path("passwd").text, &accounts, &error), &error))
        return;
    REQUIRE(has_account(accounts, "root") && has_account(accounts, USER_NAME));
    REQUIRE(accounts_complete(fuzz_path(".").text, "/bin/sh", &error) == 0);
}

static void run_program(Input input) {
    put_file("program", input);
    if (program_can_run(fuzz_path("program").text))
        REQUIRE(input.left >= sizeof(Elf64_Ehdr));
}

void fuzz_one(Input input) {
    fuzz_choose(
        (Parser[]){{'o', run_source}, {'l', run_layout}, {'a', run_accounts}, {'p', run_program}, {0}},
        input);
}

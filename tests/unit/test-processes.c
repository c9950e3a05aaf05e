/* Tests the names of signals, and the lines that a kept shell is sent and answers with. */
#include <signal.h>

#include "process.h"
#include "shell-script.h"
#include "signal-name.h"
#include "test.h"

static void signals_are_known_by_name_and_number(void **state) {
    static const char *const bad[] = {"",      "0",        "65",      "-9",      "SIG",    "SIG9",
                                      "TERM ", "RTMIN+31", "RTMIN-1", "RTMAX+1", "RTMIN+", "SIGSIGTERM"};
    const struct {
        const char *text;
        int signal;
    } good[] = {{"TERM", SIGTERM},
                {"sigusr1", SIGUSR1},
                {"Kill", SIGKILL},
                {"IO", SIGIO},
                {"64", 64},
                {"RTMIN+3", SIGRTMIN + 3},
                {"SIGRTMAX-1", SIGRTMAX - 1},
                {"rtmin", SIGRTMIN}};

    for (EACH(row, good))
        assert_int_equal(signal_from_text(row->text, &(Error){0}), row->signal);
    for (EACH(text, bad)) {
        Error error = {0};
        assert_refused(signal_from_text(*text, &error), &error, "is not a signal");
    }
}

/* Returns how many reports the bytes hold, and gives the last. */
static unsigned read_reports(const char *bytes, size_t size, ShellReport *ret) {
    ReportReader reader = {0};
    unsigned count = 0;

    for (size_t i = 0; i < size; i++)
        count += shell_report_read(&reader, bytes[i], ret);
    return count;
}

static void a_report_is_found_after_any_noise(void **state) {
    unsigned short seed[3] = {13};
    ShellReport report;

    assert_int_equal(read_reports(BYTES("\001sbx:256+\002\001sbx:+\002\001sbx:1++\002sbx:1\002"), &report),
                     0);
    for (int status = 0; status <= UINT8_MAX; status++) {
        char bytes[128];

        size_t size = random_text(seed, bytes, 100, "\001\002sbx:+1");
        size += (size_t)sprintf(bytes + size, "\001sbx:%d%s\002", status, status % 2 ? "+" : "");
        assert_true(read_reports(bytes, size, &report) > 0);
        assert_int_equal(report.status, status);
        assert_int_equal(report.is_usable, status % 2);
    }
}

/* Has a real bash run one call for each value. Each call appends its variable to the file "values". */
static void any_value_reaches_bash_unchanged(void **state) {
    static const char text[] = "printf '%s|' \"$V\" >>values";
    char folder[] = "/tmp/shell-script-XXXXXX";
    auto_buffer Buffer script = {0}, expected = {0};
    auto_free char *printed = NULL;
    unsigned short seed[3] = {13};
    const unsigned calls = 100;

    assert_non_null(mkdtemp(folder));
    assert_ok(chdir(folder));
    assert_ok(file_replace(AT_FDCWD, "text", 0644, BYTES(text)));
    assert_ok(shell_script_add_setup(&script));
    for (unsigned i = 0; i < calls; i++) {
        char assignment[64] = "V=";
        char *variables[] = {assignment, "not a name=; exit", NULL};

        (void)random_text(seed, assignment + 2, sizeof assignment - 2, "'\"\\$`!\n\001\177%~7");
        ShellCall call = {"./text", "/dev/null", "/dev/null", "/dev/null", variables, variables};
        assert_ok(shell_script_add_call(&script, &call));
        assert_ok(buffer_append(&expected, assignment + 2, strlen(assignment + 2)));
        assert_ok(buffer_append(&expected, BYTES("|")));
    }
    assert_ok(buffer_append(&expected, "", 1));
    assert_ok(file_replace(AT_FDCWD, "script", 0644, buffer_data(&script), buffer_size(&script)));

    /* In a session of its own, an interactive bash leaves the terminal of whoever runs the tests alone. */
    char *const argv[] = {"/usr/bin/setsid", "--wait", "bash", "--norc", "--noediting", "+m", "-i", NULL};
    auto_close int input = open("script", O_RDONLY | O_CLOEXEC);
    assert_int_equal(process_run(argv, input, &printed), 0);
    assert_int_equal(read_reports(printed, strlen(printed), &(ShellReport){0}), calls);
    assert_file("values", (const char *)buffer_data(&expected));
    assert_ok(remove_tree(AT_FDCWD, folder));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signals_are_known_by_name_and_number),
        cmocka_unit_test(a_report_is_found_after_any_noise),
        cmocka_unit_test(any_value_reaches_bash_unchanged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

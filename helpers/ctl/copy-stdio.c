#include "copy-stdio.h"

#include <poll.h>

#include "client-files.h"
#include "client-read.h"
#include "client-write.h"
#include "file.h"
#include "text.h"

/* Every failure of a copy has one reason, whatever its errno. */
static int explain(const Connection *connection, int result, Error *error) {
    bool is_guests = connection->guest_errno != 0 || str_equal(error->reason, "query_failed");

    if (result >= 0 || (!is_guests && error->reason[0] != '\0') || result == -ESHUTDOWN || result == -EINTR)
        return result;
    error->reason[0] = '\0';
    return error_reason(error, result, "copy_failed");
}

/* Returns 0 at the end of the input. A signal that was caught must not pass for that. */
static ssize_t read_input(void *block, size_t size, Error *error) {
    struct pollfd fds[] = {{STDIN_FILENO, POLLIN, 0}, {client_interrupt_fd(), POLLIN, 0}};

    if (TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1)) < 0)
        return error_system(error, errno, "cannot wait for standard input");
    if (fds[1].revents)
        return client_interrupted(error);
    ssize_t n = read(STDIN_FILENO, block, size);
    if (n < 0)
        return error_system(error, errno, "cannot read standard input");
    return n;
}

static int send_input(Connection *connection, const FileTarget *to, TreeReport *report, Error *error) {
    auto_write FileWrite write = {0};
    auto_json json_t *entries = NULL;
    char block[LINK_CHUNK];

    int r = client_write_begin(connection, to->user, NULL, &write, error);
    if (r < 0)
        return r;
    r = client_write_open(&write, &(WrittenFile){.path = to->path, .mode = FILE_MODE_DEFAULT}, error);
    while (r >= 0) {
        ssize_t n = read_input(block, sizeof block, error);
        if (n < 0)
            return (int)n;
        if (n == 0)
            break;
        report->bytes += (uint64_t)n;
        r = client_write_data(&write, block, (size_t)n, error);
    }
    if (r < 0)
        return r;
    r = client_write_close(&write, error);
    if (r < 0)
        return r;
    return client_write_finish(&write, &entries, error);
}

int copy_from_stdin(Connection *connection, const FileTarget *to, json_t **ret_report, Error *error) {
    TreeReport report = {.files = 1};
    char name[NAME_MAX + 1];

    tree_top_name(to->path, name);
    if (name[0] == '\0' || text_suffix(to->path, "/")) {
        error_set(error, EINVAL, "standard input has no name, so the destination must name a file");
        return error_reason(error, EINVAL, "bad_request");
    }
    int r = send_input(connection, to, &report, error);
    if (r < 0)
        return explain(connection, r, error);
    *ret_report = client_report_files(&report, NULL, /* salvaged= */ false);
    return 0;
}

static int print_file(Connection *connection, const FileTarget *from, Error *error) {
    auto_read FileRead read = {0};
    TreeEvent event = {0};

    int r = client_read_file(connection, from, NULL, READ_SIZE_OF_DISKS, &read, error);
    while (r >= 0 && event.type != TREE_EVENT_END) {
        r = client_read_next(&read, &event, error);
        if (r < 0 || event.type != TREE_EVENT_DATA)
            continue;
        r = write_all(STDOUT_FILENO, event.data, event.size);
        if (r < 0)
            return error_system(error, r, "cannot write to standard output");
    }
    return r;
}

int copy_to_stdout(Connection *connection, const FileTarget *from, Error *error) {
    int r = print_file(connection, from, error);
    return explain(connection, r, error);
}

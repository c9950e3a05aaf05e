/* `sbxctl usage`. */
#include "verbs-usage.h"

#include "client-guest-usage.h"
#include "client-usage.h"
#include "show-values.h"
#include "verb-output.h"

void print_usage(const json_t *usage) {
    if (!usage)
        return;
    printf("     CPU: %s in %s of running", show_duration(usage, "cpu_usec").text,
           show_duration(usage, "running_usec").text);
    if (json_object_get(usage, "cpu_percent"))
        printf("; now %.1f%% of one CPU", json_number_value(json_object_get(usage, "cpu_percent")));
    putchar('\n');

    if (json_object_get(usage, "memory_current_bytes"))
        printf("  Memory: %s of the host's\n", show_size(usage, "memory_current_bytes").text);
    if (json_get_number(usage, "memory_peak_bytes", 0) > 0)
        printf("    Peak: %s of the host's memory\n", show_size(usage, "memory_peak_bytes").text);
    if (json_get_number(usage, "io_read_bytes", 0) > 0 || json_get_number(usage, "io_written_bytes", 0) > 0)
        printf("     I/O: read %s, written %s\n", show_size(usage, "io_read_bytes").text,
               show_size(usage, "io_written_bytes").text);
}

static void print_guest_usage(const json_t *usage) {
    const json_t *guest = json_object_get(usage, "guest_reported");
    const char *failure = json_get_text(usage, "guest_error", NULL);

    if (failure)
        printf("\nThe guest %s.\n", str_equal(failure, "old_agent") ? "is too old to report its own figures"
                                                                    : "did not report its own figures");
    if (!guest)
        return;
    printf("\nAs the guest reports it:\n");
    printf("  Memory: %s of %s used, and %s of cache\n", show_size(guest, "memory_used_bytes").text,
           show_size(guest, "memory_total_bytes").text, show_size(guest, "memory_cache_bytes").text);
    printf("   Disks: %s of %s used in /workspace, and %s of %s outside it\n",
           show_size(guest, "workspace_used_bytes").text, show_size(guest, "workspace_total_bytes").text,
           show_size(guest, "disk_used_bytes").text, show_size(guest, "disk_total_bytes").text);
}

int verb_usage(const Options *options, Connection *connection, Error *error) {
    SandboxUsage measured;

    int r = client_name(connection, options->operands[0], error);
    if (r < 0)
        return r;
    r = client_sample_usage(connection, &measured, error);
    if (r < 0)
        return r;
    auto_json json_t *usage = client_usage_to_json(&measured);
    if (measured.is_running)
        client_add_guest_usage(connection, usage);

    if (options->json)
        return print_json(usage);
    print_usage(usage);
    print_guest_usage(usage);
    return 0;
}

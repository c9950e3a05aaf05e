/* The API's metrics, in Prometheus's text format. */
#include "prometheus.h"

#include <stdatomic.h>

#include "seats.h"
#include "service-workers.h"
#include "shared-memory.h"
#include "slot.h"

#define STATUS_LOWEST 101
#define STATUS_HIGHEST 503

static const usec_t bucket_bounds[] = {MSEC,       5 * MSEC,    25 * MSEC,   100 * MSEC,
                                       500 * MSEC, 2500 * MSEC, 10 * SECOND, MINUTE};

typedef struct Tally {
    _Atomic uint64_t by_status[STATUS_HIGHEST - STATUS_LOWEST + 1];
    _Atomic uint64_t buckets[COUNT_OF(bucket_bounds)];
    _Atomic uint64_t count, total_usec;
} Tally;

/* There is one for each operation, in the contract's order, and after them one for requests with no
 * operation. */
static Tally *tallies;

int metrics_init(void) {
    tallies = shared_memory_new((OPERATIONS_MAX + 1) * sizeof *tallies);
    if (!tallies)
        return -ENOMEM;
    return 0;
}

void metrics_count(const Operation *operation, unsigned status, usec_t duration) {
    size_t count;
    const Operation *operations = contract_operations(&count);
    Tally *tally = &tallies[operation ? (size_t)(operation - operations) : count];

    if (status < STATUS_LOWEST || status > STATUS_HIGHEST)
        return;
    tally->count++;
    tally->total_usec += duration;
    tally->by_status[status - STATUS_LOWEST]++;
    for (size_t i = 0; i < COUNT_OF(bucket_bounds); i++)
        if (duration <= bucket_bounds[i])
            tally->buckets[i]++;
}

static void print_heading(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP %1$s %3$s\n# TYPE %1$s %2$s\n", name, type, help);
}

static void print_statuses(FILE *out, const char *operation, Tally *tally) {
    for (unsigned status = STATUS_LOWEST; status <= STATUS_HIGHEST; status++) {
        uint64_t count = tally->by_status[status - STATUS_LOWEST];
        if (count > 0)
            fprintf(out, "sbx_api_requests_total{operation=\"%s\",status=\"%u\"} %" PRIu64 "\n", operation,
                    status, count);
    }
}

static void print_durations(FILE *out, const char *operation, Tally *tally) {
    if (tally->count == 0)
        return;
    for (size_t i = 0; i < COUNT_OF(bucket_bounds); i++)
        fprintf(out, "sbx_api_request_seconds_bucket{operation=\"%s\",le=\"%g\"} %" PRIu64 "\n", operation,
                (double)bucket_bounds[i] / SECOND, atomic_load(&tally->buckets[i]));
    fprintf(out,
            "sbx_api_request_seconds_bucket{operation=\"%1$s\",le=\"+Inf\"} %2$" PRIu64 "\n"
            "sbx_api_request_seconds_count{operation=\"%1$s\"} %2$" PRIu64 "\n"
            "sbx_api_request_seconds_sum{operation=\"%1$s\"} %3$.6f\n",
            operation, atomic_load(&tally->count), (double)atomic_load(&tally->total_usec) / SECOND);
}

static void print_requests(FILE *out) {
    size_t count;
    const Operation *operations = contract_operations(&count);

    print_heading(out, "sbx_api_requests_total", "counter", "Requests that were answered.");
    for (size_t i = 0; i < count; i++)
        print_statuses(out, operations[i].id, &tallies[i]);
    print_statuses(out, "none", &tallies[count]);

    print_heading(out, "sbx_api_request_seconds", "histogram",
                  "The time from a request's headers to the end of its answer.");
    for (size_t i = 0; i < count; i++)
        print_durations(out, operations[i].id, &tallies[i]);
}

static void print_connections(FILE *out) {
    SeatCounts counts = seats_count();

    print_heading(out, "sbx_api_connections", "gauge", "Open connections, by whether their caller is known.");
    fprintf(out, "sbx_api_connections{caller=\"known\"} %u\n", counts.known);
    fprintf(out, "sbx_api_connections{caller=\"unknown\"} %u\n", counts.strangers);
    print_heading(out, "sbx_api_connections_dropped_total", "counter",
                  "Connections of unknown callers that were closed to make room.");
    fprintf(out, "sbx_api_connections_dropped_total %" PRIu64 "\n", counts.dropped);
}

static void print_sandboxes(FILE *out) {
    uint64_t running = 0, pooled = 0, memory = 0;
    auto_free Slot *slots = NULL;

    int count = slot_list(&slots);
    for (int i = 0; i < count; i++) {
        if (slot_is_sandbox(&slots[i]))
            running++;
        if (slots[i].pooled)
            pooled++;
        if (!job_is_template(slots[i].name))
            memory += slots[i].memory;
    }

    print_heading(out, "sbx_sandboxes", "gauge", "Sandboxes on this host, whoever started them.");
    fprintf(out, "sbx_sandboxes{state=\"running\"} %" PRIu64 "\n", running);
    fprintf(out, "sbx_sandboxes{state=\"pooled\"} %" PRIu64 "\n", pooled);
    print_heading(out, "sbx_memory_admitted_bytes", "gauge",
                  "The memory that this host's sandboxes were admitted with.");
    fprintf(out, "sbx_memory_admitted_bytes %" PRIu64 "\n", memory);
}

static void print_by_state(FILE *out, const char *name, const char *help, json_t *counts) {
    const char *state;
    json_t *count;

    print_heading(out, name, "gauge", help);
    json_object_foreach (counts, state, count)
        fprintf(out, "%s{state=\"%s\"} %" JSON_INTEGER_FORMAT "\n", name, state, json_integer_value(count));
}

static void print_task_store(FILE *out, Request *request) {
    auto_json json_t *tasks = NULL, *workers = NULL;

    int r = workers_count_states(request, &tasks, &workers, &(Error){0});
    if (r >= 0) {
        print_by_state(out, "sbx_tasks", "Tasks in the store, from all hosts that share it.", tasks);
        print_by_state(out, "sbx_workers", "Hosts that the store knows.", workers);
    }
    print_heading(out, "sbx_task_store_up", "gauge", "Whether the task store answered.");
    fprintf(out, "sbx_task_store_up %d\n", r < 0 ? 0 : 1);
}

char *metrics_format(Request *request) {
    auto_free char *text = NULL;
    size_t size = 0;

    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    print_requests(out);
    print_connections(out);
    print_sandboxes(out);
    print_task_store(out, request);
    if (fclose(out) != 0)
        return NULL;
    return TAKE(text);
}

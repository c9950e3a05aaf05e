/* Nothing watches a sandbox that nobody asks about. So each request takes a sample, and the series consists
 * of the samples that requests have taken. */
#include "sandbox-metrics.h"

#include "lifecycle.h"
#include "registry.h"
#include "sandbox-info.h"
#include "service-usage.h"
#include "timestamps.h"

#define SAMPLES_KEPT 720

static json_t *describe_sample(const json_t *usage, uint64_t cpu_count, uint64_t second) {
    const json_t *guest = json_object_get(usage, "guest_reported");
    double percent = json_number_value(json_object_get(json_object_get(usage, "current"), "cpu_percent"));

    /* clang-format off */
    return json_pack("{s:o,s:I,s:I,s:f,s:O,s:O,s:O,s:O,s:O}",
        "timestamp", timestamp_to_json(second * SECOND),
        "timestampUnix", (json_int_t)second,
        "cpuCount", (json_int_t)cpu_count,
        "cpuUsedPct", MIN(percent / (double)MAX(cpu_count, 1), 100.0),
        "memUsed", json_object_get(guest, "memory_used_bytes"),
        "memTotal", json_object_get(guest, "memory_total_bytes"),
        "memCache", json_object_get(guest, "memory_cache_bytes"),
        "diskUsed", json_object_get(guest, "disk_used_bytes"),
        "diskTotal", json_object_get(guest, "disk_total_bytes"));
    /* clang-format on */
}

/* A paused sandbox gives no sample, and nor does a guest that fails to answer. */
static int take_sample(Call *call, Sql *sql, uint64_t cpu_count, Error *error) {
    uint64_t second = now(CLOCK_REALTIME) / SECOND;
    const char *id = call->sandbox.id;
    auto_json json_t *usage = NULL;

    int r = sandbox_get_usage(&call->request, id, &usage, error);
    if (r < 0 || !json_object_get(usage, "guest_reported"))
        return r;
    auto_json json_t *sample = describe_sample(usage, cpu_count, second);
    auto_free char *text = sample ? json_dumps(sample, JSON_FLAGS) : NULL;
    if (!text)
        return error_oom(error);

    r = sql_run(sql, error,
                "INSERT OR REPLACE INTO e2b_samples (resource, second, sample) VALUES ($1, $2, $3)",
                SQL_TEXT(id), SQL_NUMBER(second), SQL_TEXT(text));
    if (r < 0)
        return r;
    return sql_run(
        sql, error,
        "DELETE FROM e2b_samples WHERE resource = $1 AND second <= "
        "(SELECT second FROM e2b_samples WHERE resource = $1 ORDER BY second DESC LIMIT 1 OFFSET $2)",
        SQL_TEXT(id), SQL_NUMBER(SAMPLES_KEPT));
}

static int read_second(const Call *call, const char *name, uint64_t *second, Error *error) {
    const char *text = call_argument(call, name);

    if (text && (!text_to_number(text, second) || *second > INT64_MAX))
        return refuse(error, "bad_request", "%s must be a number of seconds since 1970", name);
    return 0;
}

static int reply_with_samples(Call *call, Sql *sql, Error *error) {
    auto_json json_t *rows = NULL, *samples = json_array();
    uint64_t start = 0, end = INT64_MAX;
    const json_t *row;
    size_t i;

    int r = read_second(call, "start", &start, error);
    if (r < 0)
        return r;
    r = read_second(call, "end", &end, error);
    if (r < 0)
        return r;
    r = sql_rows(
        sql, &rows, error,
        "SELECT sample FROM e2b_samples WHERE resource = $1 AND second BETWEEN $2 AND $3 ORDER BY second",
        SQL_TEXT(call->sandbox.id), SQL_NUMBER(start), SQL_NUMBER(end));
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row)
        if (json_array_append_new(samples, sql_json(row, "sample")) < 0)
            return error_oom(error);
    return call_reply_json(call, 200, TAKE(samples), error);
}

int handle_get_metrics(Call *call, Error *error) {
    auto_json json_t *info = NULL;
    Sql *sql;

    int r = lifecycle_load(call, error);
    if (r < 0)
        return r;
    int exists = sandbox_describe_info(call, &call->sandbox, &info, error);
    if (exists < 0)
        return exists;
    r = registry_open(call->request.service, &sql, error);
    if (r < 0)
        return r;
    if (exists) {
        r = take_sample(call, sql, json_get_number(info, "cpuCount", 1), error);
        if (r < 0)
            return r;
    }
    return reply_with_samples(call, sql, error);
}

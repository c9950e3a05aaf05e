#include "grants-file.h"

#include "paths.h"
#include "slot.h"

json_t *grants_to_json(const Settings *settings) {
    const Setting *of = settings->of;

    return json_pack("{s:s,s:I,s:I,s:I,s:I}", "sources", of[KEY_GRANT].text ?: "", "calls_each_second",
                     (json_int_t)of[KEY_BROKER_RATE].number, "calls_at_once",
                     (json_int_t)of[KEY_BROKER_CONCURRENCY].number, "request_bytes",
                     (json_int_t)of[KEY_BROKER_MAX_REQUEST].number, "token_lifetime_usec",
                     (json_int_t)of[KEY_TOKEN_LIFETIME].number);
}

int grants_read(const char *job, Grants *ret) {
    auto_json json_t *json = NULL;

    int r = job_read_file(job, JOB_GRANTS, &json);
    if (r < 0)
        return r;
    ret->calls_each_second = json_get_limit(json, "calls_each_second", 1);
    ret->calls_at_once = json_get_number(json, "calls_at_once", 1);
    ret->request_bytes = json_get_limit(json, "request_bytes", 0);
    ret->token_lifetime = json_get_number(json, "token_lifetime_usec", 0);
    return grants_parse(json_get_text(json, "sources", ""), &ret->sources, &(Error){0});
}

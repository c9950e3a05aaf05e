#include "service-files.h"

#include "client-watcher.h"

int files_connect(Request *request, const char *sandbox, Error *error) {
    int r;

    if (volume_access_is_chosen(request))
        r = volume_access_open(request, error);
    else
        r = target_find_and_connect(request, sandbox, error);
    if (r < 0)
        return r;
    request_follow_hangup(request);
    return 0;
}

int files_read_watcher(Request *request, const char *sandbox, const char *id, uint64_t after, usec_t wait,
                       json_t **ret, Error *error) {
    /* A read that does not wait wakes the sandbox, and that has to be done within the tenant's limits. */
    int r =
        wait > 0 ? target_find(request, sandbox, error) : target_find_and_connect(request, sandbox, error);
    if (r < 0)
        return r;
    request_follow_hangup(request);
    return client_read_watcher(&request->target.connection, id, after, wait, ret, error);
}

uint64_t files_transfer_limit(const Request *request) {
    return service_setting(request->service, KEY_API_MAX_TRANSFER);
}

#include "port-request.h"

#include "ask-config.h"
#include "port-listeners.h"
#include "unit-requests.h"

/* The reply has no record of the run, because the caller is not the owner. */
int request_port(Request *request, Error *error) {
    auto_json json_t *answer = NULL;

    int r = ask_config("port", request->body, &answer, error);
    if (r < 0 || !json_get_flag(request->body, "wake"))
        return r;
    request->caller = (uid_t)json_get_number(answer, "owner", request->caller);
    request->resuming = true;
    return request_start_unit(request, error);
}

int request_listen(Request *request, Error *error) {
    auto_bus sd_bus *bus = NULL;

    int r = ask_config("listen", request->body, &request->answer, error);
    if (r < 0)
        return r;
    r = manager_connect(&bus, error);
    if (r < 0)
        return r;
    return port_listeners_start(bus, json_object_get(request->answer, "listeners"), true, error);
}

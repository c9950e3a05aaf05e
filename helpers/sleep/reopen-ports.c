/* sbx-launch chooses the ports, one sleeper for each request. This only asks until none is left. */
#include "reopen-ports.h"

#include "client-ask.h"

int reopen_ports(Error *error) {
    char last[NAME_LENGTH_MAX + 1] = "";

    for (;;) {
        auto_connection Connection unnamed = CONNECTION_NONE;
        auto_json json_t *reply = NULL;
        LaunchRequest request = {
            .verb = "listen",
            .arguments = json_pack("{s:s}", "after", last),
            .ret_reply = &reply,
        };

        int r = client_ask(&unnamed, &request, error);
        if (r < 0)
            return r;
        const char *name = json_get_text(json_object_get(reply, "answer"), "name", NULL);
        if (!name)
            return 0;
        snprintf(last, sizeof last, "%s", name);
    }
}

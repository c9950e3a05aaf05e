#include "http-volumes.h"

#include "http-files.h"
#include "http-handlers.h"
#include "service-volumes.h"

static const char *volume_of(const Call *call) {
    return route_text(&call->route, "volume");
}

int handle_create_volume(Call *call, Error *error) {
    return volumes_create(&call->request, call->body.json, &call->reply.json, error);
}

int handle_list_volumes(Call *call, Error *error) {
    Page page = page_of(call);

    return volumes_list(&call->request, &page, &call->reply.json, error);
}

int handle_get_volume(Call *call, Error *error) {
    return volumes_get(&call->request, volume_of(call), &call->reply.json, error);
}

int handle_delete_volume(Call *call, Error *error) {
    return volumes_delete(&call->request, volume_of(call), &call->reply.json, error);
}

static int run_and_close(int (*handler)(Call *, Error *), Call *call, Error *error) {
    int r = handler(call, error);
    if (r < 0)
        return r;
    volume_access_reword_entries(call->reply.json);
    return volume_access_close(&call->request, error);
}

int handle_stat_volume_file(Call *call, Error *error) {
    return run_and_close(handle_stat_file, call, error);
}

int handle_list_volume_files(Call *call, Error *error) {
    return run_and_close(handle_list_files, call, error);
}

int handle_remove_volume_file(Call *call, Error *error) {
    return run_and_close(handle_remove_file, call, error);
}

int handle_volume_upload(Call *call, Error *error) {
    return run_and_close(handle_upload, call, error);
}

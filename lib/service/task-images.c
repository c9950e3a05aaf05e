#include "task-images.h"

#include "built-image.h"
#include "description.h"
#include "task-queue.h"
#include "task-store.h"

static int list_lanes(Request *request, json_t **ret_rows, Error *error) {
    Service *service = request->service;
    Sql *store;

    if (!tasks_exist(service->folder, &service->host))
        return 0;
    int r = task_connection_open(service, &store, error);
    if (r < 0)
        return r;
    return lanes_list_unfinished(store, request->caller.tenant, ret_rows, error);
}

int task_images_list(Request *request, json_t **ret, Error *error) {
    auto_json json_t *rows = NULL, *ids = json_array();
    const json_t *row;
    size_t i;

    int r = list_lanes(request, &rows, error);
    if (r < 0)
        return r;
    json_array_foreach (rows, i, row) {
        auto_json json_t *needs = lane_needs(json_get_text(row, "lane", ""));
        const char *image = needs_image(needs) ?: "";

        if (!built_image_has_id(image))
            continue;
        /* The id of a local user's image is followed by the user's uid. */
        if (json_array_append_new(ids, json_sprintf("%.*s", IMAGE_ID_LENGTH, image)) < 0)
            return error_oom(error);
    }
    return description_return(TAKE(ids), ret, error);
}

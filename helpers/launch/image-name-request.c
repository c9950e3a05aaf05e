#include "image-name-request.h"

#include "ask-config.h"
#include "built-image.h"
#include "file.h"
#include "paths.h"
#include "snapshot-store.h"

int request_name_image(Request *request, Error *error) {
    const char *id = json_get_text(request->body, "image", NULL);
    auto_json json_t *answer = NULL;

    int r = ask_config("image_name", request->body, &answer, error);
    if (r < 0)
        return r;
    /* Whatever the answer says, only a name's link in the caller's own folder changes. */
    const char *entry = json_get_text(answer, "entry", "");
    if (strchr(entry, '/') || !text_suffix(entry, BUILT_IMAGE_NAME_SUFFIX) || (id && !name_valid(id)))
        return error_set(error, EPROTO, "the answer of sbx-launch-config is not valid");

    request->trim_pool = true;
    auto_close int folder = snapshot_open_owner(request->caller);
    if (id)
        r = symlink_replace(folder, entry, snapshot_entry(id, SNAPSHOT_IMAGE).text);
    else
        r = remove_tree(folder, entry);
    if (r >= 0)
        r = posix_result(fsync(folder));
    return r < 0 ? error_system(error, r, "cannot write to " SBX_SNAPSHOTS_DIR) : 0;
}

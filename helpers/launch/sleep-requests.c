#include "sleep-requests.h"

#include <systemd/sd-id128.h>

#include "ask-config.h"
#include "paths.h"
#include "run-store.h"
#include "snapshot-requests.h"

int request_sleep(Request *request, Error *error) {
    int r = ask_config("sleep", request->body, &request->answer, error);
    if (r < 0)
        return r;
    request->caller = 0;
    r = request_keep(request, error);
    /* The caller is not the owner, and must not get the run's record. */
    fd_close(&request->reply_fd);
    return r;
}

/* The ending gets a record of its own, because a sleeper can outlast the record of its last run. */
static void record_ending(const char *name, uid_t owner, const json_t *ending) {
    sd_id128_t id;

    if (sd_id128_randomize(&id) < 0)
        return;
    auto_close int run = run_create(SD_ID128_TO_STRING(id), name, owner, &(Error){0});
    if (run_write(run, RUN_VERDICT, ending) >= 0)
        (void)run_sync(run);
}

int request_expire(Request *request, Error *error) {
    uid_t owner;

    /* Most looks find nothing, and those must neither wait for starts and pauses nor delay them. */
    int r = ask_config("expire", request->body, &request->answer, error);
    if (r < 0 || !json_object_get(request->answer, "name"))
        return r;
    json_decref(request->answer);
    request->answer = NULL;

    /* The lock keeps a wake from being admitted between the answer and the removal. */
    auto_close int lock = slot_lock();
    if (lock < 0)
        return error_system(error, lock, "cannot lock " SBX_ADMISSION_LOCK);
    r = ask_config("expire", request->body, &request->answer, error);
    const char *name = json_get_text(request->answer, "name", "");
    if (r < 0 || !name_valid(name) || !paused_exists(name, &owner))
        return r;
    record_ending(name, owner, json_object_get(request->answer, "ending"));
    r = snapshot_remove(owner, name, SNAPSHOT_PAUSED);
    return r < 0 ? error_system(error, r, "cannot remove %s", name) : 0;
}

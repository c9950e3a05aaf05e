#include "start-name.h"

#include <sys/stat.h>

#include "attempt-name.h"
#include "snapshot-store.h"
#include "storage.h"

/* Every user can see a waiting member's name, and so could take it before the task's turn has come. */
static int check_is_not_for_tasks(const char *name, uid_t caller, Error *error) {
    if (!name_is_of_attempt(name) || caller == 0 || uid_is_api(caller))
        return 0;
    error_set(error, EEXIST, "the name %s is kept for an attempt at a task; choose another name", name);
    return error_reason(error, EEXIST, "name_in_use");
}

int check_name_is_free(const char *name, uid_t caller, Error *error) {
    JobPath file = job_file(name);
    char drop_ins[sizeof file.text + 2];
    struct stat st;
    uid_t owner;

    snprintf(drop_ins, sizeof drop_ins, "%s.d", file.text);
    /* access() would ignore the capability with which this process enters root's folders. */
    if (lstat(file.text, &st) == 0 || stat(drop_ins, &st) == 0) {
        error_set(error, EEXIST,
                  "the name %s belongs to the job file %s; start that with systemctl start sbx@%s, or choose "
                  "another name",
                  name, file.text, name);
        return error_reason(error, EEXIST, "name_in_use");
    }
    if (paused_exists(name, &owner))
        return paused_name_in_use(name, error);
    return check_is_not_for_tasks(name, caller, error);
}

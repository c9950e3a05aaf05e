#include "admit.h"

#include <pwd.h>

#include "capacity.h"
#include "file.h"
#include "job-files.h"
#include "journal.h"
#include "limits-in-force.h"
#include "lock-file.h"
#include "paths.h"
#include "pool-link.h"
#include "reader.h"
#include "unit.h"

/* More members than any pool has. A refill may take the room that one of them has just left. */
#define MEMBERS_STOPPED_MAX 4096

/* Returns 1, and takes no slot, if the member of the pool in *ret_member has to be stopped first. */
static int try_slot(Spec *spec, CapacityInput *input, Slot *ret_member, Error *error) {
    auto_json json_t *answer = NULL;

    auto_close int lock = slot_lock();
    if (lock < 0)
        return error_system(error, lock, "cannot count the running jobs in " SBX_RUNTIME_DIR);
    if (input->has_swept)
        job_files_sweep();
    int r = reader_call(capacity_decide, input, &answer, error);
    if (r < 0)
        return r;
    const char *member = json_get_text(answer, "member_in_the_way", NULL);
    if (member) {
        (void)pool_withdraw(member, ret_member);
        return 1;
    }

    /* Whatever the child says, a VM never gets the uid of root or of an ordinary account. */
    uint64_t vmm_uid = json_get_number(answer, "vmm_uid", 0);
    if (vmm_uid < UID_LOWEST || vmm_uid >= UID_HIGHEST)
        return error_set(error, EPROTO, "the uid that was chosen for the VM is not valid");
    spec->slot.vmm_uid = (uid_t)vmm_uid;
    if (job_is_template(spec->slot.name))
        spec->slot.owner = (uid_t)json_get_number(answer, "waiting_owner", 0);

    const char *index = json_get_text(answer, "index", "");
    auto_close int requests = dir_open(AT_FDCWD, SBX_REQUESTS_DIR);
    (void)file_replace(requests, basename(SBX_SLOT_INDEX), 0600, index, strlen(index));
    const char *missing = json_get_text(answer, "missing", NULL);
    if (missing)
        journal_log(EVENT_WARNING, LOG_WARNING, NULL,
                    "The unit's limits are not all in force: its cgroup has no %s.", missing);

    r = slot_write(&spec->slot);
    if (r < 0)
        return error_system(error, r, "cannot write to " SBX_JOBS_DIR);
    return 0;
}

static int take_slot(sd_bus *bus, Spec *spec, CapacityInput *input, Error *error) {
    for (unsigned i = 0; i < MEMBERS_STOPPED_MAX; i++) {
        Slot member = {0};

        int r = try_slot(spec, input, &member, error);
        if (r <= 0)
            return r;
        if (member.pooled)
            (void)unit_run_job(bus, -1, "StopUnit", job_unit(member.name).text, NULL, &(Error){0});
    }
    return error_set(error, EBUSY, "the members of the pool could not be stopped");
}

/* The uids are looked up without the admission lock, because a lookup may go over the network. */
static int check_uids_unused(Spec *spec, Error *error) {
    auto_json json_t *answer = NULL;

    if (!getpwuid(spec->slot.vmm_uid) && !getpwuid(slot_supervisor_uid(&spec->slot)))
        return 0;
    return reader_call(limits_check_uids, spec, &answer, error);
}

int admit(sd_bus *bus, Spec *spec, const json_t *plan, Error *error) {
    CapacityInput input = {.spec = spec, .plan = plan};

    int r = slice_memory_max(bus, &input.slice_memory, error);
    if (r < 0)
        return r;
    r = take_slot(bus, spec, &input, error);
    if (r < 0) {
        /* The room may be taken by the disks of sandboxes that have ended, which are abandoned or are being
         * freed. */
        int freed = lock_file_open(AT_FDCWD, SBX_FREEING_LOCK, LOCK_EX);
        fd_close(&freed);
        input.has_swept = true;
        *error = (Error){0};
        r = take_slot(bus, spec, &input, error);
    }
    if (r < 0)
        return r;
    return check_uids_unused(spec, error);
}

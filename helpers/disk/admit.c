#include "admit.h"

#include "capacity.h"
#include "job-files.h"
#include "paths.h"
#include "reader.h"
#include "unit.h"

static int take_slot(Spec *spec, uint64_t slice_memory, Error *error) {
    auto_json json_t *answer = NULL;

    auto_close int lock = slot_lock();
    if (lock < 0)
        return error_system(error, lock, "cannot count the running jobs in " SBX_RUNTIME_DIR);
    job_files_sweep();
    int r = reader_call(capacity_decide, &(CapacityInput){spec, slice_memory}, &answer, error);
    if (r < 0)
        return r;

    /* Whatever the child says, a VM never gets the uid of root or of an ordinary account. */
    uint64_t vmm_uid = json_get_number(answer, "vmm_uid", 0);
    if (vmm_uid < UID_LOWEST || vmm_uid >= UID_HIGHEST)
        return error_set(error, EPROTO, "the uid that was chosen for the VM is not valid");
    spec->slot.vmm_uid = (uid_t)vmm_uid;
    if (job_is_template(spec->slot.name))
        spec->slot.owner = (uid_t)json_get_number(answer, "waiting_owner", 0);

    r = slot_write(&spec->slot);
    if (r < 0)
        return error_system(error, r, "cannot write to " SBX_JOBS_DIR);
    return 0;
}

int admit(sd_bus *bus, Spec *spec, Error *error) {
    uint64_t slice_memory;

    int r = slice_memory_max(bus, &slice_memory, error);
    if (r < 0)
        return r;
    return take_slot(spec, slice_memory, error);
}

/* sbx-launch-config checks a change to a sandbox's network, root stores the result in JOB_MACHINE, and a
 * reload of the unit puts it in force. Every later snapshot, fork and pause copies that file. */
#include "network-request.h"

#include "ask-config.h"
#include "job-relay.h"
#include "paths.h"
#include "unit-requests.h"
#include "unit.h"

/* Under the admission lock, no other change is under way, and no later run can take the name. */
static int store_change(const Request *request, Error *error) {
    auto_json json_t *machine = NULL;

    auto_close int lock = slot_lock();
    if (lock < 0)
        return error_system(error, lock, "cannot lock " SBX_ADMISSION_LOCK);
    int r = ask_config("network", request->body, &machine, error);
    if (r < 0)
        return r;
    r = job_write_file(request->name, JOB_MACHINE, 0644, machine);
    return r < 0 ? error_system(error, r, "cannot write to " SBX_JOBS_DIR) : 0;
}

int request_network(Request *request, Error *error) {
    auto_bus sd_bus *bus = NULL;

    int r = request_open_run(request, error);
    if (r < 0)
        return r;
    r = manager_connect(&bus, error);
    if (r < 0)
        return r;
    r = store_change(request, error);
    if (r < 0)
        return r;
    if (unit_run_job(bus, relay_for_next_job(), "ReloadUnit", job_unit(request->name).text, NULL, error) > 0)
        return 0;
    /* The sandbox may still reach what was taken away. */
    (void)stop_run(request->name, request->invocation, error);
    return error_set(error, EIO, "its network could not be changed or closed, so the sandbox was stopped");
}

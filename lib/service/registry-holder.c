#include "registry-holder.h"

#include <sys/prctl.h>

#include "paths.h"
#include "process.h"
#include "registry.h"

/* The connection is in no transaction, so it holds up neither a writer nor a checkpoint. */
static int hold_registry(void *userdata) {
    ON_EXIT(service_done) Service service;
    Sql *registry;

    service_init(&service, SBX_API_DIR);
    if (process_close_all_except(NULL, 0) < 0)
        return EXIT_FAILURE;
    if (registry_open(&service, &registry, &(Error){0}) < 0)
        return EXIT_FAILURE;
    (void)prctl(PR_SET_NAME, "sbx-registry");
    for (;;)
        pause();
}

void registry_holder_start(void) {
    (void)process_spawn(&(Spawn){.function = hold_registry, .dies_with_parent = true});
}

/* The routes of the control plane, apart from those for templates. */
#include "lifecycle.h"
#include "route.h"
#include "sandbox-create.h"
#include "sandbox-info.h"
#include "sandbox-list.h"
#include "sandbox-metrics.h"
#include "snapshot-names.h"

#define WITH_KEY PLANE_CONTROL, ACCESS_KEY

const Route control_routes[] = {
    {"POST", "/v2/sandboxes", "e2b.createSandbox", WITH_KEY, handle_create},
    {"POST", "/sandboxes", "e2b.createSandbox", WITH_KEY, handle_create},
    {"GET", "/v2/sandboxes", "e2b.listSandboxes", WITH_KEY, handle_list},
    {"GET", "/sandboxes", "e2b.listSandboxes", WITH_KEY, handle_list_running},
    {"GET", "/sandboxes/{sandbox}", "e2b.getSandbox", WITH_KEY, handle_get_info},
    {"DELETE", "/sandboxes/{sandbox}", "e2b.killSandbox", WITH_KEY, handle_kill},
    {"POST", "/v2/sandboxes/{sandbox}/connect", "e2b.connectSandbox", WITH_KEY, handle_connect},
    {"POST", "/sandboxes/{sandbox}/connect", "e2b.connectSandbox", WITH_KEY, handle_connect},
    {"POST", "/sandboxes/{sandbox}/resume", "e2b.connectSandbox", WITH_KEY, handle_connect},
    {"POST", "/sandboxes/{sandbox}/timeout", "e2b.setTimeout", WITH_KEY, handle_set_timeout},
    {"POST", "/sandboxes/{sandbox}/refreshes", "e2b.refreshSandbox", WITH_KEY, handle_refresh},
    {"POST", "/sandboxes/{sandbox}/pause", "e2b.pauseSandbox", WITH_KEY, handle_pause},
    {"POST", "/sandboxes/{sandbox}/fork", "e2b.forkSandbox", WITH_KEY, handle_fork},
    {"GET", "/sandboxes/{sandbox}/metrics", "e2b.getMetrics", WITH_KEY, handle_get_metrics},
    {"PUT", "/sandboxes/{sandbox}/network", "e2b.updateNetwork", WITH_KEY, handle_update_network},
    {"POST", "/sandboxes/{sandbox}/snapshots", "e2b.createSnapshot", WITH_KEY, handle_create_snapshot},
    {"GET", "/snapshots", "e2b.listSnapshots", WITH_KEY, handle_list_snapshots},
    {"GET", "/health", "e2b.checkHealth", PLANE_ENVD, ACCESS_BY_HANDLER, handle_health},
    {0},
};

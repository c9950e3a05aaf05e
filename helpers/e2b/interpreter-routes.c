/* The routes of E2B's code interpreter. */
#include "interpreter-contexts.h"
#include "interpreter-execute.h"
#include "route.h"

/* The SDKs send only the traffic token to /contexts. Visitors of a port may hold that token too, so it must
 * never be enough to run code. */
const Route interpreter_routes[] = {
    {"POST", "/execute", "execute", PLANE_INTERPRETER, ACCESS_TOKEN, interpreter_execute},
    {"POST", "/contexts", "create_context", PLANE_INTERPRETER, ACCESS_TRAFFIC_TOKEN,
     interpreter_create_context},
    {"GET", "/contexts", "list_contexts", PLANE_INTERPRETER, ACCESS_TRAFFIC_TOKEN, interpreter_list_contexts},
    {"POST", "/contexts/{context}/restart", "restart_context", PLANE_INTERPRETER, ACCESS_TRAFFIC_TOKEN,
     interpreter_restart_context},
    {"DELETE", "/contexts/{context}", "remove_context", PLANE_INTERPRETER, ACCESS_TRAFFIC_TOKEN,
     interpreter_remove_context},
    {0},
};

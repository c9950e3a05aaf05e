/* The Python that a template holds, with its libraries loaded. */
#pragma once

#include "cgroup.h"
#include "link.h"

/* Whether the image has python3 and the user "user". */
bool warm_python_is_possible(void);
/* Starts it with `control` as its end of the socket, and returns its pid. */
int warm_python_start(int control, const Cgroup *cgroup, int *ret_pidfd);
/* Waits on the agent's end of the socket until it has loaded its libraries. It gives up early if they do not
 * fit in memory. */
bool warm_python_await(int control, const Cgroup *cgroup, usec_t timeout);

/* Whether it would behave as a new python3 with the variables of this START frame. It would not if it has
 * already read one of them, and found another value. */
bool warm_python_suits(const Frame *call);

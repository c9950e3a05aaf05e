/* Has systemd listen again on the published ports of sleepers, which a reboot has closed. */
#pragma once

#include "base.h"

/* A port that another program has taken is no error. It is tried again at the next call. */
int reopen_ports(Error *error);

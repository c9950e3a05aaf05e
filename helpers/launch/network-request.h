/* The request that changes what a running sandbox may reach. */
#pragma once

#include "caller-request.h"

int request_network(Request *request, Error *error);

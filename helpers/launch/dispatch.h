/* The closed list of what a caller can ask of sbx-launch. */
#pragma once

#include <sys/types.h>

/* Reads one request from the connection, answers it, and closes the connection. It may then go on to look
 * after the pool, so it writes its pid to `answered` when the reply is ready. */
void serve_request(int connection, uid_t caller, int answered);

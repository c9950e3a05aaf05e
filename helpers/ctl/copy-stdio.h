/* `sbxctl cp` with "-" for one of its sides. */
#pragma once

#include "client-paths.h"

/* Writes standard input to a file, which changes only once the input has ended. Gives a report. */
int copy_from_stdin(Connection *connection, const FileTarget *to, json_t **ret_report, Error *error);
int copy_to_stdout(Connection *connection, const FileTarget *from, Error *error);

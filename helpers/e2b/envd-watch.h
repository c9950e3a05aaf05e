/* The calls of filesystem.Filesystem that watch a folder. A watcher lives in the guest, so this front keeps
 * nothing of it. */
#pragma once

#include "call.h"

int envd_watch_dir(Call *call, Error *error);
int envd_create_watcher(Call *call, Error *error);
int envd_get_watcher_events(Call *call, Error *error);
int envd_remove_watcher(Call *call, Error *error);

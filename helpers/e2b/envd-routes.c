/* What E2B serves with a daemon in the guest, envd. Here the host serves it, through the sandbox's link. */
#include "envd-download.h"
#include "envd-filesystem.h"
#include "envd-process-input.h"
#include "envd-process-start.h"
#include "envd-process-table.h"
#include "envd-upload.h"
#include "envd-watch.h"
#include "route.h"

#define CONNECT(path, name, handler)                                                                         \
    { "POST", path, "e2b." name, PLANE_CONNECT, ACCESS_TOKEN, handler }

const Route envd_routes[] = {
    CONNECT("/process.Process/Start", "startProcess", envd_start),
    CONNECT("/process.Process/Connect", "connectProcess", envd_connect),
    CONNECT("/process.Process/List", "listProcesses", envd_list_processes),
    CONNECT("/process.Process/SendInput", "sendInput", envd_send_input),
    CONNECT("/process.Process/StreamInput", "streamInput", envd_stream_input),
    CONNECT("/process.Process/CloseStdin", "closeStdin", envd_close_stdin),
    CONNECT("/process.Process/SendSignal", "sendSignal", envd_send_signal),
    CONNECT("/process.Process/Update", "resizeTerminal", envd_update),

    CONNECT("/filesystem.Filesystem/Stat", "statFile", envd_stat),
    CONNECT("/filesystem.Filesystem/MakeDir", "makeDir", envd_make_dir),
    CONNECT("/filesystem.Filesystem/Move", "moveFile", envd_move),
    CONNECT("/filesystem.Filesystem/ListDir", "listDir", envd_list_dir),
    CONNECT("/filesystem.Filesystem/Remove", "removeFile", envd_remove),
    CONNECT("/filesystem.Filesystem/WatchDir", "watchDir", envd_watch_dir),
    CONNECT("/filesystem.Filesystem/CreateWatcher", "createWatcher", envd_create_watcher),
    CONNECT("/filesystem.Filesystem/GetWatcherEvents", "getWatcherEvents", envd_get_watcher_events),
    CONNECT("/filesystem.Filesystem/RemoveWatcher", "removeWatcher", envd_remove_watcher),

    {"GET", "/files", "e2b.readFile", PLANE_ENVD, ACCESS_TOKEN_OR_SIGNATURE, envd_download},
    {"POST", "/files", "e2b.writeFiles", PLANE_ENVD, ACCESS_TOKEN_OR_SIGNATURE, envd_upload},
    {0},
};

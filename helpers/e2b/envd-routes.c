/* What E2B serves with a daemon in the guest, envd. Here the host serves it, through the sandbox's link. */
#include "envd-download.h"
#include "envd-filesystem.h"
#include "envd-process-input.h"
#include "envd-process-start.h"
#include "envd-process-table.h"
#include "envd-upload.h"
#include "envd-watch.h"
#include "route.h"

#define CONNECT_ROUTE(service, method, handler)                                                              \
    { "POST", "/" service "/" method, service "/" method, PLANE_CONNECT, ACCESS_TOKEN, handler }
#define PROCESS(method, handler) CONNECT_ROUTE("process.Process", method, handler)
#define FILESYSTEM(method, handler) CONNECT_ROUTE("filesystem.Filesystem", method, handler)

const Route envd_routes[] = {
    PROCESS("Start", envd_start),
    PROCESS("Connect", envd_connect),
    PROCESS("List", envd_list_processes),
    PROCESS("SendInput", envd_send_input),
    PROCESS("StreamInput", envd_stream_input),
    PROCESS("CloseStdin", envd_close_stdin),
    PROCESS("SendSignal", envd_send_signal),
    PROCESS("Update", envd_update),

    FILESYSTEM("Stat", envd_stat),
    FILESYSTEM("MakeDir", envd_make_dir),
    FILESYSTEM("Move", envd_move),
    FILESYSTEM("ListDir", envd_list_dir),
    FILESYSTEM("Remove", envd_remove),
    FILESYSTEM("WatchDir", envd_watch_dir),
    FILESYSTEM("CreateWatcher", envd_create_watcher),
    FILESYSTEM("GetWatcherEvents", envd_get_watcher_events),
    FILESYSTEM("RemoveWatcher", envd_remove_watcher),

    {"GET", "/files", "readFile", PLANE_ENVD, ACCESS_TOKEN_OR_SIGNATURE, envd_download},
    {"POST", "/files", "writeFiles", PLANE_ENVD, ACCESS_TOKEN_OR_SIGNATURE, envd_upload},
    {0},
};

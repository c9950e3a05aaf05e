/* Lets the operations on a sandbox's files work on one of the caller's volumes.
 *
 * The host never reads a volume, so such a request gets a sandbox of its own that has the volume mounted.
 * That is the request's target. It counts as one of the tenant's sandboxes, and is closed as a build's is. */
#pragma once

#include "json.h"

typedef struct Request Request;

typedef struct VolumeAccess {
    char id[48]; /* It is empty for a request that is not about a volume's files. */
    bool writes;
    bool is_open;
    int lock;
} VolumeAccess;

#define VOLUME_ACCESS_NONE ((VolumeAccess){.lock = -1})

/* Makes files_connect() lead to the volume. Gives the path in that sandbox for a path in the volume. */
int volume_access_choose(Request *request, const char *reference, bool writes, const char *path,
                         char **ret_path, Error *error);
bool volume_access_is_chosen(const Request *request);
int volume_access_open(Request *request, Error *error);

/* Frees the volume, and fails unless all that was written is on the host's disk. A front calls this before it
 * reports success. It does nothing for any other request. */
int volume_access_close(Request *request, Error *error);
/* Turns the paths in a FileEntry or a FileList into paths in the volume. */
void volume_access_reword_entries(json_t *reply);

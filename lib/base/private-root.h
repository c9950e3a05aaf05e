/* Gives a process a root folder of its own, which holds only what is bound into it. It needs root's rights.
 *
 * The root is a small tmpfs that exists only in the process's own mount namespace. So the host gets no mount,
 * the process cannot fill the host's disk through its root, and nothing has to be cleaned up. No user
 * namespace is involved, because some hosts forbid those. */
#pragma once

#include "base.h"

typedef enum BindingAccess {
    BINDING_READ,
    BINDING_WRITE,
    BINDING_EXECUTE, /* It is read-only too. */
} BindingAccess;

/* A file or a folder of the host that appears in the private root. A file stays the one that it was when it
 * was bound, even if the host replaces it. A folder shows what the host has in it now. */
typedef struct Binding {
    const char *source;
    const char *path; /* Its path in the root, if that differs. A folder's path must end in a slash. */
    BindingAccess access;
} Binding;

/* Moves to a new mount namespace, mounts an empty tmpfs on SBX_STAGE_DIR, and changes to that folder. */
int private_root_begin(Error *error);
/* Binds below the current folder, and makes the folders that are missing. */
int private_root_bind(const Binding *binding, Error *error);
/* Adds the bindings, whose list ends with an empty one. Then the tmpfs becomes the root, and all other mounts
 * of the host leave the namespace. */
int private_root_enter(const Binding *bindings, Error *error);
/* private_root_begin() and private_root_enter() in one step. */
int private_root_make(const Binding *bindings, Error *error);

/* From the descriptor of a folder, ".." leads to the rest of the host, whatever the process's root is. This
 * returns a descriptor from which ".." leads nowhere. It has the limits of one with O_PATH. */
int dir_open_detached(int dir, const char *path);

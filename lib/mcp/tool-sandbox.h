/* What the tools need of the sandbox behind them. A front provides it, with a user's rights or with a key's.
 *
 * The front alone decides which sandbox that is and what it may do. Of all that a model sends, only a
 * timeout, a port of the guest and a checkpoint's name ever reach these functions. They run in a call's
 * process. */
#pragma once

#include "client.h"

#define CHECKPOINT_NAME_LENGTH_MAX 24
/* The longest timeout that a model may ask for, unless the user has chosen one. */
#define TOOL_TIMEOUT_MAX HOUR

typedef struct ToolSandbox {
    void *userdata;
    Connection *connection;
    /* A command's timeout if the model asks for none, and the most that it may ask for. */
    usec_t timeout, timeout_max;
    /* How much the images of one result may have together. It depends on what clients take by the transport.
     */
    size_t image_bytes_max;

    /* Makes `connection` lead to the sandbox, and wakes or makes that first. Returns 1 if it is new. A
     * sandbox that has ended gives -ESHUTDOWN, until forget() has been called. */
    int (*connect)(void *userdata, Error *error);
    /* The model is being told that the sandbox has ended, so the next connect() may make a new one. */
    void (*forget)(void *userdata);
    /* Makes sure that the connected sandbox may run a command for this long, and gives the last moment at
     * which that may start. It may be NULL. */
    int (*admit)(void *userdata, usec_t timeout, usec_t *ret_start_by, Error *error);
    /* Gives a URL that leads to a port of the connected sandbox. */
    int (*expose)(void *userdata, uint16_t port, char **ret_url, Error *error);

    /* Appends an object with `id` and `name` for each checkpoint, oldest first. Names may repeat. */
    int (*list_checkpoints)(void *userdata, json_t *list, Error *error);
    int (*save_checkpoint)(void *userdata, const char *name, Error *error);
    int (*remove_checkpoint)(void *userdata, const char *id, Error *error);
    int (*roll_back)(void *userdata, const char *id, Error *error);

    /* Puts a message of the host's into this front's words. It may be NULL. */
    json_t *(*reword)(const char *message);
    /* Sentences for the model. The first says how the user changes a limit, and the second how the user
     * grants a data source. The third, which may be NULL, says from where an exposed port can be reached. */
    const char *how_to_change_limits, *how_to_grant, *how_to_visit;
    /* Two more, which may be NULL: what a new sandbox has of the user's files, and which the user gets. */
    const char *about_workspace, *about_results;
} ToolSandbox;

/* Returns the stock image that suits an agent best among those that are built, or NULL for the host's
 * default. */
const char *tool_sandbox_choose_image(const Settings *host, bool has_workspace);

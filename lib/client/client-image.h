/* Stores, finds, names and removes the caller's own images. */
#pragma once

#include "built-image.h"
#include "client-claim.h"
#include "client-snapshot.h"

typedef struct NewImage {
    int root;             /* A regular file that holds the root file system, as erofs. */
    const json_t *config; /* The members that sbx.image(5) lists. "format" is added. */
    /* The VCPUs=, Memory= and Disk= that these ask for become the image's defaults. The started guest gets
     * their network. It may be NULL. */
    const Settings *guest;

    /* The remaining members are for a front with tenants. */
    const char *id; /* With NULL, a random one is chosen. */
    /* It may add members to each request with which sbx-launch keeps something, or refuse. */
    int (*before_keep)(void *userdata, json_t *keep, Error *error);
    void (*after_keep)(void *userdata); /* It is called once such a request has been answered. */
    void *userdata;
    /* It stands in for client_launch() with claim->settings, followed by client_claim(). */
    int (*start)(void *userdata, Connection *connection, const Claim *claim, Error *error);
    void *start_userdata;
} NewImage;

/* Stores the image without a name. It then boots the image, waits until its start command is ready, and saves
 * that guest. If a step fails, nothing is left. */
int client_image_store(const NewImage *image, ImageName *ret_id, Error *error);
/* Does the same, and then gives the image the name. It gives what client_image_describe() does. */
int client_image_add(const NewImage *image, const char *name, json_t **ret, Error *error);
/* Saves the started guests of the image that `id` names anew. `root` and `config` are not used. Without
 * `guest`, they get the network that they had. */
int client_image_warm(const NewImage *image, Error *error);

/* Both look among the caller's own images, by name or id. They return 1, or 0 if there is none. */
int client_image_find(const char *name, ImageName *ret_id, Error *error);
int client_image_open(const char *name, int *ret_root, json_t **ret_config, ImageName *ret_id, Error *error);

/* A description has id, names, created_usec, size_bytes, started_guest_bytes and the image's defaults. */
int client_image_describe(const char *name, json_t **ret, Error *error);
/* Appends the descriptions of the caller's own images. */
int client_image_list(json_t *list, Error *error);

/* Gives an image one more name. An image that had that name loses it, and goes if it has no other and no
 * task needs it. */
int client_image_tag(const char *image, const char *name, Error *error);
/* A name is taken away, and the image goes with its last name. An id removes the image and all its names. */
int client_image_remove(const char *name, Error *error);

/* client_launch() for a sandbox that will be given a workspace. A built image then boots, because its started
 * guest has a workspace already. */
int client_launch_for_workspace(Connection *connection, const char *name, const Settings *settings,
                                Error *error);

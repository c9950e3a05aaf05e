/* An image that a user or a tenant has built; sbx.image(5) is the format.
 *
 * It is kept in its owner's folder of snapshots, as a snapshot of the kind SNAPSHOT_IMAGE. So it is closed to
 * others, counted and removed by the same code as a snapshot. PART_BASE is its root file system, and
 * PART_SANDBOX is its configuration. A builder wrote both, so only guests mount the first, and only
 * unprivileged processes read the second. */
#pragma once

#include "image.h"
#include "settings.h"
#include "snapshot.h"

#define BUILT_IMAGE_FORMAT 1
#define BUILT_IMAGE_CONFIG_MAX MIB
#define BUILT_IMAGE_COMMAND_MAX (32 * KIB)
#define BUILT_IMAGE_NAMES_MAX 4096 /* for each owner */
#define BUILT_IMAGE_READY_TIMEOUT (2 * MINUTE)
#define BUILT_IMAGE_READY_TIMEOUT_MAX (30 * MINUTE)
/* The workspace's disk hides the image's own /workspace, so a build moves those files here. */
#define BUILT_IMAGE_WORKSPACE "/.sbx-workspace"
/* The tag in the records of the executions with which a built image starts. */
#define BUILT_IMAGE_START_TAG "image-start"
/* A name is a symbolic link with this suffix, beside the image. */
#define BUILT_IMAGE_NAME_SUFFIX ".name"

#define IMAGE_ID_PREFIX "img_"
#define IMAGE_ID_LENGTH 28

/* A name, an id, or the name of a snapshot that belongs to an image. */
typedef struct ImageName {
    char text[NAME_LENGTH_MAX + 1];
} ImageName;

/* Whether the text starts with an id. Such a text is never a name. */
bool built_image_has_id(const char *text);
/* Checks a name that is to be given to an image: NAME or NAME:TAG. It drops the tag "latest". */
int built_image_parse_name(const char *text, ImageName *ret, Error *error);
/* The NAME of NAME:TAG. */
ImageName built_image_untagged(const char *name);

/* Finds an image in an owner's folder by its name or its id, and returns a descriptor of it, or -ENOENT. */
int built_image_find(int folder, const char *name, ImageName *ret_id);
/* The same, for a process that can enter SBX_SNAPSHOTS_DIR. */
int built_image_find_of_user(uid_t owner, const char *name, ImageName *ret_id);
JobPath built_image_name_entry(const ImageName *name);
/* Makes an object from each name in an owner's folder to the id that it stands for. */
int built_image_names(int folder, json_t **ret);

/* Checks the members of a configuration, which sbx.image(5) lists. */
int built_image_check_config(const json_t *config, Error *error);
/* Reads and checks the configuration in a file. It becomes the manifest of *ret, which gets no path. */
int built_image_read_config(int file, Image *ret, Error *error);
/* The same, for a descriptor of the image. */
int built_image_read(int image, Image *ret, Error *error);

typedef struct ImageDefault {
    const char *member; /* of the configuration. Its value is the setting's text. */
    Key key;
} ImageDefault;

#define BUILT_IMAGE_SIZE_COUNT 3
extern const ImageDefault built_image_sizes[BUILT_IMAGE_SIZE_COUNT];
/* Makes the image's sizes the defaults of those settings that nobody has asked for. */
int built_image_apply_sizes(const json_t *config, Settings *settings, Error *error);

/* The snapshot that holds the image's started guest. A saved guest cannot gain or lose a network device, so
 * an image may have two. */
ImageName built_image_guest_name(const char *id, bool has_network);

/* A task runs as the API's user. To start from a local user's image, it names the image's id and owner. */
ImageName built_image_lent_name(const char *id, uid_t owner);
bool built_image_parse_lent_name(const char *text, ImageName *ret_id, uid_t *ret_owner);

/* Says that the caller has no such image. Returns -ENOENT, with the reason no_image. */
int built_image_missing(const char *name, Error *error);

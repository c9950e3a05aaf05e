/* Builds a Dockerfile in a sandbox. sbx.build(7) has the rules.
 *
 * The builder's guest runs buildah, adapts the tree and packs it. The host never looks inside the packed
 * file, and reads only a description of the image, with the caller's rights. */
#pragma once

#include "client-claim.h"
#include "client-files.h"
#include "client-snapshot.h"

#define BUILDER_IMAGE "builder"

#define DOCKERFILE_MAX MIB
#define BUILD_SECRETS_MAX 64
/* This also limits the logins and the certificates for registries. */
#define BUILD_SECRET_SIZE_MAX (512 * KIB)

typedef struct BuildSecret {
    char id[NAME_LENGTH_MAX + 1];
    char *data;
    size_t size;
} BuildSecret;

/* An image of this host that a Dockerfile names. */
typedef struct LocalImage {
    int root;          /* Its root.erofs, open for reading. */
    json_t *manifest;  /* Only "environment", "working_directory" and "user" are used. */
    char version[128]; /* Any text that changes whenever the image does. */
} LocalImage;

#define LOCAL_IMAGE_NONE ((LocalImage){.root = -1})
void local_image_done(LocalImage *image);
/* Looks among the host's own images. It returns as BuildFront.find_image does. */
int local_image_find_on_host(const char *name, LocalImage *ret, Error *error);

typedef struct BuiltImage {
    int root; /* A temporary file with the packed root file system. A hostile guest wrote it. */
    uint64_t size;
    /* It has been checked; sbx.image(5) lists its members. "command" is ENTRYPOINT followed by CMD, and
     * "build_key" is a hash of the build's inputs. */
    const json_t *config;
} BuiltImage;

/* What differs between sbxctl and a front with tenants. Only `store` is required. */
typedef struct BuildFront {
    /* Keeps the image, once the builder has stopped. If it fails with the reason quota, the new cache is
     * removed and it is called once more. */
    int (*store)(void *userdata, const BuiltImage *image, Error *error);
    /* Returns 1 with an image that the owner may use, or 0 if there is none of that name. */
    int (*find_image)(void *userdata, const char *name, LocalImage *ret, Error *error);
    /* Takes one line of the log: UTF-8 with no newline, and no control character but tabs. A negative errno
     * cancels the build. */
    int (*log)(void *userdata, const char *line);
    /* Stands in for client_launch() with claim->settings, followed by client_claim(). If the settings have
     * From=, that is the owner's cache. After a failure it may be called once more, without From=. */
    int (*start)(void *userdata, Connection *connection, const Claim *claim, Error *error);
    void *userdata;
    Saver saver; /* Saves the cache. */
} BuildFront;

typedef struct BuildRequest {
    const char *dockerfile; /* The text. */
    const char *cache_name; /* Builds of one owner that give the same name share a cache. */
    /* The builder's machine, network and Timeout=. Image= names another builder than BUILDER_IMAGE. */
    const Settings *settings;
    BuildFront front;

    /* The remaining members are optional. */
    const char *tenant; /* It keeps apart the caches of owners who share a uid. */

    /* The context is a folder, or a stream whose producer is called twice, or else empty. */
    const char *context_folder;
    const char *ignore_file; /* It takes the place of the folder's .dockerignore. */
    TreeProducer produce_context;
    void *context_userdata;

    char *const *arguments; /* KEY=VALUE, for ARG. */
    const char *target;
    const BuildSecret *secrets;
    size_t secret_count;
    const char *registry_logins;       /* The text of a containers-auth.json(5). */
    const char *registry_certificates; /* More authorities to trust, as PEM. */

    bool no_cache; /* Run every step, and pull every image, again. The result replaces the cache. */
    const char *previous_key; /* The "build_key" of the image that this build would replace. */
    const char *other_inputs; /* Any text that is to be part of that key, such as a start command. */
    uint64_t size_max;        /* For the packed image. With 0, only the builder's disk limits it. */
} BuildRequest;

typedef struct BuildReport {
    bool unchanged; /* The inputs are those of `previous_key`, so nothing was built or stored. */
    /* After a failure with the reason build_failed: */
    unsigned line; /* The line of the Dockerfile at which the failed step begins, or 0. */
    char *output;  /* The end of that step's output, as lines of the log. */
} BuildReport;

void build_report_done(BuildReport *report);

/* `connection` starts out empty, and leads to the builder while that runs. However this ends, the builder is
 * gone. A failure stores no image. If a step or the start command failed, the steps before it are cached. */
int client_build(Connection *connection, const BuildRequest *request, BuildReport *report, Error *error);

/* Creating, listing and deleting previews. A preview lets visitors of sbx-preview(8) reach one port of one
 * sandbox: all visitors if it is public, and otherwise those who have its token. */
#pragma once

#include "description.h"
#include "service-request.h"

/* In PreviewOptions.port, for a front whose tokens are for a whole sandbox. Such a preview has no URL. */
#define PREVIEW_EVERY_PORT 0

typedef struct PreviewOptions {
    uint16_t port;
    bool is_public;
    usec_t lifetime; /* 0 gives the default. FOREVER lasts as long as the sandbox. */
} PreviewOptions;

/* Only this description has the token, because the registry keeps only its hash. */
int previews_create(Request *request, const char *sandbox, const PreviewOptions *options, json_t **ret,
                    Error *error);
/* For a front that gives each sandbox a token as it starts. The preview lasts as long as the sandbox. It is
 * made even while previews are off, so that it works once they are turned on. */
int previews_add_for_every_port(Request *request, const char *sandbox, bool is_public, json_t **ret,
                                Error *error);
/* For a local user's own sandbox, which the user sbx-api cannot reach. The user's process has to open the
 * port for each request; see client-preview.h. */
int previews_create_local(Request *request, const PreviewOptions *options, json_t **ret, Error *error);

int previews_list(Request *request, const char *sandbox, const Page *page, json_t **ret, Error *error);
int previews_delete(Request *request, const char *id, Error *error);
